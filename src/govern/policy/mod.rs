//! Decides which stages may run. Pure, so that the simulator runs this very code.
//!
//! `deferral` first sets aside those that must wait in any case. The others are offered a CPU in the order of `turns`. A `Room` is what one budget leaves for its stages. A
//! stage gets the CPU if, in every room above it, a CPU is free, `reserve` finds its growth safe and `pace`
//! expects it to climb without a pause. `stalemate` sees to it that something always happens.

mod decision;
mod deferral;
mod pace;
mod reserve;
mod stage;
mod stalemate;
mod swap;
#[cfg(test)]
mod tests;
mod turns;

pub use decision::{Decision, Order, Reason};
pub use stage::{Build, Disk, Disks, ExpectedUsage, Mode, Outlook, Room, Stage, path, tightest};
pub use swap::is_short_of_swap;

use crate::units::{GIB, MIB};
use pace::Pace;
use reserve::Reservations;
use stage::Refusal;
use stalemate::Outcome;

/// Kept clear of the budget, for stages that start between two ticks and for late ticks.
pub fn margin(budget: u64) -> u64 {
    (budget / 40).clamp(48 * MIB, 8 * GIB)
}

/// Seconds in which `cpus` could not fill `free`, even by doing nothing else.
pub fn time_to_fill(free: u64, cpus: u32) -> f64 {
    const FASTEST_BYTES_PER_SEC: f64 = (4 * GIB) as f64;
    free as f64 / (f64::from(cpus) * FASTEST_BYTES_PER_SEC)
}

/// Returns one decision for each stage.
pub fn decide(mut stages: Vec<Stage>, builds: &[Build], rooms: &[Room], disks: &Disks) -> Vec<Decision> {
    let deferrals = deferral::reasons(&stages, disks);
    for (stage, reason) in stages.iter_mut().zip(deferrals) {
        stage.mode = reason.map_or(stage.mode, Mode::Deferred);
    }
    let stages = stages.as_slice();
    let mut scheduler = Scheduler::new(stages, rooms);
    // Stages that are under way are planned for first, starting with the one nearest its peak.
    let mut slowed = vec![None; stages.len()];
    for &index in scheduler.reservations.queue.iter().filter(|index| stages[**index].is_under_way()) {
        slowed[index] = scheduler.pace.refusal(&stages[index]);
        scheduler.pace.add(&stages[index]);
    }
    scheduler.pace.allow_for_doubt(stages);
    for index in turns::order(stages, builds, rooms) {
        scheduler.offer(index, slowed[index], builds[stages[index].build]);
    }
    scheduler.break_stalemates();
    scheduler.decisions
}

struct Scheduler<'a> {
    stages: &'a [Stage],
    rooms: &'a [Room],
    reservations: Reservations<'a>,
    pace: Pace<'a>,
    traffic: Vec<Traffic>,
    decisions: Vec<Decision>,
}

/// What has happened in one room so far.
#[derive(Clone, Copy, Default)]
struct Traffic {
    cpus_taken: u32,
    /// A stage that could have been paused has been told to run here.
    has_given_a_turn: bool,
    has_refused: bool,
    /// A stalled build needs memory here, so nothing new starts until there is enough.
    is_draining: bool,
}

impl<'a> Scheduler<'a> {
    fn new(stages: &'a [Stage], rooms: &'a [Room]) -> Self {
        let reservations = Reservations::new(stages, rooms);
        let first_decision = |stage: &Stage| match stage.mode {
            Mode::Deferred(reason) => Decision::pause(reason),
            Mode::Blocked => Decision::run(Reason::Blocked),
            // `offer` decides about these.
            Mode::Ready | Mode::Unpausable => Decision::run(Reason::Unpausable),
        };
        Self {
            stages,
            rooms,
            pace: Pace::new(stages, rooms, &reservations.free),
            reservations,
            traffic: vec![Traffic::default(); rooms.len()],
            decisions: stages.iter().map(first_decision).collect(),
        }
    }

    /// Lets the stage run if it may. For a stage that is under way, `slowed` says where it is unlikely to fit.
    fn offer(&mut self, index: usize, slowed: Option<Refusal>, build: Build) {
        let stage = &self.stages[index];
        let Outlook { peak_bytes, work_left_secs, .. } = stage.outlook;
        let reason = if stage.mode == Mode::Unpausable {
            Reason::Unpausable
        } else if let Some(cpus) = self.cpus_all_taken(stage) {
            self.decisions[index] = Decision::pause(Reason::NoCpu { cpus, work_left_secs });
            return;
        } else if let Some(Refusal { room, reason }) = self.memory_refusal(index, slowed) {
            self.traffic[room].has_refused = true;
            self.traffic[room].is_draining |= build.stalled_secs >= turns::LONGEST_STALL_SECS;
            self.decisions[index] = Decision::pause(reason);
            return;
        } else {
            Reason::Fits { peak_bytes, work_left_secs }
        };
        if !stage.is_under_way() {
            self.pace.add(stage);
        }
        self.run(index, reason);
    }

    /// The number of CPUs in the innermost room that has none left for the stage.
    fn cpus_all_taken(&self, stage: &Stage) -> Option<u32> {
        if stage.is_brief {
            return None;
        }
        // Stages that cannot be paused must not keep all the others waiting for as long as they like.
        let is_full = |room: &usize| {
            self.traffic[*room].cpus_taken >= self.rooms[*room].cpus && self.traffic[*room].has_given_a_turn
        };
        path(self.rooms, stage.room).find(is_full).map(|room| self.rooms[room].cpus)
    }

    fn memory_refusal(&self, index: usize, slowed: Option<Refusal>) -> Option<Refusal> {
        let stage = &self.stages[index];
        if let Some(refusal) = self.reservations.refusal(index) {
            Some(refusal)
        } else if stage.is_under_way() {
            slowed
        } else if let Some(room) = path(self.rooms, stage.room).find(|room| self.traffic[*room].is_draining) {
            Some(Refusal { room, reason: Reason::OtherBuildStalled })
        } else {
            self.pace.refusal(stage)
        }
    }

    fn run(&mut self, index: usize, reason: Reason) {
        self.decisions[index] = Decision::run(reason);
        self.reservations.grant(index);
        for room in path(self.rooms, self.stages[index].room) {
            self.traffic[room].has_given_a_turn |= self.stages[index].mode == Mode::Ready;
            self.traffic[room].cpus_taken += u32::from(!self.stages[index].is_brief);
        }
    }

    /// Goes from the innermost rooms outwards, since an inner room may find that the shortage is in one above it.
    fn break_stalemates(&mut self) {
        for room in (0..self.rooms.len()).rev() {
            if self.traffic[room].has_refused {
                self.break_stalemate(room, None);
            }
        }
    }

    fn break_stalemate(&mut self, room: usize, referred: Option<usize>) {
        let Traffic { has_given_a_turn, cpus_taken, .. } = self.traffic[room];
        let is_every_cpu_busy = cpus_taken >= self.rooms[room].cpus;
        if has_given_a_turn
            && (is_every_cpu_busy || !stalemate::is_nearly_one(room, &self.reservations, &self.decisions))
        {
            return;
        }
        match stalemate::resolve(room, referred, &self.reservations, &mut self.decisions) {
            Outcome::Run(index) => self.run(index, Reason::Stalemate),
            Outcome::ShortIn { room: outer, stage } if outer < room => {
                self.break_stalemate(outer, Some(stage))
            }
            Outcome::ShortIn { .. } | Outcome::Wait => {}
        }
    }
}
