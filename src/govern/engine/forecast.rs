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
const FIRST_RATE: f64 = (400 * MIB) as f64;
/// Growth comes in bursts, so a rate is never taken over fewer seconds than this.
const SHORTEST_SPAN: f64 = 0.05;
/// How fast swapped pages can come back.
const SWAP_IN_RATE: f64 = (1024 * MIB) as f64;
const MIN_GROWTH_PER_TICK: u64 = 8 * MIB;

#[derive(Debug, Clone)]
pub struct Forecast {
    pub resident: u64,
    pub swapped: u64,
    /// Its highest size so far, swap included.
    pub highest: u64,
    /// Seconds in which it was neither paused nor waiting.
    pub worked: f64,
    /// The fastest recent growth, in bytes a second.
    rate: f64,
    /// `worked` when it was last at its highest.
    climbed: f64,
    has_peaked: bool,
    /// The lowest that it has been since its peak, and the highest since that.
    trough: u64,
    plateau: u64,
    /// A little more than the stage had reached before it was redone, or zero if it never was.
    known_peak: u64,
}

/// What a forecast needs to know besides the stage.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances {
    /// The most that the stage could have, if it were alone.
    pub room: u64,
    /// Seconds until the next tick.
    pub interval: f64,
    /// Some stage's memory cannot be taken back, so a low estimate could not be put right.
    pub cannot_reclaim_memory: bool,
}

fn scaled(bytes: u64, factor: f64) -> u64 {
    (bytes as f64 * factor) as u64
}

impl Forecast {
    pub fn new() -> Self {
        Self {
            resident: 0,
            swapped: 0,
            highest: 0,
            worked: 0.0,
            rate: FIRST_RATE,
            climbed: 0.0,
            has_peaked: false,
            trough: u64::MAX,
            plateau: 0,
            known_peak: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self { known_peak: self.known_peak.max(scaled(self.highest, OUTGROWN)), ..Self::new() };
    }

    pub fn size(&self) -> u64 {
        self.resident + self.swapped
    }

    pub fn has_peaked(&self) -> bool {
        self.has_peaked
    }

    /// Takes in the stage's latest sizes. `ran` is the seconds that it has worked since the last tick.
    pub fn observe(&mut self, resident: u64, swapped: u64, ran: f64) {
        let before = self.size();
        (self.resident, self.swapped) = (resident, swapped);
        if ran > 0.0 {
            let lately = self.rate * 0.5f64.powf(ran / 2.0);
            self.rate = (self.size().saturating_sub(before) as f64 / ran.max(SHORTEST_SPAN)).max(lately);
            self.worked += ran;
        }
        if self.size() > self.highest {
            (self.highest, self.climbed) = (self.size(), self.worked);
            (self.has_peaked, self.trough) = (false, u64::MAX);
        }
        self.has_peaked |= self.size() < scaled(self.highest, FALLEN);
        // The final decline ends lower than the trough did, and must not count as a second trough.
        if self.size() < self.trough && (self.trough == u64::MAX || self.plateau < scaled(self.trough, 1.1)) {
            (self.trough, self.plateau) = (self.size(), 0);
        }
        self.plateau = self.plateau.max(self.size());
    }

    /// What it has done so far, for history.
    pub fn shape(&self) -> Shape {
        Shape {
            peak: self.highest,
            bytes_after_peak: self.plateau,
            climb: self.climbed,
            // Zero would mean that it was never timed.
            seconds: self.worked.max(0.001),
            later: 0.0,
        }
    }

    pub fn outlook(&self, estimate: Estimate, around: Circumstances) -> Outlook {
        let likely = estimate.likely;
        let seconds_left = if estimate.is_timed && likely.seconds > self.worked {
            likely.seconds - self.worked
        } else {
            // The longer an unknown file has taken, the less is likely to be left, but never nothing.
            (likely.seconds * (-self.worked / likely.seconds * 1.5).exp()).max(self.worked / 20.0)
        };
        let (peak, expected_usage) = if self.has_peaked {
            let bytes_after_peak = self.bytes_after_peak(estimate);
            (
                bytes_after_peak,
                ExpectedUsage { peak: bytes_after_peak, climb_left: 0.0, bytes_after_peak, seconds_left },
            )
        } else {
            let reserve_bytes = self.reserve_bytes(estimate, around);
            let peak = likely.peak.max(self.known_peak).max(self.size()).min(reserve_bytes);
            let peak = if estimate.is_known {
                peak
            } else {
                peak.max(scaled(self.size(), STILL_CLIMBING)).min(reserve_bytes)
            };
            let share_left = (peak - self.size()) as f64 / likely.peak.max(1) as f64;
            let bytes_after_peak = scaled(peak, likely.bytes_after_peak as f64 / likely.peak.max(1) as f64);
            (
                reserve_bytes,
                ExpectedUsage { peak, climb_left: likely.climb * share_left, bytes_after_peak, seconds_left },
            )
        };
        let growth = self.rate * around.interval + (self.swapped as f64).min(SWAP_IN_RATE * around.interval);
        Outlook {
            resident: self.resident,
            peak,
            // The growth is doubled, since a tick can be late. A stage that only declines needs no room to go on.
            max_growth_per_tick: (2 * growth as u64).max(if self.has_peaked {
                0
            } else {
                MIN_GROWTH_PER_TICK
            }),
            expected_usage,
            worked: self.worked,
            work_left: seconds_left + likely.later,
            is_guess: !estimate.is_timed,
        }
    }

    /// The peak to reserve memory for, while it still climbs.
    fn reserve_bytes(&self, estimate: Estimate, around: Circumstances) -> u64 {
        let (size, guessable) = (self.size(), scaled(around.room, GUESSED_SHARE));
        let is_trusted = estimate.is_known && size <= estimate.reserve_bytes;
        // An estimate that could never fit in the room says nothing about a build that does fit.
        let mut reserve_bytes = if is_trusted || estimate.reserve_bytes <= around.room {
            estimate.reserve_bytes
        } else {
            guessable
        };
        if around.cannot_reclaim_memory && !is_trusted {
            reserve_bytes = reserve_bytes.max((2 * estimate.highest_of_kind).min(guessable));
        }
        reserve_bytes = reserve_bytes.max(self.known_peak);
        if size >= reserve_bytes {
            reserve_bytes = scaled(size, OUTGROWN);
        }
        reserve_bytes.min(around.room).max(size)
    }

    /// The memory that the stage is expected to go on holding, now that it has fallen from its peak.
    fn bytes_after_peak(&self, estimate: Estimate) -> u64 {
        if self.worked >= self.climbed * SECOND_CLIMB_ENDS {
            return self.size();
        }
        let is_timed = estimate.is_timed && estimate.likely.seconds > self.worked;
        let expected =
            if is_timed { estimate.likely.bytes_after_peak } else { scaled(self.highest, SECOND_CLIMB) };
        expected.max(self.size())
    }
}
