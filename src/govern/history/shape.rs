//! What is remembered of one stage.

use serde::{Deserialize, Serialize};

/// One stage's memory over time: it climbs to a peak, falls to a lower level, and stays there until it ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub peak_bytes: u64,
    pub bytes_after_peak: u64,
    /// Seconds of work until the peak.
    pub climb_secs: f64,
    /// Seconds of work in all. Zero if only the peak is known.
    pub work_secs: f64,
    /// Seconds of work in the stages of the same file that come after it. Zero if not known.
    pub later_secs: f64,
}
