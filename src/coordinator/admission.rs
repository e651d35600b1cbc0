//! Whether a compile can still finish before the deadline, behind those that are running.

use std::{collections::BTreeMap, time::SystemTime};

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub at: SystemTime,
    pub cpus: u32,
}

pub struct Admission {
    deadline: Deadline,
    /// By the number of each compile's connection.
    running: BTreeMap<u64, Running>,
    shortest_secs: Option<f64>,
    updated_at: Option<SystemTime>,
}

struct Running {
    expected_secs: Option<f64>,
    worked_secs: f64,
}

impl Admission {
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, running: BTreeMap::new(), shortest_secs: None, updated_at: None }
    }

    /// A file that was never timed counts as the quickest so far, so that it is refused only if even that would not fit.
    pub fn expected_secs(&self, known_secs: Option<f64>) -> Option<f64> {
        known_secs.or(self.shortest_secs)
    }

    pub fn admit(&mut self, compile: u64, expected_secs: Option<f64>, now: SystemTime) -> bool {
        self.advance_to(now);
        let fits = expected_secs.is_none_or(|seconds| self.can_finish(seconds, now));
        if fits {
            self.running.insert(compile, Running { expected_secs, worked_secs: 0.0 });
        }
        fits
    }

    /// `work_secs` is known if it succeeded.
    pub fn end(&mut self, compile: u64, work_secs: Option<f64>, now: SystemTime) {
        self.advance_to(now);
        self.running.remove(&compile);
        self.shortest_secs = self.shortest_secs.into_iter().chain(work_secs).min_by(f64::total_cmp);
    }

    /// The CPUs are taken to be shared evenly among the running compiles.
    fn advance_to(&mut self, now: SystemTime) {
        let before = self.updated_at.replace(now).unwrap_or(now);
        let passed_secs = now.duration_since(before).unwrap_or_default().as_secs_f64();
        let share = (f64::from(self.deadline.cpus.max(1)) / self.running.len() as f64).min(1.0);
        for compile in self.running.values_mut() {
            compile.worked_secs += passed_secs * share;
        }
    }

    /// Each compile goes to the CPU that is free first, and the new one is placed last.
    fn can_finish(&self, seconds: f64, now: SystemTime) -> bool {
        let left_secs = |compile: &Running| {
            (self.expected_secs(compile.expected_secs).unwrap_or(0.0) - compile.worked_secs).max(0.0)
        };
        let mut busy_secs = vec![0.0; self.deadline.cpus.max(1) as usize];
        for work_secs in self.running.values().map(left_secs).chain([seconds]) {
            busy_secs.sort_by(f64::total_cmp);
            busy_secs[0] += work_secs;
        }
        self.deadline.at.duration_since(now).is_ok_and(|time| busy_secs[0] <= time.as_secs_f64())
    }
}

#[cfg(test)]
#[test]
fn a_compile_must_fit_behind_those_that_run() {
    let at = |seconds| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
    let running = |count| {
        let mut admission = Admission::new(Deadline { at: at(100), cpus: 2 });
        assert!((0..count).all(|compile| admission.admit(compile, Some(60.0), at(0))));
        admission
    };
    assert!(running(1).admit(9, Some(90.0), at(0)) && !running(1).admit(9, Some(90.0), at(20)));
    assert!(running(2).admit(9, Some(39.0), at(30)) && !running(2).admit(9, Some(41.0), at(30)));
    let mut admission = running(2);
    admission.end(0, Some(10.0), at(10));
    assert_eq!(admission.expected_secs(None), Some(10.0));
    assert!(admission.admit(9, Some(69.0), at(30)));
}
