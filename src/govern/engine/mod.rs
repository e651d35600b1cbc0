//! The loop behind every governed build: sample, decide, apply and emit.

mod apply;
mod compiles;
mod disks;
mod forecast;
#[cfg(test)]
mod tests;
mod tracked;
mod trends;

use super::{
    engine::forecast::Circumstances,
    events::{Event, Usage, Work},
    history::{History, past_builds::PastBuilds},
    os::{Budget, DiskRoom, Observed, Os, Snapshot, StageId, State},
    policy::{self, Decision, Mode, Order, Reason, Room, path, tightest},
    recording::{self, Entry, Recording},
};
use crate::{host::caller, units::MIB};
use compiles::Compiles;
use disks::{Disks, Writer};
use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    path::Path,
    rc::Rc,
};
use tracked::Tracked;
use trends::{BudgetTrend, BuildTrend};

/// Seconds between ticks: the shortest when memory is nearly full, the longest when it is not.
pub const USUAL_INTERVALS: RangeInclusive<f64> = 0.05..=0.25;
/// A stage that takes fewer seconds than this is left to the kernel's own scheduler.
const BRIEF: f64 = 0.5;
/// Seconds without a stage after which a build is taken to be over.
const BUILD_OVER: f64 = 60.0;
/// Seconds between two lists of every stage's work.
const SURVEY: f64 = 0.5;
/// Seconds between two fadings of a node's history.
const FADING: f64 = 300.0;
/// Swap is asked for when a stage has less than a tenth of its room left, or less than this many bytes.
const LEAST_LEEWAY: u64 = 64 * MIB;

pub struct Engine<O> {
    pub os: O,
    history: History,
    /// When this is false, the engine only watches and learns.
    governs: bool,
    intervals: RangeInclusive<f64>,
    stages: BTreeMap<StageId, Tracked>,
    compiles: Compiles,
    disks: Disks,
    past_builds: Option<Rc<PastBuilds>>,
    builds: BTreeMap<Rc<str>, BuildTrend>,
    budgets: HashMap<Rc<str>, BudgetTrend>,
    last_budgets: Vec<Budget>,
    last_tick: f64,
    last_survey: f64,
    last_fading: f64,
    /// When a stage last ended.
    last_stage: f64,
    /// When a stage last began or ended, or seemed about to begin.
    last_change: f64,
    recording: Option<Recording>,
}

impl<O: Os> Engine<O> {
    pub fn new(os: O, history: History, governs: bool, intervals: RangeInclusive<f64>) -> Self {
        Self {
            os,
            history,
            governs,
            intervals,
            stages: BTreeMap::new(),
            compiles: Compiles::default(),
            disks: Disks::default(),
            past_builds: None,
            builds: BTreeMap::new(),
            budgets: HashMap::new(),
            last_budgets: Vec::new(),
            last_tick: 0.0,
            last_survey: 0.0,
            last_fading: 0.0,
            last_stage: 0.0,
            last_change: 0.0,
            recording: None,
        }
    }

    /// Records all that it is told from now on, if `BUILDPREP_RECORD` names a folder for that.
    pub fn recorded_if_asked(self) -> Self {
        match caller::path(recording::VARIABLE) {
            Some(folder) => self.recorded_in(&folder),
            None => self,
        }
    }

    pub(super) fn recorded_in(mut self, folder: &Path) -> Self {
        match Recording::start(folder, &self.history, self.governs, self.intervals.clone()) {
            Ok(recording) => self.recording = Some(recording),
            Err(error) => tracing::warn!("{error:#}; the build goes on unrecorded"),
        }
        self
    }

