//! Safety: the banker's algorithm, in every room at once.
//!
//! Stages queue by how little they still need to reach their peak. Each may grow only into memory
//! that no stage ahead of it will need. So the first can always finish, which frees room for the
//! second, and so on: there is no deadlock while the estimates hold.

use super::{
    decision::Reason,
    stage::{Refusal, Room, Stage, path},
};

pub struct Reservations<'a> {
    pub stages: &'a [Stage],
    pub rooms: &'a [Room],
    /// The indexes of the runnable stages, in queue order.
    pub queue: Vec<usize>,
    /// Each stage's place in the queue.
    places: Vec<usize>,
    /// For each room, the memory that is neither held nor granted.
    pub free: Vec<i64>,
    /// For each room and each stage under way in it: the stage's place, and the bytes that those behind it may take.
    slack: Vec<Vec<(usize, i64)>>,
}

impl<'a> Reservations<'a> {
    pub fn new(stages: &'a [Stage], rooms: &'a [Room]) -> Self {
        let mut free: Vec<i64> = rooms.iter().map(|room| room.memory_bytes as i64).collect();
        for stage in stages {
            for room in path(rooms, stage.room) {
                free[room] -= stage.outlook.resident_bytes as i64;
            }
        }
        let mut queue: Vec<usize> = (0..stages.len()).filter(|at| stages[*at].is_runnable()).collect();
        queue.sort_by_key(|at| stages[*at].need());

        let mut places = vec![0; stages.len()];
        let mut slack = vec![Vec::new(); rooms.len()];
        let mut once_ahead_end = free.clone();
        for place in 0..queue.len() {
            let next = &stages[queue[place]];
            // Where even the least need could not be met, the oldest goes next instead: a stage
            // that was started again must not overtake the one that it made way for.
            if path(rooms, next.room).any(|room| next.need() > once_ahead_end[room]) {
                let worked = |place: &usize| stages[queue[*place]].outlook.worked_secs;
                let oldest = (place..queue.len()).rev().max_by(|a, b| worked(a).total_cmp(&worked(b)));
                queue[place..=oldest.unwrap_or(place)].rotate_right(1);
            }
            let stage = &stages[queue[place]];
            places[queue[place]] = place;
            for room in path(rooms, stage.room) {
                // A stage that is not under way yet can just as well finish last, so nothing is kept for it.
                if stage.is_under_way() {
                    slack[room].push((place, once_ahead_end[room] - stage.need()));
                }
                once_ahead_end[room] += stage.outlook.resident_bytes as i64;
            }
        }
        Self { stages, rooms, queue, places, free, slack }
    }

    /// The innermost room, if any, in which the stage's growth in the next tick needs memory that is held by or kept for others.
    pub fn refusal(&self, index: usize) -> Option<Refusal> {
        let room = path(self.rooms, self.stages[index].room).find(|room| self.refuses(*room, index))?;
        let growth_bytes = self.stages[index].outlook.tick_growth_bytes;
        let free_bytes = self.free[room].max(0) as u64;
        let reason = if growth_bytes > free_bytes {
            Reason::NoMemory { growth_bytes, free_bytes }
        } else {
            let reserved_bytes = (self.free[room] - self.allowance(room, index)) as u64;
            Reason::Reserved { growth_bytes, free_bytes, reserved_bytes }
        };
        Some(Refusal { room, reason })
    }

    pub fn refuses(&self, room: usize, index: usize) -> bool {
        self.stages[index].outlook.tick_growth_bytes as i64 > self.allowance(room, index)
    }

    /// The free memory that no stage ahead of this one will need.
    fn allowance(&self, room: usize, index: usize) -> i64 {
        let ahead = self.slack[room].iter().take_while(|(place, _)| *place < self.places[index]);
        ahead.map(|(_, slack)| *slack).fold(self.free[room], i64::min)
    }

    /// The first room, from `innermost` outwards, whose free memory is less than the stage's growth in the next tick.
    pub fn shortage(&self, index: usize, innermost: usize) -> Option<usize> {
        path(self.rooms, innermost)
            .find(|room| self.stages[index].outlook.tick_growth_bytes as i64 > self.free[*room])
    }

    pub fn grant(&mut self, index: usize) {
        let max_growth_per_tick = self.stages[index].outlook.tick_growth_bytes as i64;
        let place = self.places[index];
        for room in path(self.rooms, self.stages[index].room) {
            self.free[room] -= max_growth_per_tick;
            let ahead = self.slack[room].iter_mut().take_while(|(other, _)| *other < place);
            for (_, slack) in ahead {
                *slack -= max_growth_per_tick;
            }
        }
    }
}
