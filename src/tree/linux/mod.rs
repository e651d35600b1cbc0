//! Every step is taken from an open folder, so renaming things meanwhile cannot redirect it.

mod copy;
mod measure;
mod read_ahead;
mod remove;
mod walk;

pub use copy::copy;
pub use measure::{file_uses, measure, measure_inside};
pub use remove::{empty, remove, remove_unused};

use super::Found;
use crate::{failure::refuse, host::files::absent_is_none};
use anyhow::{Context, Result};
use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
};
use std::{
    ffi::OsStr,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Opens a folder that is reached through no symlink.
pub fn open_folder(path: &Path) -> Result<OwnedFd> {
    match fs::openat2(CWD, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOSYS | Errno::PERM) => refuse!(
            "cannot work safely in {}: openat2 is unavailable; it needs Linux 5.6 and, in a container, a runtime that allows it",
            path.display()
        ),
        Err(Errno::LOOP) => refuse!("{} is, or is behind, a symlink; name the real path", path.display()),
        opened => opened.with_context(|| format!("cannot open {}", path.display())),
    }
}

/// Opens a child folder that is neither a symlink nor a mount, bind mounts included.
pub fn open_child(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    let confined = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    fs::openat2(parent, name, FOLDER, Mode::empty(), confined)
}

/// The open parent of `path`, and its name there.
pub fn open_parent(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (parent, name) =
        path.parent().zip(path.file_name()).with_context(|| format!("{} has no parent", path.display()))?;
    Ok((open_folder(parent)?, name))
}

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

/// For work that mostly waits for the disk.
pub fn each_at_once<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    super::queue::run(items.iter().collect(), walk::threads(), |item, _| work(item));
}

/// Waits until freed blocks show as free, which xfs and btrfs put off.
pub fn settle(disk: &crate::host::Disk) {
    if matches!(disk.filesystem.as_str(), "xfs" | "btrfs") {
        let _ = std::fs::File::open(&disk.mount).map(fs::syncfs);
    }
}
