//! Follows one stage's memory, and expects what it will do next.
//!
//! The shape that matters is cicc's: a steady climb, a sudden fall to a quarter, a smaller second
//! climb, and a long slow decline. A stage that only climbs is the same shape cut short.

use super::{Estimate, Stage};
use crate::units::MIB;

/// Below this share of its highest size, a stage is past its peak.
const FALLEN: f64 = 0.6;
/// The second climb, as a share of the first, is 0.23 to 0.51 in the recorded kernels. In the
/// simulator it pays to assume even more before the fall, and the median after it.
const REST: f64 = 0.65;
const SECOND_CLIMB: f64 = 0.3;
/// When the second climb is over, as a multiple of the time that the first took.
const SECOND_CLIMB_ENDS: f64 = 1.6;
/// Real stages grow by up to about this in a second. A faster one is measured as it goes.
const FIRST_RATE: f64 = (400 * MIB) as f64;
/// How fast swapped pages can come back.
const SWAP_IN_RATE: f64 = (1024 * MIB) as f64;
const SHORTEST_STRIDE: u64 = 8 * MIB;

#[derive(Debug, Clone)]
pub struct Forecast {
    pub resident: u64,
    pub swapped: u64,
    /// Its highest size so far, swap included.
    pub highest: u64,
    /// Seconds for which it has been allowed to run.
    worked: f64,
    /// Bytes a second: the fastest lately, since growth comes in bursts.
    rate: f64,
    /// `worked` when it fell from its peak.
    fell_at: Option<f64>,
    /// A little more than it had reached before it was started again.
    known_peak: u64,
}

impl Forecast {
    pub fn new() -> Self {
        Self {
            resident: 0,
            swapped: 0,
            highest: 0,
            worked: 0.0,
            rate: FIRST_RATE,
            fell_at: None,
            known_peak: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self { known_peak: self.known_peak.max(self.highest + self.highest / 4), ..Self::new() };
    }

    pub fn size(&self) -> u64 {
        self.resident + self.swapped
    }

    pub fn has_peaked(&self) -> bool {
        self.fell_at.is_some()
    }

    /// `ran` is the seconds that it has run since the last look.
    pub fn observe(&mut self, resident: u64, swapped: u64, ran: f64) {
        let before = self.size();
        (self.resident, self.swapped) = (resident, swapped);
        if ran > 0.0 {
            self.rate =
                (self.size().saturating_sub(before) as f64 / ran).max(self.rate * 0.5f64.powf(ran / 2.0));
            self.worked += ran;
        }
        if self.size() > self.highest {
            (self.highest, self.fell_at) = (self.size(), None);
        } else if (self.size() as f64) < self.highest as f64 * FALLEN {
            self.fell_at.get_or_insert(self.worked);
        }
    }

    /// `interval` is the seconds to the next look.
    pub fn stage(&self, estimate: Estimate, interval: f64, can_redo: bool) -> Stage {
        let share = |bytes: u64, share: f64| (bytes as f64 * share) as u64;
        let size = self.size();
        let (peak, likely_peak, rest) = match self.fell_at {
            None => {
                let ahead = |estimate: u64| Some(estimate.max(self.known_peak)).filter(|peak| size < *peak);
                // One that has outgrown its estimate gets a quarter more, again and again.
                let peak = ahead(estimate.most).unwrap_or(share(size, 1.25));
                let likely_peak = ahead(estimate.likely).unwrap_or(peak);
                (peak, likely_peak, share(likely_peak, REST))
            }
            Some(fell_at) if self.worked < fell_at * SECOND_CLIMB_ENDS => {
                let peak = share(self.highest, SECOND_CLIMB).max(size);
                (peak, peak, peak)
            }
            Some(_) => (size, size, size),
        };
        let growth = self.rate * interval * 2.0 + (self.swapped as f64).min(SWAP_IN_RATE * interval * 2.0);
        Stage {
            resident: self.resident,
            peak,
            likely_peak,
            rest,
            stride: SHORTEST_STRIDE.max(growth as u64),
            worked: self.worked,
            can_redo,
        }
    }
}
