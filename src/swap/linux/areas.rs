//! The kernel's swap areas, as swap files and zram both need them.

use super::{
    file, header,
    plan::{Facts, Record},
};
use crate::{
    converge::{Ledger, checkpoint},
    failure::refuse,
    flags::IsOn,
    host::{self, SwapArea, mounts, sys},
    swap::settings::SwapSettings,
};
use anyhow::Result;
use std::path::Path;

/// The name of the swap files' record in the ledger.
pub const RECORD: &str = "swap";

pub fn observe(ledger: &Ledger) -> Result<Facts> {
    let areas = host::swap_areas()?;
    let record = ledger.get::<Record>(RECORD)?;
    let mut dormant = Vec::new();
    for path in record.files.iter().filter(|path| areas.iter().all(|area| area.path != **path)) {
        // An ordinary user's dry run cannot read the header, and goes by the ledger.
        let usable = !host::is_root()
            || file::open(path)?.is_some_and(|file| header::is_ours(&file) && header::is_current(&file));
        if let (true, Ok(found)) = (usable, path.metadata()) {
            dormant.push((
                path.clone(),
                found.len().saturating_sub(header::page_size()),
                host::disk_of(path)?.mount,
            ));
        }
    }
    let mut held = Vec::new();
    for area in areas.iter().filter(|area| record.files.contains(&area.path)) {
        held.push((host::disk_of(&area.path)?.mount, area.size_bytes));
    }
    let fstab = std::fs::read("/etc/fstab").unwrap_or_default();
    let sources = fstab
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.trim_ascii().split(u8::is_ascii_whitespace).next());
    let in_fstab = sources.map(mounts::unescape).collect();
    Ok(Facts {
        areas,
        record,
        dormant,
        held,
        in_fstab,
        available_memory: host::host_available_memory()?,
        ..Facts::default()
    })
}

pub fn refuse_in_container(settings: &SwapSettings) -> Result<()> {
    if let Some(runtime) = host::container()
        .filter(|_| settings.bytes() > 0 || settings.replace.is_on())
        .filter(|_| !settings.in_container.is_on())
    {
        refuse!(
            "cannot change swap from inside a container ({runtime}): swap belongs to the whole host and would outlive it; run this on the host, or pass --in-container"
        );
    }
    Ok(())
}

pub fn active(path: &Path) -> Result<Option<SwapArea>> {
    Ok(host::swap_areas()?.into_iter().find(|area| area.path == path))
}

pub fn turn_off(path: &Path) -> Result<()> {
    if active(path)?.is_some() {
        sys::swapoff(path)?;
        checkpoint();
    }
    Ok(())
}
