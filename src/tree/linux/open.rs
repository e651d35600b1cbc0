//! Opens folders in ways that no symlink or mount can redirect.

use crate::failure::refuse;
use anyhow::{Context, Result};
use rustix::{
    fs::{self, CWD, Mode, OFlags, ResolveFlags},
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
