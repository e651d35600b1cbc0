//! Finds out what can be done to a stage here, by doing each thing to a process of our own. None
//! of them may fail for the first time when memory is short.

use super::{
    inject,
    pause::{Hold, Stop},
    witness::{RunInfo, Witness},
};
use crate::{
    govern::model::snapshot::Allows,
    host::{
        proc::{self, Stat},
        sys,
    },
};
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::{os::fd::AsFd, thread, time::Duration};

/// What can be done to a stage on this machine. The default allows nothing, so the stages are only watched.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Capabilities {
    pub allows: Allows,
    /// Stages are paused through ptrace, and not by a signal.
    pub traces: bool,
    /// The stages are those of people who did not choose buildprep, so none gets a SIGSTOP that could end in a hang-up.
    pub spares_shell_jobs: bool,
}

impl Capabilities {
    /// `probe` cannot tell this, since a process needs no privilege to trace its own child.
    pub fn may_trace_other_users() -> bool {
        const CAP_SYS_PTRACE: u64 = 1 << 19;
        let effective = proc::Fields::of(std::process::id() as i32, "status")
            .and_then(|status| u64::from_str_radix(status.words("CapEff").next()?, 16).ok());
        effective.is_some_and(|set| set & CAP_SYS_PTRACE != 0)
    }

    /// Fails if this kernel cannot even pause a process safely.
    pub fn probe(may_redo: bool) -> Result<Self> {
        let mut subject = Witness::start(RunInfo::default())?;
        let pid = subject.pid();
        let pidfd = pidfd_open(Pid::from_raw(pid).context("no process")?, PidfdFlags::empty())?;
        let becomes = |stopped: bool| {
            let is_so = || Stat::of(pid).is_some_and(|stat| stat.is_stopped() == stopped);
            for _ in 0..20_000 {
                if is_so() {
                    return true;
                }
                thread::sleep(Duration::from_micros(200));
            }
            false
        };
        let stop = Stop::new(pid, pidfd.as_fd())?;
        ensure!(becomes(true), "SIGSTOP has no effect");
        drop(stop);
        ensure!(becomes(false), "a paused process would stay so if buildprep were killed");

        // An empty range proves the right to ask, and moves nothing.
        let nothing = proc::private_ranges(pid).first().map_or(0..0, |range| range.start..range.start);
        let mut allows =
            Allows { pause: true, page_out: sys::page_out(pidfd.as_fd(), &nothing).is_ok(), redo: false };
        let mut hold = Hold::default();
        let traces = hold.take(pid).is_ok() && becomes(true);
        if traces && may_redo {
            let restarted =
                inject::restart(pid).inspect_err(|error| tracing::debug!("cannot redo: {error:#}"));
            drop(hold);
            allows.redo = restarted.is_ok() && subject.ask(60_000).is_ok();
        }
        Ok(Self { allows, traces, spares_shell_jobs: false })
    }
}
