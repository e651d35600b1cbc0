//! What `run` tells the wrapper. Both ends are the same binary, so the file has no version.

use super::trim::Trim;
use crate::{cache::Shard, cuda::arch::Arch, govern::history::Timing};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Names the folder that holds the config and the journal. Without it the wrapper only passes calls on.
pub(super) const VARIABLE: &str = "BUILDPREP_NVCC";
const FILE: &str = "config.json";

/// By the short name of each source.
pub type Timings = BTreeMap<String, Vec<Timing>>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WrapperConfig {
    pub trim: Option<Trim>,
    /// `None` for a toolkit that is too old to have threads.
    pub threads: Option<u32>,
    pub toolkit_archs: Vec<Arch>,
    pub cache: Option<PathBuf>,
    pub shard: Option<Shard>,
    pub deadline: Option<Deadline>,
    pub timings: Timings,
    /// The folder of wrapper scripts that `run` put at the front of PATH.
    pub shims: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Deadline {
    pub at: SystemTime,
    pub cpus: u32,
}

impl WrapperConfig {
    pub(super) fn write(&self, folder: &Path) -> anyhow::Result<()> {
        Ok(std::fs::write(folder.join(FILE), serde_json::to_vec(self)?)?)
    }

    pub(super) fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()
    }

    /// One word that differs whenever the objects would. It is on every command line, so that
    /// ninja compiles again when the list changes.
    pub(super) fn tag(&self) -> String {
        self.trim.as_ref().map_or("as_is".into(), Trim::tag)
    }

    /// Whether a shard or a deadline may leave some compiles out, which makes the link fail.
    pub(super) fn may_leave_compiles_out(&self) -> bool {
        self.shard.is_some() || self.deadline.is_some()
    }
}
