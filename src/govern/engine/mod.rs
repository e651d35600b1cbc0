//! What a tick does with its snapshot: follow the stages, ask the policy, apply its orders and emit events.

mod apply;
mod compiles;
mod describe;
mod disks;
mod forecast;
#[cfg(test)]
mod tests;
mod tracked;
mod trends;

use super::{
    events::{Event, Usage, Work},
    history::{History, PastBuilds},
    model::{
        compile::BUILD_OVER_SECS,
        snapshot::{Budget, Observed, Snapshot, StageId, State},
    },
    os::Os,
    policy::{self, Decision, Order, Reason, Room, tightest},
};
use compiles::Compiles;
use disks::DiskEstimates;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};
use tracked::{Stages, Tracked};
use trends::{BudgetTrend, BuildTrend};

/// The time between two lists of every stage's work.
const SURVEY_SECS: f64 = 0.5;
/// The time between two fadings of a node's history.
const FADING_SECS: f64 = 300.0;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct EngineSettings {
    /// When this is false, the engine only watches and learns.
    pub governs: bool,
    /// The time between ticks when memory is nearly full, and when it is not.
    pub shortest_interval_secs: f64,
    pub longest_interval_secs: f64,
}

impl EngineSettings {
    pub fn usual(governs: bool) -> Self {
        Self { governs, shortest_interval_secs: 0.05, longest_interval_secs: 0.25 }
    }
}

pub struct Engine {
    settings: EngineSettings,
    history: History,
    stages: Stages,
    compiles: Compiles,
    disks: DiskEstimates,
    past_builds: Option<Rc<PastBuilds>>,
    build_trends: BTreeMap<Rc<str>, BuildTrend>,
    budget_trends: HashMap<Rc<str>, BudgetTrend>,
    last_budgets: Vec<Budget>,
    last: Moments,
    is_build_stopping: bool,
}

/// When each of these last happened, by the snapshots' clock.
#[derive(Default)]
struct Moments {
    tick: f64,
    survey: f64,
    fading: f64,
    stage_end: f64,
    /// A stage began or ended, or seemed about to begin.
    change: f64,
}

impl Engine {
    pub fn new(history: History, settings: EngineSettings) -> Self {
        Self {
            settings,
            history,
            stages: Stages::new(),
            compiles: Compiles::default(),
            disks: DiskEstimates::default(),
            past_builds: None,
            build_trends: BTreeMap::new(),
            budget_trends: HashMap::new(),
            last_budgets: Vec::new(),
            last: Moments::default(),
            is_build_stopping: false,
        }
    }

