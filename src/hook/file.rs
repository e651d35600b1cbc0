//! The hook's file. It outlasts the run, since a daemon that the build starts goes on loading it.

use super::WRAPPER_WORD;
use crate::{
    host::{self, caller, files, processes},
    text::join,
};
use anyhow::{Result, bail, ensure};
use std::{
    fs,
    path::{self, Path, PathBuf},
    process::Command,
};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const WATCHING_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watching-hook.so"));
/// The hook knows itself, and the hooks of other releases, by this.
pub(super) const FILE_PREFIX: &str = "buildprep-hook-";
pub const HOOK_IN_A_CONTAINER: &str = "buildprep-hook-plain.so";
pub const WATCHER_IN_A_CONTAINER: &str = "buildprep-hook-watching.so";
const SHARED_FOLDERS: [&str; 3] = ["/var/tmp", "/tmp", "/dev/shm"];

/// Returns the hook's path, in the first place from which a process really loads it.
pub fn install(lasting_folder: Option<&Path>) -> Result<PathBuf> {
    let mut failures = Vec::new();
    let own = lasting_folder.map(|folder| Ok(folder.join("hooks")));
    let shared =
        SHARED_FOLDERS.iter().map(PathBuf::from).chain([caller::temp_folder()]).map(private_folder_in);
    for folder in own.into_iter().chain(shared) {
        match folder.and_then(|folder| install_in(&folder)) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    bail!(
        "the hook loads from no folder ({}); set XDG_CACHE_HOME to one from which programs can run",
        join(failures, "; ")
    )
}

/// Whoever could replace the file could run code as this user.
pub fn private_folder_in(shared: PathBuf) -> Result<PathBuf> {
    let folder = shared.join(format!("buildprep-hooks-{}", nix::unistd::geteuid()));
    let _ = host::make_private_folder(&folder);
    ensure!(
        host::is_private_folder(&folder) && host::others_cannot_rename_in(&shared),
        "there is no private {}",
        folder.display()
    );
    Ok(folder)
}

/// Puts the hook that watches a compile beside the installed one, and returns its path.
pub fn install_watcher(hook: &Path) -> Result<PathBuf> {
    write_in(hook.parent().expect("it is in a folder"), WATCHING_LIBRARY)
}

pub fn write_for_a_container(folder: &Path) -> Result<()> {
    files::write_for(files::Readers::Everyone, &folder.join(HOOK_IN_A_CONTAINER), LIBRARY)?;
    files::write_for(files::Readers::Everyone, &folder.join(WATCHER_IN_A_CONTAINER), WATCHING_LIBRARY)
}

fn write_in(folder: &Path, library: &[u8]) -> Result<PathBuf> {
    let path = folder.join(format!("{FILE_PREFIX}{}.so", &blake3::hash(library).to_hex()[..16]));
    if !fs::read(&path).is_ok_and(|there| there == library) {
        files::write_for(files::Readers::Everyone, &path, library)?;
    }
    Ok(path)
}

fn install_in(folder: &Path) -> Result<PathBuf> {
    let folder = path::absolute(folder)?;
    let can_be_named = folder.to_str().is_some_and(|text| !text.contains([' ', ':', '$']));
    ensure!(can_be_named, "LD_PRELOAD cannot name {}", folder.display());
    let path = write_in(&folder, LIBRARY)?;
    let trial = Command::new(processes::own_program()).arg(WRAPPER_WORD).env("LD_PRELOAD", &path).output()?;
    ensure!(trial.status.success(), "it does not load from {}", folder.display());
    Ok(path)
}

/// Whether this process has the hook. A file on a `noexec` mount is never mapped to be run.
pub fn is_loaded() -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().any(|line| line.contains(FILE_PREFIX) && line.contains(" r-xp "))
}
