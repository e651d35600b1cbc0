//! One real stage: reading it, and carrying out orders on it.

use super::{
    gauge::Gauge,
    inject,
    pause::{self, HARMLESS, Hold, STOPPING, Stop},
    repeatable,
};
use crate::{
    govern::model::snapshot::{Allows, State},
    host::{
        proc::{self, Fields, Stat},
        sys,
    },
    units::MIB,
};
use anyhow::{Context, Result, ensure};
use nix::{time::ClockId, unistd::Pid};
use rustix::process::{PidfdFlags, pidfd_open};
use std::{
    ops::Range,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

/// Seconds between checks that a paused stage has not been continued, and has not been signalled.
const PAUSE_CHECK_SECS: f64 = 0.2;
const SIGNAL_CHECK_SECS: f64 = 3.0;
/// A stage's files are checked once it holds this much. A smaller stage is never worth redoing.
const WORTH_REDOING_BYTES: u64 = 16 * MIB;
/// Paging out goes piece by piece, and returns to the engine after about this long.
const PIECE_BYTES: u64 = 128 * MIB;
const PAGING_TURN: Duration = Duration::from_millis(500);

pub struct Process {
    pub pid: i32,
    /// Signals go through this, so they cannot reach a later process with the same number.
    pidfd: OwnedFd,
    clock: ClockId,
    pub gauge: Gauge,
    pub cpu_seconds: f64,
    pub naps: bool,
    last_read_at: f64,
    pub state: State,
    pub allows: Allows,
    may_hold: bool,
    may_stop: bool,
    hold: Hold,
    stop: Option<Stop>,
    files_are_checked: bool,
    /// What is left of this round of paging out, and the size at its start.
    unpaged: Vec<Range<u64>>,
    bytes_before_paging: u64,
    next_pause_check: f64,
    next_signal_check: f64,
}

impl Process {
    /// `None` if it has ended, or its number has gone to another process, since `stat` was read.
    pub fn open(pid: i32, stat: &Stat, allows: Allows, may_hold: bool, may_stop: bool) -> Option<Self> {
        let pidfd = pidfd_open(rustix::process::Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let gauge = Gauge::open(pid, stat.is_fork)?;
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).ok()?;
        Stat::of(pid).filter(|now| now.started == stat.started)?;
        Some(Self {
            pid,
            pidfd,
            clock,
            gauge,
            cpu_seconds: 0.0,
            naps: false,
            last_read_at: 0.0,
            state: State::Busy,
            allows: if may_hold || may_stop { allows } else { Allows::default() },
            may_hold,
            may_stop,
            hold: Hold::default(),
            stop: None,
            files_are_checked: false,
            unpaged: Vec::new(),
            bytes_before_paging: 0,
            next_pause_check: 0.0,
            next_signal_check: 0.0,
        })
    }

    /// Becomes readable when the stage ends.
    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// Makes the next `read` look for signals that came while the stage was paused.
    pub fn expect_signal(&mut self) {
        self.next_pause_check = 0.0;
        self.next_signal_check = 0.0;
    }

    /// Updates the stage's figures and state. Returns `None` once it has ended.
    pub fn read(&mut self, now: f64, swap_exists: bool) -> Option<()> {
        if self.state == State::Paused && now < self.next_pause_check {
            return Some(());
        }
        let cpu_seconds = Duration::from(self.clock.now().ok()?).as_secs_f64();
        let ran_secs = cpu_seconds - std::mem::replace(&mut self.cpu_seconds, cpu_seconds);
        let has_run = ran_secs > 0.0;
        let had_a_whole_cpu = ran_secs >= 0.9 * (now - std::mem::replace(&mut self.last_read_at, now));
        if self.state == State::Paused {
            return self.read_paused(now, has_run, swap_exists);
        }
        self.hold.release(None);
        self.gauge.read(now, swap_exists)?;
        let stat = if had_a_whole_cpu && has_run { None } else { Some(Stat::of(self.pid)?) };
        self.naps = has_run && stat.as_ref().is_some_and(|stat| stat.state == b'S');
        self.state = match stat.filter(|_| !has_run) {
            Some(stat) if stat.is_stopped() => State::Stopped,
            None | Some(Stat { state: b'R', .. }) => State::Busy,
            _ => State::Asleep,
        };
        if self.allows.redo && !self.files_are_checked && self.gauge.resident_bytes >= WORTH_REDOING_BYTES {
            self.files_are_checked = true;
            self.allows.redo = self.check_files().is_ok();
        }
        Some(())
    }

    fn read_paused(&mut self, now: f64, has_run: bool, swap_exists: bool) -> Option<()> {
        // With swap, the kernel may take a paused stage's pages at any time. A stale size would count them
        // twice, as held and as available.
        let may_shrink = swap_exists && self.gauge.resident_bytes >= WORTH_REDOING_BYTES;
        self.next_pause_check = if may_shrink { now } else { now + PAUSE_CHECK_SECS };
        if has_run || may_shrink || now >= self.next_signal_check {
            self.gauge.read(now, swap_exists)?;
        }
        match &self.stop {
            Some(stop) if has_run => stop.renew(self.pidfd.as_fd()),
            None if has_run => _ = self.hold.take(self.pid),
            _ => {}
        }
        if now >= self.next_signal_check {
            self.next_signal_check = now + SIGNAL_CHECK_SECS;
            // A paused process cannot act on a signal, and whoever sent one is waiting for that.
            let harmless = pause::bits(&STOPPING) | pause::bits(&HARMLESS);
            if Fields::of(self.pid, "status")?.pending_signals() & !harmless != 0 {
                self.resume();
                // The engine sees it running only at the next tick, or it would pause the stage again at once.
                self.state = State::Stopped;
            }
        }
        Some(())
    }

    pub fn pause(&mut self) -> Result<()> {
        if self.state == State::Paused {
            return Ok(());
        }
        // Tracing goes by number, so the number must still be this process's.
        ensure!(self.gauge.is_alive(), "it has ended");
        self.may_hold = self.may_hold && self.hold.take(self.pid).is_ok();
        if !self.may_hold {
            if Stat::of(self.pid).is_none_or(|stat| stat.is_stopped()) {
                self.state = State::Stopped;
                return Ok(());
            }
            self.allows.redo = false;
            self.stop = self.may_stop.then(|| Stop::new(self.pid, self.pidfd.as_fd()).ok()).flatten();
            if self.stop.is_none() {
                self.allows = Allows::default();
                anyhow::bail!("it cannot be paused");
            }
        }
        self.state = State::Paused;
        self.next_pause_check = 0.0;
        Ok(())
    }

    /// Gives up a process that lives on but is no longer this governor's stage. The caller must release the hold.
    pub fn into_hold(self) -> Hold {
        self.hold
    }

    pub fn resume(&mut self) {
        self.hold.release(None);
        self.stop = None;
        self.state = State::Busy;
        self.unpaged.clear();
    }

    pub fn page_out(&mut self, now: f64) -> Result<()> {
        self.allows.page_out = false;
        if self.unpaged.is_empty() {
            let pieces = |range: Range<u64>| {
                range
                    .clone()
                    .step_by(PIECE_BYTES as usize)
                    .map(move |from| from..range.end.min(from + PIECE_BYTES))
            };
            self.unpaged = proc::private_ranges(self.pid).into_iter().flat_map(pieces).collect();
            self.bytes_before_paging = self.gauge.resident_bytes;
        }
        let started = Instant::now();
        while let Some(piece) = self.unpaged.pop_if(|_| started.elapsed() < PAGING_TURN) {
            sys::page_out(self.pidfd.as_fd(), &piece)?;
        }
        self.gauge.read(now, true).context("it has ended")?;
        ensure!(
            !self.unpaged.is_empty() || self.gauge.resident_bytes <= self.bytes_before_paging / 2,
            "the kernel would not swap it out"
        );
        self.allows.page_out = true;
        Ok(())
    }

    pub fn redo(&mut self, now: f64) -> Result<()> {
        self.allows.redo = false;
        ensure!(!self.hold.is_empty(), "it cannot be traced");
        self.check_files()?;
        // `execve` ends the other threads, and would wait for their tracer to reap them.
        self.hold.release(Some(Pid::from_raw(self.pid)));
        inject::restart(self.pid)?;
        self.gauge = Gauge::open(self.pid, false).context("it has ended")?;
        self.gauge.read(now, false);
        self.allows.redo = true;
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        let stat = Stat::of(self.pid).context("it has ended")?;
        ensure!(
            inject::CAN_RETURN || repeatable::includable_pipes(self.pid).is_empty(),
            "its source may include a pipe"
        );
        repeatable::check(self.pid, stat.parent)
    }
}
