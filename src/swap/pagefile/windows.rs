//! The `Kernel` implementation that calls Windows itself.

use super::{
    Kernel, NAME, Pagefiles,
    plan::{Drive, Machine, Pagefile, Record, path_on},
};
use crate::{
    converge::{Change, Convergence, Ledger, permissions::Permissions},
    failure::refuse,
    flags::IsOn,
    host::{self, paging},
    swap::settings::SwapSettings,
    units::Size,
};
use anyhow::Result;
use std::{thread, time::Duration};

struct Windows;

impl Kernel for Windows {
    fn observe(&self) -> Result<Machine> {
        let active = paging::active()?;
        let drive = |disk: host::Disk| {
            let letter = disk.mount.to_str()?.chars().next()?;
            let pagefile = active.iter().find(|file| file.path.eq_ignore_ascii_case(&path_on(letter)));
            let pagefile = pagefile.map(|&paging::Active { size, minimum, maximum, .. }| Pagefile {
                size,
                minimum,
                maximum,
            });
            (pagefile.is_some() || (disk.filesystem == "NTFS" && !disk.read_only)).then(|| Drive {
                letter,
                is_system: disk.is_root(),
                free: disk.free_bytes,
                pagefile: pagefile.unwrap_or_default(),
            })
        };
        let drives = host::disks()?.into_iter().filter_map(drive).collect();
        Ok(Machine { drives, setting: paging::boot_setting()? })
    }

    fn create(&self, drive: char, minimum: u64, maximum: u64) -> u32 {
        let status = paging::create(&path_on(drive), minimum, maximum);
        // Nothing promises that a file has finished growing when the call returns.
        let is_growing = |machine: Machine| (1..minimum).contains(&machine.pagefile_on(drive).size);
        for _ in (0..300).take_while(|_| status == 0 && self.observe().is_ok_and(is_growing)) {
            thread::sleep(Duration::from_millis(100));
        }
        status
    }

    fn set_for_boot(&self, setting: &[String]) -> Result<()> {
        paging::set_boot_setting(setting)
    }
}

pub fn add_to(convergence: &mut Convergence, settings: SwapSettings, _: Permissions) -> Result<()> {
    if host::container().is_some() && !settings.in_container.is_on() {
        refuse!("a Windows container cannot make a pagefile; run `buildprep swap` on its host");
    }
    convergence.add(Pagefiles { kernel: Windows, settings: Some(settings) });
    Ok(())
}

pub fn add_undo_to(convergence: &mut Convergence) {
    convergence.add(Pagefiles { kernel: Windows, settings: None });
}

pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
    let Some(record) = ledger.get::<Option<Record>>(NAME)? else { return Ok(Vec::new()) };
    let machine = Windows.observe()?;
    let size = Size(machine.pagefile_on(record.drive).size);
    let state = match record.setting_before {
        Some(_) => format!("{size} now, and set for the next boot"),
        None if record.is_in_force(&machine) => format!("{size} until the next boot"),
        None => "no longer in force".into(),
    };
    Ok(vec![Change::new("swap", path_on(record.drive).as_ref(), state)])
}
