//! Follows one stage's memory, and expects what it will do next.
//!
//! The shape that matters is cicc's: a steady climb, a sudden fall to a quarter, a smaller second
//! climb, and a long slow decline. A stage that only climbs is the same shape cut short.

use crate::{
    govern::{
        history::{Estimate, Shape},
        policy::{ExpectedUsage, Outlook},
    },
    units::MIB,
};

/// Below this share of its highest size, a stage is past its peak.
const FALLEN: f64 = 0.6;
/// The second climb, as a share of the first, is 0.17 to 0.51 in the recorded kernels.
const SECOND_CLIMB: f64 = 0.3;
/// When the second climb is over, as a multiple of the time that the first took.
const SECOND_CLIMB_ENDS: f64 = 1.6;
/// A stage that has outgrown its estimate is expected to reach this multiple of its size.
const OUTGROWN: f64 = 1.25;
/// A stage of an unknown file that is still climbing is likely to reach at least this multiple of its size.
const STILL_CLIMBING: f64 = 1.08;
/// The most of the room that is reserved on a mere guess. The rest lets small compiles go on.
const GUESSED_SHARE: f64 = 0.75;
/// Real stages grow by up to about this many bytes a second. A faster stage's rate is measured as it goes.
const FIRST_BYTES_PER_SEC: f64 = (400 * MIB) as f64;
/// Growth comes in bursts, so a rate is never taken over fewer seconds than this.
const SHORTEST_SPAN_SECS: f64 = 0.05;
/// How fast swapped pages can come back.
const SWAP_IN_BYTES_PER_SEC: f64 = (1024 * MIB) as f64;
const LEAST_TICK_GROWTH_BYTES: u64 = 8 * MIB;

#[derive(Debug, Clone)]
pub struct Forecast {
    pub resident_bytes: u64,
    pub swapped_bytes: u64,
    /// Its highest size so far, swap included.
    pub highest_bytes: u64,
    /// Seconds of CPU time since it began, or was started again.
    pub worked_secs: f64,
    /// The fastest recent growth, in bytes a second.
    bytes_per_sec: f64,
    /// `worked_secs` when it was last at its highest.
    climb_secs: f64,
    has_peaked: bool,
    /// The lowest that it has been since its peak, and the highest since that.
    trough_bytes: u64,
    plateau_bytes: u64,
    /// A little more than the stage had reached before it was redone, or zero if it never was.
    known_peak_bytes: u64,
}

/// What a forecast needs to know besides the stage.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances {
    /// The most that the stage could have, if it were alone.
    pub room_bytes: u64,
    /// Seconds until the next tick.
    pub interval_secs: f64,
    /// Some stage's memory cannot be taken back, so a low estimate could not be put right.
    pub cannot_reclaim_memory: bool,
}

fn scaled(bytes: u64, factor: f64) -> u64 {
    (bytes as f64 * factor) as u64
}

