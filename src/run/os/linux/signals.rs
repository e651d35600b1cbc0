//! Passes the signals that `run` gets on to the build, each once.

use crate::{
    govern::os::linux::{Wakeups, witness::Witness},
    host::sys,
};
use anyhow::Result;
use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{self, SigSet, Signal, Signal::*},
    },
    unistd::{Pid, getpgid, getpgrp},
};
use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitCode, ExitStatus},
    thread,
    time::Duration,
};

const CANCELLING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// How long to wait for a signal to reach the witness too, since a sender such as systemd signals processes one by one.
const SPREAD: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// It was sent to the whole process group, as a terminal's Ctrl-C is.
    pub reached_the_group: bool,
}

impl Received {
    pub fn cancels(self) -> bool {
        CANCELLING.contains(&self.signal)
    }

    /// Sends it to the process, unless that has had it already.
    pub fn pass_to(self, pid: Pid) {
        if !(self.reached_the_group && getpgid(Some(pid)) == Ok(getpgrp())) {
            let _ = signal::kill(pid, self.signal);
        }
    }
}

pub fn handled() -> SigSet {
    let all = CANCELLING.into_iter().chain([SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD]);
    all.filter(|signal| !sys::is_ignored(*signal)).collect()
}

/// Those of `signals` that are for the build. The witness, an idle child, shows which went to the whole group.
pub fn for_the_build(mut signals: SigSet, wakeups: &Wakeups, witness: &mut Witness) -> Result<Vec<Received>> {
    if signals.iter().all(|signal| signal == SIGCHLD) {
        return Ok(Vec::new());
    }
    thread::sleep(SPREAD);
    signals.extend(wakeups.take_signals()?.iter());
    signals.remove(SIGCHLD);
    let witnessed = witness.signals();
    Ok(signals
        .iter()
        .map(|signal| Received { signal, reached_the_group: witnessed.contains(signal) })
        .collect())
}

pub fn take_default_action(signal: Signal) {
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
