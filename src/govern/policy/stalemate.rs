//! When nothing in a room may run, an estimate was wrong or the budget shrank. The youngest
//! stages then make way for the oldest.

use super::{
    decision::{Decision, Order, Reason},
    reserve::Reservations,
    stage::{Mode, NEGLIGIBLE_BYTES, Stage, path},
};

/// The share of a room that may lie in stages which wait for memory, with no end to that in sight.
const MOST_IDLE_SHARE: f64 = 0.3;
/// A stage is worth waiting for if it ends within these seconds, and then frees this share of the room.
const WORTH_WAITING_SECS: f64 = 15.0;
const WORTH_WAITING_SHARE: f64 = 0.033;

pub enum Outcome {
    Run(usize),
    /// Memory is being taken from other stages, or may come back by itself.
    Wait,
    /// The stage should run, but the memory is missing from another room.
    ShortIn {
        room: usize,
        stage: usize,
    },
}

/// Whether paused stages hold much of the room, while those that run are past their peaks and far from their ends.
/// Waiting for those would idle the CPUs for minutes, where a redo costs seconds.
pub fn is_nearly_one(room: usize, reservations: &Reservations, decisions: &[Decision]) -> bool {
    let Reservations { stages, rooms, .. } = *reservations;
    let room_bytes = rooms[room].memory_bytes as f64;
    let will_soon_free_memory = |stage: &Stage| {
        let usage = stage.outlook.expected_usage;
        let climbs = usage.climb_left_secs > 0.0 && stage.is_under_way() && stage.need() > 0;
        climbs
            || (usage.stage_left_secs < WORTH_WAITING_SECS
                && stage.outlook.resident_bytes as f64 > room_bytes * WORTH_WAITING_SHARE)
    };
    let mut paused_bytes = 0;
    for (stage, decision) in stages.iter().zip(decisions) {
        if stage.mode != Mode::Ready || path(rooms, stage.room).all(|above| above != room) {
            continue;
        }
        match decision.reason {
            Reason::NoCpu { .. } | Reason::Stalemate => return false,
            Reason::Fits { .. } if will_soon_free_memory(stage) => return false,
            Reason::Fits { .. } => {}
            _ => paused_bytes += stage.outlook.resident_bytes,
        }
    }
    paused_bytes as f64 > room_bytes * MOST_IDLE_SHARE
}

/// Gives the orders that take memory from stages, and says what else should happen.
/// `referred` is a stage that fits its own cgroup, but not this parent budget.
pub fn resolve(
    room: usize,
    referred: Option<usize>,
    reservations: &Reservations,
    decisions: &mut [Decision],
) -> Outcome {
    let Reservations { stages, rooms, .. } = *reservations;
    let runs: Vec<bool> =
        decisions.iter().map(|decision| matches!(decision.reason, Reason::Fits { .. })).collect();
    let is_inside = |index: &usize| path(rooms, stages[*index].room).any(|above| above == room);
    let any_runs = (0..stages.len()).any(|index| runs[index] && is_inside(&index));
    // Stages that run are left alone, and beside them nothing new is started.
    let is_inside =
        |index: &usize| is_inside(index) && !runs[*index] && (!any_runs || stages[*index].is_under_way());
    let paused = || {
        reservations
            .queue
            .iter()
            .copied()
            .filter(|index| stages[*index].mode == Mode::Ready)
            .filter(is_inside)
    };
    // A stage may go against this room's reservations, but not against those of an outer room, which others share.
    let run = |index: usize| {
        let above = path(rooms, room).skip(1).find(|above| reservations.refuses(*above, index));
        above.map_or(Outcome::Run(index), |room| Outcome::ShortIn { room, stage: index })
    };
    // Sending a referred stage back inwards would leave each room waiting for the other.
    let shortage = |index: usize| {
        reservations.shortage(index, if referred == Some(index) { room } else { stages[index].room })
    };
    if let Some(first) = paused().find(|index| shortage(*index).is_none()) {
        return run(first);
    }
    let mut by_age: Vec<usize> = (0..stages.len()).filter(is_inside).collect();
    by_age.retain(|index| stages[*index].outlook.resident_bytes >= NEGLIGIBLE_BYTES);
    by_age.sort_by(|a, b| stages[*a].outlook.worked_secs.total_cmp(&stages[*b].outlook.worked_secs));
    let oldest = by_age.iter().copied().rfind(|index| stages[*index].mode == Mode::Ready);
    let Some(leader) = oldest.or(paused().next()) else { return Outcome::Wait };
    let mut missing = stages[leader].outlook.tick_growth_bytes as i64 - reservations.free[room];
    if missing <= 0 {
        return shortage(leader).map_or_else(|| run(leader), |room| Outcome::ShortIn { room, stage: leader });
    }

    let mut swap = rooms[room].swap_bytes;
    let mut has_evicted = false;
    for index in by_age.into_iter().filter(|index| *index != leader) {
        let stage = &stages[index];
        let own_swap = swap.min(rooms[stage.room].swap_bytes);
        let order = if missing <= 0 {
            break;
        } else if stage.can_page_out && stage.outlook.resident_bytes <= own_swap {
            swap -= stage.outlook.resident_bytes;
            Order::PageOut
        } else if stage.can_redo && stage.mode == Mode::Ready {
            Order::Redo
        } else {
            continue;
        };
        // An inner room may have given this order already, and its reason stands.
        if decisions[index].order != order {
            let reason = Reason::MemoryNeededBy { stage: leader, missing_bytes: missing as u64 };
            decisions[index] = Decision { order, reason };
        }
        missing -= stage.outlook.resident_bytes as i64;
        has_evicted = true;
    }
    // With nothing left to give up, trying is better than waiting for ever.
    if has_evicted || any_runs || rooms[room].worth_waiting { Outcome::Wait } else { run(leader) }
}
