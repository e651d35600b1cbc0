//! Talks to systemd and writes its unit files.

use crate::{failure::refuse, host::command::run_system};
use anyhow::Result;
use std::path::{Path, PathBuf};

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
    Ok(control(&["show", "--value", "--property", name, unit])?.trim().to_owned())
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
