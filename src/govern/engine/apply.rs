//! Carries the policy's decisions out. There is one for each stage, in the stages' order.

use super::tracked::{Stages, Tracked};
use crate::govern::{
    events::Event,
    model::snapshot::{Observed, State},
    os::Os,
    policy::{Decision, Mode, Order, Room, tightest},
};

/// Stages stop before others go on, and both happen before anything slow is done.
pub fn pause_and_resume(
    stages: &mut Stages,
    decisions: &[Decision],
    rooms: &[Room],
    os: &mut impl Os,
    emit: &mut impl FnMut(Event),
) {
    for (stage, decision) in stages.values().zip(decisions) {
        if decision.order != Order::Run && stage.seen.state != State::Paused {
            give(os, &stage.seen, Order::Pause);
        }
    }
    for (stage, decision) in stages.values_mut().zip(decisions) {
        if decision.order != Order::Run {
            continue;
        }
        stage.has_had_a_turn = true;
        if stage.seen.state == State::Paused {
            give(os, &stage.seen, Order::Run);
        }
        let room = tightest(rooms, stage.seen.budget);
        if stage.forecast.size() > room && stage.mode() != Mode::Blocked && !stage.record.too_large {
            stage.record.too_large = true;
            emit(Event::TooLarge { stage: stage.seen.identity.clone(), room });
        }
    }
}

pub fn reclaim_memory(stage: &mut Tracked, order: Order, os: &mut impl Os, emit: &mut impl FnMut(Event)) {
    let failure = give(os, &stage.seen, order);
    if failure.is_none() {
        if order == Order::Redo {
            stage.note_redo();
        } else if stage.is_paging_out {
            // Paging out takes several ticks, and is reported only at the first.
            return;
        } else {
            stage.is_paging_out = true;
        }
    }
    let Observed { id, identity, resident_bytes: bytes, .. } = stage.seen.clone();
    emit(Event::MemoryReclaimed { id, stage: identity, order, bytes, failure });
}

/// Returns why the order failed, if it did. Most often the stage has just ended.
pub fn give(os: &mut impl Os, stage: &Observed, order: Order) -> Option<String> {
    let error = os.apply(stage.id, order).err()?;
    // The error may quote the stage's arguments, which are not for other users to read.
    let why =
        if stage.identity.alias.is_some() { "it does not allow that".into() } else { format!("{error:#}") };
    tracing::debug!("cannot {order} {}: {why}", stage.identity);
    Some(why)
}
