//! Whether a compile can still finish before the deadline, behind those that are running.

/// What a file is taken to need when none has been timed, in judging whether time may run short.
const UNTIMED_SECS: f64 = 600.0;
/// How many times its timing a file may take, on a slower machine or one that others use too.
const SLOWNESS_ALLOWED: f64 = 4.0;

/// Each compile goes to the CPU that is free first.
pub struct Schedule {
    /// For each CPU, the seconds until it is free.
    busy_secs: Vec<f64>,
    left_secs: f64,
}

impl Schedule {
    pub fn new(cpus: u32, left_secs: f64, running_secs: impl Iterator<Item = f64>) -> Self {
        let mut schedule = Self { busy_secs: vec![0.0; cpus.max(1) as usize], left_secs };
        for seconds in running_secs {
            schedule.add(seconds, 1);
        }
        schedule
    }

    fn threads(&self, threads: u32) -> usize {
        (threads as usize).clamp(1, self.busy_secs.len())
    }

    pub fn fits(&self, work_secs: f64, threads: u32) -> bool {
        self.ends_in_secs(work_secs, threads) <= self.left_secs
    }

    pub fn fits_on_a_slow_machine(&self, work_secs: f64, threads: u32) -> bool {
        self.ends_in_secs(work_secs, threads) * SLOWNESS_ALLOWED <= self.left_secs
    }

    fn ends_in_secs(&self, work_secs: f64, threads: u32) -> f64 {
        let threads = self.threads(threads);
        self.busy_secs[threads - 1] + work_secs / threads as f64
    }

    pub fn add(&mut self, work_secs: f64, threads: u32) {
        let threads = self.threads(threads);
        for busy in &mut self.busy_secs[..threads] {
            *busy += work_secs / threads as f64;
        }
        self.busy_secs.sort_by(f64::total_cmp);
    }

    /// Whether that many files fit even if each is as long as the longest so far.
    pub fn is_ample(&self, files: usize, longest_secs: Option<f64>) -> bool {
        files.div_ceil(self.busy_secs.len()) as f64 * longest_secs.unwrap_or(UNTIMED_SECS) <= self.left_secs
    }
}

#[cfg(test)]
#[test]
fn a_compile_must_fit_behind_those_that_run() {
    let running = |count| Schedule::new(2, 70.0, std::iter::repeat_n(30.0, count));
    assert!(running(1).fits(70.0, 1) && !running(1).fits(71.0, 1));
    assert!(running(2).fits(40.0, 1) && !running(2).fits(41.0, 1));
    assert!(running(0).fits(140.0, 4) && !running(0).fits(141.0, 4));
}
