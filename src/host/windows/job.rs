//! A job object around this process and all that it starts.
#![allow(unsafe_code)]

use super::{processes, sys::check};
use std::{
    io,
    ptr::{null, null_mut},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use windows_sys::Win32::{
    Foundation::HANDLE,
    System::{Console::SetConsoleCtrlHandler, JobObjects::*, Threading::GetCurrentProcess},
};

const MOST_PROCESSES: usize = 4096;

static CANCELLED: AtomicBool = AtomicBool::new(false);

/// The handle stays open for good: this process is a member, and its end is what closes the job.
pub struct Job(HANDLE);

/// `T` must be plain numbers, laid out as the answer for `class`.
fn query<T>(job: HANDLE, class: JOBOBJECTINFOCLASS, mut answer: T) -> Option<T> {
    let (buffer, size) = ((&raw mut answer).cast(), size_of::<T>() as u32);
    // SAFETY: the buffer has the size given, and a null handle means this process's own job.
    check(unsafe { QueryInformationJobObject(job, class, buffer, size, null_mut()) }).ok().map(|()| answer)
}

/// The limit of the job that this process is in, as in a container.
pub(super) fn memory_limit() -> Option<u64> {
    let limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let limits = query(null_mut(), JobObjectExtendedLimitInformation, limits)?;
    (limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY != 0)
        .then_some(limits.JobMemoryLimit as u64)
}

impl Job {
    /// Joining before the build starts leaves no moment in which a child could escape.
    pub fn enter() -> io::Result<Self> {
        extern "system" fn note_cancel(_: u32) -> i32 {
            CANCELLED.store(true, Relaxed);
            1
        }
        // SAFETY: null asks for the defaults, and the handler only stores to an atomic.
        let job = unsafe {
            let job = CreateJobObjectW(null(), null());
            check((!job.is_null()).into())?;
            check(AssignProcessToJobObject(job, GetCurrentProcess()))?;
            SetConsoleCtrlHandler(Some(note_cancel), 1);
            Self(job)
        };
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).map(|()| job)
    }

    /// Whether Ctrl-C or Ctrl-Break has come. The build gets them from the console too.
    pub fn is_cancelled(&self) -> bool {
        CANCELLED.load(Relaxed)
    }

    /// Lets servers that the build started live on, as they would without buildprep.
    pub fn release(&self) -> io::Result<()> {
        self.set_limits(0)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (value, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and the structure has the size given.
        check(unsafe { SetInformationJobObject(self.0, JobObjectExtendedLimitInformation, value, size) })
    }

    /// What the members other than this process have committed now.
    pub fn committed(&self) -> u64 {
        #[repr(C)]
        struct Members {
            assigned: u32,
            listed: u32,
            pids: [usize; MOST_PROCESSES],
        }
        let empty = Members { assigned: 0, listed: 0, pids: [0; MOST_PROCESSES] };
        let Some(members) = query(self.0, JobObjectBasicProcessIdList, empty) else { return 0 };
        let pids = members.pids.iter().take(members.listed as usize).map(|pid| *pid as u32);
        pids.filter(|pid| *pid != std::process::id()).filter_map(processes::committed).sum()
    }

    pub fn cpu_seconds(&self) -> f64 {
        query(self.0, JobObjectBasicAccountingInformation, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default())
            .map_or(0.0, |used| (used.TotalUserTime + used.TotalKernelTime) as f64 / 1e7)
    }
}