    pub fn settings(&self) -> EngineSettings {
        self.settings
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn into_history(self) -> History {
        self.history
    }

    /// Why the stage has the order that it has, once the policy has seen it.
    pub fn reason_for(&self, stage: StageId) -> Option<Reason> {
        Some(self.stages.get(&stage)?.decision?.reason)
    }

    pub fn stages(&self) -> impl Iterator<Item = &Observed> {
        self.stages.values().map(|stage| &stage.seen)
    }

    /// The budgets as of the last tick.
    pub fn budgets(&self) -> &[Budget] {
        &self.last_budgets
    }

    /// Returns the seconds until the next tick is due.
    pub fn step(&mut self, mut snapshot: Snapshot, os: &mut impl Os, emit: &mut impl FnMut(Event)) -> f64 {
        self.age_history(snapshot.now);
        self.follow(std::mem::take(&mut snapshot.stages), &snapshot, os, emit);
        self.survey(snapshot.now, emit);
        emit(Event::Tick(self.usage(&snapshot)));
        let rooms = describe::rooms(&self.stages, &snapshot, &mut self.budget_trends);
        self.ask_for_swap(&rooms, &snapshot.budgets, os, emit);
        let mut interval_secs = self.interval_secs(&snapshot);
        if self.settings.governs {
            let decisions = self.decide(&snapshot, &rooms, interval_secs, emit);
            if let Some(disk) = disk_that_idles_a_cpu(&decisions, rooms[0].cpus) {
                emit(Event::IdleForDisk { mount: snapshot.disks[disk].mount.clone() });
                interval_secs = self.settings.shortest_interval_secs;
            }
            apply::pause_and_resume(&mut self.stages, &decisions, &rooms, os, emit);
            for (stage, decision) in self.stages.values_mut().zip(&decisions) {
                if decision.order.reclaims_memory() {
                    apply::reclaim_memory(stage, decision.order, os, emit);
                    // Memory that was taken from a stage is put to use at once.
                    interval_secs = 0.0;
                }
            }
        }
        self.last_budgets = snapshot.budgets;
        interval_secs
    }

    pub fn pause_all(&self, os: &mut impl Os) {
        for stage in self.stages().filter(|stage| self.settings.governs && stage.allows.pause) {
            apply::give(os, stage, Order::Pause);
        }
    }

    /// The stages that end from now on are cut short, so their times are not learned.
    pub fn note_that_the_build_stops(&mut self) {
        self.is_build_stopping = true;
    }

    pub fn stop_governing(&mut self) {
        self.settings.governs = false;
    }

    /// Accounts for the stages that are left. They were cut short, so only their peaks are learned.
    pub fn end_all(&mut self, emit: &mut impl FnMut(Event)) {
        self.close_finished_compiles(f64::INFINITY, emit);
        for stage in std::mem::take(&mut self.stages).into_values() {
            self.history.note_peak(&stage.seen.identity, stage.forecast.highest_bytes);
            emit(Event::StageEnded(stage.record));
        }
        for compile in std::mem::take(&mut self.compiles).live() {
            emit(Event::CompileFinished(compile.clone()));
        }
        self.history.note_end_of_build();
    }

    fn age_history(&mut self, now: f64) {
        if self.stages.is_empty() && now - self.last.stage_end > BUILD_OVER_SECS {
            self.past_builds = None;
        }
        if self.history.is_of_a_node() && now - self.last.fading >= FADING_SECS {
            self.history.fade(now - self.last.fading);
            self.last.fading = now;
        }
    }

    fn follow(
        &mut self,
        observed: Vec<Observed>,
        snapshot: &Snapshot,
        os: &impl Os,
        emit: &mut impl FnMut(Event),
    ) {
        let now = snapshot.now;
        let before = std::mem::replace(&mut self.last.tick, now);
        let mut present: Vec<StageId> = observed.iter().map(|seen| seen.id).collect();
        present.sort_unstable();
        let ended: Vec<_> = self.stages.extract_if(.., |id, _| present.binary_search(id).is_err()).collect();
        for (_, stage) in ended {
            self.stage_ended(stage, now, emit);
        }
        for seen in observed {
            match self.stages.get_mut(&seen.id) {
                Some(stage) => stage.update_and_learn(seen, before, now, &mut self.history),
                None => self.stage_began(seen, snapshot, os, emit),
            }
        }
        self.close_finished_compiles(now, emit);
        if snapshot.has_new_processes {
            self.last.change = now;
        }
    }

    fn stage_began(
        &mut self,
        seen: Observed,
        snapshot: &Snapshot,
        os: &impl Os,
        emit: &mut impl FnMut(Event),
    ) {
        let compile = self.compiles.stage_began(&seen, snapshot.now);
        if compile.is_first_stage {
            emit(Event::CompileStarted {
                compile: compile.id.clone(),
                stage: seen.identity.clone(),
                origin: os.origin(seen.id),
                past_builds: self
                    .past_builds
                    .get_or_insert_with(|| self.history.past_builds().into())
                    .clone(),
            });
        }
        let was_known = self.history.estimate(&seen.identity).is_timed;
        let mut stage = Tracked::new(seen, &compile, snapshot, was_known);
        stage.earlier_work_secs = self.compiles.ended_work_secs(&compile.id);
        self.stages.insert(stage.seen.id, stage);
        self.last.change = snapshot.now;
    }

    fn stage_ended(&mut self, stage: Tracked, now: f64, emit: &mut impl FnMut(Event)) {
        let record = stage.record;
        if self.is_build_stopping {
            self.history.note_peak(&record.stage, stage.forecast.highest_bytes);
        } else {
            self.compiles.stage_ended(
                &record.compile,
                &record.stage,
                stage.forecast.shape(),
                now,
                &mut self.history,
            );
        }
        for other in
            self.stages.values_mut().filter(|other| other.record.compile_number == record.compile_number)
        {
            other.earlier_work_secs += stage.forecast.shape().work_secs;
        }
        self.last.change = now;
        self.last.stage_end = now;
        emit(Event::StageEnded(record));
    }

    fn close_finished_compiles(&mut self, now: f64, emit: &mut impl FnMut(Event)) {
        for compile in self.compiles.close_finished(now, &mut self.history) {
            self.disks.compile_finished(&compile);
            emit(Event::CompileFinished(compile));
        }
    }

    fn decide(
        &mut self,
        snapshot: &Snapshot,
        rooms: &[Room],
        interval_secs: f64,
        emit: &mut impl FnMut(Event),
    ) -> Vec<Decision> {
        let writers = || describe::writers(&self.stages, &self.compiles);
        let disks = self.disks.update(&snapshot.disks, self.stages.len(), snapshot.now, writers);
        let builds = describe::builds(&self.stages, &mut self.build_trends, snapshot.now);
        let names: Vec<_> = builds.keys().collect();
        let stages = describe::stages(&self.stages, &self.history, &names, rooms, interval_secs);
        let decisions = policy::decide(stages, &Vec::from_iter(builds.values().copied()), rooms, &disks);

        let ids: Vec<StageId> = self.stages.keys().copied().collect();
        for (stage, &decision) in self.stages.values_mut().zip(&decisions) {
            if stage.note_decision(decision, &ids, snapshot.now) {
                let resident_bytes = stage.seen.resident_bytes;
                emit(Event::Decided { stage: stage.seen.identity.clone(), decision, resident_bytes });
            }
        }
        decisions
    }

    fn survey(&mut self, now: f64, emit: &mut impl FnMut(Event)) {
        if now - self.last.survey < SURVEY_SECS || self.stages.is_empty() {
            return;
        }
        self.last.survey = now;
        let work = |stage: &Tracked| Work {
            compile: stage.record.compile.clone(),
            worked_secs: stage.forecast.worked_secs,
            size_bytes: stage.forecast.size(),
            usual_rest_secs: self.history.estimate(&stage.seen.identity).usual_rest_secs,
            is_paused: matches!(stage.seen.state, State::Paused | State::Stopped),
            cpus: stage.record.cpus,
        };
        emit(Event::Working(self.stages.values().map(work).collect()));
    }

    fn ask_for_swap(
        &mut self,
        rooms: &[Room],
        budgets: &[Budget],
        os: &impl Os,
        emit: &mut impl FnMut(Event),
    ) {
        for stage in self.stages.values_mut().filter(|stage| budgets[stage.seen.budget].more_swap_helps) {
            let size = stage.forecast.size();
            let room_bytes = tightest(rooms, stage.seen.budget);
            let left_bytes =
                (room_bytes + rooms[stage.seen.budget].swap_bytes).saturating_sub(stage.seen.resident_bytes);
            let has_grown = size > stage.short_of_swap_bytes + stage.short_of_swap_bytes / 20;
            if has_grown && policy::is_short_of_swap(size, room_bytes, left_bytes) {
                stage.short_of_swap_bytes = size;
                let swap_bytes = os.swap_on_disk_bytes();
                emit(Event::ShortOfSwap { stage: stage.seen.identity.clone(), size, swap_bytes });
            }
        }
    }

    fn usage(&self, snapshot: &Snapshot) -> Usage {
        let count = |states: &[State]| self.stages().filter(|seen| states.contains(&seen.state)).count();
        let decisions = self.stages.values().filter_map(|stage| stage.decision);
        let root = &snapshot.budgets[0];
        Usage {
            at: snapshot.now,
            used_bytes: root.used_bytes,
            budget_bytes: root.limit_bytes,
            swapped_bytes: root.swapped_bytes,
            running: count(&[State::Busy]),
            paused: count(&[State::Paused, State::Stopped]),
            awaiting_disk: decisions.filter_map(|decision| decision.reason.disk()).count(),
            cpus: root.cpus,
        }
    }

    fn interval_secs(&self, snapshot: &Snapshot) -> f64 {
        let EngineSettings { shortest_interval_secs, longest_interval_secs, .. } = self.settings;
        // One stage's end is the next one's start, and that one should be found while it is small.
        if snapshot.now - self.last.change < longest_interval_secs {
            return shortest_interval_secs;
        }
        let times = snapshot.budgets.iter().map(|budget| {
            let free =
                budget.limit_bytes.saturating_sub(budget.used_bytes + policy::margin(budget.limit_bytes));
            policy::time_to_fill(free, budget.cpus)
        });
        times.fold(longest_interval_secs, f64::min).max(shortest_interval_secs)
    }
}

/// The index of a disk that so many stages wait for that a CPU is left with none.
fn disk_that_idles_a_cpu(decisions: &[Decision], cpus: u32) -> Option<usize> {
    let others = decisions.iter().filter(|decision| decision.reason.disk().is_none()).count();
    if others >= cpus as usize {
        return None;
    }
    decisions.iter().find_map(|decision| decision.reason.disk())
}
