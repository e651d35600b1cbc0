//! Notices a build whose own job count leaves CPUs idle. A governor can only hold compiles back.

use crate::{govern::events::Usage, text::count};
use std::collections::HashSet;

/// Shorter builds have too little to gain.
const LEAST_SECONDS: f64 = 10.0;
const MOST_FILES: usize = 1000;

#[derive(Default)]
pub struct Crowding {
    cpus: u32,
    /// Seconds for which each number of stages was running.
    seconds_running: Vec<f64>,
    /// Seconds in which some were paused, or memory was half full: more jobs would not have helped.
    seconds_crowded: f64,
    files: HashSet<String>,
}

impl Crowding {
    pub fn note(&mut self, usage: &Usage, seconds: f64) {
        self.cpus = usage.cpus;
        if usage.paused > 0 || usage.running >= usage.cpus as usize || usage.memory > usage.budget / 2 {
            self.seconds_crowded += seconds;
        } else if usage.running > 0 {
            self.seconds_running.resize(self.seconds_running.len().max(usage.running + 1), 0.0);
            self.seconds_running[usage.running] += seconds;
        }
    }

    pub fn note_file(&mut self, file: &str) {
        if self.files.len() < MOST_FILES {
            self.files.insert(file.into());
        }
    }

    pub fn advice(&self) -> Option<String> {
        let idle: f64 = self.seconds_running.iter().sum();
        let (usual, _) = self.seconds_running.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        // With only a few files, it is the files that ran out, and not the jobs.
        let is_fixed = idle >= LEAST_SECONDS.max(4.0 * self.seconds_crowded) && self.files.len() >= 3 * usual;
        is_fixed.then(|| {
            format!(
                "CPUs sat idle: the build ran {} at a time on {}, with memory to spare, so it seems to fix its own job count. \
                 Raise that to {jobs}: MAX_JOBS={jobs} or make -j{jobs}, which a container gets from `-e MAX_JOBS` or, with an ARG, `--build-arg MAX_JOBS`",
                count(usual, "compile"),
                count(self.cpus, "CPU"),
                jobs = self.cpus,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(files: usize, usage: Usage) -> Option<String> {
        let mut crowding = Crowding::default();
        crowding.note(&Usage { cpus: 8, budget: 100, ..usage }, 600.0);
        (0..files).for_each(|file| crowding.note_file(&file.to_string()));
        crowding.advice()
    }

    #[test]
    fn only_a_build_that_more_jobs_would_help_gets_advice() {
        let two = Usage { running: 2, ..Usage::default() };
        let said = advice(40, two).unwrap();
        assert!(said.contains("2 compiles at a time on 8 CPUs") && said.contains("MAX_JOBS=8"), "{said}");
        assert_eq!(advice(2, two), None);
        for crowded in [Usage { paused: 1, ..two }, Usage { running: 8, ..two }, Usage { memory: 90, ..two }]
        {
            assert_eq!(advice(40, crowded), None);
        }
    }
}
