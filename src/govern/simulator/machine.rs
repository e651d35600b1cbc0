//! A machine that exists only as numbers, behind the same trait as a real one.

use super::script::{Compile, Dependency, Manner, Script};
use crate::govern::{
    engine::EngineSettings,
    history::{History, Lengths},
    model::snapshot::{Allows, Budget, Observed, Snapshot, StageId, State},
    os::Os,
    policy::Order,
};
use anyhow::Result;
use std::{collections::VecDeque, rc::Rc};

/// A real governor ticks up to five times as often.
const TICK_SECS: f64 = 0.25;

pub fn engine_settings(governs: bool) -> EngineSettings {
    EngineSettings { governs, shortest_interval_secs: TICK_SECS, longest_interval_secs: TICK_SECS }
}

/// A build in a budget of its own, as in a container.
pub struct Build<'a> {
    name: Rc<str>,
    memory: u64,
    jobs: usize,
    unstarted: VecDeque<&'a [Script]>,
    /// With these, the files start in the order that the coordinator would give them.
    lengths: Option<Lengths>,
    /// The files under way, and the seconds of work that each has.
    begun: Vec<(&'a str, f64)>,
    /// When each file was finished, and the seconds of work that it had.
    pub finished: Vec<(f64, f64)>,
    pub peak: u64,
    pub ended_at: f64,
}

impl<'a> Build<'a> {
    pub fn new(name: &str, compiles: &'a [Compile], jobs: usize, memory: u64) -> Self {
        let unstarted = compiles.iter().map(Vec::as_slice).collect();
        Self {
            name: name.into(),
            memory,
            jobs,
            unstarted,
            lengths: None,
            begun: Vec::new(),
            finished: Vec::new(),
            peak: 0,
            ended_at: 0.0,
        }
    }

    #[cfg_attr(not(all(test, target_os = "linux")), allow(dead_code))]
    pub fn coordinated(self, history: &History) -> Self {
        let mut lengths = Lengths::default();
        for (name, cost) in history.past_builds().costs {
            lengths.add(&name, cost.seconds);
        }
        Self { lengths: Some(lengths), ..self }
    }

    fn next_compile(&mut self) -> Option<&'a [Script]> {
        let name = |compile: &&'a [Script]| compile.first().map_or("", Script::source);
        let at = match &self.lengths {
            Some(lengths) if !self.unstarted.is_empty() => {
                let waiting: Vec<&str> = self.unstarted.iter().map(name).collect();
                lengths.order(&waiting, self.begun.iter().map(|(name, _)| *name))[0]
            }
            _ => 0,
        };
        let compile = self.unstarted.remove(at)?;
        self.begun.push((name(&compile), compile.iter().map(|script| script.seconds).sum()));
        Some(compile)
    }

    fn finish(&mut self, last: &Script, now: f64) {
        let Some(at) = self.begun.iter().position(|(name, _)| *name == last.source()) else { return };
        let (name, work_secs) = self.begun.remove(at);
        self.finished.push((now, work_secs));
        if let Some(lengths) = &mut self.lengths {
            lengths.add(name, work_secs);
        }
    }
}

struct Process<'a> {
    id: StageId,
    build: usize,
    script: &'a Script,
    /// The stages of its compile that come after it. A child stage has no compile of its own.
    later: Option<&'a [Script]>,
    worked: f64,
    cpu_seconds: f64,
    state: State,
    child: Option<StageId>,
    lock: Option<usize>,
}

pub struct Machine<'a> {
    pub builds: Vec<Build<'a>>,
    pub memory: u64,
    pub cpus: u32,
    pub now: f64,
    pub peak: u64,
    pub redone: u32,
    pub redone_secs: f64,
    pub most_running: usize,
    processes: Vec<Process<'a>>,
    last_id: StageId,
}

impl Process<'_> {
    fn size(&self) -> u64 {
        let sizes = &self.script.sizes;
        let place = self.worked * (sizes.len() as f64 / self.script.seconds);
        let next = (place as usize).min(sizes.len());
        let from = if next == 0 { 0.0 } else { sizes[next - 1] };
        (from + (sizes.get(next).unwrap_or(&from) - from) * place.fract()) as u64
    }
}

impl<'a> Machine<'a> {
    pub fn new(builds: Vec<Build<'a>>, cpus: u32, memory: u64) -> Self {
        let mut machine = Self {
            builds,
            memory,
            cpus,
            now: 0.0,
            peak: 0,
            redone: 0,
            redone_secs: 0.0,
            most_running: 0,
            processes: Vec::new(),
            last_id: 0,
        };
        machine.start_jobs();
        machine
    }

