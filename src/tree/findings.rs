//! What looking at a tree can find.

use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub enum Found {
    Nothing,
    Folder,
    /// A file, a link or anything else with nothing inside it.
    Leaf,
    /// One of the folders on the way is this link.
    BehindLink(PathBuf),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// Allocated bytes. A file with several names counts a share for each.
    pub bytes: u64,
    #[cfg_attr(windows, allow(dead_code))]
    pub entries: u64,
    /// The sum of the entries' change times, which any write, rename or chmod alters.
    #[cfg(target_os = "linux")]
    pub(super) stamp: u64,
}

impl Usage {
    #[cfg(target_os = "linux")]
    pub fn is_same_tree(&self, other: &Self) -> bool {
        (self.entries, self.stamp) == (other.entries, other.stamp)
    }
}

/// When a file was last read or written, in seconds since 1970, and its allocated bytes.
pub type FileUse = (i64, u64);
