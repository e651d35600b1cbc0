//! One stage, as the engine has come to know it over many ticks.

use super::forecast::Forecast;
use crate::{
    govern::{
        events::StageRecord,
        os::{Budget, Observed, StageId, State},
        policy::{Decision, Mode, Order, Reason},
    },
    units::MIB,
};
use std::mem::discriminant;

/// Seconds without any CPU time after which a stage is waiting, as for a child, a pipe or a lock.
const BLOCKED: f64 = 0.06;
/// A stage that polls wakes often and does little. It is waiting once it has kept its size for this many
/// seconds, on less than `POLLING_SHARE` of a CPU.
const POLLING: f64 = 5.0;
const POLLING_SHARE: f64 = 0.05;
/// A stage that spins looks like one that works, so it is taken to be waiting once it keeps its size for this long.
const SPINNING: f64 = 60.0;
/// A longer gap between ticks means that the governor itself was stopped, and the build with it.
const LONGEST_GAP: f64 = 2.0;
/// A stage at the edge of two limits may be paused for each in turn, at every tick.
const NEW_REASON_GAP_SECS: f64 = 1.0;

pub struct Tracked {
    pub seen: Observed,
    pub forecast: Forecast,
    pub record: StageRecord,
    /// Seconds in its present state: asleep, or paused.
    asleep_for: f64,
    pub paused_for: f64,
    steady: Steady,
    pub has_had_a_turn: bool,
    /// Paging out takes several ticks, and counts once.
    pub is_paging_out: bool,
    /// The free bytes of the disk that it waits for.
    pub awaits_disk_space: Option<u64>,
    /// The stage that this one keeps being redone for. This one does not start again before that stage ends.
    pub restart_blocked_by: Option<StageId>,
    /// Its size when it was last said to be short of swap.
    pub short_of_swap_at: u64,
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
    pub fn new(seen: Observed, budget: &Budget, was_known: bool, now: f64) -> Self {
        let record = StageRecord {
            file: seen.identity.shown_source().into(),
            stage: seen.identity.program.clone(),
            arch: seen.identity.key.arch().map(Into::into),
            has_source: seen.identity.has_source,
            build: seen.build.clone(),
            budget_bytes: budget.memory,
            cpus: budget.cpus,
            was_known,
            start: now,
            ..StageRecord::default()
        };
        let mut stage = Self {
            forecast: Forecast::new(),
            record,
            asleep_for: 0.0,
            paused_for: 0.0,
            steady: Steady::default(),
            has_had_a_turn: false,
            is_paging_out: false,
            awaits_disk_space: None,
            restart_blocked_by: None,
            short_of_swap_at: 0,
            decision: None,
            emitted: None,
            seen: seen.clone(),
        };
        stage.update(seen, now, now);
        stage
    }

    pub fn update(&mut self, seen: Observed, before: f64, now: f64) {
        let elapsed = (now - before).min(LONGEST_GAP);
        let worked = if seen.state == State::Busy { elapsed } else { 0.0 };
        self.forecast.observe(seen.resident, seen.swapped, worked);
        self.asleep_for = if seen.state == State::Asleep { self.asleep_for + elapsed } else { 0.0 };
        if matches!(seen.state, State::Paused | State::Stopped) {
            self.paused_for += elapsed;
            self.record.note_pause(before, now);
        } else {
            (self.paused_for, self.is_paging_out) = (0.0, false);
            self.steady.seconds += elapsed;
            self.steady.cpu_seconds += seen.cpu_seconds - self.seen.cpu_seconds;
        }
        if self.forecast.size().abs_diff(self.steady.size) >= MIB {
            self.steady = Steady { size: self.forecast.size(), ..Steady::default() };
        }
        self.record.end = now;
        self.record.curve.note(self.forecast.worked, self.forecast.size());
        self.record.peak_bytes = self.record.peak_bytes.max(self.forecast.highest);
        self.record.cpu_seconds = seen.cpu_seconds;
        self.seen = seen;
    }

    /// Returns whether it is news: another order, or the same pause for a reason of another kind.
    pub fn note_decision(&mut self, decision: Decision, now: f64) -> bool {
        self.decision = Some(decision);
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

    /// Why the stage must stay paused, whatever the memory and the CPUs allow.
    pub fn deferral(&self) -> Option<Reason> {
        let for_disk = self.awaits_disk_space.map(|free_bytes| Reason::NoDiskSpace { free_bytes });
        for_disk.or(self.restart_blocked_by.map(|_| Reason::RedoneTwice))
    }

    pub fn mode(&self) -> Mode {
        let Steady { seconds, cpu_seconds, .. } = self.steady;
        let gets_nowhere =
            seconds >= SPINNING || (seconds >= POLLING && cpu_seconds < seconds * POLLING_SHARE);
        match self.seen.state {
            State::Paused => Mode::Ready,
            State::Stopped => Mode::Blocked,
            _ if self.asleep_for >= BLOCKED || gets_nowhere => Mode::Blocked,
            _ if !self.seen.allows.pause => Mode::Unpausable,
            _ => Mode::Ready,
        }
    }
}
