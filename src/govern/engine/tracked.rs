//! One stage, as the engine has come to know it over many ticks.

use super::{compiles::Membership, forecast::Forecast};
use crate::{
    govern::{
        events::StageRecord,
        history::History,
        model::{
            curve::Curve,
            snapshot::{Observed, Snapshot, StageId, State},
        },
        policy::{Decision, Mode, Order, Reason},
    },
    units::MIB,
};
use std::{collections::BTreeMap, mem::discriminant};

/// Seconds without any CPU time after which a stage is waiting, as for a child, a pipe or a lock.
const BLOCKED_SECS: f64 = 0.06;
/// A stage that polls wakes often and does little. It is waiting once it has kept its size for this many
/// seconds, on less than `POLLING_SHARE` of a CPU.
const POLLING_SECS: f64 = 5.0;
const POLLING_SHARE: f64 = 0.05;
/// A stage that spins looks like one that works, so it is taken to be waiting once it keeps its size for this long.
const SPINNING_SECS: f64 = 60.0;
/// A longer gap between ticks means that the governor itself was stopped, and the build with it.
const LONGEST_GAP_SECS: f64 = 2.0;
/// A stage at the edge of two limits may be paused for each in turn, at every tick.
const NEW_REASON_GAP_SECS: f64 = 1.0;

/// Ids rise, so the oldest stage is first.
pub type Stages = BTreeMap<StageId, Tracked>;

pub struct Tracked {
    pub seen: Observed,
    pub forecast: Forecast,
    pub record: StageRecord,
    /// Seconds in its present state: asleep, or paused.
    asleep_secs: f64,
    pub paused_secs: f64,
    steady: Steady,
    pub has_had_a_turn: bool,
    /// Paging out takes several ticks, and counts once.
    pub is_paging_out: bool,
    /// Seconds of work in the stages of its compile that have ended.
    pub earlier_work_secs: f64,
    /// The stage that got this one's memory at its second or a later redo.
    pub redone_twice_for: Option<StageId>,
    /// Its size when it was last said to be short of swap.
    pub short_of_swap_bytes: u64,
    /// `None` until the policy has seen it.
    pub decision: Option<Decision>,
    /// The last decision that was emitted, and when.
    emitted: Option<(Decision, f64)>,
}

/// A stretch of running in which the size has not changed.
#[derive(Default)]
struct Steady {
    size: u64,
    seconds: f64,
    cpu_seconds: f64,
}

impl Tracked {
    pub fn new(seen: Observed, compile: &Membership, snapshot: &Snapshot, was_known: bool) -> Self {
        let now = snapshot.now;
        let record = StageRecord {
            stage: seen.identity.clone(),
            compile: compile.id.clone(),
            compile_number: compile.number,
            budget_bytes: snapshot.budgets[seen.budget].limit_bytes,
            cpus: snapshot.budgets[seen.budget].cpus,
            was_known,
            curve: Curve::default(),
            started_at: now,
            ended_at: now,
            peak_bytes: 0,
            cpu_secs: 0.0,
            pauses: Vec::new(),
            redone: 0,
            too_large: false,
        };
        let mut stage = Self {
            forecast: Forecast::new(),
            record,
            asleep_secs: 0.0,
            paused_secs: 0.0,
            steady: Steady::default(),
            has_had_a_turn: false,
            is_paging_out: false,
            earlier_work_secs: 0.0,
            redone_twice_for: None,
            short_of_swap_bytes: 0,
            decision: None,
            emitted: None,
            seen: seen.clone(),
        };
        stage.update(seen, now, now);
        stage
    }

    /// A peak is learned as soon as it is seen, since it tells what other stages may reach.
    pub fn update_and_learn(&mut self, seen: Observed, before: f64, now: f64, history: &mut History) {
        let had_peaked = self.forecast.has_peaked();
        let highest = self.forecast.highest_bytes;
        self.update(seen, before, now);
        if self.forecast.highest_bytes > highest {
            history.note_size(&self.seen.identity, self.forecast.highest_bytes);
        } else if self.forecast.has_peaked() && !had_peaked {
            history.note_peak(&self.seen.identity, highest);
        }
    }

