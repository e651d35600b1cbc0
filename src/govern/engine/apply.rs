//! Carries the policy's decisions out.

use super::Engine;
use crate::govern::{
    events::Event,
    os::{Observed, Os, State},
    policy::{Decision, Mode, Order, Room, tightest},
    recording::Entry,
};

impl<O: Os> Engine<O> {
    /// Stages stop before others go on, and both happen before anything slow is done.
    pub(super) fn pause_and_resume(
        &mut self,
        decisions: &[Decision],
        rooms: &[Room],
        emit: &mut impl FnMut(Event),
    ) {
        for (stage, decision) in self.stages.values().zip(decisions) {
            if decision.order != Order::Run && stage.seen.state != State::Paused {
                give(&mut self.os, &stage.seen, Order::Pause);
            }
        }
        for (stage, decision) in self.stages.values_mut().zip(decisions) {
            if decision.order != Order::Run {
                continue;
            }
            stage.has_had_a_turn = true;
            if stage.seen.state == State::Paused {
                give(&mut self.os, &stage.seen, Order::Run);
            }
            let room = tightest(rooms, stage.seen.budget);
            if stage.forecast.size() > room && stage.mode() != Mode::Blocked && !stage.record.too_large {
                stage.record.too_large = true;
                emit(Event::TooLarge { stage: stage.seen.identity.clone(), room });
            }
        }
    }

    /// Returns whether there was an order to take memory from a stage.
    pub(super) fn reclaim_memory(&mut self, decisions: &[Decision], emit: &mut impl FnMut(Event)) -> bool {
        let mut failed = Vec::new();
        for (stage, decision) in
            self.stages.values_mut().zip(decisions).filter(|(_, decision)| decision.order.reclaims_memory())
        {
            let order = decision.order;
            let failure = give(&mut self.os, &stage.seen, order);
            if failure.is_some() {
                failed.push(stage.seen.id);
            } else if order == Order::Redo {
                stage.forecast.restart();
                stage.has_had_a_turn = false;
                stage.record.redone += 1;
            } else if stage.is_paging_out {
                // Paging out takes several ticks, and is reported only at the first.
                continue;
            } else {
                stage.is_paging_out = true;
                stage.record.paged_out += 1;
            }
            emit(Event::MemoryReclaimed {
                stage: stage.seen.identity.clone(),
                order,
                bytes: stage.seen.resident,
                failure,
            });
        }
        for stage in failed {
            self.record(|| Entry::ReclaimFailed(stage));
        }
        decisions.iter().any(|decision| decision.order.reclaims_memory())
    }
}

/// Returns why the order failed, if it did. Most often the stage has just ended.
pub(super) fn give(os: &mut impl Os, stage: &Observed, order: Order) -> Option<String> {
    let error = os.apply(stage.id, order).err()?;
    // The error may quote the stage's arguments, which are not for other users to read.
    let why =
        if stage.identity.alias.is_some() { "it does not allow that".into() } else { format!("{error:#}") };
    tracing::debug!("cannot {order} {}: {why}", stage.identity);
    Some(why)
}
