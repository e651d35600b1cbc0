//! Runs the build at its fixed job count, in a job object that ends the whole tree on a cancel.

use super::command::{Build, Onlooker};
use crate::{
    govern::{Engine, History, USUAL_INTERVALS, os::windows::JobWatch},
    host::job::Job,
    report::{Ending, Report},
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

pub struct Plan {
    pub reason_for_fixed_count: Option<String>,
}

impl Plan {
    pub fn make(_: &[OsString], _: bool) -> Self {
        Self { reason_for_fixed_count: Some("compiles are governed only on Linux".into()) }
    }
}

pub fn run(build: &Build, _: &Plan, onlooker: &mut dyn Onlooker) -> Result<(ExitStatus, Report)> {
    let job = Job::enter().context("cannot put the build in a job object")?;
    let watch = JobWatch::new(job, build.memory_cap, Instant::now())?;
    let mut engine = Engine::new(watch, History::default(), false, USUAL_INTERVALS);
    let mut recorder = build.recorder();
    let priority = if build.nice { BELOW_NORMAL_PRIORITY_CLASS } else { 0 };
    let mut child = build.start(|command| _ = command.creation_flags(priority))?;
    let mut cancelled_at = None;
    let status = loop {
        engine.step(&mut |event| {
            onlooker.event(&event);
            recorder.record(event)
        });
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if engine.os.job.is_cancelled() && cancelled_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
            let _ = child.kill();
        }
        thread::sleep(POLL);
    };
    let JobWatch { job, least_commit, .. } = &engine.os;
    if !job.is_cancelled() {
        job.release()?;
    }
    let was_refused = matches!(status.code(), Some(STATUS_NO_MEMORY | STATUS_COMMITMENT_LIMIT));
    let ending = Ending {
        exit_code: status.code(),
        cancelled: job.is_cancelled(),
        out_of_memory: was_refused || *least_commit < EXHAUSTED,
        cpu_seconds: job.cpu_seconds(),
        ..Ending::default()
    };
    engine.finish(&mut |event| recorder.record(event));
    Ok((status, recorder.finish(ending)))
}

/// An exit code has 32 bits here, which `ExitCode` cannot hold.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
