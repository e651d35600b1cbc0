//! Tells whether the kernel killed a process of *this* build for memory.
//!
//! The kernel counts such kills only by cgroup, which other builds may share, and only a parent
//! learns how a process ended. So a kill is put down to this build if, at that moment, one of its largest
//! processes vanished or the command itself died of SIGKILL.

use crate::units::MIB;

/// `POLL_SECS` is the seconds between reads of the kill count. A rise in the count explains the end of a process
/// for `COINCIDENCE_SECS` seconds.
const POLL_SECS: f64 = 0.5;
const COINCIDENCE_SECS: f64 = 1.5;
const SMALLEST_VICTIM: u64 = 16 * MIB;

pub struct Kills {
    read_count: Box<dyn Fn() -> u64>,
    count: u64,
    read_at: f64,
    rose_at: f64,
    pub has_lost_one: bool,
}

impl Kills {
    pub fn new(read_count: impl Fn() -> u64 + 'static) -> Self {
        let count = read_count();
        let read_count = Box::new(read_count);
        Self { read_count, count, read_at: 0.0, rose_at: f64::NEG_INFINITY, has_lost_one: false }
    }

    /// `ended` is the size of the largest process that has ended since the last tick, and `left` of the largest alive.
    pub fn note(&mut self, ended: u64, left: u64, now: f64) {
        let is_likely_victim = ended >= SMALLEST_VICTIM.max(left / 2);
        if is_likely_victim || now - self.read_at >= POLL_SECS {
            self.has_lost_one |= self.is_recent(now) && is_likely_victim;
        }
    }

    pub fn is_recent(&mut self, now: f64) -> bool {
        let count = (self.read_count)();
        if std::mem::replace(&mut self.count, count) < count {
            self.rose_at = now;
        }
        self.read_at = now;
        now - self.rose_at <= COINCIDENCE_SECS
    }
}
