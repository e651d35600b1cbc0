//! Pagefiles. Only `windows` touches the system, so the rest is tested on every platform.

mod plan;
#[cfg(test)]
mod tests;
#[cfg(windows)]
pub mod windows;

use super::settings::SwapSettings;
use crate::{
    converge::{Ledger, Plan, Resource},
    units::Size,
};
use anyhow::{Result, bail};
use plan::{Machine, Record, Step};

const NAME: &str = "pagefile";

trait Kernel {
    fn observe(&self) -> Result<Machine>;
    /// Returns NtCreatePagingFile's status.
    fn create(&self, drive: char, minimum: u64, maximum: u64) -> u32;
    fn set_for_boot(&self, setting: &[String]) -> Result<()>;
}

struct Pagefiles<K> {
    kernel: K,
    /// The wanted swap, or `None` to undo it.
    settings: Option<SwapSettings>,
}

impl<K: Kernel> Resource for Pagefiles<K> {
    type Step = Step;
    const NAME: &'static str = "swap";

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        let machine = self.kernel.observe()?;
        let record = ledger.get::<Option<Record>>(NAME)?;
        match &self.settings {
            Some(settings) => plan::plan(settings, &machine, record.as_ref()),
            None => Ok(plan::undo(&machine, record.as_ref())),
        }
    }

    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let before: Option<Record> = ledger.get(NAME)?;
        let mut store = |record: Option<&Record>| ledger.update(NAME, |stored| *stored = record.cloned());
        match step {
            Step::Extend { minimum, maximum, record } => {
                store(Some(record))?;
                self.extend(record.drive, *minimum, *maximum)
                    .or_else(|error| store(before.as_ref()).and(Err(error)))
            }
            Step::SetForBoot { setting, record } => {
                store(Some(record))?;
                self.kernel.set_for_boot(setting)
            }
            Step::Forget { .. } => store(None),
        }
    }
}

impl<K: Kernel> Pagefiles<K> {
    fn extend(&self, drive: char, minimum: u64, maximum: u64) -> Result<()> {
        let status = self.kernel.create(drive, minimum, maximum);
        if status != 0 {
            bail!("{} (status {status:#010X})", in_words(status));
        }
        match self.kernel.observe()?.pagefile_on(drive).size {
            size if size >= minimum => Ok(()),
            size => bail!(
                "Windows reported success, yet the pagefile holds {}; this system does not let a live one grow, so set its size in System Properties and reboot",
                Size(size)
            ),
        }
    }
}

fn in_words(status: u32) -> &'static str {
    match status {
        0xC000_0061 => "the right to create a pagefile is missing; run elevated, and outside any container",
        0xC000_00F0 => "the size is out of range, or below the live pagefile's minimum; ask for more",
        0xC000_00F1 => "the maximum is out of range, or below the live pagefile's; raise --max",
        0xC000_007F => "the drive is full; ask for less, or name another drive",
        0xC000_0097 => "16 pagefiles are active already; name a drive that has one",
        0xC000_014F | 0xC000_0164 => "that drive cannot hold a pagefile; name another",
        0xC000_004D | 0xC000_0225 | 0xC000_0043 => {
            "another file of that name is in use; remove it, or name another drive"
        }
        _ => "Windows refused; look the status up in ntstatus.h, or try another drive",
    }
}
