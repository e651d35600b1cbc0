#![allow(unsafe_code)]

use super::sys::check;
use crate::host::{Cpu, Memory};
use anyhow::{Context, Result};
use windows_sys::Win32::System::{SystemInformation::*, Threading::*};

pub fn cpu() -> Cpu {
    let (mut own, mut system) = (0_usize, 0);
    // SAFETY: both pointers are to numbers of the right size.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut system) };
    // SAFETY: no pointers are involved.
    let all = unsafe { GetActiveProcessorCount(ALL_GROUPS) };
    // A mask covers one group of up to 64 CPUs, so it counts only where it narrows them.
    let usable = if own != system { own.count_ones() } else { all };
    Cpu { usable: usable.max(1) }
}

const ALL_GROUPS: u16 = 0xffff;

pub fn memory() -> Result<Memory> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure gives its own length.
    check(unsafe { GlobalMemoryStatusEx(&mut status) }).context("cannot read how much memory there is")?;
    // Despite their names, the two "page file" figures are of commit, within any job's limit.
    Ok(Memory {
        total_bytes: status.ullTotalPhys,
        available_bytes: status.ullAvailPhys,
        limit_bytes: super::job::memory_limit(),
        swap_available_bytes: status.ullAvailPageFile.saturating_sub(status.ullAvailPhys),
        commit_limit_bytes: Some(status.ullTotalPageFile),
        commit_available_bytes: Some(status.ullAvailPageFile),
    })
}
