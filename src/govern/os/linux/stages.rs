//! The stages that an OS layer has in its care. `P` says which build each belongs to: a `run`'s pid, or a name.

use super::{
    capabilities::Capabilities,
    pause::{self, Hold},
    process_table::ProcessTable,
    stage::Process,
};
use crate::{
    govern::{
        model::{
            snapshot::{Allows, Observed, StageId, State},
            stage::{Identity, Kind},
        },
        policy::Order,
    },
    host::proc::{self, Stat},
};
use anyhow::{Context, Result};
use std::{collections::BTreeMap, os::fd::BorrowedFd, rc::Rc};

pub struct Stage<P> {
    pub process: Process,
    pub place: P,
    id: StageId,
    pub identity: Rc<Identity>,
    process_name: String,
    is_fork: bool,
}

pub struct Stages<P> {
    capabilities: Capabilities,
    by_pid: BTreeMap<i32, Stage<P>>,
    last_id: StageId,
    /// The holds on processes that are no longer stages. A hold cannot be let go until it has taken effect.
    unreleased: Vec<Hold>,
}

impl<P> Stage<P> {
    pub fn observed(&self, build: Rc<str>, budget: usize) -> Observed {
        let Process { gauge, cpu_seconds, naps, state, allows, .. } = &self.process;
        Observed {
            id: self.id,
            identity: self.identity.clone(),
            build,
            budget,
            resident_bytes: gauge.resident_bytes,
            swapped_bytes: gauge.swapped_bytes,
            cpu_secs: *cpu_seconds,
            naps: *naps,
            state: *state,
            allows: *allows,
        }
    }
}

/// A process is named after the link that it was started by, such as `c++`, cut to 15 bytes. Its executable has the real name.
pub fn stage_program(pid: i32, stat: &Stat) -> Option<String> {
    let is_stage = |name: &String| Kind::of(name).is_some();
    Some(stat.name.clone()).filter(is_stage).or_else(|| proc::program_name(pid).filter(is_stage))
}

pub fn identify(pid: i32, stat: &Stat) -> Option<Identity> {
    let program = stage_program(pid, stat)?;
    let words = proc::words(pid, "cmdline")?;
    let arguments: Vec<String> = words.iter().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let folder = std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
    let mut identity = Identity::of(&program, &arguments)?.in_folder(&folder);
    // The node's governor follows no path that another user or a container names.
    if identity.path.ends_with(".ptx") && proc::is_like_this_process(pid) {
        identity.ptx_bytes = folder.join(&identity.path).metadata().map_or(0, |about| about.len());
    }
    Some(identity)
}

impl<P> Stages<P> {
    pub fn new(capabilities: Capabilities) -> Self {
        Self { capabilities, by_pid: BTreeMap::new(), last_id: 0, unreleased: Vec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stage<P>> {
        self.by_pid.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Stage<P>> {
        self.by_pid.values_mut()
    }

    pub fn retain(&mut self, keep: impl Fn(&Stage<P>) -> bool) {
        let dismissed = self.by_pid.extract_if(.., |_, stage| !keep(stage));
        self.unreleased.extend(dismissed.map(|(_, stage)| stage.process.into_hold()));
    }

    pub fn get(&self, id: StageId) -> Option<&Stage<P>> {
        self.iter().find(|stage| stage.id == id)
    }

    pub fn has(&self, pid: i32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    /// Takes in news of a process. Returns whether it has become a stage, which the caller may then `add`.
    pub fn is_new_stage(&mut self, pid: i32, process_table: &ProcessTable) -> bool {
        let Some(stat) = process_table.get(pid) else { return false };
        if let Some(parent) = self.by_pid.get_mut(&stat.parent) {
            // A restart would leave the child behind, still at work on the same files.
            parent.process.allows.redo = false;
            parent.process.gauge.shares_memory |= stat.is_fork;
        }
        let is_same = |known: &Stage<P>| {
            known.process_name == stat.name && known.is_fork == stat.is_fork && known.process.gauge.is_alive()
        };
        if self.by_pid.get(&pid).is_some_and(is_same) {
            return false;
        }
        self.unreleased.extend(self.by_pid.remove(&pid).map(|stage| stage.process.into_hold()));
        stage_program(pid, stat).is_some()
    }

    pub fn add(&mut self, pid: i32, process_table: &ProcessTable, place: P) -> Option<&mut Stage<P>> {
        let stage = self.open(pid, process_table.get(pid)?, process_table, place)?;
        Some(self.by_pid.entry(pid).or_insert(stage))
    }

    fn open(&mut self, pid: i32, stat: &Stat, process_table: &ProcessTable, place: P) -> Option<Stage<P>> {
        let identity = Rc::new(identify(pid, stat)?);
        let redo = self.capabilities.allows.redo && identity.looks_repeatable && !stat.is_fork;
        let parent_minds =
            process_table.get(stat.parent).is_some_and(|parent| pause::parent_minds_a_stop(stat, parent));
        let is_spared = self.capabilities.spares_shell_jobs && pause::risks_a_hangup(stat, process_table);
        let may_stop = !parent_minds && !is_spared;
        let process = Process::open(
            pid,
            stat,
            Allows { redo, ..self.capabilities.allows },
            self.capabilities.traces,
            may_stop,
        )?;
        self.last_id += 1;
        Some(Stage {
            process,
            place,
            id: self.last_id,
            identity,
            process_name: stat.name.clone(),
            is_fork: stat.is_fork,
        })
    }

    /// Reads every stage, and returns the last sizes of those that have ended.
    pub fn refresh(&mut self, now: f64, swap_exists: bool) -> Vec<u64> {
        for hold in &mut self.unreleased {
            hold.release(None);
        }
        self.unreleased.retain(|hold| !hold.is_empty());
        let ended = self.by_pid.extract_if(.., |_, stage| stage.process.read(now, swap_exists).is_none());
        ended.map(|(_, stage)| stage.process.gauge.resident_bytes).collect()
    }

    pub fn apply(&mut self, id: StageId, order: Order, now: f64) -> Result<()> {
        let stage = self.by_pid.values_mut().find(|stage| stage.id == id).context("it has ended")?;
        match order {
            Order::Run => {
                stage.process.resume();
                Ok(())
            }
            Order::Pause => stage.process.pause(),
            Order::PageOut => stage.process.page_out(now),
            Order::Redo => stage.process.redo(now),
        }
    }

    /// What to wait on between ticks: while some stages are paused, the end of another frees a CPU.
    pub fn endings(&self) -> Vec<BorrowedFd<'_>> {
        let (paused, others): (Vec<_>, Vec<_>) =
            self.iter().map(|stage| &stage.process).partition(|process| process.state == State::Paused);
        if paused.is_empty() { Vec::new() } else { others.into_iter().map(Process::pidfd).collect() }
    }
}
