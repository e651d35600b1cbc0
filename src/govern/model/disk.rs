//! A disk that a build writes to, as far as the disk monitor has seen it.

use crate::units::{GIB, MIB};
use std::path::PathBuf;

/// What a build keeps in a folder.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DiskUse {
    Work,
    Temporary,
    CompileCache,
    Docker,
    /// The caches of pip, uv, ccache and their like.
    ToolCache,
    SharedMemory,
    System,
}

#[derive(Debug, Clone, Default)]
pub struct DiskState {
    pub mount: PathBuf,
    pub is_system_disk: bool,
    pub uses: Vec<DiskUse>,
    pub total_bytes: u64,
    pub first_free_bytes: u64,
    pub free_bytes: u64,
    pub least_free_bytes: u64,
    /// The most that the free space fell from one reading to the next.
    pub largest_fall_bytes: u64,
    pub least_free_inodes: Option<u64>,
    /// A background deletion is under way on it.
    pub is_being_freed: bool,
    /// This is tested only after a failure.
    pub is_over_quota: bool,
    /// A disk with much more room. It is looked for only once this one is short.
    pub alternative: Option<Alternative>,
}

#[derive(Debug, Clone)]
pub struct Alternative {
    pub mount: PathBuf,
    pub free_bytes: u64,
}

impl DiskState {
    /// Holding compiles back spares only the disks that they write to themselves.
    pub fn is_written_by_compiles(&self) -> bool {
        self.uses.iter().any(|usage| !matches!(usage, DiskUse::ToolCache | DiskUse::SharedMemory))
    }

    /// The furthest that the free space fell below what it was at the start.
    pub fn taken_bytes(&self) -> u64 {
        self.first_free_bytes.saturating_sub(self.least_free_bytes)
    }

    /// Whether little space is left, and the build has already taken more than what is left.
    pub fn is_filling(&self) -> bool {
        self.free_bytes < (self.total_bytes / 10).min(2 * GIB).min(self.taken_bytes())
    }

    pub fn had_room(&self) -> bool {
        self.least_free_bytes >= (16 * MIB).min(self.total_bytes / 8)
    }
}
