//! Adds swap for a stage that cannot fit even alone. It goes through the ledger, as `swap` does, so
//! `status` shows it and `undo` removes it.

use crate::{
    converge::{Convergence, Ledger, permissions::Permissions},
    failure::Failure,
    host::{self, lock::Lock},
    swap::{self, SwapSettings},
    units::{GIB, MIB, Size},
};
use anyhow::{Context, Result};
use std::time::Duration;

const LEAST: u64 = 256 * MIB;
/// Another command may hold the lock for minutes, or be waiting for this process to end.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(10);

/// Returns how much was added. A stage that outgrows that too asks again.
pub fn add_for(stage_size: u64) -> Result<u64> {
    let _lock = Lock::take_within(&host::runtime_folder().join("lock"), LONGEST_LOCK_WAIT)?
        .context("another buildprep is changing this machine")?;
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

fn add(more: u64) -> Result<()> {
    let there = host::swap_on_disk_bytes()?;
    let settings = SwapSettings { size: Some(Size(there + more)), ..SwapSettings::default() };
    let mut resources = Convergence::default();
    swap::add_to(&mut resources, settings, Permissions::default())?;
    resources.apply(&mut Ledger::load(&host::state_folder())?, &|_, _| Ok(false))
}
