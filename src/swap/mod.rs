//! `swap`: swap files and zram on Linux, pagefiles on Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{add_to, add_undo_to, changes};

#[cfg(any(windows, test))]
mod pagefile;
#[cfg(windows)]
pub use pagefile::windows::{add_to, add_undo_to, changes};

use crate::units::{GIB, MIB};
use std::path::PathBuf;

/// Left free on the root disk, where a runner that cannot write its own log dies without a word.
const ROOT_FLOOR: u64 = 2 * GIB;
/// Left free on any other disk, for the filesystem's own needs.
const OTHER_FLOOR: u64 = 128 * MIB;

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The total wanted, counting others' swap unless it is replaced.
    pub size: u64,
    /// A file, or a folder to put one in.
    pub path: Option<PathBuf>,
    pub replace: bool,
    pub floor: Option<u64>,
    pub zram: bool,
    pub in_container: bool,
    #[cfg_attr(windows, allow(dead_code))]
    pub disposable: bool,
    /// Windows: how far the pagefile may grow by itself.
    pub max: Option<u64>,
    /// Windows: keep it after a reboot.
    pub persist: bool,
}

impl Request {
    fn floor_on(&self, is_root: bool) -> u64 {
        self.floor.unwrap_or(if is_root { ROOT_FLOOR } else { OTHER_FLOOR })
    }
}
