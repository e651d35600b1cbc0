mod areas;
mod file;
mod header;
mod plan;
#[cfg(test)]
mod plan_tests;
mod zram;

use super::settings::SwapSettings;
use crate::{
    converge::{Change, Convergence, Ledger, Plan, Resource, checkpoint, permissions::Permissions},
    failure::{refuse, usage},
    flags::IsOn,
    host::{self, files, users},
    units::Size,
};
use anyhow::{Result, bail};
use areas::{active, observe, refuse_in_container, turn_off};
use plan::{Record, Replaced, Step};
use std::{
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

const FILE_NAME: &str = "buildprep.swap";

pub fn add_to(convergence: &mut Convergence, settings: SwapSettings, permissions: Permissions) -> Result<()> {
    if settings.max.is_some() || settings.persist.is_on() {
        usage!(
            "--max and --persist are for Windows pagefiles; on Linux, buildprep.service brings swap back at boot"
        );
    }
    if settings.zram.is_on() && (settings.path.is_some() || settings.replace.is_on()) {
        usage!("--zram uses no disk and leaves other swap alone; leave out --path and --replace");
    }
    if settings.zram.is_on() {
        convergence.add(zram::Zram(settings));
    } else {
        convergence.add(SwapFiles { settings: Some(settings), permissions });
    }
    Ok(())
}

pub fn add_undo_to(convergence: &mut Convergence) {
    convergence.add(zram::Zram(SwapSettings::default()));
    convergence.add(SwapFiles { settings: None, permissions: Permissions::default() });
}

pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
    let (record, areas): (Record, _) = (ledger.get(SwapFiles::NAME)?, host::swap_areas()?);
    let ours = record.files.into_iter().chain(zram::devices(ledger)?).map(|path| {
        match areas.iter().find(|area| area.path == path) {
            Some(area) => Change::new("swap", &path, format!("{}, active", Size(area.size_bytes))),
            None => Change::new("swap", &path, "not active"),
        }
    });
    Ok(ours.chain(record.replaced.iter().map(|area| Change::new("swap", &area.path, "replaced"))).collect())
}

struct SwapFiles {
    /// The wanted swap, or `None` to undo it.
    settings: Option<SwapSettings>,
    permissions: Permissions,
}

impl Resource for SwapFiles {
    type Step = Step;
    const NAME: &'static str = areas::RECORD;

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        let mut facts = observe(ledger)?;
        let Some(settings) = &self.settings else { return plan::plan_undo(&facts) };
        if self.permissions.delete_boot_swap {
            facts.in_fstab.clear();
        }
        let wanted = settings.path.as_deref().map(wanted_file).transpose()?;
        let trusted = |path: &Path| {
            users::require_trusted(&std::path::absolute(path)?, self.permissions.trust_shared_folders)
        };
        let bases = match &wanted {
            Some(file) => vec![(file.clone(), host::disk_of(file)?)],
            None => host::disks()?
                .into_iter()
                .filter(|disk| disk.is_root() || (disk.is_spare() && trusted(&disk.mount).is_ok()))
                .map(|disk| (disk.mount.join(FILE_NAME), disk))
                .collect(),
        };
        facts.places =
            bases.into_iter().map(|(base, disk)| (unused_name(&base, &facts.record), disk)).collect();
        let elsewhere = |file: &&PathBuf| {
            wanted.as_ref().is_some_and(|wanted| **file != *wanted && file.with_extension("") != *wanted)
        };
        facts.misplaced = facts.record.files.iter().filter(elsewhere).cloned().collect();

        let plan = plan::plan(settings, &facts);
        if !matches!(&plan, Ok(plan) if plan.steps.is_empty()) {
            refuse_in_container(settings)?;
        }
        let plan = plan?;
        let known = |file: &PathBuf| {
            facts.record.files.contains(file)
                || facts.record.replaced.iter().any(|area| area.path == *file)
                || facts.areas.iter().any(|area| area.path == *file)
        };
        if !plan.steps.iter().any(|step| matches!(step, Step::Create { .. })) {
            return Ok(plan);
        }
        settings.path.as_deref().map_or(Ok(()), trusted)?;
        if let Some(file) = wanted.filter(|file| file.symlink_metadata().is_ok() && !known(file)) {
            refuse!(
                "cannot create swap at {}: something that is not buildprep's is there; remove it, or name another path",
                file.display()
            );
        }
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let mut record = |change: &dyn Fn(&mut Record)| ledger.update(Self::NAME, change);
        match step {
            Step::Create { path, size } => {
                record(&|record| record.files.push(path.clone()))?;
                let created = file::create(path, *size, header::OUR_LABEL, None);
                if created.is_err() {
                    record(&|record| record.files.retain(|file| file != path))?;
                }
                created
            }
            Step::Activate { path } => file::activate(path, None),
            Step::Remove { path } => {
                if file::open(path)?.is_some_and(|file| header::is_ours(&file)) {
                    turn_off(path)?;
                    file::delete(path)?;
                    checkpoint();
                }
                record(&|record| record.files.retain(|file| file != path))
            }
            Step::Replace(area) => {
                let note = |record: &mut Record, area: Replaced| {
                    record.replaced.retain(|other| other.path != area.path);
                    record.replaced.push(area);
                };
                record(&|record| note(record, area.clone()))?;
                turn_off(&area.path)?;
                if area.deleting && file::open(&area.path)?.is_some_and(|file| header::is_current(&file)) {
                    file::delete(&area.path)?;
                    checkpoint();
                }
                record(&|record| note(record, Replaced { deleting: false, ..area.clone() }))
            }
            Step::Restore(area) => {
                restore(area)?;
                record(&|record| record.replaced.retain(|other| other.path != area.path))
            }
        }
    }
}

/// Returns the swap file that `--path` means, spelled as /proc/swaps will spell it.
fn wanted_file(path: &Path) -> Result<PathBuf> {
    let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    files::resolved(&if is_folder { path.join(FILE_NAME) } else { path.into() })
}

fn unused_name(base: &Path, record: &Record) -> PathBuf {
    let numbered = (2..).map(|number| base.with_added_extension(number.to_string()));
    let is_free = |path: &PathBuf| {
        path.symlink_metadata().is_err() && record.replaced.iter().all(|area| area.path != *path)
    };
    [base.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

fn restore(area: &Replaced) -> Result<()> {
    // Negative priorities are the kernel's own numbering, and cannot be asked for.
    let priority = area.priority.and_then(|priority| u16::try_from(priority).ok());
    match area.path.symlink_metadata() {
        _ if active(&area.path)?.is_some() => Ok(()),
        Ok(found) if found.file_type().is_block_device() => file::swapon(&area.path, priority),
        Ok(_) => file::activate(&area.path, priority),
        Err(_) if area.path.starts_with("/dev") => bail!("the device is gone"),
        Err(_) => file::create(&area.path, area.size_bytes, "", priority),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_its_record_from_a_version_1_ledger() {
        let record: super::Record = crate::testing::ledger_v1().get("swap").unwrap();
        assert_eq!((record.files.len(), record.replaced[0].priority), (1, Some(-2)));
    }
}
