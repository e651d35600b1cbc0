//! One process, held through a handle, which keeps its PID from being reused.
#![allow(unsafe_code)]

use super::sys::{check, check_status, owned};
use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle},
};
use windows_sys::Win32::{
    Foundation::{FILETIME, HANDLE, STILL_ACTIVE},
    System::{JobObjects::IsProcessInJob, ProcessStatus::*, Threading::*},
};

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// An open process. Windows counts suspensions, so this holds at most one, and undoes it when dropped.
pub struct Process {
    handle: OwnedHandle,
    is_suspended: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Footprint {
    /// What it is charged against the commit limit, touched or not.
    pub committed: u64,
    /// Its working set, which may also hold pages of files and so be the larger.
    pub working_set: u64,
}

impl Footprint {
    pub fn in_ram(self) -> u64 {
        self.working_set.min(self.committed)
    }
}

impl Process {
    /// Opens a process with the rights to govern it. If those are denied, as for another user's process, it
    /// is opened only for measuring.
    pub fn open(pid: u32) -> Option<Self> {
        let to_measure = PROCESS_QUERY_LIMITED_INFORMATION;
        let to_govern = to_measure | PROCESS_SUSPEND_RESUME | PROCESS_SET_QUOTA | PROCESS_TERMINATE;
        // SAFETY: the call returns null or a new handle.
        let open = |rights| unsafe { owned(OpenProcess(rights, 0, pid)) }.ok();
        let handle = [to_govern | PROCESS_QUERY_INFORMATION, to_measure].into_iter().find_map(open)?;
        Some(Self { handle, is_suspended: false })
    }

    fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    pub(super) fn is_in(&self, job: HANDLE) -> bool {
        let mut answer = 0;
        // SAFETY: a handle that is not open only makes the call fail, and `answer` has the right type.
        unsafe { IsProcessInJob(self.raw(), job, &mut answer) != 0 && answer != 0 }
    }

    /// `None` while it runs.
    pub fn exit_code(&self) -> Option<i32> {
        let mut code = 0;
        // SAFETY: the handle is open, and `code` has the right type.
        check(unsafe { GetExitCodeProcess(self.raw(), &mut code) }).ok()?;
        Some(code as i32).filter(|code| *code != STILL_ACTIVE)
    }

    /// sysinfo has these figures too, but lists the whole machine for each reading.
    pub fn footprint(&self) -> Option<Footprint> {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        // SAFETY: the handle is open, and the structure has the size given.
        check(unsafe { K32GetProcessMemoryInfo(self.raw(), &mut counters, size) }).ok()?;
        Some(Footprint {
            committed: counters.PagefileUsage as u64,
            working_set: counters.WorkingSetSize as u64,
        })
    }

    /// When it began, and its CPU time, in tenths of a microsecond.
    fn times(&self) -> (u64, u64) {
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open, and each pointer is to a value of the right type.
        unsafe { GetProcessTimes(self.raw(), &mut start, &mut end, &mut kernel, &mut user) };
        let ticks = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
        (ticks(start), ticks(kernel) + ticks(user))
    }

    pub(super) fn start_time(&self) -> u64 {
        self.times().0
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.times().1 as f64 / 1e7
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        if !self.is_suspended {
            // SAFETY: the handle is open.
            check_status(unsafe { NtSuspendProcess(self.raw()) })?;
            self.is_suspended = true;
        }
        Ok(())
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_suspended) {
            // SAFETY: the handle is open. With the right to suspend, this fails only once it has ended.
            unsafe { NtResumeProcess(self.raw()) };
        }
    }

    /// Lets Windows move its pages to a pagefile. They stay committed.
    pub fn trim(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { K32EmptyWorkingSet(self.raw()) })
    }

    pub(super) fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(self.raw(), 1) };
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.resume();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        process::{Command, Stdio},
        thread::sleep,
        time::Duration,
    };

    #[test]
    fn each_suspension_gets_exactly_one_resume() {
        let mut shell = Command::new("cmd").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let [mut ours, mut theirs] = [(); 2].map(|()| Process::open(shell.id()).unwrap());
        theirs.suspend().unwrap();
        for _ in 0..3 {
            ours.suspend().unwrap();
        }
        for _ in 0..3 {
            ours.resume();
        }
        // The shell ends at the end of its input, as soon as it can run.
        drop(shell.stdin.take());
        sleep(Duration::from_secs(1));
        assert_eq!(ours.exit_code(), None, "somebody else's suspension was undone");

        drop(theirs);
        let has_ended = (0..600).any(|_| {
            sleep(Duration::from_millis(100));
            ours.exit_code().is_some()
        });
        ours.terminate();
        shell.wait().unwrap();
        assert!(has_ended, "it was left frozen");
    }
}
