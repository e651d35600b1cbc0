//! The OS layer for a job object. It measures the build as a whole, and knows no stages.

use super::{Budget, Os, Snapshot, StageId};
use crate::{
    govern::policy::Order,
    host::{self, Memory, job::Job},
};
use anyhow::{Result, bail};
use std::time::Instant;

pub struct JobWatch {
    pub job: Job,
    /// The least that could still be committed, at any look so far.
    pub least_commit: u64,
    epoch: Instant,
    cap: u64,
    cpus: u32,
    memory: Memory,
}

impl JobWatch {
    pub fn new(job: Job, cap: Option<u64>, epoch: Instant) -> Result<Self> {
        let (cap, cpus) = (cap.unwrap_or(u64::MAX), host::cpu().usable);
        Ok(Self { job, least_commit: u64::MAX, epoch, cap, cpus, memory: host::memory()? })
    }
}

impl Os for JobWatch {
    fn look(&mut self) -> Snapshot {
        let used = self.job.committed();
        if let Ok(memory) = host::memory() {
            self.memory = memory;
        }
        self.least_commit = self.least_commit.min(self.memory.commit_available_bytes.unwrap_or(u64::MAX));
        let memory = (used + self.memory.usable()).min(self.cap);
        let budget = Budget { memory, used, cpus: self.cpus, ..Budget::default() };
        Snapshot {
            now: self.epoch.elapsed().as_secs_f64(),
            budgets: vec![budget],
            stages: Vec::new(),
            is_stirring: false,
        }
    }

    fn carry_out(&mut self, _: StageId, _: Order) -> Result<()> {
        bail!("stages are governed only on Linux")
    }
}
