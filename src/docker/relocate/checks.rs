//! What must hold before a folder is moved, or moved back.

use super::plan::{Folder, Phase};
use crate::{
    failure::{Failure, refuse},
    host::{self, Disk, mounts, processes, systemd, users},
    tree::{self, Found},
    units::{MIB, Size},
};
use anyhow::Result;
use std::path::Path;

/// Refuses a folder that cannot be moved. `is_dockers` means that whatever runs or is mounted in the folder
/// goes away when Docker is stopped.
pub fn source(folder: &Folder, is_dockers: bool, trust_shared: bool) -> Result<()> {
    let path = &folder.path;
    let shown = folder.path.display();
    if !systemd::is_running() {
        refuse!("cannot move {shown}: it takes systemd to mount it again at boot; run this on the host");
    }
    systemd::path_value(path)?;
    systemd::path_value(&folder.home)?;
    users::require_trusted(&folder.aside(), trust_shared)?;
    if tree::find(path)? == Found::Leaf {
        refuse!("{shown} is a file or a symlink; name a real folder");
    }
    if tree::find(&folder.aside())? != Found::Nothing {
        refuse!("{} is in the way; remove or rename it", folder.aside().display());
    }
    if folder.home.starts_with(path) {
        refuse!("cannot move {shown} into itself; name a folder on another disk");
    }
    if folder.home.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        refuse!("{} already holds something; remove it, or name another folder", folder.home.display());
    }
    let lasting = if is_dockers { host::local_mount_points()? } else { host::mount_points()? };
    if let Some(point) = lasting.iter().find(|point| point.starts_with(path)) {
        refuse!("cannot move {shown}: something is mounted at {}; unmount it first", point.display());
    }
    if let Some(area) = host::swap_areas()?.iter().find(|area| area.path.starts_with(path)) {
        refuse!("cannot move {shown}: {} is swap; put that elsewhere first", area.path.display());
    }
    if is_dockers { Ok(()) } else { idle(path, |held| held.for_writing) }
}

pub fn idle(path: &Path, matters: fn(&processes::Held) -> bool) -> Result<()> {
    if let Some(held) = processes::held_files(|file| file.starts_with(path)).into_iter().find(matters) {
        refuse!(
            "cannot move {}: {} is using {}; stop it or leave that folder, and rerun",
            path.display(),
            held.holder,
            held.path.display()
        );
    }
    Ok(())
}

/// Overlay layers need extended attributes and entry types, and their programs must run.
pub fn fit_for_docker(place: &Path) -> Result<()> {
    use rustix::fs::StatVfsMountFlags as Flags;
    let table = mounts::all()?;
    let filesystem = mounts::holding(&table, place).map_or("", |mount| &mount.filesystem);
    let flags = rustix::fs::statvfs(host::files::nearest_existing(place))?.f_flag;
    let why = match filesystem {
        _ if !["ext4", "xfs", "btrfs"].contains(&filesystem) => "cannot hold image layers for good",
        _ if flags.contains(Flags::RDONLY) => "is read-only",
        _ if flags.intersects(Flags::NOEXEC) => "is mounted noexec",
        _ => return Ok(()),
    };
    refuse!(
        "cannot move Docker to {}: its filesystem, {filesystem}, {why}; name a folder on ext4, xfs or btrfs",
        place.display()
    )
}

/// Returns the space that a copy of `places` needs, with a margin because filesystems differ in what they
/// spend on a file. Only root can see all of a folder, so others get 0; the run as root measures again.
pub fn bytes_needed<'a>(places: impl Iterator<Item = &'a Path>) -> Result<u64> {
    let mut bytes = 0;
    for place in places.filter(|place| host::is_root() && place.is_dir()) {
        bytes += tree::measure_inside(place)?.bytes;
    }
    Ok(if bytes == 0 { 0 } else { bytes + bytes / 20 + 128 * MIB })
}

pub fn room(disk: &Disk, coming: u64, needed: u64, remedy: &str) -> Result<()> {
    let free = disk.free_bytes + coming;
    if needed <= free {
        return Ok(());
    }
    let message =
        format!("cannot copy {} to {}: {} is free; {remedy}", Size(needed), disk.mount.display(), Size(free));
    Err(Failure::Shortage { message, disk: disk.mount.clone(), missing: needed - free }.into())
}

/// Refuses if the folder's home (its copy on the other disk) is missing. That disk may not be mounted yet, so
/// the home is never created again.
pub fn home_is_there(folder: &Folder) -> Result<()> {
    if folder.phase != Phase::Returned && host::is_root() && !folder.home.is_dir() {
        let home = folder.home.display();
        refuse!(
            "{} was moved to {home}, which is missing; mount its disk or, if the data is gone for good, make that folder anew",
            folder.path.display()
        );
    }
    Ok(())
}
