//! All that the engine knows of a machine: a snapshot of it, and a way to give orders.

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(windows)]
pub mod windows;

use super::{
    model::snapshot::{Snapshot, StageId},
    policy::Order,
};
use anyhow::Result;
use std::path::PathBuf;

pub trait Os {
    fn sample(&mut self) -> Snapshot;

    /// Called only for an order that changes something. After a failure, later snapshots must say
    /// that the stage does not allow that order.
    fn apply(&mut self, stage: StageId, order: Order) -> Result<()>;

    /// Asked once for each compile, at the tick that first shows one of its stages.
    fn origin(&self, _stage: StageId) -> Origin {
        Origin::default()
    }

    /// The swap that there is, zram aside. Asked only when a stage needs more.
    fn swap_on_disk_bytes(&self) -> u64 {
        0
    }
}

/// What a build's processes are doing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    pub cpu_secs: f64,
    /// The processes that have no child.
    pub leaves: usize,
    /// One of them is in line for a CPU or waits for a disk, which a busy machine can make it do for long.
    pub is_any_at_work: bool,
}

/// An nvcc that was seen to run.
pub struct NvccCall {
    pub command: Vec<std::ffi::OsString>,
    /// `None` if it may not be read.
    #[cfg(target_os = "linux")]
    pub environment: Option<Vec<std::ffi::OsString>>,
}

/// Where a stage comes from, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub is_in_container: bool,
    pub ninja: Option<Ninja>,
}

/// The ninja process that started a stage.
#[derive(Debug, Clone, PartialEq)]
pub struct Ninja {
    pub pid: u32,
    /// The folder that holds its `build.ninja`.
    pub folder: PathBuf,
    /// Where its absolute paths start, which matters in a container.
    pub root: PathBuf,
    /// It was asked for some targets, so it may leave files out.
    pub has_targets: bool,
}

impl Ninja {
    pub fn has_ended(&self) -> bool {
        // On Linux the folder is a link in /proc, which breaks when the process ends.
        #[cfg(target_os = "linux")]
        return !self.folder.exists();
        #[cfg(windows)]
        crate::host::processes::start_time(self.pid).is_none()
    }
}

/// A limit on one process's memory, and how much of it the process came to have.
#[derive(Debug, Clone)]
pub struct Ceiling {
    pub process: String,
    /// The `ulimit` flag that sets this limit, such as `-v`.
    pub flag: &'static str,
    pub limit_bytes: u64,
    pub reached_bytes: u64,
}

impl Ceiling {
    pub fn share(&self) -> f64 {
        self.reached_bytes as f64 / self.limit_bytes.max(1) as f64
    }
}
