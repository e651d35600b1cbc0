//! The systemd units that keep a move in force across reboots.
//!
//! A bind mount leaves Docker's settings as they are, and moves containerd's root the same way.

use super::plan::{Folder, Record};
use crate::{
    converge::checkpoint,
    failure::refuse,
    host::{
        self,
        command::run_system,
        files,
        systemd::{self, path_value},
    },
    units::MIB,
};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;

pub fn is_installed(folder: &Folder) -> Result<bool> {
    let unit = files::read_text(&systemd::unit_file(&systemd::mount_unit_name(&folder.path)?), MIB)?;
    let ours = format!("What={}\n", path_value(&folder.home)?);
    Ok(unit.is_some_and(|text| text.contains(&ours)))
}

/// Refuses a move whose units would replace a file of somebody else's, or override their mount at that path.
pub fn check_names_are_free(record: &Record, name: &str) -> Result<()> {
    for folder in &record.folders {
        let unit = systemd::mount_unit_name(&folder.path)?;
        systemd::require_own(&systemd::unit_file(&unit), "replace")?;
        let defined_in = systemd::property(&unit, "FragmentPath")?;
        if systemd::is_foreign(defined_in.as_ref())? {
            refuse!(
                "cannot move {}: /etc/fstab or {defined_in} mounts something else there; remove that entry first",
                folder.path.display()
            );
        }
    }
    record.services.iter().try_for_each(|service| systemd::require_own(&guard_file(service, name), "replace"))
}

/// `provider` is the service, if any, that makes the home's filesystem.
pub fn mount(folder: &Folder, provider: Option<&str>) -> Result<()> {
    let path = path_value(&folder.path)?;
    let home = path_value(&folder.home)?;
    if !host::mount_points()?.contains(&folder.path) {
        if !folder.path.exists() {
            files::make_parent(&folder.path)?;
            // While the disk is away, nobody can fill the empty folder by mistake.
            host::make_private_folder(&folder.path)?;
        }
        ensure!(
            folder.path.read_dir()?.next().is_none(),
            "something new is in {path}; move it out, and rerun"
        );
    }
    let needs = provider.map_or(format!("RequiresMountsFor=\"{home}\""), |service| {
        format!("Requires={service}\nAfter={service}")
    });
    let unit = systemd::mount_unit_name(&folder.path)?;
    systemd::install(
        &unit,
        &format!(
            "[Unit]\nDescription={path}, moved by buildprep\n{needs}\nAssertPathIsDirectory={home}\n\n\
             [Mount]\nWhat={home}\nWhere={path}\nType=none\nOptions=bind,nofail\n"
        ),
    )?;
    checkpoint();
    systemd::control(&["start", "--", &unit]).map(drop)
}

pub fn unmount(folder: &Folder) -> Result<()> {
    systemd::uninstall(&systemd::mount_unit_name(&folder.path)?)?;
    checkpoint();
    if host::mount_points()?.contains(&folder.path) {
        run_system("umount", [&folder.path]).context("stop whatever uses it, and rerun")?;
    }
    Ok(())
}

fn guard_file(service: &str, name: &str) -> PathBuf {
    systemd::unit_file(&format!("{service}.d/buildprep-{}.conf", name.replace(' ', "-")))
}

/// Makes the services wait for the mounts, and fail rather than start on an empty folder.
pub fn guard(record: &Record, name: &str) -> Result<()> {
    let mut text = "[Unit]\n".to_owned();
    for folder in &record.folders {
        let path = path_value(&folder.path)?;
        text += &format!("RequiresMountsFor=\"{path}\"\nAssertPathIsMountPoint={path}\n");
    }
    let mut changed = false;
    for service in &record.services {
        changed |= systemd::write(&guard_file(service, name), &text)?;
    }
    // An interrupted run may have written these files without reloading systemd.
    if changed || record.stopped.is_some() { systemd::reload() } else { Ok(()) }
}

pub fn unguard(record: &Record, name: &str) -> Result<()> {
    for file in record.services.iter().map(|service| guard_file(service, name)) {
        if !systemd::is_foreign(&file)? {
            files::remove_if_present(&file)?;
        }
        let _ = file.parent().map(std::fs::remove_dir);
    }
    systemd::reload()
}