    pub fn is_done(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn stages(&self) -> usize {
        self.processes.len()
    }

    pub fn advance(&mut self, seconds: f64) {
        let unpaused = (0..self.processes.len()).filter(|at| self.processes[*at].state != State::Paused);
        let unpaused: Vec<usize> = unpaused.collect();
        let waits: Vec<Option<Manner>> = unpaused.iter().map(|at| self.wait_of(*at)).collect();
        let running = waits.iter().filter(|wait| matches!(wait, None | Some(Manner::Spins))).count();
        self.most_running = self.most_running.max(running);
        let share = seconds * (f64::from(self.cpus) / running as f64).min(1.0);
        for (at, wait) in unpaused.into_iter().zip(waits) {
            let process = &mut self.processes[at];
            process.state = if matches!(wait, Some(Manner::Sleeps)) { State::Asleep } else { State::Busy };
            if matches!(wait, None | Some(Manner::Spins)) {
                process.cpu_seconds += share;
            }
            if wait.is_none() {
                process.worked = (process.worked + share).min(process.script.seconds);
            }
        }
        self.now += seconds;
        self.peak = self.peak.max(self.held(None));
        for build in 0..self.builds.len() {
            self.builds[build].peak = self.builds[build].peak.max(self.held(Some(build)));
        }

        let has_ended = |process: &mut Process| process.worked >= process.script.seconds;
        for ended in self.processes.extract_if(.., has_ended).collect::<Vec<_>>() {
            self.builds[ended.build].ended_at = self.now;
            match ended.later {
                Some([next, later @ ..]) => _ = self.start(ended.build, next, Some(later)),
                Some([]) => self.builds[ended.build].finish(ended.script, self.now),
                None => {}
            }
        }
        self.start_jobs();
    }

    /// Takes the lock or starts the child that the script calls for. Returns how the process must wait, if it must.
    fn wait_of(&mut self, at: usize) -> Option<Manner> {
        let Process { script, worked, build, child, id, .. } = self.processes[at];
        match &script.dependency.as_ref().filter(|(second, _)| worked >= *second as f64)?.1 {
            Dependency::Child(script) => {
                let child = child.unwrap_or_else(|| self.start(build, script, None));
                self.processes[at].child = Some(child);
                self.processes.iter().any(|other| other.id == child).then_some(Manner::Sleeps)
            }
            Dependency::Lock(lock, manner) => {
                if self.processes.iter().any(|other| other.id != id && other.lock == Some(*lock)) {
                    return Some(*manner);
                }
                self.processes[at].lock = Some(*lock);
                None
            }
        }
    }

    fn start_jobs(&mut self) {
        for build in 0..self.builds.len() {
            let jobs =
                self.processes.iter().filter(|process| process.build == build && process.later.is_some());
            for _ in jobs.count()..self.builds[build].jobs {
                if let Some([first, later @ ..]) = self.builds[build].next_compile() {
                    self.start(build, first, Some(later));
                }
            }
        }
    }

    fn start(&mut self, build: usize, script: &'a Script, later: Option<&'a [Script]>) -> StageId {
        self.last_id += 1;
        let id = self.last_id;
        let state = State::Busy;
        self.processes.push(Process {
            id,
            build,
            script,
            later,
            worked: 0.0,
            cpu_seconds: 0.0,
            state,
            child: None,
            lock: None,
        });
        id
    }

    fn held(&self, build: Option<usize>) -> u64 {
        let processes =
            self.processes.iter().filter(|process| build.is_none_or(|build| process.build == build));
        processes.map(Process::size).sum()
    }
}

impl Os for Machine<'_> {
    fn sample(&mut self) -> Snapshot {
        let machine = Budget {
            limit_bytes: self.memory,
            used_bytes: self.held(None),
            cpus: self.cpus,
            ..Budget::default()
        };
        let mut budgets = vec![machine.clone()];
        let mut budget_of = Vec::new();
        for (at, build) in self.builds.iter().enumerate() {
            if build.memory < self.memory {
                let name = build.name.clone();
                let used = self.held(Some(at));
                budgets.push(Budget {
                    name,
                    parent: Some(0),
                    limit_bytes: build.memory,
                    used_bytes: used,
                    ..machine.clone()
                });
            }
            budget_of.push(if build.memory < self.memory { budgets.len() - 1 } else { 0 });
        }
        let stages = self.processes.iter().map(|process| Observed {
            id: process.id,
            identity: process.script.identity.clone(),
            build: self.builds[process.build].name.clone(),
            budget: budget_of[process.build],
            resident_bytes: process.size(),
            swapped_bytes: 0,
            cpu_secs: process.cpu_seconds,
            naps: false,
            state: process.state,
            allows: Allows {
                pause: true,
                page_out: false,
                redo: process.script.can_redo && process.child.is_none() && process.lock.is_none(),
            },
        });
        Snapshot { now: self.now, budgets, stages: stages.collect(), ..Snapshot::default() }
    }

    fn apply(&mut self, stage: StageId, order: Order) -> Result<()> {
        let process = self.processes.iter_mut().find(|process| process.id == stage).unwrap();
        process.state = if order == Order::Run { State::Busy } else { State::Paused };
        if order == Order::Redo {
            self.redone_secs += std::mem::take(&mut process.worked);
            self.redone += 1;
        }
        Ok(())
    }
}
