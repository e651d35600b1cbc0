//! The wait between two ticks, which a signal or the end of a stage cuts short.

use anyhow::{Context, Result};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        signal::{SigSet, SigmaskHow, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
};
use rustix::process::{WaitOptions, WaitStatus, wait};
use std::{
    cell::Cell,
    os::fd::{AsFd, BorrowedFd},
};

/// The wait after a stage's end. It keeps a build of tiny files from waking the governor without pause.
const HANDOVER_MILLISECONDS: u16 = 5;
/// The compile's next stage starts soon after one ends, and should be found before it has grown. So the
/// next waits last no more than these seconds.
const AFTER_A_HANDOVER: [f64; 2] = [0.01, 0.02];

pub struct Wakeups {
    signals: SignalFd,
    waits_since_handover: Cell<usize>,
    /// The signals that were blocked before.
    pub earlier_mask: SigSet,
}

impl Wakeups {
    /// Blocks `signals`, so that from now on they arrive only through this value.
    pub fn on(signals: SigSet) -> Result<Self> {
        let earlier_mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, waits_since_handover: Cell::new(usize::MAX), earlier_mask })
    }

    /// `endings` are pidfds, and `gate` is where new stages wait. Returns the signals that have come.
    pub fn wait(&self, seconds: f64, endings: &[BorrowedFd], gate: Option<BorrowedFd>) -> Result<SigSet> {
        let sources = endings.iter().copied().chain([self.signals.as_fd()]).chain(gate);
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        let waits = self.waits_since_handover.get();
        let seconds = AFTER_A_HANDOVER.get(waits).map_or(seconds, |most| most.min(seconds));
        self.waits_since_handover.set(waits.saturating_add(1));
        if poll(&mut sources, (seconds * 1000.0).ceil() as u16).is_ok_and(|ready| ready > 0) {
            // A stage at the gate stands still for as long as this takes.
            let _ = poll(&mut sources[endings.len() + 1..], HANDOVER_MILLISECONDS);
        }
        if sources[..endings.len()].iter().any(|ending| ending.any() == Some(true)) {
            self.waits_since_handover.set(0);
        }
        self.take_signals()
    }

    pub fn take_signals(&self) -> Result<SigSet> {
        let mut signals = SigSet::empty();
        while let Some(received) = self.signals.read_signal().context("cannot read signals")? {
            signals.add(Signal::try_from(received.ssi_signo as i32)?);
        }
        Ok(signals)
    }

    /// Collects the wait statuses of children and of held stages. The parent of a held stage that was
    /// killed hears of that only after this process has reaped it.
    pub fn reap() -> impl Iterator<Item = (i32, WaitStatus)> {
        let next = || wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()?;
        std::iter::from_fn(next).map(|(pid, status)| (pid.as_raw_pid(), status))
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        // A signal that is still pending would only cut the report short, so it is discarded.
        let _ = self.take_signals();
        let _ = self.earlier_mask.thread_set_mask();
    }
}
