//! Runs dpkg, under apt's lock.

use super::database::{Database, Package};
use crate::{
    host::command,
    reclaim::system::System,
    tree::{self, Found},
};
use anyhow::{Context, Result, bail};
use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
};
use std::{
    collections::BTreeSet,
    fs::File,
    path::PathBuf,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

/// unattended-upgrades, which holds the lock after boot, is normally done well within this.
const LOCK_PATIENCE: Duration = Duration::from_secs(600);

/// Takes the lock that apt takes, waiting for whoever has it.
pub fn lock(system: &System) -> Result<File> {
    let path = system.root.join("var/lib/dpkg/lock-frontend");
    let mut options = File::options();
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o640);
    let file = options
        .create(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    let started = Instant::now();
    let mut announced = false;
    while let Err(error) = fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        if !matches!(error, Errno::AGAIN | Errno::ACCESS) {
            return Err(error).with_context(|| format!("cannot lock {}", path.display()));
        }
        if started.elapsed() > LOCK_PATIENCE {
            bail!(
                "another package manager has held {} for 10 minutes; let it finish, and rerun",
                path.display()
            );
        }
        if !std::mem::replace(&mut announced, true) {
            tracing::info!("waiting for another package manager to finish");
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(file)
}

/// Removes the packages in one call of dpkg. The caller must hold the lock that `lock` returns.
pub fn remove(system: &System, packages: &[Package], skip_flushes: bool) -> Result<()> {
    let mut dpkg = command::system("dpkg")?;
    dpkg.env("DPKG_FRONTEND_LOCKED", "1").env("DEBIAN_FRONTEND", "noninteractive");
    if system.is_foreign {
        dpkg.arg("--root").arg(&system.root).args(["--force-not-root", "--log=/dev/null"]);
    }
    if skip_flushes {
        dpkg.arg("--force-unsafe-io");
    }
    dpkg.args(["--remove", "--"]).args(packages.iter().map(Package::full_name));
    thread::scope(|scope| {
        // dpkg reads one entry at a time. Looking at them in parallel puts them in the cache first.
        let read_ahead = || own_trees(system, packages).and_then(|trees| tree::measure(&trees));
        let _ = thread::Builder::new().spawn_scoped(scope, read_ahead);
        command::capture(&mut dpkg, None).map(drop)
    })
}

/// The topmost files and folders that belong to these packages and to no other.
fn own_trees(system: &System, packages: &[Package]) -> Result<Vec<PathBuf>> {
    let names: BTreeSet<String> = packages.iter().map(Package::full_name).collect();
    let mut others = Database::read(system)?.packages;
    others.retain(|package| !names.contains(&package.full_name()));

    let paths = Mutex::new(BTreeSet::new());
    tree::each_at_once(packages, |package| {
        let files = package.files(system);
        paths.lock().unwrap().extend(files);
    });
    tree::each_at_once(&others, |package| {
        let files = package.files(system);
        let mut paths = paths.lock().unwrap();
        for file in files {
            paths.remove(&file);
        }
    });
    let paths = paths.into_inner().unwrap();
    let is_top = |path: &&PathBuf| {
        path.parent().is_some_and(|parent| !paths.contains(parent))
            && matches!(tree::find(path), Ok(Found::Folder | Found::Leaf))
    };
    Ok(paths.iter().filter(is_top).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    #[test]
    fn shared_folders_are_not_read_ahead() {
        let stanza = |name| format!("Package: {name}\nStatus: install ok installed\nArchitecture: all\n\n");
        let root = folder_with(&[
            ("var/lib/dpkg/status", &(stanza("goes") + &stanza("stays"))),
            ("var/lib/dpkg/info/goes.list", "/.\n/usr\n/usr/tool\n/usr/own\n/usr/own/file\n/usr/missing\n"),
            ("var/lib/dpkg/info/stays.list", "/.\n/usr\n/usr/other\n"),
            ("usr/tool", ""),
            ("usr/own/file", ""),
        ]);
        let system = System::at(Some(root.path())).unwrap();
        let goes = &Database::read(&system).unwrap().packages[..1];
        assert_eq!(
            own_trees(&system, goes).unwrap(),
            ["usr/own", "usr/tool"].map(|path| system.root.join(path))
        );
    }
}
