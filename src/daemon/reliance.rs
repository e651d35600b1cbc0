//! What still relies on the governor, once it has been asked to stop.

use super::{jobs, process_id::ProcessId, request::Request, state::PendingStop};
use crate::govern::{
    Driver, Engine,
    model::{compile::BUILD_OVER_SECS, snapshot::State},
    os::linux::Node,
};
use std::{collections::HashSet, time::Instant};

#[derive(Default)]
pub struct Reliance {
    ci_jobs: Vec<ProcessId>,
    last_work: Option<Instant>,
}

impl Reliance {
    /// For a governor that starts with a stop pending. A build may have compiled until just before the crash.
    pub fn after_a_crash() -> Self {
        Self { ci_jobs: Vec::new(), last_work: Some(Instant::now()) }
    }

    /// Call this after each tick.
    pub fn observe(&mut self, engine: &Engine) {
        if engine.stages().any(|stage| matches!(stage.state, State::Busy | State::Paused)) {
            self.last_work = Some(Instant::now());
        }
    }

    /// For a new request to stop. The build that has just ended is most likely the asker's own, and is not waited for.
    pub fn start_afresh(&mut self, engine: &Engine) {
        self.ci_jobs.clear();
        if engine.stages().next().is_none() {
            self.last_work = None;
        }
    }

    /// Returns `None` once nothing relies on the governor.
    pub fn count(&mut self, request: &Request, driver: &Driver<Node>) -> Option<PendingStop> {
        // One live job is reason enough to go on, so the machine is searched only when a known one has ended.
        if self.ci_jobs.is_empty() || !self.ci_jobs.iter().all(ProcessId::is_alive) {
            self.ci_jobs = jobs::all();
            self.ci_jobs.retain(|job| !request.released_by.contains(job));
        }
        let builds: HashSet<&str> = driver.engine().stages().map(|stage| &*stage.build).collect();
        // A build whose stages have all slept for that long holds nothing up.
        let is_compiling = self.last_work.is_some_and(|at| at.elapsed().as_secs_f64() < BUILD_OVER_SECS);
        let pending = PendingStop {
            ci_jobs: self.ci_jobs.len(),
            runs: driver.os.runs_that_rely_on_it(),
            builds: if is_compiling { builds.len().max(1) } else { 0 },
            released_by: request.released_by.clone(),
        };
        (pending.ci_jobs + pending.runs + pending.builds > 0).then_some(pending)
    }
}
