//! Runs the build as its subreaper, standing between it and the terminal as little as possible.

mod governor;
mod identity;
mod inject;
mod pause;
mod reach;
mod watch;

pub use reach::{Reach, idle};

use super::{
    Build,
    report::{Recorder, Report},
};
use crate::host::{MemoryGauge, sys};
use anyhow::{Context, Result};
use governor::Governor;
use nix::{
    libc::SI_KERNEL,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit},
        signal::{self, SigSet, SigmaskHow, Signal, Signal::*},
        signalfd::{SfdFlags, SignalFd},
        time::TimeValLike,
    },
    unistd::Pid,
};
use rustix::process::{WaitOptions, wait};
use std::{
    os::{fd::AsFd, unix::process::ExitStatusExt},
    process::{ExitCode, ExitStatus},
    time::Instant,
};

const ENDING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

pub fn run(build: &Build, reach: &Reach) -> Result<(ExitStatus, Report)> {
    sys::restore_default_action(SIGCHLD);
    let handled: SigSet = ENDING.into_iter().chain([SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD]).collect();
    let mask = handled.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    // Orphans, such as an sccache server that the build starts, then stay in our tree.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));

    let (kills_before, cpu_before) = (MemoryGauge::new().oom_kills(), cpu_seconds_of_children()?);
    let mut governor = Governor::new(build, reach.clone(), Recorder::start(build))?;
    let child = build.start(|command| sys::before_build(command, mask, build.nice))?;
    // After the start, so that the build keeps the limit that it would have had.
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, descriptors.1, descriptors.1);
    let status = supervise(Pid::from_raw(child.id() as i32), &signals, &mut governor)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, descriptors.0, descriptors.1);
    // One that arrives from here on would only cut the report short.
    while signals.read_signal()?.is_some() {}
    mask.thread_set_mask()?;

    let cpu_seconds = cpu_seconds_of_children()? - cpu_before;
    let out_of_memory = MemoryGauge::new().oom_kills() > kills_before;
    Ok((
        status,
        governor.finish(build, status.success()).finish(
            status.code(),
            status.signal(),
            cpu_seconds,
            out_of_memory,
        ),
    ))
}

fn cpu_seconds_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn supervise(child: Pid, signals: &SignalFd, governor: &mut Governor) -> Result<ExitStatus> {
    let (mut next_look, mut asked_to_stop) = (Instant::now(), false);
    loop {
        if Instant::now() >= next_look {
            next_look = Instant::now() + governor.look();
        }
        let timeout = next_look.saturating_duration_since(Instant::now()).as_millis() as u16 + 1;
        let _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], PollTimeout::from(timeout));

        while let Some(received) = signals.read_signal().context("cannot read signals")? {
            let signal = Signal::try_from(received.ssi_signo as i32)?;
            // The terminal signals the whole foreground group, except that a hang-up may reach
            // only the session's leader.
            let leads = || nix::unistd::getsid(None) == Ok(Pid::this());
            if signal != SIGCHLD && (received.ssi_code != SI_KERNEL || (signal == SIGHUP && leads())) {
                let _ = signal::kill(child, signal);
            }
            asked_to_stop |= signal == SIGTSTP;
            if ENDING.contains(&signal) {
                governor.let_signals_through();
            }
        }
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if pid.as_raw_pid() != child.as_raw() {
            } else if !status.stopped() {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            } else if std::mem::take(&mut asked_to_stop) {
                // ninja's jobs are in groups of their own, and would grow on with nobody watching.
                governor.pause_all();
                take_default_action(SIGTSTP);
                let _ = SigSet::from(SIGTSTP).thread_block();
                let _ = signal::kill(child, SIGCONT);
            }
        }
    }
}

fn take_default_action(signal: Signal) {
    sys::restore_default_action(signal);
    let _ = SigSet::from(signal).thread_unblock();
    let _ = signal::raise(signal);
}

/// Ends as the build ended. A shell leaves its loop on Ctrl-C only if its child died of SIGINT.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        take_default_action(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1) as u8)
}
