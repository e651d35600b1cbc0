//! A Slurm job's share of its node. Many clusters state it only in variables, and kill a job that outgrows it.

use super::caller;
use crate::units::MIB;
use std::time::{Duration, SystemTime};

fn number(name: &str) -> Option<u64> {
    caller::var("SLURM_JOB_ID").or_else(|| caller::var("SLURM_JOBID"))?;
    // Zero stands for all that the node has.
    caller::var(name)?.trim().parse().ok().filter(|number| *number > 0)
}

pub fn cpus() -> Option<u32> {
    number("SLURM_CPUS_ON_NODE").or_else(|| number("SLURM_CPUS_PER_TASK"))?.try_into().ok()
}

pub fn memory() -> Option<u64> {
    let per_cpu = || number("SLURM_MEM_PER_CPU")?.checked_mul(cpus().unwrap_or(1).into());
    let per_gpu = || number("SLURM_MEM_PER_GPU")?.checked_mul(number("SLURM_GPUS_ON_NODE")?);
    number("SLURM_MEM_PER_NODE").or_else(per_cpu).or_else(per_gpu)?.checked_mul(MIB)
}

pub fn start() -> Option<SystemTime> {
    time("SLURM_JOB_START_TIME")
}

pub fn end() -> Option<SystemTime> {
    time("SLURM_JOB_END_TIME")
}

fn time(name: &str) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(number(name)?))
}
