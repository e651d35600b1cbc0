//! Adds swap for a stage that cannot fit even alone. It goes through the ledger, as `swap` does, so
//! `status` shows it and `undo` removes it.

use crate::{
    converge::{Convergence, Ledger, Lock, permissions::Permissions},
    failure::Failure,
    host::{self, SwapKind},
    swap::{self, SwapSettings},
    units::{GIB, MIB, Size},
};
use anyhow::{Context, Result};
use std::{thread, time::Duration};

const LEAST: u64 = 256 * MIB;
/// Another command may hold the lock for minutes, or be waiting for this process to end.
const TRIES_FOR_THE_LOCK: u32 = 100;

/// Returns how much was added. A stage that outgrows that too asks again.
pub fn add_for(stage_size: u64) -> Result<u64> {
    let _lock = take_turn()?;
    let mut more = (stage_size / 2).next_multiple_of(GIB);
    loop {
        match add(more) {
            Err(error) if more > LEAST && matches!(error.downcast_ref(), Some(Failure::Shortage { .. })) => {
                more /= 2
            }
            result => return result.map(|()| more),
        }
    }
}

fn take_turn() -> Result<Lock> {
    let attempt = |tried| {
        thread::sleep(Duration::from_millis(if tried == 0 { 0 } else { 100 }));
        Lock::try_take(&host::runtime_folder().join("lock")).transpose()
    };
    (0..TRIES_FOR_THE_LOCK).find_map(attempt).context("another buildprep is changing this machine")?
}

fn add(more: u64) -> Result<()> {
    let areas = host::swap_areas()?;
    let there: u64 =
        areas.iter().filter(|area| area.kind != SwapKind::Zram).map(|area| area.size_bytes).sum();
    let settings = SwapSettings { size: Some(Size(there + more)), ..SwapSettings::default() };
    let mut resources = Convergence::default();
    swap::add_to(&mut resources, settings, Permissions::default())?;
    resources.apply(&mut Ledger::load(&host::state_folder())?, &|_, _| Ok(false))
}
