//! Names a process for good.

use crate::host::processes;
use serde::{Deserialize, Serialize};

/// A process, as distinct from any later one with its number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub start: u64,
}

impl ProcessId {
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, start: processes::start_time(pid)? })
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.pid) == Some(*self)
    }
}
