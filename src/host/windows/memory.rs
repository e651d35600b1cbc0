#![allow(unsafe_code)]

use super::{enclosure::ENCLOSURE, sys::check};
use crate::host::{Cpu, Memory};
use anyhow::{Context, Result};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use windows_sys::Win32::System::{SystemInformation::*, Threading::*};

const ALL_GROUPS: u16 = 0xffff;

/// Counts the usable CPUs through Win32, because sysinfo ignores affinity and counts only one group of up to 64.
pub fn cpu() -> Cpu {
    let mut own = 0_usize;
    let mut system = 0;
    // SAFETY: both pointers are to numbers of the right size.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut system) };
    // SAFETY: no pointers are involved.
    let all = unsafe { GetActiveProcessorCount(ALL_GROUPS) };
    // An affinity mask covers only one processor group, so it is used only if it excludes some CPUs.
    let allowed = if own != system { own.count_ones() } else { all };
    Cpu { usable: allowed.min(ENCLOSURE.cpus_of(all)).max(1) }
}

pub fn memory() -> Result<Memory> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let ram = System::new_with_specifics(ram).context("cannot read how much memory there is")?;
    let (commit_limit, commit_left) = commit().context("cannot read the commit limit")?;
    let left_in_job = ENCLOSURE.memory_left().unwrap_or(u64::MAX);
    let ram_left = ram.available_memory().min(left_in_job);
    let commit_left = commit_left.min(left_in_job);
    Ok(Memory {
        total_bytes: ram.total_memory(),
        available_bytes: ram_left,
        limit_bytes: ENCLOSURE.memory_limit,
        swap_available_bytes: commit_left.saturating_sub(ram_left),
        commit_limit_bytes: Some(commit_limit),
        commit_available_bytes: Some(commit_left),
    })
}

/// Returns the commit limit and what is left of it. sysinfo reports the commit charge only once it exceeds the RAM.
fn commit() -> std::io::Result<(u64, u64)> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure gives its own length.
    check(unsafe { GlobalMemoryStatusEx(&mut status) })?;
    // Despite their names, these two figures are of commit.
    Ok((status.ullTotalPageFile, status.ullAvailPageFile))
}
