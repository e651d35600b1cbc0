//! Runs the build in a job object, which lists its processes and ends them all if buildprep dies.

mod plan;
mod supervisor;

pub use plan::Plan;

use super::command::{Build, BuildObserver};
use crate::{
    govern::{
        Engine, USUAL_INTERVALS,
        history::profile,
        os::windows::{JobWatch, is_named},
    },
    host::{job::Job, log},
    report::{Ending, Report},
};
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    os::windows::process::CommandExt,
    process::{ExitCode, ExitStatus},
};
use supervisor::Supervisor;
use windows_sys::Win32::System::Threading::BELOW_NORMAL_PRIORITY_CLASS;

pub fn run(build: &Build, plan: &Plan, observer: &mut dyn BuildObserver) -> Result<(ExitStatus, Report)> {
    let _log = log::NonBlocking::start();
    let job = Job::enter().context("cannot put the build in a job object")?;
    let history = profile::history(build.profile.as_deref(), &build.project, build.compile_memory);
    let watch = JobWatch::new(&job, build.memory_cap, build.cpus)?;
    let engine = Engine::new(watch, history, plan.governs, USUAL_INTERVALS).recorded_if_asked();
    let recorder = build.recorder(plan.is_governed_from_above);
    let mut supervisor = Supervisor { job: &job, engine, observer, recorder };

    let child = build.start(|command| {
        command.creation_flags(if build.nice { BELOW_NORMAL_PRIORITY_CLASS } else { 0 });
        command.envs(plan.governs.then(|| (plan::GOVERNOR_VARIABLE, std::process::id().to_string())));
    })?;
    let (status, cancelled) = supervisor.wait_for_build(child, build.ends_at)?;

    let Supervisor { engine, observer, mut recorder, .. } = supervisor;
    let (mut history, watch) = engine.finish(&mut |event| {
        observer.event(&event);
        recorder.record(event);
    });
    let ending = Ending {
        exit_code: status.code(),
        cancelled,
        out_of_memory: watch.has_run_out,
        governed: plan.governs || plan.is_governed_from_above,
        cpu_seconds: job.cpu_seconds(),
        ..Ending::default()
    };
    // Drop the watch, which resumes the stages, before releasing the job, so no suspended stage outlives buildprep.
    drop(watch);
    if !cancelled {
        job.release()?;
    }

    if !status.success() {
        history.distrust_this_run();
    }
    let learned = history.learned().filter(|(key, _)| is_named(key));
    if let Some(Err(error)) = build.profile.as_ref().map(|path| profile::save(path, &build.project, learned))
    {
        tracing::warn!("cannot save what was learned: {error:#}");
    }
    Ok((status, recorder.finish(ending)))
}

impl Build {
    /// The PATH that the build gets, which may begin with the folder that holds buildprep's stand-in for ninja.
    pub(super) fn search_path(&self) -> Option<OsString> {
        let own = self.variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        own.map(|(_, path)| path.into()).or_else(|| std::env::var_os("PATH"))
    }
}

/// An exit code has 32 bits here, which `ExitCode` cannot hold.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
