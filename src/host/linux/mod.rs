pub mod cgroup;
pub mod limits;
mod memory;
pub mod mounts;
pub mod proc;
pub mod processes;
pub mod sys;
pub mod systemd;
pub mod temporary_disks;
pub mod users;

pub use memory::{
    MemoryGauge, commit_left, cpu, cpus_of, host_available_memory, machine_memory, memory, online_cpus,
    swap_areas,
};
pub use mounts::{disk_of, disks, local_mount_points, mount_points, space};
pub use users::is_root;

use std::{
    fs,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

pub fn config_file() -> PathBuf {
    "/etc/buildprep.toml".into()
}

/// Holds the ledger.
pub fn state_folder() -> PathBuf {
    "/var/lib/buildprep".into()
}

/// Holds locks and progress. It is in memory, so it still works when the disk is full.
pub fn runtime_folder() -> PathBuf {
    "/run/buildprep".into()
}

pub fn system_root() -> PathBuf {
    "/".into()
}

pub fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub fn only_admin_can_write(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| {
        file.uid() == 0 && file.mode() & 0o002 == 0 && (file.gid() == 0 || file.mode() & 0o020 == 0)
    })
}

pub fn make_private_folder(path: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// A real folder that only root, or only this user, can put things in.
pub fn is_private_folder(path: &Path) -> bool {
    let owners = [0, nix::unistd::geteuid().as_raw()];
    fs::symlink_metadata(path)
        .is_ok_and(|found| found.is_dir() && owners.contains(&found.uid()) && found.mode() & 0o077 == 0)
}

/// Whether other users are unable to rename what root, or this user, has in the folder.
pub fn others_cannot_rename_in(folder: &Path) -> bool {
    let owners = [0, nix::unistd::geteuid().as_raw()];
    fs::metadata(folder).is_ok_and(|found| {
        owners.contains(&found.uid()) && (found.mode() & 0o022 == 0 || found.mode() & 0o1000 != 0)
    })
}

/// Names the container runtime around this process.
pub fn container() -> Option<String> {
    let named = |path| fs::read_to_string(path).ok().map(|name| name.trim().to_owned());
    let exists = |path, name: &str| Path::new(path).exists().then(|| name.to_owned());
    let root_is_overlay =
        || mounts::all().ok()?.iter().rfind(|m| m.point == Path::new("/")).map(|m| m.filesystem == "overlay");
    std::env::var_os("KUBERNETES_SERVICE_HOST")
        .map(|_| "kubernetes".to_owned())
        .or_else(|| exists("/.dockerenv", "docker"))
        .or_else(|| exists("/run/.containerenv", "podman"))
        // systemd counts WSL as a container, yet it has a kernel, and so swap, of its own.
        .or_else(|| named("/run/systemd/container").filter(|name| name != "wsl"))
        // A BuildKit step leaves no marker file.
        .or_else(|| (!systemd::is_running() && root_is_overlay()?).then(|| "unknown".to_owned()))
}
