//! Other processes: who they are and which programs they run.
#![allow(unsafe_code)]

use super::sys::{check, owned, text_from};
use std::{
    os::windows::io::{AsRawHandle, OwnedHandle},
    path::{Path, PathBuf},
};
use windows_sys::Win32::{
    Foundation::{FILETIME, STILL_ACTIVE},
    System::{ProcessStatus::*, Threading::*},
};

fn open(pid: u32) -> Option<OwnedHandle> {
    // SAFETY: the call returns null or a new handle.
    unsafe { owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)) }.ok()
}

/// Tells a live process from a later one with the same number.
pub fn start_time(pid: u32) -> Option<u64> {
    let (process, mut status) = (open(pid)?, 0);
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and each pointer is to a value of the right type.
    unsafe {
        check(GetExitCodeProcess(process.as_raw_handle(), &mut status)).ok()?;
        check(GetProcessTimes(process.as_raw_handle(), &mut start, &mut end, &mut kernel, &mut user)).ok()?;
    }
    (status == STILL_ACTIVE as u32)
        .then_some(u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime))
}

/// The memory that a process has committed.
pub(super) fn committed(pid: u32) -> Option<u64> {
    let (process, mut counters) = (open(pid)?, PROCESS_MEMORY_COUNTERS::default());
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is open, and the structure has the size given.
    check(unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), &mut counters, size) }).ok()?;
    Some(counters.PagefileUsage as u64)
}

pub struct Held {
    pub path: PathBuf,
    /// For messages: `node.exe (pid 12)`.
    pub holder: String,
}

/// Running programs for which `wanted` holds. Windows itself refuses to delete other open files.
pub fn held_files(wanted: impl Fn(&Path) -> bool) -> Vec<Held> {
    let (mut pids, mut bytes) = (vec![0_u32; 1 << 16], 0);
    // SAFETY: the buffer has the size given.
    unsafe { K32EnumProcesses(pids.as_mut_ptr(), pids.len() as u32 * 4, &mut bytes) };
    let held = |&pid: &u32| {
        let process = open(pid)?;
        // SAFETY: the handle is open, and the buffer has the length given.
        let program = text_from(|text, mut length| unsafe {
            QueryFullProcessImageNameW(process.as_raw_handle(), 0, text, &mut length) as u32
        });
        let path = PathBuf::from(program.ok()?);
        Some(Held { holder: format!("{} (pid {pid})", path.file_name()?.display()), path })
    };
    pids[..bytes as usize / 4].iter().filter_map(held).filter(|held| wanted(&held.path)).collect()
}
