//! Runs the build as its subreaper, standing between it and the terminal as little as possible.

mod plan;
mod refusals;
mod remote;
mod supervisor;
mod watch;

pub use plan::Plan;

use super::command::{Build, BuildObserver};
use crate::{
    govern::os::linux::{
        Wakeups,
        witness::{RunInfo, Witness},
    },
    host::{log, sys},
    report::{Ending, Report},
};
use anyhow::{Context, Result};
use nix::{
    sys::{
        resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit},
        signal::Signal,
        time::TimeValLike,
    },
    unistd::Pid,
};
use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitCode, ExitStatus},
};
use supervisor::Supervisor;
use watch::Watch;

pub fn run(build: &Build, plan: &Plan, observer: &mut dyn BuildObserver) -> Result<(ExitStatus, Report)> {
    sys::restore_default_action(Signal::SIGCHLD);
    let wakeups = Wakeups::on(supervisor::handled_signals())?;
    let log = log::NonBlocking::start();
    let outcome = govern(build, plan, observer, &wakeups);
    // Signals work as usual again before the log is waited for.
    drop(wakeups);
    drop(log);
    outcome
}

fn govern(
    build: &Build,
    plan: &Plan,
    observer: &mut dyn BuildObserver,
    wakeups: &Wakeups,
) -> Result<(ExitStatus, Report)> {
    // Orphans, such as an sccache server that the build starts, then stay in our tree.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let run_info = RunInfo {
        governs: plan.capabilities.allows.pause,
        leaves_containers: plan.node_is_governed,
        nices_containers: build.nice,
        memory: build.memory_cap,
        cpus: build.cpus,
    };
    let witness = Witness::start(run_info).context("cannot start buildprep's own helper process")?;
    let (mut watch, cpu_before) = (Watch::new(build, plan, run_info, observer)?, cpu_seconds_of_children()?);

    let child = build.start(|command| sys::before_build(command, wakeups.earlier_mask, build.nice))?;
    // Raise the limit on open files only after the start, so that the build keeps the one that it would have had.
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, descriptors.1, descriptors.1);
    let supervisor = Supervisor::new(&mut watch, wakeups, witness, Pid::from_raw(child.id() as i32));
    let (status, cancelled) = supervisor.wait_for_build()?;

    // A shell reports a child's SIGKILL as 137.
    let was_killed = status.signal() == Some(Signal::SIGKILL as i32) || status.code() == Some(137);
    let ending = Ending {
        exit_code: status.code(),
        signal: status.signal(),
        cancelled,
        out_of_memory: watch.tree.os.ran_out_of_memory(was_killed),
        cpu_seconds: cpu_seconds_of_children()? - cpu_before,
        ..Ending::default()
    };
    let report = watch.finish(ending);
    let _ = setrlimit(Resource::RLIMIT_NOFILE, descriptors.0, descriptors.1);
    Ok((status, report))
}

fn cpu_seconds_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// Ends as the build ended. A shell leaves its loop on Ctrl-C only if its child died of SIGINT.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        supervisor::take_default_action(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1) as u8)
}
