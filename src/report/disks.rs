//! The disks of a build in words: what ran short, and what to do about it.

use super::figures::DiskFigures;
use crate::{
    govern::model::disk::{DiskState, DiskUse},
    text::join,
    units::{GIB, MIB, Size},
};

const FEWEST_INODES: u64 = 16;

fn name_of(usage: &DiskUse) -> &'static str {
    match usage {
        DiskUse::Work => "the working folder",
        DiskUse::Temporary => "temporary files",
        DiskUse::CompileCache => "the compile cache",
        DiskUse::Docker => "Docker's data",
        DiskUse::ToolCache => "tools' caches",
        DiskUse::SharedMemory => "shared memory",
        DiskUse::System => "the system",
    }
}

pub fn name(disk: &DiskState) -> String {
    format!("the disk at {} ({})", disk.mount.display(), join(disk.uses.iter().map(name_of), ", "))
}

pub fn warning(disk: &DiskState, trouble: &str) -> String {
    let advice = if disk.is_being_freed { String::new() } else { format!("; {}", remedy(disk)) };
    format!("{} {trouble}: {} is free{advice}", name(disk), Size(disk.free_bytes))
}

/// Says what the disk ran out of during the build, if anything.
pub fn shortage(disk: &DiskState) -> Option<String> {
    // Compilers delete their output when they fail, so a disk that was full may not look it.
    // It counts as full if one more fall like the largest seen would have filled it.
    let nothing_left = (16 * MIB).min(disk.total_bytes / 8).max(disk.largest_fall_bytes.min(GIB));
    // A disk that was full all along may have nothing to do with this build.
    let is_in_use = disk.taken_bytes() > 0 || disk.is_written_by_compiles();
    let trouble = if disk.least_free_bytes < nothing_left && is_in_use {
        format!("filled up, with {} free at its lowest; {}", Size(disk.least_free_bytes), remedy(disk))
    } else if disk.least_free_inodes.is_some_and(|inodes| inodes < FEWEST_INODES) {
        format!("ran out of inodes, so it could take no more files; {}", remedy(disk))
    } else if disk.is_over_quota {
        "is where this user's quota ran out; delete some files there, or ask for more".into()
    } else {
        return None;
    };
    Some(format!("{} {trouble}", name(disk)))
}

pub fn remedy(disk: &DiskState) -> String {
    let alternative = (disk.alternative.as_ref())
        .map(|other| format!("{}, which has {} free", other.mount.display(), Size(other.free_bytes)));
    let remedy = |usage: &DiskUse| match usage {
        DiskUse::Work => alternative.as_ref().map(|other| format!("build on {other}")),
        DiskUse::Temporary => {
            let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
            alternative.as_ref().map(|other| format!("set {variable} to a folder on {other}"))
        }
        DiskUse::CompileCache => Some("lower --cache-size".into()),
        DiskUse::Docker => Some("remove old images and build cache with `buildprep docker prune`".into()),
        DiskUse::ToolCache => {
            Some("empty the caches there, as with `pip cache purge` or `uv cache clean`".into())
        }
        DiskUse::SharedMemory => Some("enlarge it, as with Docker's --shm-size".into()),
        DiskUse::System => None,
    };
    let toolchains =
        disk.is_system_disk.then(|| "remove toolchains, which `buildprep free --list` shows".into());
    let remedies: Vec<String> =
        toolchains.into_iter().chain(disk.uses.iter().filter_map(remedy)).take(3).collect();
    if remedies.is_empty() { "delete files there".into() } else { join(remedies, ", or ") }
}

pub fn figures(disk: &DiskState) -> DiskFigures {
    DiskFigures {
        mount: disk.mount.to_string_lossy().into(),
        holds: disk.uses.iter().map(name_of).collect(),
        peak_bytes: disk.taken_bytes(),
        least_free_bytes: disk.least_free_bytes,
    }
}