    fn record(&mut self, entry: impl FnOnce() -> Entry) {
        if let Some(recording) = &mut self.recording
            && let Err(error) = recording.write(&entry())
        {
            tracing::warn!("{error:#}; the build goes on unrecorded");
            self.recording = None;
        }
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

    /// Tells the engine the room on each disk that compiles write to. The order must be the same each time.
    pub fn update_disk_rooms(&mut self, disks: impl IntoIterator<Item = DiskRoom>) {
        let disks: Vec<DiskRoom> = disks.into_iter().collect();
        self.record(|| Entry::Disks(disks.clone()));
        self.disks.measure(disks);
    }

    /// One turn of the loop. Returns the seconds until the next is due.
    pub fn step(&mut self, emit: &mut impl FnMut(Event)) -> f64 {
        let mut snapshot = self.os.sample();
        self.record(|| Entry::Snapshot(snapshot.clone()));
        self.follow(std::mem::take(&mut snapshot.stages), &snapshot, emit);
        if snapshot.has_new_processes {
            self.last_change = snapshot.now;
        }
        self.survey(snapshot.now, emit);
        emit(Event::Tick(self.usage(&snapshot)));
        let rooms = self.rooms(&snapshot);
        self.ask_for_swap(&rooms, &snapshot.budgets, emit);
        let interval = self.interval(&snapshot);
        self.last_budgets = snapshot.budgets;
        if !self.governs {
            return interval;
        }
        let interval = if self.hold_for_disks(rooms[0].cpus, snapshot.now, emit) {
            *self.intervals.start()
        } else {
            interval
        };
        self.unblock_restarts();
        let (stages, builds) = self.describe(&rooms, interval, snapshot.now);
        let decisions = policy::decide(&stages, &builds, &rooms);
        self.note_decisions(&decisions, snapshot.now, emit);
        self.block_restarts(&decisions);
        self.pause_and_resume(&decisions, &rooms, emit);
        // Memory that was taken from a stage is put to use at once.
        if self.reclaim_memory(&decisions, emit) { 0.0 } else { interval }
    }

    /// For when the governor itself is about to be stopped: nothing may grow with nobody watching.
    pub fn pause_all(&mut self, emit: &mut impl FnMut(Event)) {
        self.step(emit);
        for stage in self.stages.values().filter(|stage| self.governs && stage.seen.allows.pause) {
            apply::give(&mut self.os, &stage.seen, Order::Pause);
        }
    }

    /// Accounts for the stages that are left. Dropping the OS layer then lets them go on.
    pub fn finish(mut self, emit: &mut impl FnMut(Event)) -> (History, O) {
        self.governs = false;
        self.recording = None;
        self.step(emit);
        self.compiles.settle(f64::INFINITY, &mut self.history);
        for stage in self.stages.into_values() {
            self.history.note_peak(&stage.seen.identity, stage.forecast.highest);
            emit(Event::Ended(stage.record));
        }
        // The node's governor sees many builds, and the end of none.
        if !self.history.is_of_a_node() {
            self.history.note_whole_build();
        }
        (self.history, self.os)
    }

    fn follow(&mut self, observed: Vec<Observed>, snapshot: &Snapshot, emit: &mut impl FnMut(Event)) {
        let now = snapshot.now;
        if self.stages.is_empty() && now - self.last_stage > BUILD_OVER {
            self.past_builds = None;
        }
        if self.history.is_of_a_node() && now - self.last_fading >= FADING {
            self.history.fade(now - self.last_fading);
            self.last_fading = now;
        }
        let before = std::mem::replace(&mut self.last_tick, now);
        let mut present: Vec<StageId> = observed.iter().map(|seen| seen.id).collect();
        present.sort_unstable();
        for (_, stage) in self.stages.extract_if(.., |id, _| present.binary_search(id).is_err()) {
            self.compiles.stage_ended(&stage.seen.identity, stage.forecast.shape(), now, &mut self.history);
            (self.last_change, self.last_stage) = (now, now);
            emit(Event::Ended(stage.record));
        }
        for seen in observed {
            let Some(stage) = self.stages.get_mut(&seen.id) else {
                self.compiles.stage_began(&seen.identity);
                emit(Event::Began {
                    stage: seen.identity.clone(),
                    build: seen.build.clone(),
                    origin: self.os.origin(seen.id),
                    past_builds: self.past_builds.get_or_insert_with(|| self.history.recall().into()).clone(),
                });
                let (budget, known) = (&snapshot.budgets[seen.budget], self.history.estimate(&seen.identity));
                self.stages.insert(seen.id, Tracked::new(seen, budget, known.is_timed, now));
                self.last_change = now;
                continue;
            };
            let (had_peaked, highest) = (stage.forecast.has_peaked(), stage.forecast.highest);
            stage.update(seen, before, now);
            if stage.forecast.highest > highest {
                self.history.note_size(&stage.seen.identity, stage.forecast.highest);
            } else if stage.forecast.has_peaked() && !had_peaked {
                self.history.note_peak(&stage.seen.identity, highest);
            }
        }
        self.compiles.settle(now, &mut self.history);
    }

    fn survey(&mut self, now: f64, emit: &mut impl FnMut(Event)) {
        if now - self.last_survey >= SURVEY && !self.stages.is_empty() {
            self.last_survey = now;
            let work = |stage: &Tracked| {
                let likely = self.history.estimate(&stage.seen.identity).likely;
                Work {
                    stage: stage.seen.identity.clone(),
                    build: stage.seen.build.clone(),
                    worked: stage.forecast.worked,
                    size: stage.forecast.size(),
                    usual_rest_of_file: likely.seconds + likely.later,
                    is_paused: matches!(stage.seen.state, State::Paused | State::Stopped),
                    cpus: stage.record.cpus,
                }
            };
            emit(Event::Working(self.stages.values().map(work).collect()));
        }
    }

    fn ask_for_swap(&mut self, rooms: &[Room], budgets: &[Budget], emit: &mut impl FnMut(Event)) {
        for stage in self.stages.values_mut().filter(|stage| budgets[stage.seen.budget].more_swap_helps) {
            let (room, size) = (tightest(rooms, stage.seen.budget), stage.forecast.size());
            let left = (room + rooms[stage.seen.budget].swap).saturating_sub(stage.seen.resident);
            // A small stage beside something else that has taken the memory is not the trouble.
            let is_short = left < LEAST_LEEWAY.max(room / 10) && size >= LEAST_LEEWAY;
            if is_short && size > stage.short_of_swap_at + stage.short_of_swap_at / 20 {
                stage.short_of_swap_at = size;
                emit(Event::ShortOfSwap { stage: stage.seen.identity.clone(), size });
            }
        }
    }

    /// Marks the stages that must wait for room on a disk. Returns whether holding them leaves a CPU idle.
    fn hold_for_disks(&mut self, cpus: u32, now: f64, emit: &mut impl FnMut(Event)) -> bool {
        if self.disks.are_roomy(self.stages.len()) {
            for stage in self.stages.values_mut() {
                stage.awaits_disk_space = None;
            }
            return false;
        }
        let writer = |stage: &Tracked| Writer {
            compile: (stage.seen.build.clone(), stage.seen.identity.source.clone()),
            is_running: stage.seen.state == State::Busy,
            has_begun: stage.has_had_a_turn
                || stage.mode() == Mode::Unpausable
                || self.compiles.has_ended_a_stage(&stage.seen.identity),
            is_waiting: stage.mode() == Mode::Blocked,
        };
        let holds = self.disks.holds(&self.stages.values().map(writer).collect::<Vec<_>>(), now);
        for (stage, hold) in self.stages.values_mut().zip(&holds) {
            let may_pause = stage.seen.allows.pause && stage.seen.state != State::Stopped;
            stage.awaits_disk_space =
                if may_pause { hold.map(|disk| self.disks.free_bytes(disk)) } else { None };
        }
        let free_to_run = self.stages.values().filter(|stage| stage.awaits_disk_space.is_none()).count();
        let costs_time = free_to_run < self.stages.len().min(cpus as usize);
        if costs_time && let Some(disk) = holds.into_iter().flatten().next() {
            emit(Event::HeldForDisk(disk));
        }
        costs_time
    }

    fn note_decisions(&mut self, decisions: &[Decision], now: f64, emit: &mut impl FnMut(Event)) {
        for (stage, &decision) in self.stages.values_mut().zip(decisions) {
            if stage.note_decision(decision, now) {
                let resident_bytes = stage.seen.resident;
                emit(Event::Decided { stage: stage.seen.identity.clone(), decision, resident_bytes });
            }
        }
    }

    /// Makes a stage that is about to be redone again wait for the end of the stage that gets its memory.
    /// One redo corrects an estimate. A second shows that the stage overtakes the one that it made way for,
    /// which could go on for ever.
    fn block_restarts(&mut self, decisions: &[Decision]) {
        let ids: Vec<StageId> = self.stages.keys().copied().collect();
        for (stage, decision) in self.stages.values_mut().zip(decisions) {
            if let Decision { order: Order::Redo, reason: Reason::MemoryNeededBy { stage: leader, .. } } =
                *decision
                && stage.record.redone > 0
            {
                stage.restart_blocked_by = Some(ids[leader]);
            }
        }
    }

    /// Lets a redone stage start again once the stage that got its memory has ended, waits for a disk, or is
    /// blocked. A blocked stage may be waiting for the very one that was redone for it.
    fn unblock_restarts(&mut self) {
        let gets_on = |id: &StageId| {
            self.stages
                .get(id)
                .is_some_and(|leader| leader.awaits_disk_space.is_none() && leader.mode() != Mode::Blocked)
        };
        let leaders: Vec<_> =
            self.stages.values().map(|stage| stage.restart_blocked_by.filter(gets_on)).collect();
        for (stage, leader) in self.stages.values_mut().zip(leaders) {
            stage.restart_blocked_by = leader;
        }
    }

    fn usage(&self, snapshot: &Snapshot) -> Usage {
        let count = |states: &[State]| self.stages().filter(|seen| states.contains(&seen.state)).count();
        let root = &snapshot.budgets[0];
        Usage {
            at: snapshot.now,
            memory: root.used,
            budget: root.memory,
            swap: root.swapped,
            running: count(&[State::Busy]),
            paused: count(&[State::Paused, State::Stopped]),
            held: self.stages.values().filter(|stage| stage.awaits_disk_space.is_some()).count(),
            cpus: root.cpus,
        }
    }

    fn rooms(&mut self, snapshot: &Snapshot) -> Vec<Room> {
        let budgets = &snapshot.budgets;
        let mut rooms: Vec<Room> = (budgets.iter())
            .map(|budget| Room {
                parent: budget.parent,
                swap: budget.swap_free,
                cpus: budget.cpus,
                ..Room::default()
            })
            .collect();
        let (mut held, mut any_runs) = (vec![0; rooms.len()], vec![false; rooms.len()]);
        for seen in self.stages() {
            for room in path(&rooms, seen.budget) {
                held[room] += seen.resident;
                any_runs[room] |= seen.state == State::Busy;
            }
        }
        self.budgets.retain(|name, _| budgets.iter().any(|budget| budget.name == *name));
        for (index, (room, budget)) in rooms.iter_mut().zip(budgets).enumerate() {
            let not_by_stages = budget.used.saturating_sub(held[index]);
            room.memory = budget.memory.saturating_sub(policy::margin(budget.memory) + not_by_stages);
            let trend = self.budgets.entry(budget.name.clone()).or_default();
            room.worth_waiting = trend.is_worth_waiting(budget, any_runs[index], snapshot.now);
        }
        rooms
    }

    fn interval(&self, snapshot: &Snapshot) -> f64 {
        // One stage's end is the next one's start, and that one should be found while it is small.
        if snapshot.now - self.last_change < *self.intervals.end() {
            return *self.intervals.start();
        }
        let times = snapshot.budgets.iter().map(|budget| {
            let free = budget.memory.saturating_sub(budget.used + policy::margin(budget.memory));
            policy::time_to_fill(free, budget.cpus)
        });
        times.fold(*self.intervals.end(), f64::min).max(*self.intervals.start())
    }

    /// Puts the stages and their builds in the policy's terms.
    fn describe(
        &mut self,
        rooms: &[Room],
        interval: f64,
        now: f64,
    ) -> (Vec<policy::Stage>, Vec<policy::Build>) {
        let mut tallies = BTreeMap::<Rc<str>, (usize, bool)>::new();
        for stage in self.stages.values() {
            let (count, any_runs) = tallies.entry(stage.seen.build.clone()).or_default();
            (*count, *any_runs) = (*count + 1, *any_runs || stage.seen.state == State::Busy);
        }
        self.builds.retain(|_, trend| now - trend.last_seen < BUILD_OVER);
        let builds = tallies.iter().map(|(name, (count, any_runs))| {
            self.builds.entry(name.clone()).or_insert(BuildTrend::new(now)).update(*count, *any_runs, now)
        });
        let (builds, names) = (builds.collect(), tallies.keys().collect::<Vec<_>>());

        let room_for = |seen: &Observed| tightest(rooms, seen.budget);
        let can_give_back = |seen: &Observed| {
            seen.allows.redo || (seen.allows.page_out && rooms[seen.budget].swap >= room_for(seen))
        };
        let cannot_reclaim_memory = !self.stages().all(can_give_back);
        let stages = self.stages.values().map(|stage| {
            let (seen, estimate) = (&stage.seen, self.history.estimate(&stage.seen.identity));
            let around = Circumstances { room: room_for(seen), interval, cannot_reclaim_memory };
            policy::Stage {
                build: names.partition_point(|name| **name < seen.build),
                room: seen.budget,
                outlook: stage.forecast.outlook(estimate, around),
                mode: stage.deferral().map_or(stage.mode(), Mode::Deferred),
                paused_for: stage.paused_for,
                has_had_a_turn: stage.has_had_a_turn,
                continues_a_compile: self.compiles.has_ended_a_stage(&seen.identity),
                is_brief: estimate.likely.seconds.max(stage.forecast.worked) < BRIEF,
                can_redo: seen.allows.redo,
                can_page_out: seen.allows.page_out,
            }
        });
        (stages.collect(), builds)
    }
}
