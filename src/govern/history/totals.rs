//! The mean of the shapes of many stages.

use super::Shape;

/// A flash-attention kernel's cicc, which stands in for any stage until one has been timed.
const FIRST_GUESS: Shape =
    Shape { peak_bytes: 0, bytes_after_peak: 0, climb_secs: 50.0, work_secs: 170.0, later_secs: 0.0 };
const FIRST_GUESS_SHARE_AFTER_PEAK: f64 = 0.3;

/// Totals over the files that one program has compiled, or over a group of them.
#[derive(Debug, Default, Clone)]
pub struct Totals {
    pub highest_bytes: u64,
    pub files: f64,
    pub peak_bytes: f64,
    timed_files: f64,
    /// These four are over the timed files.
    timed_peak_bytes: f64,
    timed_bytes_after_peak: f64,
    timed_climb_secs: f64,
    timed_work_secs: f64,
    followed_files: f64,
    later_secs: f64,
}

impl Totals {
    pub fn add(&mut self, shape: Shape, sign: f64) {
        self.highest_bytes = self.highest_bytes.max(shape.peak_bytes);
        self.files += sign;
        self.peak_bytes += sign * shape.peak_bytes as f64;
        if shape.later_secs > 0.0 {
            self.followed_files += sign;
            self.later_secs += sign * shape.later_secs;
        }
        if shape.work_secs > 0.0 {
            self.timed_files += sign;
            self.timed_peak_bytes += sign * shape.peak_bytes as f64;
            self.timed_bytes_after_peak += sign * shape.bytes_after_peak as f64;
            self.timed_climb_secs += sign * shape.climb_secs;
            self.timed_work_secs += sign * shape.work_secs;
        }
    }

    pub fn replace(&mut self, old: Option<Shape>, new: Shape) {
        if let Some(old) = old {
            self.add(old, -1.0);
        }
        self.add(new, 1.0);
    }

    pub fn is_timed(&self) -> bool {
        self.timed_files >= 1.0
    }

    /// Whether it is known what work follows such a stage.
    pub fn is_followed(&self) -> bool {
        self.followed_files >= 1.0
    }

    pub fn usual_later_work(&self) -> f64 {
        self.later_secs.max(0.0) / self.followed_files.max(1.0)
    }

    /// The mean shape, scaled to `peak`.
    pub fn typical(&self, peak: u64) -> Shape {
        if !self.is_timed() {
            return Shape {
                peak_bytes: peak,
                bytes_after_peak: (peak as f64 * FIRST_GUESS_SHARE_AFTER_PEAK) as u64,
                ..FIRST_GUESS
            };
        }
        let mean = |total: f64| total.max(0.0) / self.timed_files;
        let bytes_after_peak =
            peak as f64 * mean(self.timed_bytes_after_peak) / mean(self.timed_peak_bytes).max(1.0);
        Shape {
            peak_bytes: peak,
            bytes_after_peak: bytes_after_peak as u64,
            climb_secs: mean(self.timed_climb_secs),
            work_secs: mean(self.timed_work_secs),
            later_secs: self.usual_later_work(),
        }
    }
}
