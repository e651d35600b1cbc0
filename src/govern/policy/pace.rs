//! Speed: the memory that the running stages are likely to hold over the next while.
//!
//! Reservations alone let every stage climb until it must wait near its peak, where it holds the
//! most. So a stage starts only when it is likely to get through its climb without a pause. That
//! also puts heavy beside light: when a heavy stage does not fit, a lighter one does.

use super::{
    decision::Reason,
    stage::{Refusal, Room, Stage, path},
};

const MOMENTS: usize = 32;
/// The share of the doubt (see `allow_for_doubt`) that is kept free. This value did best in the simulator.
const KEPT_FREE_SHARE: f64 = 0.3;

type Timeline = [f64; MOMENTS];

pub struct Pace<'a> {
    rooms: &'a [Room],
    /// Seconds from one moment to the next. The last moment is the end of the longest climb.
    step: f64,
    /// For each room, the memory that is likely to be free.
    free: Vec<Timeline>,
}

impl<'a> Pace<'a> {
    /// Begins with every stage holding what it holds now, for ever.
    pub fn new(stages: &[Stage], rooms: &'a [Room], free_now: &[i64]) -> Self {
        let ready = stages.iter().filter(|stage| stage.is_runnable());
        let longest_climb =
            ready.map(|stage| stage.outlook.expected_usage.climb_left_secs).fold(0.001, f64::max);
        let free = free_now.iter().map(|free| [*free as f64; MOMENTS]).collect();
        Self { rooms, step: longest_climb / (MOMENTS - 1) as f64, free }
    }

    /// The innermost room in which the stage is unlikely to fit, if it ran from now on.
    pub fn refusal(&self, stage: &Stage) -> Option<Refusal> {
        let growth = self.growth(stage);
        path(self.rooms, stage.room).find_map(|room| {
            let gaps = growth.iter().zip(self.free[room]).map(|(growth, free)| growth - free.max(0.0));
            let missing = gaps.fold(0.0, f64::max);
            let reason = Reason::PeakUnlikelyToFit {
                peak_bytes: stage.outlook.expected_usage.peak_bytes,
                missing_bytes: missing as u64,
            };
            (missing > 0.0).then_some(Refusal { room, reason })
        })
    }

    /// Keeps free 30% of the largest gap between a stage's worst-case peak and its expected one. Otherwise a
    /// stage that only just fits the expected peaks would start, and the reservations would soon pause it.
    pub fn allow_for_doubt(&mut self, stages: &[Stage]) {
        let mut doubt = vec![0; self.rooms.len()];
        for Stage { outlook, room, .. } in stages {
            let own = outlook.peak_bytes.saturating_sub(outlook.expected_usage.peak_bytes);
            for room in path(self.rooms, *room) {
                doubt[room] = own.max(doubt[room]);
            }
        }
        for (free, doubt) in self.free.iter_mut().zip(doubt) {
            for free in free.iter_mut() {
                *free -= doubt as f64 * KEPT_FREE_SHARE;
            }
        }
    }

    pub fn add(&mut self, stage: &Stage) {
        let growth = self.growth(stage);
        for room in path(self.rooms, stage.room) {
            for (free, growth) in self.free[room].iter_mut().zip(growth) {
                *free -= growth;
            }
        }
    }

    /// The most that the stage is likely to hold from each moment to the next, less what it holds now.
    fn growth(&self, stage: &Stage) -> Timeline {
        let now = stage.outlook.resident_bytes as f64;
        let expected_usage = stage.outlook.expected_usage;
        std::array::from_fn(|moment| {
            let from = moment as f64 * self.step;
            let to = (moment + 1) as f64 * self.step;
            if from <= expected_usage.climb_left_secs {
                (expected_usage.peak_bytes as f64 - now) * (to / expected_usage.climb_left_secs.max(to))
            } else if from <= expected_usage.stage_left_secs {
                expected_usage.bytes_after_peak as f64 - now
            } else {
                -now
            }
        })
    }
}
