//! Memory, swap and CPUs, as this process can really have them.

use super::{cgroup, cgroup::Groups, mounts::unescape};
use crate::{
    host::{Cpu, Memory, SwapArea, SwapKind, files::absent_is_none},
    units::KIB,
};
use anyhow::{Context, Result};
use nix::{sched, unistd::Pid};
use procfs::{Current, Meminfo};

/// Finds the cgroups once, for callers that ask again and again.
pub struct MemoryGauge(Groups);

impl MemoryGauge {
    pub fn new() -> Self {
        Self(Groups::of_this_process("memory"))
    }

    pub fn read(&self) -> Result<Memory> {
        let (host, limits) = (meminfo()?, self.0.memory());
        Ok(Memory {
            total_bytes: host.mem_total,
            available_bytes: available(&host).min(limits.available.unwrap_or(u64::MAX)),
            limit_bytes: limits.limit,
            swap_available_bytes: host.swap_free.min(limits.swap_available.unwrap_or(u64::MAX)),
            ..Memory::default()
        })
    }

    /// A counter of processes killed for memory: this cgroup's if it has one, else the host's.
    pub fn oom_kills(&self) -> u64 {
        let of_host = || cgroup::sum(&std::fs::read_to_string("/proc/vmstat").ok()?, &["oom_kill"]);
        self.0.oom_kills().or_else(of_host).unwrap_or(0)
    }
}

fn meminfo() -> Result<Meminfo> {
    Meminfo::current().context("cannot read /proc/meminfo; is /proc mounted?")
}

/// MemAvailable leaves out pages that are already in swap and that nobody maps.
fn available(host: &Meminfo) -> u64 {
    let total = |figures: [Option<u64>; 2]| figures.into_iter().flatten().sum::<u64>();
    let unmapped =
        total([host.active_anon, host.inactive_anon]).saturating_sub(total([host.anon_pages, host.shmem]));
    host.mem_available.unwrap_or(host.mem_free + host.cached) + unmapped.min(host.swap_cached)
}

pub fn memory() -> Result<Memory> {
    MemoryGauge::new().read()
}

/// Pages that leave swap return to their owners' cgroups, so this one ignores ours.
pub fn host_available_memory() -> Result<u64> {
    Ok(available(&meminfo()?))
}

pub fn cpu() -> Cpu {
    // The affinity mask already reflects any cpuset.
    let allowed = match sched::sched_getaffinity(Pid::from_raw(0)) {
        Ok(set) => (0..sched::CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).count(),
        Err(_) => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let quota = Groups::of_this_process("cpu").cpu_quota().unwrap_or(u64::MAX);
    Cpu { usable: quota.min(allowed as u64).max(1) as u32 }
}

pub fn swap_areas() -> Result<Vec<SwapArea>> {
    let table = absent_is_none(std::fs::read("/proc/swaps")).context("cannot read /proc/swaps")?;
    Ok(parse_swaps(&table.unwrap_or_default()))
}

fn parse_swaps(table: &[u8]) -> Vec<SwapArea> {
    let area = |line: &[u8]| {
        let mut fields = line.split(|byte| matches!(byte, b' ' | b'\t')).filter(|field| !field.is_empty());
        let path = unescape(fields.next()?);
        let mut next = || str::from_utf8(fields.next()?).ok();
        let kind = match next()? {
            "file" => SwapKind::File,
            _ if path.file_name()?.to_string_lossy().starts_with("zram") => SwapKind::Zram,
            _ => SwapKind::Partition,
        };
        let mut bytes = || next()?.parse::<u64>().ok()?.checked_mul(KIB);
        let (size_bytes, used_bytes) = (bytes()?, bytes()?);
        Some(SwapArea { path, kind, size_bytes, used_bytes, priority: next()?.parse().ok() })
    };
    table.split(|byte| *byte == b'\n').filter_map(area).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// set-swap-space 3: the script assumed exactly one area.
    #[test]
    fn reads_zero_or_many_areas() {
        let header = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n";
        assert_eq!(parse_swaps(header.as_bytes()), []);
        let table = format!(
            "{header}/mnt/my\\040swap  file\t\t4194300\t\t12\t\t-2\n/dev/zram0 partition\t1024\t0\t100\n"
        );
        let areas = parse_swaps(table.as_bytes());
        assert_eq!((areas[0].path.to_str(), areas[0].used_bytes), (Some("/mnt/my swap"), 12 * KIB));
        assert_eq!(areas[1].kind, SwapKind::Zram);
        assert_eq!(crate::testing::disk_backed(&areas), 4_194_300 * KIB);
    }
}
