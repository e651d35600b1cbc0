//! Finds a build that is going to export to a cache. An export that has only reused blobs so far has left
//! no mark in the folder, but its client names the folder.

use crate::host::processes;
use std::path::Path;

/// Returns the PID of a process whose command line has `type=local,dest=` with this folder.
pub fn exporting_to(cache: &Path) -> Option<i32> {
    let cache = cache.canonicalize().ok()?;
    for process in processes::others() {
        let arguments = process.cmdline().unwrap_or_default();
        let working_folder = process.cwd().unwrap_or_default();
        let mut destinations = arguments.iter().filter_map(|argument| destination(argument));
        if destinations
            .any(|folder| working_folder.join(folder).canonicalize().is_ok_and(|real| real == cache))
        {
            return Some(process.pid);
        }
    }
    None
}

/// The folder in a value of `--cache-to`, which may be joined to that flag or to bake's `--set`.
fn destination(argument: &str) -> Option<&str> {
    if !argument.contains("type=local") {
        return None;
    }
    argument.split_once("dest=")?.1.split(',').next()
}
