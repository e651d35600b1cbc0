//! The limits of the job that buildprep was started in, as in a container.

use super::{
    handle::Process,
    job_query::{members, query},
};
use std::{collections::BTreeSet, ptr::null_mut, sync::LazyLock};
use windows_sys::Win32::System::JobObjects::*;

/// A CPU rate is a number of these parts of the whole machine.
const WHOLE_RATE: u32 = 10_000;

pub(super) struct Enclosure {
    /// The limit on the memory that the job's processes commit together.
    pub memory_limit: Option<u64>,
    cpu_rate: Option<u32>,
    members: Vec<u32>,
}

/// Windows answers only for the innermost job, so this is read before `run` makes one of its own.
pub(super) static ENCLOSURE: LazyLock<Enclosure> = LazyLock::new(|| {
    let limits = query::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(null_mut(), JobObjectExtendedLimitInformation);
    Enclosure {
        memory_limit: limits
            .filter(|limits| limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY != 0)
            .map(|limits| limits.JobMemoryLimit as u64),
        cpu_rate: query(null_mut(), JobObjectCpuRateControlInformation).and_then(highest_rate),
        members: members(null_mut()).unwrap_or_default(),
    }
});

/// Returns the job's cap on its CPU rate, if it has one. Depending on `flags`, `setting` is a rate, a weight,
/// or the minimum and the maximum rate in its two halves.
fn highest_rate([flags, setting]: [u32; 2]) -> Option<u32> {
    let has = |flag| flags & JOB_OBJECT_CPU_RATE_CONTROL_ENABLE != 0 && flags & flag != 0;
    if has(JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE) {
        Some(setting >> 16)
    } else {
        // Without a hard cap, a job may have whatever others leave idle.
        has(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP).then_some(setting)
    }
}

impl Enclosure {
    /// How many of the machine's CPUs it can keep busy.
    pub fn cpus_of(&self, all: u32) -> u32 {
        // A rate is itself rounded, so that two CPUs of three may be 6667 parts.
        self.cpu_rate.map_or(all, |rate| (all * rate.saturating_sub(1)).div_ceil(WHOLE_RATE))
    }

    /// What may still be committed under its limit.
    pub fn memory_left(&self) -> Option<u64> {
        let limit = self.memory_limit?;
        let pids: BTreeSet<u32> =
            members(null_mut()).iter().flatten().chain(&self.members).copied().collect();
        let footprints = pids.into_iter().filter_map(|pid| Process::open(pid)?.footprint());
        Some(limit.saturating_sub(footprints.map(|footprint| footprint.committed).sum()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::GIB;

    #[test]
    fn only_a_cap_on_the_cpu_rate_takes_cpus_away() {
        let cpus = |flags: u32, setting, all| {
            let cpu_rate = highest_rate([flags | JOB_OBJECT_CPU_RATE_CONTROL_ENABLE, setting]);
            Enclosure { cpu_rate, memory_limit: None, members: Vec::new() }.cpus_of(all)
        };
        assert_eq!(cpus(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP, 2500, 16), 4);
        assert_eq!(cpus(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP, 6667, 3), 2);
        assert_eq!(cpus(JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE, 5000 << 16 | 100, 5), 3);
        assert_eq!(cpus(JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED, 5, 16), 16);
        assert_eq!(highest_rate([JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP, 2500]), None);
    }

    #[test]
    fn what_its_members_have_committed_is_not_left() {
        let enclosure =
            Enclosure { memory_limit: Some(900 * GIB), cpu_rate: None, members: vec![std::process::id()] };
        assert!((800 * GIB..900 * GIB).contains(&enclosure.memory_left().unwrap()));
    }
}
