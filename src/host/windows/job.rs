//! A job object around this process and all that it starts.
#![allow(unsafe_code)]

use super::{
    enclosure::ENCLOSURE,
    handle::Process,
    job_query::{members, query},
    sys::{check, owned},
};
use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle},
    ptr::{null, null_mut},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use windows_sys::Win32::{
    Foundation::{HANDLE, INVALID_HANDLE_VALUE},
    System::{
        Console::SetConsoleCtrlHandler,
        IO::{CreateIoCompletionPort, GetQueuedCompletionStatus},
        JobObjects::*,
        Threading::GetCurrentProcess,
    },
};

static CANCELLED: AtomicBool = AtomicBool::new(false);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);

pub struct Job {
    /// Stays open for good: this process is a member, and its end is what closes the job.
    handle: HANDLE,
    /// Gets a message whenever a member starts or ends.
    port: OwnedHandle,
}

impl Job {
    /// Joining before the build starts leaves no moment in which a child could escape. Until
    /// `release`, every member ends when this process does, so that none can be left suspended.
    pub fn enter() -> io::Result<Self> {
        extern "system" fn note_cancel(_: u32) -> i32 {
            CANCELLED.store(true, Relaxed);
            1
        }
        LazyLock::force(&ENCLOSURE);
        let handle = join_new_job()?;
        // SAFETY: the port is a new handle, and the handler only stores to an atomic.
        let job = unsafe {
            SetConsoleCtrlHandler(Some(note_cancel), 1);
            Self { handle, port: owned(CreateIoCompletionPort(INVALID_HANDLE_VALUE, null_mut(), 0, 1))? }
        };
        let port = JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: null_mut(),
            CompletionPort: job.port.as_raw_handle(),
        };
        job.set(JobObjectAssociateCompletionPortInformation, port)?;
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
        self.set(JobObjectExtendedLimitInformation, limits)
    }

    fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: T) -> io::Result<()> {
        let value = (&raw const value).cast();
        let size = size_of::<T>() as u32;
        // SAFETY: the handle is open, and the value has the size given.
        check(unsafe { SetInformationJobObject(self.handle, class, value, size) })
    }

    /// The members other than this process.
    pub fn members(&self) -> Vec<u32> {
        members(self.handle).into_iter().flatten().filter(|pid| *pid != std::process::id()).collect()
    }

    /// Opens a member by its PID. Returns `None` if it has ended, or the PID has gone to a process outside the job.
    pub fn open(&self, member: u32) -> Option<Process> {
        Process::open(member).filter(|process| process.is_in(self.handle) && process.exit_code().is_none())
    }

    /// Terminates the other members, and returns how many there were. Parents go first, so that none sees a
    /// child fail and carries on.
    pub fn end_members(&self) -> usize {
        let mut members: Vec<Process> = self.members().into_iter().filter_map(|pid| self.open(pid)).collect();
        members.sort_by_cached_key(Process::start_time);
        for member in &members {
            member.terminate();
        }
        members.len()
    }

    /// Waits for up to `longest`, and returns early if a member has started or ended since the last call.
    pub fn wait(&self, longest: Duration) {
        let take_message = |milliseconds| {
            let mut kind = 0;
            let mut key = 0;
            let mut pid = null_mut();
            // SAFETY: the handle is open, and each pointer is to a value of the right type.
            unsafe {
                GetQueuedCompletionStatus(
                    self.port.as_raw_handle(),
                    &mut kind,
                    &mut key,
                    &mut pid,
                    milliseconds,
                ) != 0
            }
        };
        if take_message(longest.as_millis() as u32) {
            while take_message(0) {}
        }
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.handle).unwrap_or(0.0)
    }
}

fn join_new_job() -> io::Result<HANDLE> {
    // SAFETY: null asks for the defaults, and the handle is checked before it is used.
    unsafe {
        let job = CreateJobObjectW(null(), null());
        check((!job.is_null()).into())?;
        check(AssignProcessToJobObject(job, GetCurrentProcess())).map(|()| job)
    }
}

fn cpu_seconds(job: HANDLE) -> Option<f64> {
    let used: JOBOBJECT_BASIC_ACCOUNTING_INFORMATION = query(job, JobObjectBasicAccountingInformation)?;
    Some((used.TotalUserTime + used.TotalKernelTime) as f64 / 1e7).filter(|seconds| *seconds > 0.0)
}

/// Puts this process in a new job, because only a job counts the CPU time of a process's children.
pub fn start_counting_cpu_time() {
    IS_COUNTING.store(join_new_job().is_ok(), Relaxed);
}

/// Returns the CPU time of this process and all that it has started since `start_counting_cpu_time`.
pub fn counted_cpu_seconds() -> Option<f64> {
    cpu_seconds(null_mut()).filter(|_| IS_COUNTING.load(Relaxed))
}
