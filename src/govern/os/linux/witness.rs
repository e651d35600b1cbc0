//! A small idle process that each `run` keeps beside its build, for two purposes.
//!
//! It is in the same process group, so a signal that reached it too was sent to the whole group,
//! and must not be passed on. And its arguments are a `RunInfo` that other governors can read, even
//! from outside a container, so that no two of them ever have the same stage.

use super::process_table::ProcessTable;
use crate::host::{
    proc::{self, Fields},
    processes, sys,
};
use anyhow::Result;
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashMap,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
};

/// Not "buildprep", so that `pkill buildprep` is not taken for a signal to the group.
const NAME: &std::ffi::CStr = c"bp-witness";

/// What a `run` tells other governors. Those may be of another release, so fields are only added.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// It governs its descendants, and nobody else may.
    pub governs: bool,
    /// The `run` leaves descendants that are in containers of their own to the node's governor.
    pub leaves_containers: bool,
    /// It asks that containers' compilers get a low priority.
    pub nices_containers: bool,
    pub memory: Option<u64>,
    pub cpus: Option<u32>,
}

pub struct Witness(Child);

impl Witness {
    pub fn start(run_info: RunInfo) -> Result<Self> {
        let mut command = Command::new(processes::own_program());
        command.arg0(NAME.to_str()?).arg("idle").arg(serde_json::to_string(&run_info)?);
        sys::before_build(&mut command, SigSet::all(), false);
        let mut witness =
            Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        // The witness's first answer shows that it is running, so other governors can read its `RunInfo`.
        witness.ask(60_000)?;
        Ok(witness)
    }

    pub fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    /// The signals that have reached it since the last call.
    pub fn signals(&mut self) -> SigSet {
        let bits = self.ask(2000).unwrap_or(0);
        Signal::iterator().filter(|signal| bits >> *signal as u32 & 1 == 1).collect()
    }

    pub(super) fn ask(&mut self, milliseconds: u16) -> io::Result<u32> {
        let (Some(questions), Some(answers)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            unreachable!("piped")
        };
        questions.write_all(b"?")?;
        if poll(&mut [PollFd::new(answers.as_fd(), PollFlags::POLLIN)], milliseconds)? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut bits = [0; 4];
        answers.read_exact(&mut bits).map(|()| u32::from_ne_bytes(bits))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If it has already been reaped, its number may be somebody else's by now.
        if matches!(self.0.try_wait(), Ok(None)) && self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// The witness's own side. It ends when its `run` does.
pub fn idle() -> Result<()> {
    prctl::set_name(NAME)?;
    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    while io::stdin().read(&mut [0])? == 1 {
        let received = std::iter::from_fn(|| signals.read_signal().ok()?);
        let bits = received.fold(0, |bits, signal| bits | 1u32.checked_shl(signal.ssi_signo).unwrap_or(0));
        io::stdout().write_all(&bits.to_ne_bytes())?;
        io::stdout().flush()?;
    }
    Ok(())
}

/// The `run`s that can be seen, by their process numbers.
#[derive(Default)]
pub struct RunInfos(HashMap<i32, (i32, RunInfo)>);

impl RunInfos {
    pub fn is_witness(name: &str) -> bool {
        name.as_bytes() == NAME.to_bytes()
    }

    /// Forgets witnesses that have gone, and reads the `RunInfo` of those among `news`. Returns whether it read any.
    pub(super) fn refresh(&mut self, news: &[i32], process_table: &ProcessTable) -> bool {
        self.0
            .retain(|run, (witness, _)| process_table.get(*witness).is_some_and(|stat| stat.parent == *run));
        let read = |pid: &i32| {
            let run = process_table.get(*pid).filter(|stat| Self::is_witness(&stat.name))?.parent;
            // An orphaned witness is handed to init, which must not be taken for its `run`. So their users must match.
            let user = |pid| Fields::of(pid, "status")?.number("Uid");
            if user(*pid)? != user(run)? {
                return None;
            }
            let run_info = serde_json::from_str(proc::words(*pid, "cmdline")?.last()?.to_str()?).ok()?;
            Some((run, (*pid, run_info)))
        };
        let found: Vec<_> = news.iter().filter_map(read).collect();
        let has_news = !found.is_empty();
        self.0.extend(found);
        has_news
    }

    pub(super) fn of(&self, run: i32) -> Option<RunInfo> {
        self.0.get(&run).map(|(_, run_info)| *run_info)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (i32, RunInfo)> {
        self.0.iter().map(|(run, (_, run_info))| (*run, *run_info))
    }
}

/// Whether this process is part of a build that another `run` governs.
pub fn is_governed_from_above() -> bool {
    let mut process_table = ProcessTable::new();
    let mut run_infos = RunInfos::default();
    run_infos.refresh(&process_table.refresh(0.0), &process_table);
    process_table
        .ancestors(std::process::id() as i32)
        .any(|above| run_infos.of(above).is_some_and(|run_info| run_info.governs))
}
