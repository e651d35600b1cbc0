//! Memory, swap and CPUs, as this process can really have them.

use super::{cgroup, cgroup::Groups, mounts::unescape};
use crate::host::slurm;
use crate::{
    host::{Cpu, Memory, SwapArea, SwapKind, files::absent_is_none},
    units::KIB,
};
use anyhow::{Context, Result};
use nix::{
    sched,
    unistd::{Pid, SysconfVar, sysconf},
};
use std::{fs::File, io::Read};

/// Finds the cgroups once, for callers that ask again and again.
pub struct MemoryGauge(Groups);

impl MemoryGauge {
    pub fn new() -> Self {
        Self(Groups::of_this_process("memory"))
    }

    pub fn read(&self) -> Result<Memory> {
        let machine = machine_memory()?;
        let limits = self.0.memory();
        Ok(Memory {
            available_bytes: machine.available_bytes.min(limits.available.unwrap_or(u64::MAX)),
            limit_bytes: limits.limit,
            swap_available_bytes: machine.swap_available_bytes.min(limits.swap_available.unwrap_or(u64::MAX)),
            ..machine
        })
    }

    /// A counter of processes killed for memory: this cgroup's if it has one, else the host's.
    pub fn oom_kills(&self) -> u64 {
        let of_host = || cgroup::sum(&std::fs::read_to_string("/proc/vmstat").ok()?, &["oom_kill"]);
        self.0.oom_kills().or_else(of_host).unwrap_or(0)
    }
}

/// The whole machine's memory, whatever cgroup this process is in.
pub fn machine_memory() -> Result<Memory> {
    parse_meminfo(&read_meminfo()).context("cannot read /proc/meminfo; is /proc mounted?")
}

/// The bytes that the kernel would still grant under strict overcommit.
pub fn commit_left() -> Option<u64> {
    let text = read_meminfo();
    Some(meminfo_bytes(&text, "CommitLimit")?.saturating_sub(meminfo_bytes(&text, "Committed_AS")?))
}

fn read_meminfo() -> String {
    // The buffer is larger than the file, so the text arrives in one read.
    let mut text = String::with_capacity(4096);
    let _ = File::open("/proc/meminfo").and_then(|mut file| file.read_to_string(&mut text));
    text
}

fn meminfo_bytes(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(KIB)
}

/// Only the total is required: a sandbox such as gVisor leaves out most of the lines.
fn parse_meminfo(text: &str) -> Option<Memory> {
    let bytes = |name: &str| meminfo_bytes(text, name);
    let total = |names: &[&str]| names.iter().filter_map(|name| bytes(name)).sum::<u64>();
    // MemAvailable leaves out pages that are already in swap and that nobody maps.
    let unmapped = total(&["Active(anon)", "Inactive(anon)"]).saturating_sub(total(&["AnonPages", "Shmem"]));
    let available = bytes("MemAvailable").unwrap_or_else(|| total(&["MemFree", "Cached"]));
    Some(Memory {
        total_bytes: bytes("MemTotal")?,
        available_bytes: available + unmapped.min(total(&["SwapCached"])),
        swap_available_bytes: total(&["SwapFree"]),
        ..Memory::default()
    })
}

pub fn memory() -> Result<Memory> {
    let mut memory = MemoryGauge::new().read()?;
    if let Some(share) = slurm::memory() {
        memory.available_bytes = memory.available_bytes.min(share);
        memory.limit_bytes = Some(memory.limit_bytes.map_or(share, |limit| limit.min(share)));
    }
    Ok(memory)
}

/// Returns the whole machine's available memory, for judging a swapoff. This process's cgroup is ignored,
/// because pages that leave swap return to their owners' cgroups.
pub fn host_available_memory() -> Result<u64> {
    Ok(machine_memory()?.available_bytes)
}

pub fn cpu() -> Cpu {
    Cpu { usable: cpus_of(0, &Groups::of_this_process("cpu")).min(slurm::cpus().unwrap_or(u32::MAX)) }
}

/// The CPUs that a process in those groups can keep busy. 0 is this process.
pub fn cpus_of(pid: i32, groups: &Groups) -> u32 {
    // The affinity mask already reflects any cpuset.
    let allowed = match sched::sched_getaffinity(Pid::from_raw(pid)) {
        Ok(set) => (0..sched::CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).count() as u32,
        Err(_) => online_cpus(),
    };
    groups.cpu_quota().unwrap_or(u64::MAX).min(allowed.into()).max(1) as u32
}

pub fn online_cpus() -> u32 {
    sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().map_or(1, |count| count as u32)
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
        let size_bytes = bytes()?;
        let used_bytes = bytes()?;
        Some(SwapArea { path, kind, size_bytes, used_bytes, priority: next()?.parse().ok() })
    };
    table.split(|byte| *byte == b'\n').filter_map(area).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandboxs_short_meminfo_is_enough() {
        let memory =
            parse_meminfo("MemTotal:  4000 kB\nMemFree:  1000 kB\nCached: 500 kB\nOdd: line\n").unwrap();
        assert_eq!((memory.total_bytes, memory.available_bytes), (4000 * KIB, 1500 * KIB));
        assert!(parse_meminfo("MemFree: 1 kB").is_none());
    }

    /// In the report below, the script assumed exactly one area.
    /// <https://github.com/pierotofy/set-swap-space/issues/3>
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
