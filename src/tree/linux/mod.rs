//! Every step is taken from an open folder, so renaming things meanwhile cannot redirect it.

mod copy;
mod measure;
mod open;
mod read_ahead;
mod remove;
mod walk;

pub use copy::copy;
pub use measure::{file_uses, measure, measure_inside};
pub use open::{open_folder, open_parent};
pub use remove::{empty, remove, remove_unused};

use super::findings::Found;
use crate::host::files::absent_is_none;
use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, CWD, FileType};
use std::path::Path;

pub fn find(path: &Path) -> Result<Found> {
    let found = absent_is_none(fs::statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW));
    let Some(stat) = found.with_context(|| format!("cannot look at {}", path.display()))? else {
        return Ok(Found::Nothing);
    };
    Ok(match path.ancestors().skip(1).find(|folder| folder.is_symlink()) {
        Some(link) => Found::BehindLink(link.into()),
        None if FileType::from_raw_mode(stat.st_mode).is_dir() => Found::Folder,
        None => Found::Leaf,
    })
}

/// Moves an entry within one mount, replacing nothing.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let ((source, old), (target, new)) = (open_parent(from)?, open_parent(to)?);
    Ok(fs::renameat_with(source, old, target, new, fs::RenameFlags::NOREPLACE)?)
}

/// Runs `work` on the items in parallel, with enough threads for work that mostly waits for the disk.
pub fn each_at_once<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    super::queue::run(items.iter().collect(), walk::threads(), |item, _| work(item));
}

/// Waits until freed blocks show as free, which xfs and btrfs put off.
pub fn settle(disk: &crate::host::Disk) {
    if matches!(disk.filesystem.as_str(), "xfs" | "btrfs") {
        let _ = std::fs::File::open(&disk.mount).map(fs::syncfs);
    }
}
