//! Compressed swap in memory, for nodes with no disk to spare.

use super::{areas, file, header, plan};
use crate::{
    converge::{Ledger, Plan, Resource, checkpoint},
    host::command,
    swap::settings::SwapSettings,
    units::Size,
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

/// This priority is above that of swap on disk, so the faster zram fills first.
const PRIORITY: u16 = 100;

pub struct Zram(pub SwapSettings);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    number: u32,
    /// The boot in which the device was made. After a reboot, the same number may be somebody else's device.
    boot_id: String,
}

impl Device {
    fn path(&self) -> PathBuf {
        format!("/dev/zram{}", self.number).into()
    }
}

pub enum Step {
    Create(u64),
    Remove(Device),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Create(size) => write!(f, "create {} of zram swap", Size(*size)),
            Self::Remove(device) => write!(f, "remove the zram swap at {}", device.path().display()),
        }
    }
}

pub fn devices(ledger: &Ledger) -> Result<Vec<PathBuf>> {
    let boot = boot_id()?;
    Ok(ledger
        .get::<Vec<Device>>(Zram::NAME)?
        .iter()
        .filter(|device| device.boot_id == boot)
        .map(Device::path)
        .collect())
}

fn boot_id() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

impl Resource for Zram {
    type Step = Step;
    const NAME: &'static str = "zram";

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        let facts = areas::observe(ledger)?;
        let boot = boot_id()?;
        let area = |device: &Device| {
            facts.areas.iter().find(|area| device.boot_id == boot && area.path == device.path())
        };
        let mut surplus: Vec<Device> = ledger.get(Self::NAME)?;
        let present = surplus.iter().filter_map(area).map(|area| area.size_bytes).max().unwrap_or(0);
        let size = if self.0.only_grows { self.0.bytes().max(present) } else { self.0.bytes() };
        let fitting = surplus.iter().position(|device| {
            area(device).is_some_and(|area| area.size_bytes.abs_diff(size) < plan::TOLERANCE)
        });
        let create = fitting.map(|index| surplus.remove(index)).is_none() && size >= plan::TOLERANCE;
        if create {
            areas::refuse_in_container(&self.0)?;
        }
        plan::check_swapoff(
            &surplus.iter().filter_map(area).collect::<Vec<_>>(),
            &facts,
            if create { size } else { 0 },
        )?;
        let mut plan = Plan::of(create.then_some(Step::Create(size)));
        plan.steps.extend(surplus.into_iter().map(Step::Remove));
        if size > self.0.bytes() + plan::TOLERANCE {
            plan.notes.push(self.0.not_shrunk_note(size));
        }
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let control = Path::new("/sys/class/zram-control");
        match step {
            Step::Create(size) => {
                if !control.exists() {
                    command::run_system("modprobe", ["zram", "num_devices=0"])
                        .context("this kernel has no zram; use a swap file")?;
                }
                let device = Device {
                    number: fs::read_to_string(control.join("hot_add"))?.trim().parse()?,
                    boot_id: boot_id()?,
                };
                ledger.update(Self::NAME, |devices: &mut Vec<Device>| devices.push(device.clone()))?;
                let length = header::length_for(*size);
                fs::write(format!("/sys/block/zram{}/disksize", device.number), length.to_string())?;
                header::write(
                    &fs::File::options().write(true).open(device.path())?,
                    length,
                    header::OUR_LABEL,
                )?;
                checkpoint();
                file::swapon(&device.path(), Some(PRIORITY))
            }
            Step::Remove(device) => {
                if device.boot_id == boot_id()? && device.path().exists() {
                    areas::turn_off(&device.path())?;
                    // udev holds a device open for a moment after each change to it.
                    let remove = || fs::write(control.join("hot_remove"), device.number.to_string());
                    remove().or_else(|_| {
                        command::run_system("udevadm", ["settle"]).and_then(|_| Ok(remove()?))
                    })?;
                }
                ledger.update(Self::NAME, |devices: &mut Vec<Device>| devices.retain(|other| other != device))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_its_record_from_a_version_1_ledger() {
        let devices: Vec<super::Device> = crate::testing::ledger_v1().get("zram").unwrap();
        assert_eq!(devices[0].path().to_str(), Some("/dev/zram1"));
    }
}
