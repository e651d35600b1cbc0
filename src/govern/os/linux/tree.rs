//! The OS layer for one build: the descendants of this process.

use super::{
    capabilities::Capabilities,
    ceiling::Ceilings,
    gauge::Gauge,
    ninja,
    oom::Kills,
    process_table::ProcessTable,
    stages::Stages,
    witness::{RunInfo, RunInfos},
};
use crate::{
    govern::{
        model::snapshot::{Budget, Snapshot, StageId, State},
        os::{NvccCall, Origin, Os},
        policy::Order,
    },
    host::{
        self, Memory, MemoryGauge,
        cgroup::Groups,
        proc::{self, Fields},
    },
    units::MIB,
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    os::fd::BorrowedFd,
    time::Instant,
};

/// A process that is no stage and holds less than this is read only every `SMALL_INTERVAL_SECS` seconds.
const SMALL_BYTES: u64 = 32 * MIB;
const SMALL_INTERVAL_SECS: f64 = 1.0;

/// A process of the build that is no stage, such as pip, ninja or nvcc itself.
struct Helper {
    gauge: Gauge,
    run: i32,
    found: f64,
    due: f64,
}

pub struct Tree {
    epoch: Instant,
    own: i32,
    run_info: RunInfo,
    cpus: u32,
    process_table: ProcessTable,
    run_infos: RunInfos,
    /// Each stage's place is the pid of the innermost `run` above it.
    stages: Stages<i32>,
    helpers: BTreeMap<i32, Helper>,
    /// The sccache servers that compile for this build, although it did not start them.
    servers: BTreeSet<i32>,
    /// The name of every program that the build has run, until the caller takes them.
    pub programs: BTreeSet<String>,
    /// Every nvcc that it has run, until the caller takes them.
    pub nvcc_calls: Vec<NvccCall>,
    gauge: MemoryGauge,
    memory: Memory,
    swap_exists: bool,
    /// No cgroup above this process forbids swap.
    may_swap: bool,
    kills: Kills,
    pub ceilings: Ceilings,
}

impl Tree {
    /// Call this before the build starts.
    pub fn new(capabilities: Capabilities, run_info: RunInfo, epoch: Instant) -> Result<Self> {
        let mut process_table = ProcessTable::new();
        let gauge = MemoryGauge::new();
        let counter = MemoryGauge::new();
        process_table.refresh(0.0);
        Ok(Self {
            epoch,
            own: std::process::id() as i32,
            run_info,
            cpus: run_info.cpus.unwrap_or_else(|| host::cpu().usable),
            process_table,
            run_infos: RunInfos::default(),
            stages: Stages::new(capabilities),
            helpers: BTreeMap::new(),
            servers: BTreeSet::new(),
            programs: BTreeSet::new(),
            nvcc_calls: Vec::new(),
            memory: gauge.read()?,
            swap_exists: false,
            may_swap: Groups::of_this_process("memory").memory().swap_available != Some(0),
            kills: Kills::new(move || counter.oom_kills()),
            ceilings: Ceilings::default(),
            gauge,
        })
    }

