//! Talks to systemd and writes its unit files.

use crate::{
    failure::refuse,
    host::{Disk, command::run_system, files},
};
use anyhow::Result;
use std::path::{Path, PathBuf};

const MARK: &str = "# Written by buildprep";

pub fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub fn unit_file(name: &str) -> PathBuf {
    Path::new("/etc/systemd/system").join(name)
}

pub fn control(arguments: &[&str]) -> Result<String> {
    run_system("systemctl", arguments)
}

pub fn property(unit: &str, name: &str) -> Result<String> {
    Ok(control(&["show", "--value", "--property", name, "--", unit])?.trim().to_owned())
}

pub fn exists(unit: &str) -> Result<bool> {
    Ok(property(unit, "LoadState")? == "loaded")
}

pub fn is_active(unit: &str) -> Result<bool> {
    Ok(["active", "activating", "reloading"].contains(&property(unit, "ActiveState")?.as_str()))
}

/// Starts or stops that unit and no other. A runner's service may depend on Docker's, and at
/// boot Docker's waits for buildprep's.
pub fn control_without_dependencies(verb: &str, unit: &str) -> Result<()> {
    control(&[verb, "--job-mode=ignore-dependencies", "--", unit]).map(drop)
}

pub fn reload() -> Result<()> {
    control(&["daemon-reload"]).map(drop)
}

/// Whether something that buildprep did not write is at this path. That includes the link that masks a unit.
pub fn is_foreign(file: &Path) -> Result<bool> {
    files::is_foreign(file, MARK)
}

pub fn require_own(file: &Path, verb: &str) -> Result<()> {
    if is_foreign(file)? {
        refuse!("cannot {verb} {}: buildprep did not write it; move it away, and rerun", file.display());
    }
    Ok(())
}

/// Returns whether the file had to change.
pub fn write(file: &Path, text: &str) -> Result<bool> {
    require_own(file, "replace")?;
    let text = format!("{MARK}; `buildprep undo` removes it.\n{text}");
    let differs = !std::fs::read(file).is_ok_and(|present| present == text.as_bytes());
    if differs {
        files::write_durably(file, &text)?;
    }
    Ok(differs)
}

fn boot_link(unit: &str) -> PathBuf {
    unit_file("local-fs.target.wants").join(unit)
}

/// Writes a unit that starts with the local disks at each boot.
pub fn install(unit: &str, text: &str) -> Result<()> {
    write(&unit_file(unit), text)?;
    let link = boot_link(unit);
    if !link.is_symlink() {
        let folder = files::make_parent(&link)?;
        std::os::unix::fs::symlink(unit_file(unit), &link)?;
        std::fs::File::open(folder)?.sync_all()?;
    }
    reload()
}

pub fn uninstall(unit: &str) -> Result<()> {
    require_own(&unit_file(unit), "remove")?;
    // The unit's file is what shows that it is installed, so it goes first.
    [unit_file(unit), boot_link(unit)].iter().try_for_each(|file| files::remove_if_present(file))?;
    std::fs::File::open(unit_file(""))?.sync_all()?;
    reload()
}

pub fn mounts_at_boot(disk: &Disk) -> Result<bool> {
    Ok(disk.is_root() || !property(&mount_unit_name(&disk.mount)?, "FragmentPath")?.is_empty())
}

/// Returns a warning if the disk was mounted by hand, and so will not be mounted at boot.
pub fn warning_if_mounted_by_hand(disk: &Disk, consequence: &str) -> Result<Option<String>> {
    Ok((!mounts_at_boot(disk)?).then(|| {
        format!(
            "{} is not in /etc/fstab; after a reboot {consequence} until it is mounted",
            disk.mount.display()
        )
    }))
}

pub fn mount_unit_name(path: &Path) -> Result<String> {
    let arguments = ["--path".as_ref(), "--suffix=mount".as_ref(), path.as_os_str()];
    Ok(run_system("systemd-escape", arguments)?.trim().to_owned())
}

/// A path as a unit file's value. Each setting has its own quoting rules, so the few characters
/// that any of them treats specially are refused. Lists still need double quotes around it.
pub fn path_value(path: &Path) -> Result<&str> {
    let special = |c: char| c.is_control() || "\"'\\%$".contains(c);
    match path.to_str().filter(|text| !text.contains(special) && text.trim() == *text) {
        Some(text) => Ok(text),
        None => refuse!(
            "{} cannot be named in a systemd unit; choose a path without quotes, \\, % or $",
            path.display()
        ),
    }
}

#[cfg(test)]
#[test]
fn an_administrators_unit_or_mask_is_never_replaced() {
    let folder = crate::testing::folder_with(&[("theirs", "[Mount]\nWhat=/dev/sdb\n")]);
    let [ours, theirs, masked] = ["ours", "theirs", "masked"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("nowhere", &masked).unwrap();
    assert_eq!(["a", "a", "b"].map(|text| write(&ours, text).unwrap()), [true, false, true]);
    assert!(write(&theirs, "a").is_err() && write(&masked, "a").is_err());
    assert!(masked.is_symlink() && std::fs::read_to_string(theirs).unwrap().contains("/dev/sdb"));
}
