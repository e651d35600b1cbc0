//! Tells when a build can do nothing more until one of its waiting compiles has run.

use crate::govern::os::Activity;
use std::time::{Duration, Instant};

/// How long the build must have been quiet: if only compiles wait, and if something else sleeps too, such as a download or `tee`.
const QUIET: Duration = Duration::from_millis(600);
const QUIET_BESIDE_OTHERS: Duration = Duration::from_secs(10);
/// A build that uses less of a CPU than this only polls.
const QUIET_SHARE: f64 = 0.05;

#[derive(Default)]
pub struct StallWatch {
    /// Since when the build has been quiet, with its CPU time and its number of waiting compiles then.
    quiet: Option<(Instant, f64, usize)>,
}

impl StallWatch {
    pub fn reset(&mut self) {
        self.quiet = None;
    }

    /// Call this at each tick at which `waiting` compiles wait and none runs.
    pub fn has_stalled(&mut self, activity: Activity, waiting: usize) -> bool {
        let patience = if activity.leaves > waiting { QUIET_BESIDE_OTHERS } else { QUIET };
        let is_quiet = |(since, cpu_secs, waited): &(Instant, f64, usize)| {
            *waited == waiting
                && (activity.cpu_secs - cpu_secs).abs()
                    <= since.elapsed().max(QUIET).as_secs_f64() * QUIET_SHARE
        };
        let (since, ..) = *self.quiet.insert(self.quiet.filter(is_quiet).unwrap_or((
            Instant::now(),
            activity.cpu_secs,
            waiting,
        )));
        let has_stalled = since.elapsed() >= patience && !activity.is_any_at_work;
        if has_stalled {
            self.reset();
        }
        has_stalled
    }
}
