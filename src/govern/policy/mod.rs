//! Decides which stages may run. Pure, so that the simulator runs this very code.
//!
//! Stages are offered a CPU in the order of `turns`. A `Room` is what one budget leaves for its stages. A
//! stage gets the CPU if, in every room above it, a CPU is free, `reserve` finds its growth safe and `pace`
//! expects it to climb without a pause. `stalemate` sees to it that something always happens.

mod pace;
mod reserve;
mod stage;
mod stalemate;
#[cfg(test)]
mod tests;
mod turns;

pub use stage::{Build, Course, Mode, Order, Outlook, Room, Stage, path, tightest};

use crate::units::{GIB, MIB};
use pace::Pace;
use reserve::Reservations;
use stalemate::Outcome;

/// Kept clear of the budget, for stages that start between two looks and for late looks.
pub fn margin(budget: u64) -> u64 {
    (budget / 40).clamp(48 * MIB, 8 * GIB)
}

/// Seconds in which `cpus` could not fill `free`, even by doing nothing else.
pub fn time_to_fill(free: u64, cpus: u32) -> f64 {
    const FASTEST_FILL: f64 = (4 * GIB) as f64;
    free as f64 / (f64::from(cpus) * FASTEST_FILL)
}

/// Each list has one entry for each stage.
pub struct Decided {
    pub orders: Vec<Order>,
    /// For a stage that is to be redone, the one that gets its memory.
    pub redone_for: Vec<Option<usize>>,
}

pub fn decide(stages: &[Stage], builds: &[Build], rooms: &[Room]) -> Decided {
    let mut decision = Decision::new(stages, rooms);
    // Stages that are under way are planned for first, starting with the one nearest its peak.
    let mut slowed = vec![None; stages.len()];
    for &index in decision.reservations.queue.iter().filter(|index| stages[**index].is_under_way()) {
        slowed[index] = decision.pace.refusal(&stages[index]);
        decision.pace.add(&stages[index]);
    }
    decision.pace.allow_for_doubt(stages);
    for index in turns::order(stages, builds, rooms) {
        decision.offer(index, slowed[index], builds[stages[index].build]);
    }
    decision.break_stalemates();
    Decided { orders: decision.orders, redone_for: decision.redone_for }
}

struct Decision<'a> {
    stages: &'a [Stage],
    rooms: &'a [Room],
    reservations: Reservations<'a>,
    pace: Pace<'a>,
    traffic: Vec<Traffic>,
    orders: Vec<Order>,
    redone_for: Vec<Option<usize>>,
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

impl<'a> Decision<'a> {
    fn new(stages: &'a [Stage], rooms: &'a [Room]) -> Self {
        let reservations = Reservations::new(stages, rooms);
        let order = |stage: &Stage| if stage.mode == Mode::Waiting { Order::Run } else { Order::Pause };
        Self {
            stages,
            rooms,
            pace: Pace::new(stages, rooms, &reservations.free),
            reservations,
            traffic: vec![Traffic::default(); rooms.len()],
            orders: stages.iter().map(order).collect(),
            redone_for: vec![None; stages.len()],
        }
    }

    /// Lets the stage run if it may. For a stage that is under way, `slowed` is a room where it is unlikely to fit.
    fn offer(&mut self, index: usize, slowed: Option<usize>, build: Build) {
        let (stage, is_new) = (&self.stages[index], !self.stages[index].is_under_way());
        let mut above = path(self.rooms, stage.room);
        if stage.mode == Mode::Ready {
            // Stages that cannot be paused must not keep all the others waiting for as long as they like.
            let is_full = |room: usize| {
                self.traffic[room].cpus_taken >= self.rooms[room].cpus && self.traffic[room].has_given_a_turn
            };
            if !stage.is_brief && above.clone().any(is_full) {
                return;
            }
            let unwise = || match is_new {
                true => {
                    above.find(|room| self.traffic[*room].is_draining).or_else(|| self.pace.refusal(stage))
                }
                false => slowed,
            };
            if let Some(room) = self.reservations.refusal(index).or_else(unwise) {
                self.traffic[room].has_refused = true;
                self.traffic[room].is_draining |= build.stalled >= turns::LONGEST_STALL;
                return;
            }
        }
        if is_new {
            self.pace.add(stage);
        }
        self.run(index);
    }

    fn run(&mut self, index: usize) {
        self.orders[index] = Order::Run;
        self.reservations.grant(index);
        for room in path(self.rooms, self.stages[index].room) {
            self.traffic[room].has_given_a_turn |= self.stages[index].mode == Mode::Ready;
            self.traffic[room].cpus_taken += u32::from(!self.stages[index].is_brief);
        }
    }

    fn note_redos_for(&mut self, leader: usize) {
        for (order, redone_for) in self.orders.iter().zip(&mut self.redone_for) {
            if *order == Order::Redo {
                redone_for.get_or_insert(leader);
            }
        }
    }

    /// Goes from the innermost rooms outwards, since an inner room may find that the shortage is in one above it.
    fn break_stalemates(&mut self) {
        for room in (0..self.rooms.len()).rev() {
            let mut stuck = self.traffic[room].has_refused.then_some((room, None));
            while let Some((room, referred)) =
                stuck.take().filter(|(room, _)| !self.traffic[*room].has_given_a_turn)
            {
                match stalemate::resolve(
                    (room, referred),
                    (self.stages, self.rooms),
                    &self.reservations,
                    &mut self.orders,
                ) {
                    Outcome::Run(index) => self.run(index),
                    Outcome::MakingWayFor(leader) => self.note_redos_for(leader),
                    Outcome::ShortIn { room: outer, stage } if outer < room => {
                        stuck = Some((outer, Some(stage)))
                    }
                    Outcome::ShortIn { .. } | Outcome::Wait => {}
                }
            }
        }
    }
}
