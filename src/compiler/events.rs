//! What a wrapper tells the coordinator.

use super::targets::Target;
use crate::cache::{Bypass, Miss};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WrapperEvent {
    Called {
        source: String,
        targets: Vec<Target>,
    },
    /// The same for a script named nvcc. The nvcc that it starts is `Called` too, if the hook reaches it.
    ScriptCalled {
        source: String,
        targets: Vec<Target>,
    },
    /// A compile of gcc or clang has come to the cache.
    HostCalled,
    /// Under a list of GPUs, a compile is about to write this file.
    Writes(Output),
    /// A pip or uv above the compile keeps the wheels that it builds in this cache.
    InstallerCache(PathBuf),
    Hit,
    Bypassed(Bypass),
    Missed(Miss),
    Finished {
        seconds: f64,
    },
    Failed,
    /// This source was refused memory, and is compiled again alone.
    Repeated(String),
    NotStored(String),
    /// The ninja file in this folder has that many compiles.
    Planned {
        folder: PathBuf,
        compiles: u32,
    },
    LeftOut(PathBuf),
    OtherShards,
    /// make builds with no `-j`.
    SerialMake,
    Unreached {
        source: String,
        why: Unreached,
    },
    NoTime {
        expected: Option<f64>,
    },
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
