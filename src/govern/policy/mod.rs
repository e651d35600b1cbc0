//! Decides which compiler stages may run. Pure, so that the simulator runs this very code.
//!
//! It is the banker's algorithm. Stages queue by how little they still need to reach their peak.
//! Each may grow only into memory that no stage ahead of it will need, so the first can always
//! finish, which frees room for the second, and so on: there is no deadlock while estimates hold.

mod forecast;
mod profile;
#[cfg(test)]
mod simulator;

pub use forecast::Forecast;
pub use profile::{Estimate, Key, Profile};

use crate::units::{GIB, MIB};

/// Room is kept for one peak at a time for about this many stages. With one peak for all, 96 CPUs
/// lose to a fixed count in the simulator.
const STAGES_A_PEAK: f64 = 5.0;
/// The share of a climb for which room is kept clear. Others shrink and end while it lasts, which
/// mostly frees the remainder in time.
const KEPT_CLEAR: f64 = 0.75;

/// One process that can be paused.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stage {
    pub resident: u64,
    /// The most that it is expected to hold from now on.
    pub peak: u64,
    /// No more than `peak`. Being wrong about this one costs only time.
    pub likely_peak: u64,
    /// What it is expected to go on holding for long after that peak.
    pub rest: u64,
    /// How far it could grow before the next decision.
    pub stride: u64,
    /// Seconds of work that starting it again would waste.
    pub worked: f64,
    pub can_redo: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Room {
    /// For the stages together.
    pub memory: u64,
    pub swap: u64,
    /// Memory that others have taken may come back, so a stage that cannot fit should wait.
    pub worth_waiting: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Run,
    Pause,
    /// Pause it, and move its memory to swap.
    PageOut,
    /// Start it again from the beginning, paused.
    Redo,
}

/// Kept clear of the budget, for stages that start between two looks and for late looks.
pub fn margin(budget: u64) -> u64 {
    (budget / 40).clamp(48 * MIB, 8 * GIB)
}

/// Seconds until the next look: too few for `cpus` to fill `free`, even by doing nothing else.
pub fn interval(free: u64, cpus: u32) -> f64 {
    const FASTEST_FILL: f64 = (4 * GIB) as f64;
    (free as f64 / (f64::from(cpus) * FASTEST_FILL)).clamp(0.05, 0.5)
}

pub fn decide(stages: &[Stage], room: Room) -> Vec<Order> {
    let free = room.memory as i64 - stages.iter().map(|stage| stage.resident as i64).sum::<i64>();
    let queue = queue(stages, free);
    let mut orders = vec![Order::Pause; stages.len()];
    // Safety counts on the stages ahead to end. Alone it is a quarter slower in the simulator, since
    // stages then wait near their peaks, holding the most. So pace counts on them only to come to rest.
    let (mut spare, mut once_ended, mut once_at_rest) = (free, free, free);
    // A wide build needs several stages to peak at once, so the room for a peak is handed down
    // the queue only bit by bit.
    let lingers = (1.0 - STAGES_A_PEAK / stages.len() as f64).max(0.0);
    let mut lingering = 0;
    for &index in &queue {
        let stage = &stages[index];
        let stride = stage.stride as i64;
        if stride <= spare {
            orders[index] = Order::Run;
            spare -= stride;
        }
        let for_safety = once_ended - stage.need();
        let for_pace = once_at_rest - lingering - stage.room_for_pace();
        spare = spare.min(for_safety.min(for_pace) - stride);
        once_ended += stage.resident as i64;
        once_at_rest += stage.resident as i64 - stage.rest as i64;
        if stage.likely_peak > stage.rest {
            lingering = ((lingering + (stage.likely_peak - stage.rest) as i64) as f64 * lingers) as i64;
        }
    }
    if !stages.is_empty() && !orders.contains(&Order::Run) {
        break_stalemate(stages, &queue, free, room, &mut orders);
    }
    orders
}

impl Stage {
    fn need(&self) -> i64 {
        self.peak.saturating_sub(self.resident) as i64
    }

    fn room_for_pace(&self) -> i64 {
        (self.likely_peak.saturating_sub(self.resident) as f64 * KEPT_CLEAR) as i64
    }
}