    pub fn endings(&self) -> Vec<BorrowedFd<'_>> {
        self.stages.endings()
    }

    /// Makes the next tick look at this process, however lately it was read.
    pub fn expect_stage(&mut self, pid: i32) {
        self.process_table.expect(pid);
    }

    /// Makes the next tick check the paused stages for signals.
    pub fn expect_signal(&mut self) {
        for stage in self.stages.iter_mut() {
            stage.process.expect_signal();
        }
    }

    /// The processes that the build has started, as of the last tick.
    pub fn descendants(&self) -> Vec<i32> {
        let helpers = self.helpers.iter().filter(|(_, helper)| helper.gauge.is_alive()).map(|(pid, _)| *pid);
        self.stages
            .iter()
            .map(|stage| stage.process.pid)
            .chain(helpers)
            .filter(|pid| self.is_own(*pid))
            .collect()
    }

    /// Whether a stage that the build has started is running, or waits only for its turn.
    pub fn is_compiling(&self) -> bool {
        let mut processes = self.stages.iter().map(|stage| &stage.process);
        processes
            .any(|process| matches!(process.state, State::Busy | State::Paused) && self.is_own(process.pid))
    }

    fn is_own(&self, pid: i32) -> bool {
        self.process_table.ancestors(pid).all(|above| !self.servers.contains(&above))
    }

    pub fn ran_out_of_memory(&mut self, command_was_killed: bool) -> bool {
        self.kills.has_lost_one || (command_was_killed && self.kills.is_recent(self.now()))
    }

    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    /// The innermost `run` above a process, or `None` if it is no part of this build.
    fn run_above(&self, pid: i32) -> Option<i32> {
        let mut innermost = None;
        for above in self.process_table.ancestors(pid) {
            if above == self.own || self.servers.contains(&above) {
                return innermost.or(Some(self.own));
            }
            innermost = innermost.or(self.run_infos.of(above).map(|_| above));
        }
        None
    }

    fn notice(&mut self, pid: i32, now: f64) {
        let Some(run) = self.run_above(pid) else { return };
        let Some(stat) =
            self.process_table.get(pid).filter(|stat| !RunInfos::is_witness(&stat.name)).cloned()
        else {
            return;
        };
        self.process_table.follow(pid);
        let is_in_container = || Fields::of(pid, "status").is_some_and(|status| status.container_depth() > 0);
        if self.stages.is_new_stage(pid, &self.process_table)
            && !(self.run_info.leaves_containers && is_in_container())
        {
            self.stages.add(pid, &self.process_table, run);
        }
        self.helpers.remove(&pid);
        if let Some(gauge) = Gauge::open(pid, stat.is_fork)
            && !self.stages.has(pid)
        {
            self.helpers.insert(pid, Helper { gauge, run, found: now, due: now });
        }
        if let Some(parent) = self.helpers.get_mut(&stat.parent)
            && stat.is_fork
        {
            parent.gauge.shares_memory = true;
            parent.due = now;
        }
        if stat.name == "sccache" {
            self.adopt_server_of(pid);
        }
        if stat.name == "nvcc" && !stat.is_fork {
            let environment =
                proc::words(pid, "environ").or_else(|| proc::open(pid, "environ").map(|_| Vec::new()));
            // This is read second, so that an nvcc that has just ended is not taken for one with no variables.
            let command = proc::words(pid, "cmdline");
            self.nvcc_calls.extend(command.map(|command| NvccCall { command, environment }));
        }
        self.programs.insert(stat.name);
    }

    /// An sccache client hands its compile to the server that listens where its variables say.
    fn adopt_server_of(&mut self, client: i32) {
        let address = |pid| {
            let mut variables = proc::words(pid, "environ")?;
            variables.retain(|variable| variable.as_encoded_bytes().starts_with(b"SCCACHE_SERVER_"));
            variables.sort();
            Some((variables, Fields::of(pid, "status")?.number("Uid")?))
        };
        let Some(wanted) = address(client) else { return };
        let others = self
            .process_table
            .all()
            .filter(|(pid, stat)| stat.name == "sccache" && self.run_above(*pid).is_none());
        let is_server = |pid: &i32| {
            let started_as_one = proc::words(*pid, "environ")
                .is_some_and(|all| all.contains(&"SCCACHE_START_SERVER=1".into()));
            started_as_one && address(*pid).as_ref() == Some(&wanted)
        };
        let servers: Vec<i32> = others.map(|(pid, _)| pid).filter(is_server).collect();
        for server in servers {
            if self.servers.insert(server) {
                let at_work = self.process_table.all().map(|(pid, _)| pid);
                let at_work: Vec<i32> = at_work
                    .filter(|pid| self.process_table.ancestors(*pid).any(|above| above == server))
                    .collect();
                for pid in at_work {
                    self.notice(pid, self.now());
                }
            }
        }
    }

    /// Reads the helpers that are due or large, and returns the last sizes of those that have ended.
    fn refresh_helpers(&mut self, now: f64) -> Vec<u64> {
        let ended = self.helpers.extract_if(.., |_, helper| {
            if now < helper.due && helper.gauge.resident_bytes < SMALL_BYTES {
                return false;
            }
            helper.due = now + ((now - helper.found) / 4.0).min(SMALL_INTERVAL_SECS);
            helper.gauge.read(now, self.swap_exists).is_none()
        });
        ended.map(|(_, helper)| helper.gauge.resident_bytes).collect()
    }

    fn note_ceilings(&mut self) {
        for stage in self.stages.iter() {
            let name = || format!("{} of {}", stage.identity.program, stage.identity.source);
            self.ceilings.note(&stage.process.gauge, name);
        }
        for (pid, helper) in &self.helpers {
            let name = || self.process_table.get(*pid).map_or("a process".into(), |stat| stat.name.clone());
            self.ceilings.note(&helper.gauge, name);
        }
    }

    fn gauges(&self) -> impl Iterator<Item = (i32, &Gauge)> {
        let stages = self.stages.iter().map(|stage| (stage.place, &stage.process.gauge));
        stages.chain(self.helpers.values().map(|helper| (helper.run, &helper.gauge)))
    }

    /// Returns the pids of this `run` and of each `run` inside the build, and their budgets in the same order.
    fn budgets(&self) -> (Vec<i32>, Vec<Budget>) {
        let mut runs: Vec<(i32, RunInfo)> =
            self.run_infos.all().filter(|(run, _)| self.run_above(*run).is_some()).collect();
        runs.sort_by_key(|(run, _)| (self.process_table.ancestors(*run).count(), *run));
        runs.insert(0, (self.own, self.run_info));
        let owners: Vec<i32> = runs.iter().map(|(run, _)| *run).collect();
        let index = |run: i32| owners.iter().position(|owner| *owner == run);
        let mut budgets: Vec<Budget> = (runs.iter().enumerate())
            .map(|(at, (run, run_info))| Budget {
                name: run.to_string().into(),
                parent: (at > 0)
                    .then(|| self.run_above(*run).and_then(index).filter(|above| *above < at).unwrap_or(0)),
                limit_bytes: run_info.memory.unwrap_or(u64::MAX),
                swap_free_bytes: self.memory.swap_available_bytes,
                cpus: run_info.cpus.unwrap_or(self.cpus),
                ..Budget::default()
            })
            .collect();
        for (run, gauge) in self.gauges() {
            gauge.charge(&mut budgets, index(run).unwrap_or(0));
        }
        let all_there_is = budgets[0].used_bytes + self.memory.available_bytes;
        for budget in &mut budgets {
            // Going over a figure that the user gave kills nothing.
            budget.more_swap_helps = self.may_swap && budget.limit_bytes >= all_there_is;
            budget.limit_bytes = budget.limit_bytes.min(all_there_is);
        }
        (owners, budgets)
    }
}

