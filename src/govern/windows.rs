//! Runs the build at its fixed job count, in a job object that ends the whole tree on a cancel.

use super::{
    Build,
    report::{Recorder, Report},
};
use crate::{
    host::{self, job::Job},
    units::MIB,
};
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    os::windows::process::CommandExt,
    process::{ExitCode, ExitStatus},
    thread,
    time::{Duration, Instant},
};
use windows_sys::Win32::{
    Foundation::{STATUS_COMMITMENT_LIMIT, STATUS_NO_MEMORY},
    System::Threading::BELOW_NORMAL_PRIORITY_CLASS,
};

const POLL: Duration = Duration::from_millis(100);
/// GitHub's runner waits 7.5 s after Ctrl-C before it insists.
const GRACE: Duration = Duration::from_secs(5);
/// Compilers ask for memory in large pieces, so one can be refused with this much still left.
const EXHAUSTED: u64 = 256 * MIB;

pub enum Reach {
    None(String),
}

impl Reach {
    pub fn of(_: &[OsString]) -> Self {
        Self::None("compiles are governed only on Linux".into())
    }
}

pub fn run(build: &Build, _: &Reach) -> Result<(ExitStatus, Report)> {
    let job = Job::enter().context("cannot put the build in a job object")?;
    let mut recorder = Recorder::start(build);
    let priority = if build.nice { BELOW_NORMAL_PRIORITY_CLASS } else { 0 };
    let mut child = build.start(|command| _ = command.creation_flags(priority))?;
    let (mut cancelled_at, mut least_commit) = (None, u64::MAX);
    let status = loop {
        let (used, memory) = (job.committed(), host::memory()?);
        let budget = (used + memory.usable()).min(build.memory_cap.unwrap_or(u64::MAX));
        recorder.sample(used, budget, 0, 0);
        least_commit = least_commit.min(memory.commit_available_bytes.unwrap_or(u64::MAX));
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if job.is_cancelled() && cancelled_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
            let _ = child.kill();
        }
        thread::sleep(POLL);
    };
    if !job.is_cancelled() {
        job.release()?;
    }
    let out_of_memory =
        least_commit < EXHAUSTED || matches!(status.code(), Some(STATUS_NO_MEMORY | STATUS_COMMITMENT_LIMIT));
    Ok((status, recorder.finish(status.code(), None, job.cpu_seconds(), out_of_memory)))
}

/// An exit code has 32 bits here, which `ExitCode` cannot hold.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