/// The least need first. Where even that could not be met, the oldest goes next instead: a stage
/// that was started again must not overtake the one that it made way for.
fn queue(stages: &[Stage], mut free: i64) -> Vec<usize> {
    let mut queue: Vec<usize> = (0..stages.len()).collect();
    queue.sort_by_key(|index| stages[*index].need());
    for turn in 0..queue.len() {
        if stages[queue[turn]].need() > free {
            let oldest = (turn..queue.len())
                .rev()
                .max_by(|a, b| stages[queue[*a]].worked.total_cmp(&stages[queue[*b]].worked));
            queue[turn..=oldest.unwrap_or(turn)].rotate_right(1);
        }
        free += stages[queue[turn]].resident as i64;
    }
    queue
}

/// An estimate was wrong or the budget shrank: the youngest stages make way for the oldest.
fn break_stalemate(stages: &[Stage], queue: &[usize], mut free: i64, room: Room, orders: &mut [Order]) {
    if let Some(&first) = queue.iter().find(|index| stages[**index].stride as i64 <= free) {
        return orders[first] = Order::Run;
    }
    let mut by_age = queue.to_vec();
    by_age.sort_by(|a, b| stages[*a].worked.total_cmp(&stages[*b].worked));
    let Some(leader) = by_age
        .iter()
        .copied()
        .rfind(|index| stages[*index].resident >= WORTH_EVICTING)
        .or(queue.first().copied())
    else {
        return;
    };
    let mut swap = room.swap;
    for index in by_age.into_iter().filter(|index| *index != leader) {
        let stage = &stages[index];
        if free >= stages[leader].stride as i64 || stage.resident < WORTH_EVICTING {
            continue;
        } else if stage.resident <= swap {
            swap -= stage.resident;
            orders[index] = Order::PageOut;
        } else if stage.can_redo {
            orders[index] = Order::Redo;
        } else {
            continue;
        }
        free += stage.resident as i64;
    }
    // With nothing left to give up, trying is better than waiting for ever.
    if orders.iter().all(|order| *order == Order::Pause) && !room.worth_waiting {
        orders[leader] = Order::Run;
    }
}

/// A stage that has only just started, or is already paged out, holds less than this.
const WORTH_EVICTING: u64 = 16 * MIB;

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn stage(resident: u64, peak: u64) -> Stage {
        Stage {
            resident: resident * MIB,
            peak: peak * MIB,
            likely_peak: peak * MIB,
            rest: peak / 3 * MIB,
            stride: 50 * MIB,
            worked: resident as f64,
            can_redo: true,
        }
    }

    fn room(memory: u64, swap: u64) -> Room {
        Room { memory: memory * MIB, swap: swap * MIB, worth_waiting: false }
    }

    #[test]
    fn the_stage_nearest_its_peak_keeps_its_room() {
        assert_eq!(
            decide(&[stage(2000, 6000), stage(5000, 6000)], room(8000, 0)),
            [Order::Pause, Order::Run]
        );
        assert_eq!(decide(&[stage(1000, 6000), stage(5000, 6000)], room(8000, 0)), [Order::Run, Order::Run]);
    }

    #[test]
    fn at_the_wall_the_youngest_goes_to_swap_or_starts_again() {
        let stages = [stage(500, 6000), stage(1500, 6000), stage(6000, 7500)];
        assert_eq!(decide(&stages, room(8000, 4000)), [Order::PageOut, Order::Pause, Order::Pause]);
        assert_eq!(decide(&stages, room(8000, 0)), [Order::Redo, Order::Pause, Order::Pause]);
    }

    #[test]
    fn a_stage_too_large_alone_runs_unless_memory_may_come_back() {
        assert_eq!(decide(&[stage(8000, 9000)], room(8000, 0)), [Order::Run]);
        assert_eq!(
            decide(&[stage(8000, 9000)], Room { worth_waiting: true, ..room(8000, 0) }),
            [Order::Pause]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn something_always_happens_and_only_a_lone_stage_may_overshoot(
            sizes in prop::collection::vec((0..4000u64, 0..4000u64, any::<bool>()), 1..12), memory in 0..20_000u64, swap in 0..3000u64,
        ) {
            let stages: Vec<Stage> = sizes.iter().map(|&(resident, need, can_redo)| Stage { can_redo, ..stage(resident, resident + need) }).collect();
            let orders = decide(&stages, room(memory, swap));
            prop_assert!(orders.iter().any(|order| *order != Order::Pause));
            let running = || stages.iter().zip(&orders).filter(|(_, order)| **order == Order::Run);
            let worst = stages.iter().map(|stage| stage.resident).chain(running().map(|(stage, _)| stage.stride)).sum::<u64>();
            prop_assert!(worst <= memory * MIB || running().count() <= 1);
        }
    }
}
