//! Limits that make a call fail while memory or disk space seems to be left.

use crate::host::files::nearest_existing;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use std::path::Path;

/// Returns the free inodes at `path`, or `None` on a filesystem that makes inodes as it needs them.
pub fn free_inodes(path: &Path) -> Option<u64> {
    let stats = rustix::fs::statvfs(nearest_existing(path)).ok()?;
    (stats.f_files > 0).then_some(stats.f_favail)
}

/// Whether the kernel refuses memory that it could not back, instead of killing later.
pub fn commit_is_strict() -> bool {
    std::fs::read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.trim() == "2")
}

/// Returns this process's size limits, which a build inherits, each as its `ulimit` flag and its bytes.
pub fn inherited() -> Vec<(&'static str, u64)> {
    let limits = [("-v", Resource::RLIMIT_AS), ("-d", Resource::RLIMIT_DATA), ("-f", Resource::RLIMIT_FSIZE)];
    let in_force = |(flag, resource)| {
        Some((flag, getrlimit(resource).ok()?.0)).filter(|(_, most)| *most != RLIM_INFINITY)
    };
    limits.into_iter().filter_map(in_force).collect()
}
