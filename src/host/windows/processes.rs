//! Other processes: who they are and which programs they run.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Applies `read` to the processes in `which`. Each call lists every process on the machine, however few are wanted.
fn survey<T>(
    which: ProcessesToUpdate,
    details: ProcessRefreshKind,
    read: impl FnMut(&sysinfo::Process) -> Option<T>,
) -> Vec<T> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(which, false, details);
    system.processes().values().filter_map(read).collect()
}

/// Returns a live process's start time, which tells it from a later process with the same PID.
pub fn start_time(pid: u32) -> Option<u64> {
    let which = ProcessesToUpdate::Some(&[Pid::from_u32(pid)]);
    survey(which, ProcessRefreshKind::nothing(), |process| Some(process.start_time())).pop()
}

/// A program's name as Linux would have it: `CL.exe` is `cl`.
pub fn plain_name(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}

/// Returns the `plain_name` of every running process.
pub fn running_programs() -> Vec<String> {
    let name = |process: &sysinfo::Process| Some(plain_name(process.name().as_ref()));
    survey(ProcessesToUpdate::All, ProcessRefreshKind::nothing(), name)
}

/// Returns the `plain_name` of the process that started this one.
pub fn parent_program() -> Option<String> {
    let read = |pid: Pid| {
        let parent_and_name =
            |process: &sysinfo::Process| Some((process.parent(), plain_name(process.name().as_ref())));
        survey(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing(), parent_and_name).pop()
    };
    Some(read(read(Pid::from_u32(std::process::id()))?.0?)?.1)
}

/// How a process was started. Any part is empty that cannot be read, or cannot be read yet.
pub struct Launch {
    pub pid: u32,
    /// The program's name, as `plain_name` gives it.
    pub program: String,
    pub command: Vec<OsString>,
    pub folder: PathBuf,
}

pub fn launches(pids: &[u32]) -> Vec<Launch> {
    let pids: Vec<Pid> = pids.iter().copied().map(Pid::from_u32).collect();
    let details = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
    survey(ProcessesToUpdate::Some(&pids), details, |process| {
        Some(Launch {
            pid: process.pid().as_u32(),
            program: plain_name(process.name().as_ref()),
            command: process.cmd().to_vec(),
            folder: process.cwd().map(PathBuf::from).unwrap_or_default(),
        })
    })
}

pub struct Held {
    pub path: PathBuf,
    /// For messages: `node.exe (pid 12)`.
    pub holder: String,
}

/// Running programs for which `wanted` holds. Windows itself refuses to delete other open files.
pub fn held_files(wanted: impl Fn(&Path) -> bool) -> Vec<Held> {
    survey(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_exe(UpdateKind::Always), |process| {
        let path = process.exe().filter(|path| path.is_absolute() && wanted(path))?;
        Some(Held {
            path: path.into(),
            holder: format!("{} (pid {})", path.file_name()?.display(), process.pid()),
        })
    })
}