impl Os for Tree {
    fn sample(&mut self) -> Snapshot {
        let now = self.now();
        let news = self.process_table.refresh(now);
        if self.run_infos.refresh(&news, &self.process_table) {
            let places: Vec<_> = self.stages.iter().map(|stage| self.run_above(stage.process.pid)).collect();
            for (stage, place) in self.stages.iter_mut().zip(places) {
                stage.place = place.unwrap_or(stage.place);
            }
        }
        self.servers.retain(|server| self.process_table.get(*server).is_some());
        for pid in news {
            self.notice(pid, now);
        }

        self.swap_exists |= self.memory.swap_available_bytes > 0;
        let ended =
            self.stages.refresh(now, self.swap_exists).into_iter().chain(self.refresh_helpers(now)).max();
        let largest_left = self.gauges().map(|(_, gauge)| gauge.resident_bytes).max();
        self.kills.note(ended.unwrap_or(0), largest_left.unwrap_or(0), now);
        self.note_ceilings();
        if let Ok(memory) = self.gauge.read() {
            self.memory = memory;
        }

        let (owners, budgets) = self.budgets();
        let stages = self.stages.iter().map(|stage| {
            let budget = owners.iter().position(|owner| *owner == stage.place).unwrap_or(0);
            stage.observed(budgets[budget].name.clone(), budget)
        });
        Snapshot { now, stages: stages.collect(), budgets, ..Snapshot::default() }
    }

    fn swap_on_disk_bytes(&self) -> u64 {
        host::swap_on_disk_bytes().unwrap_or(0)
    }

    fn apply(&mut self, stage: StageId, order: Order) -> Result<()> {
        self.stages.apply(stage, order, self.now())
    }

    fn origin(&self, stage: StageId) -> Origin {
        let ninja =
            self.stages.get(stage).and_then(|stage| ninja::above(stage.process.pid, &self.process_table));
        Origin { ninja, is_in_container: false }
    }
}
