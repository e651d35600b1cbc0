//! What a wrapper tells the coordinator.

use super::targets::Target;
use crate::cache::{Bypass, Miss};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WrapperEvent {
    Called {
        source: String,
        /// The source's path in its project.
        name: String,
        targets: Vec<Target>,
    },
    /// The same for a script named nvcc. The nvcc that it starts is `Called` too, if the hook reaches it.
    ScriptCalled {
        source: String,
        targets: Vec<Target>,
    },
    /// Under a list of GPUs, a compile is about to write this file.
    Writes(Output),
    /// A pip or uv above the compile keeps the wheels that it builds in this cache.
    InstallerCache(PathBuf),
    Hit,
    Bypassed(Bypass),
    Missed(Miss),
    /// A compile that was admitted has ended, and is stored if it can be.
    Ended {
        exit_code: i32,
        work_secs: f64,
    },
    /// This source was refused memory, and is compiled again alone.
    Repeated(String),
    NotStored(String),
    /// ninja is about to build these kernels.
    Planned(Vec<Planned>),
    /// A setup.py names these kernels.
    Foreseen(Vec<String>),
    /// make builds with no `-j`.
    SerialMake,
    Unreached {
        source: String,
        why: Unreached,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Planned {
    /// The source's path in its project, and its size.
    pub name: String,
    pub bytes: u64,
    /// Its object is missing, or older than the source.
    pub is_due: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub path: PathBuf,
    pub source: PathBuf,
    /// It has other targets than the build's own command asks for.
    pub is_trimmed: bool,
}

/// Why a compile ran as the build gave it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unreached {
    NoHook,
    OtherUser,
    /// That compiler cache was started without the hook, or is not one that the hook knows.
    BehindACache(String),
}
