//! Other processes: who they are and which files they hold.

use procfs::process::{FDPermissions, FDTarget, Process};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

/// Every process that can be seen, but this one.
pub fn others() -> impl Iterator<Item = Process> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter(|process| process.pid as u32 != std::process::id())
}

pub fn name(process: &Process) -> String {
    process.stat().map(|stat| stat.comm).unwrap_or_default()
}

/// Returns a live process's start time, which tells it from a later process with the same PID.
pub fn start_time(pid: u32) -> Option<u64> {
    let stat = Process::new(pid.try_into().ok()?).ok()?.stat().ok()?;
    (stat.state != 'Z').then_some(stat.starttime)
}

/// A path that starts this very program, even if its file has gone with a CI job's temporary folder.
pub fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// The program that each process is running.
pub fn programs() -> impl Iterator<Item = PathBuf> {
    others().filter_map(|process| process.exe().ok())
}

pub struct Held {
    pub path: PathBuf,
    pub for_writing: bool,
    /// For messages: `node (pid 12)`.
    pub holder: String,
}

/// Programs, working folders, mapped libraries and open files for which `wanted` holds.
pub fn held_files(wanted: impl Fn(&std::path::Path) -> bool) -> Vec<Held> {
    let mut held = Vec::new();
    for process in others() {
        // Kernel threads and, without privilege, other users' processes have nothing to read.
        let Ok(program) = process.exe() else { continue };
        // Other buildprep processes are skipped, because a background deletion holds what it is deleting.
        if std::env::current_exe().is_ok_and(|own| own == program) {
            continue;
        }
        // The file is parsed by hand because procfs panics on some names in it, which any user can give a file.
        let maps = std::fs::read(format!("/proc/{}/maps", process.pid)).unwrap_or_default();
        let mapped = maps.split(|byte| *byte == b'\n').filter_map(|line| {
            Some(PathBuf::from(OsStr::from_bytes(&line[line.iter().position(|byte| *byte == b'/')?..])))
        });
        let open = process.fd().into_iter().flatten().flatten().filter_map(|fd| match fd.target {
            FDTarget::Path(ref path) => Some((path.clone(), fd.mode().contains(FDPermissions::WRITE))),
            _ => None,
        });
        let read = [program].into_iter().chain(process.cwd()).chain(mapped).map(|path| (path, false));
        for (path, for_writing) in read.chain(open).filter(|(path, _)| wanted(path)) {
            held.push(Held {
                path,
                for_writing,
                holder: format!("{} (pid {})", name(&process), process.pid),
            });
        }
    }
    held
}
