//! Follows one stage's memory, and expects what it will do next.
//!
//! The shape that matters is cicc's: a steady climb, a sudden fall to a quarter, a smaller second
//! climb, and a long slow decline. A stage that only climbs is the same shape cut short.

use super::Stage;
use crate::units::MIB;

/// Below this share of its highest size, a stage is past its peak.
const FALLEN: f64 = 0.6;
/// The second climb, as a share of the first, is 0.23 to 0.51 in the recorded kernels. In the
/// simulator it pays to assume the most before the fall, and the median after it.
const REST: f64 = 0.5;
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

    /// `estimate` is the peak that the profile expects; `interval` the seconds to the next look.
    pub fn stage(&self, estimate: u64, interval: f64, can_redo: bool) -> Stage {
        let share = |bytes: u64, share: f64| (bytes as f64 * share) as u64;
        let size = self.size();
        let (peak, rest) = match self.fell_at {
            None => {
                // One that has outgrown its estimate gets a quarter more, again and again.
                let estimate = estimate.max(self.known_peak);
                let peak = if size < estimate { estimate } else { share(size, 1.25) };
                (peak, share(peak, REST))
            }
            Some(fell_at) if self.worked < fell_at * SECOND_CLIMB_ENDS => {
                let peak = share(self.highest, SECOND_CLIMB).max(size);
                (peak, peak)
            }
            Some(_) => (size, size),
        };
        let growth = self.rate * interval * 2.0 + (self.swapped as f64).min(SWAP_IN_RATE * interval * 2.0);
        Stage {
            resident: self.resident,
            peak,
            rest,
            stride: SHORTEST_STRIDE.max(growth as u64),
            worked: self.worked,
            can_redo,
        }
    }
}
