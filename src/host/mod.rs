//! The machine and the person calling: facts to read, and the few ways to act on either.
//!
//! `linux` and `windows` export the same core functions, so most callers name neither.

pub mod caller;
pub mod command;
mod facts;
pub mod files;
pub mod lock;
pub mod log;
pub mod packages;
pub mod progress;
pub mod secrets;
pub mod slurm;
pub mod threads;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

pub use facts::*;

/// The size of all swap but zram, which takes memory itself.
pub fn swap_on_disk_bytes() -> anyhow::Result<u64> {
    Ok(swap_areas()?.iter().filter(|area| area.kind != SwapKind::Zram).map(|area| area.size_bytes).sum())
}

/// Seconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64)
}