    fn update(&mut self, seen: Observed, before: f64, now: f64) {
        let elapsed = (now - before).min(LONGEST_GAP_SECS);
        let ran_secs = if seen.state == State::Busy { elapsed } else { 0.0 };
        // CPU time is the same however many others share the CPUs.
        let worked_secs = if seen.naps { ran_secs } else { (seen.cpu_secs - self.record.cpu_secs).max(0.0) };
        self.forecast.worked_secs += worked_secs;
        self.forecast.observe(seen.resident_bytes, seen.swapped_bytes, ran_secs);
        self.asleep_secs = if seen.state == State::Asleep { self.asleep_secs + elapsed } else { 0.0 };
        if matches!(seen.state, State::Paused | State::Stopped) {
            self.paused_secs += elapsed;
            self.record.note_pause(before, now);
        } else {
            self.paused_secs = 0.0;
            self.is_paging_out = false;
            self.steady.seconds += elapsed;
            self.steady.cpu_seconds += seen.cpu_secs - self.seen.cpu_secs;
        }
        if self.forecast.size().abs_diff(self.steady.size) >= MIB {
            self.steady = Steady { size: self.forecast.size(), ..Steady::default() };
        }
        self.record.ended_at = now;
        self.record.curve.note(self.forecast.worked_secs, self.forecast.size());
        self.record.peak_bytes = self.record.peak_bytes.max(self.forecast.highest_bytes);
        self.record.cpu_secs = seen.cpu_secs;
        self.seen = seen;
    }

    /// Returns whether it is news: another order, or the same pause for a reason of another kind.
    /// `ids` are those of all stages, in the order that the decision's indexes refer to.
    pub fn note_decision(&mut self, decision: Decision, ids: &[StageId], now: f64) -> bool {
        self.decision = Some(decision);
        self.redone_twice_for = match decision.reason {
            Reason::MemoryNeededBy { stage, .. }
                if decision.order == Order::Redo && self.record.redone > 0 =>
            {
                Some(ids[stage])
            }
            Reason::RedoneTwice | Reason::NoDiskSpace { .. } | Reason::MemoryNeededBy { .. } => {
                self.redone_twice_for
            }
            _ => None,
        };
        let is_news = match self.emitted {
            // A stage runs from its start.
            None => decision.order != Order::Run,
            Some((last, _)) if last.order != decision.order => true,
            Some((last, at)) => {
                decision.order == Order::Pause
                    && discriminant(&last.reason) != discriminant(&decision.reason)
                    && now - at >= NEW_REASON_GAP_SECS
            }
        };
        if is_news {
            self.emitted = Some((decision, now));
        }
        is_news
    }

    pub fn note_redo(&mut self) {
        self.forecast.restart();
        self.has_had_a_turn = false;
        self.record.redone += 1;
    }

    /// Whether its compile has begun to work, or cannot be kept from that.
    pub fn has_begun_its_compile(&self) -> bool {
        self.has_had_a_turn
            || self.record.redone > 0
            || self.earlier_work_secs > 0.0
            || self.mode() == Mode::Unpausable
    }

    pub fn mode(&self) -> Mode {
        let Steady { seconds, cpu_seconds, .. } = self.steady;
        let gets_nowhere =
            seconds >= SPINNING_SECS || (seconds >= POLLING_SECS && cpu_seconds < seconds * POLLING_SHARE);
        match self.seen.state {
            State::Paused => Mode::Ready,
            State::Stopped => Mode::Blocked,
            _ if self.asleep_secs >= BLOCKED_SECS || gets_nowhere => Mode::Blocked,
            _ if !self.seen.allows.pause => Mode::Unpausable,
            _ => Mode::Ready,
        }
    }
}
