//! What the coordinator tells each wrapper.

use super::trim::Trim;
use crate::cuda::arch::Arch;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct WrapperConfig {
    pub trim: Option<Trim>,
    pub threads: u32,
    /// The nvcc that `run` found, and what that one can do. A build may choose another.
    pub nvcc: Option<PathBuf>,
    pub toolkit_has_threads: bool,
    pub toolkit_archs: Vec<Arch>,
    pub cache: Option<PathBuf>,
    /// There is a shard or a deadline.
    pub may_leave_compiles_out: bool,
    pub is_shard: bool,
    pub has_remote: bool,
    /// The wrapper is in a container, where the paths of the coordinator's machine mean nothing.
    pub is_in_container: bool,
    pub job_counts: Vec<JobCount>,
    pub run_pid: u32,
    /// This is deleted when the run ends.
    pub scratch_folder: PathBuf,
    pub lasting_folder: Option<PathBuf>,
}

/// A job count that buildprep picked. The variable holds the safe one, and a governed builder gets the raised one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobCount {
    pub variable: String,
    pub safe: u32,
    pub raised: u32,
}

impl WrapperConfig {
    /// Whether every kernel that is ready should come to the coordinator, whoever chose the job count.
    pub(super) fn wants_all_kernels(&self) -> bool {
        self.may_leave_compiles_out || self.has_remote
    }
    #[cfg(target_os = "linux")]
    pub fn wraps_compiles(&self) -> bool {
        self.trim.is_some() || self.cache.is_some()
    }

    /// The counts that the build has not changed on their way to this process.
    pub(super) fn unchanged_job_counts(&self) -> impl Iterator<Item = &JobCount> {
        self.job_counts.iter().filter(|count| std::env::var(&count.variable) == Ok(count.safe.to_string()))
    }
}
