//! Passes signals on to the build, and keeps governing for as long as any of the build is left.

use super::watch::Watch;
use crate::{
    govern::os::linux::{Wakeups, witness::Witness},
    host::sys,
};
use anyhow::Result;
use nix::{
    sys::signal::{self, SigSet, Signal, Signal::*},
    unistd::{Pid, getpgid, getpgrp},
};
use std::{
    collections::HashSet,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    thread,
    time::{Duration, Instant},
};

const CANCELLING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// How long to wait for a signal to reach the witness too, since a sender such as systemd signals processes one by one.
/// The witness is an idle child that shows whether a signal went to the whole process group.
const SPREAD: Duration = Duration::from_millis(30);
/// A command that succeeds more than this long after a cancelling signal has ignored it, and is not cancelled.
const CANCEL_IGNORED_AFTER: Duration = Duration::from_secs(10);
/// After the command has ended, the processes that it left get this long to end by themselves. Then
/// they are signalled, and after `GRACE` they get SIGKILL. GitHub's runner allows 7.5 s in all.
const HEAD_START: Duration = Duration::from_millis(300);
const GRACE: Duration = Duration::from_secs(5);
/// Between one stage and the next, a compile is out of sight for less than this.
const LONGEST_HANDOVER: Duration = Duration::from_secs(1);

pub fn handled_signals() -> SigSet {
    let all = CANCELLING.into_iter().chain([SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD]);
    all.filter(|signal| !sys::is_ignored(*signal)).collect()
}

struct Cancel {
    signal: Signal,
    at: Instant,
    reached_the_group: bool,
}

pub struct Supervisor<'a, 'b> {
    watch: &'a mut Watch<'b>,
    wakeups: &'a Wakeups,
    witness: Witness,
    command: Pid,
    status: Option<ExitStatus>,
    cancel: Option<Cancel>,
    is_asked_to_stop: bool,
}

impl<'a, 'b> Supervisor<'a, 'b> {
    pub fn new(watch: &'a mut Watch<'b>, wakeups: &'a Wakeups, witness: Witness, command: Pid) -> Self {
        Self { watch, wakeups, witness, command, status: None, cancel: None, is_asked_to_stop: false }
    }

    /// Returns the command's status, and whether the build was cancelled.
    pub fn wait_for_build(mut self) -> Result<(ExitStatus, bool)> {
        let status = loop {
            self.turn()?;
            // A command may ignore the signal, and the deadline holds all the same.
            if self.watch.build.ends_at.is_some_and(|end| end.elapsed() > GRACE) && self.status.is_none() {
                let _ = signal::kill(self.command, SIGKILL);
            }
            if let Some(status) = self.status {
                break status;
            }
        };
        self.cancel.take_if(|cancel| status.success() && cancel.at.elapsed() > CANCEL_IGNORED_AFTER);
        self.watch.tick();
        if status.success() && self.cancel.is_none() && self.watch.tree.os.is_compiling() {
            tracing::info!(
                "the command has ended, and compiles that it started have not; governing them to their end"
            );
            self.outlast_stages()?;
        }
        // Left alone, the waiting compiles of a failed build would all run at once.
        if self.cancel.is_some() || (!status.success() && self.watch.tree.os.is_compiling()) {
            self.end_what_is_left()?;
        }
        Ok((status, self.cancel.is_some()))
    }

    fn outlast_stages(&mut self) -> Result<()> {
        let mut last_seen = Instant::now();
        while last_seen.elapsed() < LONGEST_HANDOVER && self.cancel.is_none() {
            self.turn()?;
            if self.watch.tree.os.is_compiling() {
                last_seen = Instant::now();
            }
        }
        Ok(())
    }

    fn end_what_is_left(&mut self) -> Result<()> {
        let (started, mut signalled) = (Instant::now(), HashSet::new());
        let signal = self.cancel.as_ref().map_or(SIGTERM, |cancel| cancel.signal);
        let reached_the_group = self.cancel.as_ref().is_some_and(|cancel| cancel.reached_the_group);
        // A process that is stuck in a driver outlives even SIGKILL, so this loop has a time limit.
        while started.elapsed() < GRACE + Duration::from_secs(1) {
            let left = self.watch.tree.os.descendants();
            if left.is_empty() {
                break;
            }
            for pid in left.into_iter().map(Pid::from_raw) {
                let has_had_it = reached_the_group && getpgid(Some(pid)) == Ok(getpgrp());
                if started.elapsed() > GRACE {
                    let _ = signal::kill(pid, SIGKILL);
                } else if started.elapsed() > HEAD_START && !has_had_it && signalled.insert(pid) {
                    let _ = signal::kill(pid, signal);
                    self.watch.tree.os.expect_signal();
                }
            }
            self.turn()?;
        }
        Ok(())
    }

    /// Runs the engine once, waits until the next tick is due, and handles the signals and exits
    /// that came meanwhile.
    fn turn(&mut self) -> Result<()> {
        let interval = self.watch.tick();
        if self.cancel.is_none() && self.watch.build.ends_at.is_some_and(|end| Instant::now() >= end) {
            self.pass_on(SIGTERM, false);
        }
        let mut signals = self.wakeups.wait(interval, &self.watch.tree.os.endings())?;
        if signals.iter().any(|signal| signal != SIGCHLD) {
            thread::sleep(SPREAD);
            signals.extend(self.wakeups.take_signals()?.iter());
            let witnessed = self.witness.signals();
            signals.remove(SIGCHLD);
            for signal in signals.iter() {
                self.pass_on(signal, witnessed.contains(signal));
            }
        }
        for (_, status) in
            Wakeups::reap().filter(|(pid, _)| *pid == self.command.as_raw()).collect::<Vec<_>>()
        {
            // A ptrace event stop has extra bits above the signal's number, and a job-control stop has none.
            let is_job_stop = status.stopped() && status.as_raw() >> 16 == 0;
            if !status.stopped() {
                self.status = Some(ExitStatus::from_raw(status.as_raw()));
            } else if is_job_stop && std::mem::take(&mut self.is_asked_to_stop) {
                self.stop_with_the_command();
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, signal: Signal, reached_the_group: bool) {
        let has_it = reached_the_group && getpgid(Some(self.command)) == Ok(getpgrp());
        if !has_it && self.status.is_none() {
            let _ = signal::kill(self.command, signal);
        }
        self.is_asked_to_stop |= signal == SIGTSTP;
        if CANCELLING.contains(&signal) {
            self.cancel = Some(Cancel { signal, at: Instant::now(), reached_the_group });
        }
        self.watch.tree.os.expect_signal();
    }

    fn stop_with_the_command(&mut self) {
        // ninja's jobs have their own process groups, so Ctrl-Z misses them, and they would keep growing ungoverned.
        self.watch.prepare_to_stop();
        take_default_action(SIGTSTP);
        let _ = SigSet::from(SIGTSTP).thread_block();
        let _ = signal::kill(self.command, SIGCONT);
    }
}

pub fn take_default_action(signal: Signal) {
    sys::restore_default_action(signal);
    let _ = SigSet::from(signal).thread_unblock();
    let _ = signal::raise(signal);
}
