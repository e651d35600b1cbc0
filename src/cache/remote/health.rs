//! Decides when a store has cost a build enough, and says so once.

use super::{transport::SLOWEST_BYTES_PER_SEC, trouble::Trouble};
use std::time::{Duration, Instant};

/// A lookup may take this long, and the time for its bytes. What it takes beyond that is lost.
const MISS_ALLOWANCE: Duration = Duration::from_millis(150);
const HIT_ALLOWANCE: Duration = Duration::from_secs(1);
/// With a last request that fails, and the wait for uploads at the end, this stays within ten seconds.
const MOST_LOST: Duration = Duration::from_secs(4);
/// A hit saves a compile, which makes up for this much.
const SAVED_BY_A_HIT: Duration = Duration::from_millis(500);

pub struct Health {
    name: String,
    pub reads: bool,
    pub writes: bool,
    pub errors: u32,
    /// The last thing that kept it from being written.
    pub write_trouble: Option<Trouble>,
    pub denied_reads: u32,
    lost: Duration,
    /// Lookups run side by side, and their common time counts once.
    counted_until: Instant,
    has_spoken: bool,
}

impl Health {
    pub fn new(name: String, writes: bool) -> Self {
        Self {
            name,
            reads: true,
            writes,
            errors: 0,
            write_trouble: None,
            denied_reads: 0,
            lost: Duration::ZERO,
            counted_until: Instant::now(),
            has_spoken: false,
        }
    }

    pub fn note_lookup(&mut self, started: Instant, bytes: Option<usize>) {
        let allowance = bytes.map_or(MISS_ALLOWANCE, |bytes| {
            HIT_ALLOWANCE + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SEC)
        });
        let lost = (started + allowance).max(self.counted_until).elapsed();
        if !lost.is_zero() {
            self.lost += lost;
            self.counted_until = Instant::now();
        }
        if bytes.is_some() && lost.is_zero() {
            self.lost = self.lost.saturating_sub(SAVED_BY_A_HIT);
        }
        if self.lost >= MOST_LOST && self.reads {
            self.note_failed_read(Trouble::Unavailable("it is too slow".into()));
        }
    }

    pub fn note_failed_read(&mut self, trouble: Trouble) {
        // S3 answers so for a missing entry, to one who may not list the bucket.
        if trouble == Trouble::Denied {
            self.denied_reads += 1;
            return;
        }
        self.errors += 1;
        self.reads &= trouble == Trouble::Throttled;
        self.say(&format!("cannot be read, since {trouble}; the build goes on without it"));
        if !trouble.may_pass() {
            self.writes = false;
            self.write_trouble = Some(trouble);
        }
    }

    pub fn note_failed_write(&mut self, trouble: Trouble) {
        match &trouble {
            Trouble::Denied if self.denied_reads > 0 => {
                self.say("refuses writes, and has denied a read too; check this user's rights")
            }
            Trouble::Denied | Trouble::WrongCredentials | Trouble::NoCredentials => {
                self.say("refuses writes, so this build only reads it")
            }
            Trouble::Throttled => {}
            _ => {
                self.errors += 1;
                self.say(&format!("cannot be written, since {trouble}; the build goes on"));
            }
        }
        if trouble != Trouble::TooLarge {
            self.writes &= trouble.may_pass();
            self.write_trouble = Some(trouble);
        }
    }

    pub fn say(&mut self, what: &str) {
        if !std::mem::replace(&mut self.has_spoken, true) {
            tracing::warn!("the cache at {} {what}", self.name);
        }
    }
}

#[cfg(test)]
#[test]
fn slow_lookups_side_by_side_count_once_and_enough_of_them_end_the_reading() {
    let ago = |seconds| Instant::now() - Duration::from_secs_f64(seconds);
    let mut health = Health { counted_until: ago(10.0), ..Health::new(String::new(), true) };
    for _ in 0..20 {
        health.note_lookup(ago(2.5), None);
    }
    assert!(health.reads);
    health.counted_until = ago(10.0);
    health.note_lookup(ago(2.5), Some(5_000_000));
    assert!(health.reads);
    health.note_lookup(ago(2.5), None);
    assert!(!health.reads && health.writes);
}
