//! Puts what the engine has come to know in the policy's terms.

use super::{
    compiles::Compiles,
    disks::Writer,
    forecast::Circumstances,
    tracked::{Stages, Tracked},
    trends::{BudgetTrend, BuildTrend},
};
use crate::govern::{
    history::History,
    model::{
        compile::{BUILD_OVER_SECS, CompileId},
        snapshot::{Observed, Snapshot, State},
    },
    policy::{self, Mode, Room, path, tightest},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

/// A stage that takes less than this is left to the kernel's own scheduler.
const BRIEF_SECS: f64 = 0.5;

/// The stages in one room or one build.
#[derive(Clone, Copy, Default)]
struct Occupancy {
    stages: usize,
    resident_bytes: u64,
    any_runs: bool,
}

impl Occupancy {
    fn add(&mut self, stage: &Observed) {
        self.stages += 1;
        self.resident_bytes += stage.resident_bytes;
        self.any_runs |= stage.state == State::Busy;
    }
}

pub fn rooms(stages: &Stages, snapshot: &Snapshot, trends: &mut HashMap<Rc<str>, BudgetTrend>) -> Vec<Room> {
    let budgets = &snapshot.budgets;
    let mut rooms: Vec<Room> = (budgets.iter())
        .map(|budget| Room {
            parent: budget.parent,
            swap_bytes: budget.swap_free_bytes,
            cpus: budget.cpus,
            ..Room::default()
        })
        .collect();
    let mut occupancies = vec![Occupancy::default(); rooms.len()];
    for stage in stages.values() {
        for room in path(&rooms, stage.seen.budget) {
            occupancies[room].add(&stage.seen);
        }
    }
    trends.retain(|name, _| budgets.iter().any(|budget| budget.name == *name));
    for ((room, budget), occupancy) in rooms.iter_mut().zip(budgets).zip(occupancies) {
        let not_by_stages = budget.used_bytes.saturating_sub(occupancy.resident_bytes);
        room.memory_bytes =
            budget.limit_bytes.saturating_sub(policy::margin(budget.limit_bytes) + not_by_stages);
        let trend = trends.entry(budget.name.clone()).or_default();
        room.worth_waiting = trend.is_worth_waiting(budget, occupancy.any_runs, snapshot.now);
    }
    rooms
}

/// The builds that have stages, by name.
pub fn builds(
    stages: &Stages,
    trends: &mut BTreeMap<Rc<str>, BuildTrend>,
    now: f64,
) -> BTreeMap<Rc<str>, policy::Build> {
    let mut occupancies = BTreeMap::<Rc<str>, Occupancy>::new();
    for stage in stages.values() {
        occupancies.entry(stage.seen.build.clone()).or_default().add(&stage.seen);
    }
    trends.retain(|_, trend| now - trend.last_seen_at < BUILD_OVER_SECS);
    let mut builds = BTreeMap::new();
    for (name, occupancy) in occupancies {
        let trend = trends.entry(name.clone()).or_insert(BuildTrend::new(now));
        builds.insert(name, trend.update(occupancy.stages, occupancy.any_runs, now));
    }
    builds
}

/// `builds` are the builds' names, in order.
pub fn stages(
    stages: &Stages,
    history: &History,
    builds: &[&Rc<str>],
    rooms: &[Room],
    interval: f64,
) -> Vec<policy::Stage> {
    let room_for = |seen: &Observed| tightest(rooms, seen.budget);
    let can_give_back = |Tracked { seen, .. }: &Tracked| {
        seen.allows.redo || (seen.allows.page_out && rooms[seen.budget].swap_bytes >= room_for(seen))
    };
    let cannot_reclaim_memory = !stages.values().all(can_give_back);
    let begun: HashSet<u64> = stages
        .values()
        .filter(|stage| stage.has_begun_its_compile())
        .map(|stage| stage.record.compile_number)
        .collect();
    let describe = |stage: &Tracked| {
        let seen = &stage.seen;
        let estimate = history.estimate(&seen.identity);
        let around =
            Circumstances { room_bytes: room_for(seen), interval_secs: interval, cannot_reclaim_memory };
        policy::Stage {
            build: builds.partition_point(|name| **name < seen.build),
            compile: stage.record.compile_number,
            room: seen.budget,
            outlook: stage.forecast.outlook(estimate, around),
            mode: stage.mode(),
            paused_secs: stage.paused_secs,
            has_had_a_turn: stage.has_had_a_turn,
            compile_has_begun: begun.contains(&stage.record.compile_number),
            earlier_work_secs: stage.earlier_work_secs,
            redone_twice_for: stage
                .redone_twice_for
                .and_then(|leader| stages.keys().position(|id| *id == leader)),
            is_brief: estimate.likely.work_secs.max(stage.forecast.worked_secs) < BRIEF_SECS,
            can_pause: seen.allows.pause && seen.state != State::Stopped,
            can_redo: seen.allows.redo,
            can_page_out: seen.allows.page_out,
        }
    };
    stages.values().map(describe).collect()
}

pub fn writers(stages: &Stages, compiles: &Compiles) -> Vec<Writer> {
    let mut by_compile = BTreeMap::<&CompileId, Vec<&Tracked>>::new();
    for stage in stages.values() {
        by_compile.entry(&stage.record.compile).or_default().push(stage);
    }
    let writer = |compile: &Rc<CompileId>| match by_compile.get(&**compile) {
        None => Writer { compile: compile.clone(), is_running: true, has_begun: true, is_blocked: false },
        Some(stages) => Writer {
            compile: compile.clone(),
            is_running: stages.iter().any(|stage| stage.seen.state == State::Busy),
            has_begun: stages.iter().any(|stage| stage.has_begun_its_compile()),
            is_blocked: stages.iter().all(|stage| stage.mode() == Mode::Blocked),
        },
    };
    compiles.live().map(writer).collect()
}