impl Forecast {
    pub fn new() -> Self {
        Self {
            resident_bytes: 0,
            swapped_bytes: 0,
            highest_bytes: 0,
            worked_secs: 0.0,
            bytes_per_sec: FIRST_BYTES_PER_SEC,
            climb_secs: 0.0,
            has_peaked: false,
            trough_bytes: u64::MAX,
            plateau_bytes: 0,
            known_peak_bytes: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self {
            known_peak_bytes: self.known_peak_bytes.max(scaled(self.highest_bytes, OUTGROWN)),
            ..Self::new()
        };
    }

    pub fn size(&self) -> u64 {
        self.resident_bytes + self.swapped_bytes
    }

    pub fn has_peaked(&self) -> bool {
        self.has_peaked
    }

    /// Takes in the stage's latest sizes. `ran` is the seconds for which it could run since the last tick.
    pub fn observe(&mut self, resident: u64, swapped: u64, ran: f64) {
        let before = self.size();
        self.resident_bytes = resident;
        self.swapped_bytes = swapped;
        if ran > 0.0 {
            let lately = self.bytes_per_sec * 0.5f64.powf(ran / 2.0);
            self.bytes_per_sec =
                (self.size().saturating_sub(before) as f64 / ran.max(SHORTEST_SPAN_SECS)).max(lately);
        }
        if self.size() > self.highest_bytes {
            self.highest_bytes = self.size();
            self.climb_secs = self.worked_secs;
            self.has_peaked = false;
            self.trough_bytes = u64::MAX;
        }
        self.has_peaked |= self.size() < scaled(self.highest_bytes, FALLEN);
        // The final decline ends lower than the trough did, and must not count as a second trough.
        if self.size() < self.trough_bytes
            && (self.trough_bytes == u64::MAX || self.plateau_bytes < scaled(self.trough_bytes, 1.1))
        {
            self.trough_bytes = self.size();
            self.plateau_bytes = 0;
        }
        self.plateau_bytes = self.plateau_bytes.max(self.size());
    }

    /// What it has done so far, for history.
    pub fn shape(&self) -> Shape {
        Shape {
            peak_bytes: self.highest_bytes,
            bytes_after_peak: self.plateau_bytes,
            climb_secs: self.climb_secs,
            // Zero would mean that it was never timed.
            work_secs: self.worked_secs.max(0.001),
            later_secs: 0.0,
        }
    }

    pub fn outlook(&self, estimate: Estimate, around: Circumstances) -> Outlook {
        let likely = estimate.likely;
        let seconds_left = if estimate.is_close && likely.work_secs > self.worked_secs {
            likely.work_secs - self.worked_secs
        } else {
            // The longer an unknown file has taken, the less is likely to be left, but never nothing.
            (likely.work_secs * (-self.worked_secs / likely.work_secs * 1.5).exp())
                .max(self.worked_secs / 20.0)
        };
        let (peak, expected_usage) = if self.has_peaked {
            let bytes_after_peak = self.bytes_after_peak(estimate);
            (
                bytes_after_peak,
                ExpectedUsage {
                    peak_bytes: bytes_after_peak,
                    climb_left_secs: 0.0,
                    bytes_after_peak,
                    stage_left_secs: seconds_left,
                },
            )
        } else {
            let reserve_bytes = self.reserve_bytes(estimate, around);
            let peak = likely.peak_bytes.max(self.known_peak_bytes).max(self.size()).min(reserve_bytes);
            let peak = if estimate.is_known {
                peak
            } else {
                peak.max(scaled(self.size(), STILL_CLIMBING)).min(reserve_bytes)
            };
            let share_left = (peak - self.size()) as f64 / likely.peak_bytes.max(1) as f64;
            let bytes_after_peak =
                scaled(peak, likely.bytes_after_peak as f64 / likely.peak_bytes.max(1) as f64);
            (
                reserve_bytes,
                ExpectedUsage {
                    peak_bytes: peak,
                    climb_left_secs: likely.climb_secs * share_left,
                    bytes_after_peak,
                    stage_left_secs: seconds_left,
                },
            )
        };
        let growth = self.bytes_per_sec * around.interval_secs
            + (self.swapped_bytes as f64).min(SWAP_IN_BYTES_PER_SEC * around.interval_secs);
        Outlook {
            resident_bytes: self.resident_bytes,
            peak_bytes: peak,
            // The growth is doubled, since a tick can be late. A stage that only declines needs no room to go on.
            tick_growth_bytes: (2 * growth as u64).max(if self.has_peaked {
                0
            } else {
                LEAST_TICK_GROWTH_BYTES
            }),
            expected_usage,
            worked_secs: self.worked_secs,
            work_left_secs: seconds_left + likely.later_secs,
            is_guess: !estimate.is_close,
        }
    }

    /// The peak to reserve memory for, while it still climbs.
    fn reserve_bytes(&self, estimate: Estimate, around: Circumstances) -> u64 {
        let size = self.size();
        let guessable = scaled(around.room_bytes, GUESSED_SHARE);
        let is_trusted = estimate.is_known && size <= estimate.reserve_bytes;
        // An estimate that could never fit in the room says nothing about a build that does fit.
        let mut reserve_bytes = if is_trusted || estimate.reserve_bytes <= around.room_bytes {
            estimate.reserve_bytes
        } else {
            guessable
        };
        if around.cannot_reclaim_memory && !is_trusted {
            reserve_bytes = reserve_bytes.max((2 * estimate.highest_of_kind_bytes).min(guessable));
        }
        reserve_bytes = reserve_bytes.max(self.known_peak_bytes);
        if size >= reserve_bytes {
            reserve_bytes = scaled(size, OUTGROWN);
        }
        reserve_bytes.min(around.room_bytes).max(size)
    }

    /// The memory that the stage is expected to go on holding, now that it has fallen from its peak.
    fn bytes_after_peak(&self, estimate: Estimate) -> u64 {
        if self.worked_secs >= self.climb_secs * SECOND_CLIMB_ENDS {
            return self.size();
        }
        let is_close = estimate.is_close && estimate.likely.work_secs > self.worked_secs;
        let expected = if is_close {
            estimate.likely.bytes_after_peak
        } else {
            scaled(self.highest_bytes, SECOND_CLIMB)
        };
        expected.max(self.size())
    }
}
