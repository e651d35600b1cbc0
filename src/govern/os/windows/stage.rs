//! One real stage: reading it, and carrying out orders on it.

use crate::{
    govern::{
        model::{
            snapshot::{Allows, Observed, StageId, State},
            stage::Identity,
        },
        policy::Order,
    },
    host::handle::{Footprint, Process},
    units::MIB,
};
use anyhow::{Context, Result, bail, ensure};
use std::rc::Rc;

/// Seconds without CPU time or a change of size after which a stage is asleep. Windows counts CPU
/// time in ticks of 16 ms, and a server keeps a thread in line for several turns of 180 ms.
const QUIET_SECS: f64 = 1.0;

pub struct Stage {
    pub id: StageId,
    pub process: Process,
    pub footprint: Footprint,
    /// What was trimmed from its working set, and has not come back.
    pub trimmed: u64,
    pub identity: Rc<Identity>,
    allows: Allows,
    cpu_seconds: f64,
    naps: bool,
    last_active: f64,
    /// Its committed size at the first tick after it was suspended.
    size_at_rest: Option<u64>,
}

impl Stage {
    pub fn new(id: StageId, identity: Identity, process: Process, now: f64) -> Self {
        Self {
            id,
            process,
            footprint: Footprint::default(),
            trimmed: 0,
            identity: Rc::new(identity),
            allows: Allows { pause: true, page_out: true, redo: false },
            cpu_seconds: 0.0,
            naps: false,
            last_active: now,
            size_at_rest: None,
        }
    }

    pub fn read(&mut self, now: f64) {
        let before = (self.footprint.committed, self.cpu_seconds);
        self.footprint = self.process.footprint().unwrap_or(self.footprint);
        self.cpu_seconds = self.process.cpu_seconds();
        self.naps = self.cpu_seconds == before.1;
        let size = self.footprint.committed;
        self.trimmed = self.trimmed.min(size - self.footprint.in_ram());
        if self.process.is_suspended() || (size, self.cpu_seconds) != before {
            self.last_active = now;
        }
        // If it grew while suspended, somebody resumed it or a thread that was just starting escaped.
        // Marking it as running makes the engine pause it anew.
        if self.process.is_suspended() && size >= *self.size_at_rest.get_or_insert(size) + MIB {
            self.resume();
        }
    }

    pub fn state(&self, now: f64) -> State {
        match self.process.is_suspended() {
            true => State::Paused,
            false if now - self.last_active < QUIET_SECS => State::Busy,
            false => State::Asleep,
        }
    }

    pub fn observed(&self, now: f64) -> Observed {
        Observed {
            id: self.id,
            identity: self.identity.clone(),
            build: "".into(),
            budget: 0,
            resident_bytes: self.footprint.committed - self.trimmed,
            swapped_bytes: self.trimmed,
            cpu_secs: self.cpu_seconds,
            naps: self.naps,
            state: self.state(now),
            allows: self.allows,
        }
    }

    pub fn apply(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Run => self.resume(),
            Order::Pause => self.process.suspend().inspect_err(|_| self.allows = Allows::default())?,
            Order::PageOut => self.trim().inspect_err(|_| self.allows.page_out = false)?,
            Order::Redo => bail!("Windows cannot start a process again"),
        }
        Ok(())
    }

    fn resume(&mut self) {
        self.process.resume();
        self.size_at_rest = None;
    }

    fn trim(&mut self) -> Result<()> {
        self.process.trim()?;
        self.footprint = self.process.footprint().context("it has ended")?;
        ensure!(self.footprint.in_ram() <= self.footprint.committed / 2, "Windows would not trim it");
        self.trimmed = self.footprint.committed - self.footprint.in_ram();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        io::Read,
        process::{Command, Stdio},
    };

    /// Runs `test` on a paused stage, which is really a shell that has started and waits for its input.
    fn with_paused_stage(test: impl Fn(&mut Stage)) {
        let mut shell = Command::new("cmd").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let mut stage =
            Stage::new(1, Identity::of("cl", &[]).unwrap(), Process::open(shell.id()).unwrap(), 0.0);
        stage.apply(Order::Pause).unwrap();
        stage.read(0.0);
        test(&mut stage);
        drop(stage);
        shell.kill().unwrap();
        shell.wait().unwrap();
    }

    #[test]
    fn a_trim_is_believed_only_if_the_working_set_fell() {
        with_paused_stage(|stage| {
            let outcome = stage.apply(Order::PageOut);
            let seen = stage.observed(0.0);
            // Wine reports success, and does nothing.
            let works = std::env::var_os("WINEPREFIX").is_none();
            assert_eq!(
                [outcome.is_ok(), seen.allows.page_out, seen.swapped_bytes > seen.resident_bytes],
                [works; 3]
            );
        });
    }

    #[test]
    fn a_stage_that_grew_while_paused_is_shown_running_so_that_it_is_paused_again() {
        with_paused_stage(|stage| {
            stage.read(100.0);
            assert_eq!(stage.state(100.0), State::Paused);
            stage.size_at_rest = Some(0);
            stage.read(100.1);
            assert_eq!(stage.state(100.1), State::Busy);
        });
    }
}
