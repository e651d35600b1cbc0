//! Takes the steps of a move, and takes them back when one fails.

use super::{
    checks, daemon, mount_units,
    plan::{Folder, Phase, Record, Seen, Step},
    relocation::{Relocation, observe},
};
use crate::{
    converge::{Ledger, checkpoint},
    host::{self, files::absent_is_none, progress, users},
    text::join,
    tree::{self, Found, Usage},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

impl Relocation {
    /// Takes one step. If a step towards the new disk fails, the move is rolled back where that is safe.
    pub fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        self.take_or_roll_back(step, ledger).map_err(|error| match self.verify() {
            Ok(()) => error,
            Err(also) => anyhow!("{error:#}; {also:#}"),
        })
    }

    /// Fails if a container stayed down. That waits until the end, since the data is whole and moving it
    /// back would only stop the other containers again.
    pub fn verify(&self) -> Result<()> {
        ensure!(
            self.failed_restarts.is_empty(),
            "{}; mend that, and run `docker start`",
            join(&self.failed_restarts, "; ")
        );
        Ok(())
    }

    fn take_or_roll_back(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let Err(error) = self.take(step, ledger) else { return Ok(()) };
        let record: Record = ledger.get(self.name)?;
        // An original that an earlier run set aside may by now be older than the copy on the new disk.
        let is_intact = |seen: &Seen| {
            seen.folder.phase == Phase::Moving
                && (!seen.lives_at_home() || self.copied.contains_key(&seen.folder.path))
        };
        let is_live = matches!(step, Step::DropOld(_));
        if record.folders.is_empty() || is_live || !observe(&record)?.iter().all(is_intact) {
            // Where nothing was switched yet, Docker can go on as it was.
            if matches!(step, Step::CopyBack(_)) {
                let _ = self.start_docker(ledger);
            }
            return Err(error);
        }
        match self.abandon(ledger) {
            Ok(()) => Err(anyhow!("{error:#}; everything was put back")),
            Err(second) => {
                Err(anyhow!("{error:#}; nor could it be put back: {second:#}; run `buildprep undo`"))
            }
        }
    }

    /// Goes back to the originals without copying anything.
    pub fn abandon(&mut self, ledger: &mut Ledger) -> Result<()> {
        let record: Record = ledger.get(self.name)?;
        if let Some(stopped) = &record.stopped
            && observe(&record)?.iter().any(|seen| seen.has_aside)
        {
            stopped.stop_units()?;
        }
        self.copied.clear();
        let returns = record.folders.iter().cloned().map(Step::PutBack);
        let rest = [Step::Release { starts_docker: true }, Step::DropStore(record.store.clone())];
        returns.chain(rest).try_for_each(|step| self.take(&step, ledger))
    }

    fn take(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let record: Record = ledger.get(self.name)?;
        match step {
            Step::Begin(proposed) => {
                make_homes(proposed)?;
                ledger.update(self.name, |record| *record = proposed.clone())
            }
            Step::StopDocker => {
                self.refuse_if_busy()?;
                let containerd = record.services.iter().any(|service| service == daemon::CONTAINERD);
                record.stopped.unwrap_or_default().stop(containerd, |stopped| {
                    ledger.update(self.name, |record: &mut Record| record.stopped = Some(stopped.clone()))
                })
            }
            Step::Copy(folder) => self.copy(&folder.path, &folder.home),
            Step::SetAside(folder) => {
                mount_units::guard(&record, self.name)?;
                checkpoint();
                self.check_unchanged(&folder.path)?;
                rename_durably(&folder.path, &folder.aside())
            }
            Step::Mount(folder) => {
                checks::home_is_there(folder)?;
                mount_units::guard(&record, self.name)?;
                mount_units::mount(folder, self.provider)
            }
            Step::StartDocker => self.start_moved_docker(&record, ledger),
            Step::DropOld(folder) => {
                ensure!(is_same_folder(&folder.path, &folder.home)?, "the new copy is not mounted");
                if !self.is_unchanged(&folder.path, &folder.aside())? {
                    let kept = self.keep_aside(folder, ledger)?;
                    bail!(
                        "something wrote to it after it was copied; take what you need from {}, and delete that",
                        kept.display()
                    );
                }
                self.set_phase(folder, Phase::Moved, ledger)?;
                remove(&folder.aside())
            }
            Step::CopyBack(folder) => {
                checks::home_is_there(folder)?;
                self.set_phase(folder, Phase::Moved, ledger)?;
                remove(&folder.aside())?;
                host::make_private_folder(&folder.aside())?;
                self.copy(&folder.home, &folder.aside()).inspect_err(|_| drop(remove(&folder.aside())))
            }
            Step::PutBack(folder) => self.put_back(folder, ledger),
            Step::Release { .. } => {
                mount_units::unguard(&record, self.name)?;
                let missing = self.start_docker(ledger)?;
                ensure!(
                    missing.is_empty(),
                    "{}; the other copy is still in {}, and a second `buildprep undo` removes it",
                    lacks(&missing),
                    record.store.display()
                );
                Ok(())
            }
            Step::DropStore(store) => {
                record.folders.iter().try_for_each(|folder| remove(&folder.home))?;
                let _ = fs::remove_dir(store);
                ledger.update(self.name, |record| *record = Record::default())
            }
        }
    }

    fn set_phase(&self, folder: &Folder, phase: Phase, ledger: &mut Ledger) -> Result<()> {
        ledger.update(self.name, |record: &mut Record| {
            for own in record.folders.iter_mut().filter(|own| own.path == folder.path) {
                own.phase = phase;
            }
        })
    }

    fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        ensure!(!is_same_folder(from, to)?, "one is mounted on the other; unmount it, and rerun");
        let source = tree::open_folder(from)?;
        let target = tree::open_folder(to)?;
        tree::empty(&target, to)?;
        let usage = tree::measure_inside(from)?;
        progress::show("copying", progress::Unit::Bytes(usage.bytes), |done| {
            tree::copy(&source, &target, from, done)
        })?;
        rustix::fs::syncfs(&target).context("cannot flush the copy to its disk")?;
        self.copied.insert(from.into(), usage);
        Ok(())
    }

    /// Whether the tree at `place` still matches what this run copied from `source`. True if it copied
    /// nothing from there.
    fn is_unchanged(&self, source: &Path, place: &Path) -> Result<bool> {
        let unchanged = |before: &Usage| Ok(tree::measure_inside(place)?.is_same_tree(before));
        self.copied.get(source).map_or(Ok(true), unchanged)
    }

    /// Finishes a folder's move, and leaves its old copy to the user.
    fn keep_aside(&self, folder: &Folder, ledger: &mut Ledger) -> Result<PathBuf> {
        let kept = folder.path.with_added_extension(format!("buildprep-kept-{}", host::now()));
        self.set_phase(folder, Phase::Moved, ledger)?;
        rename_durably(&folder.aside(), &kept).map(|()| kept)
    }

    fn check_unchanged(&self, source: &Path) -> Result<()> {
        if !self.is_unchanged(source, source)? {
            bail!("{} changed while it was copied; stop whatever writes there, and rerun", source.display());
        }
        Ok(())
    }

    fn put_back(&self, folder: &Folder, ledger: &mut Ledger) -> Result<()> {
        if let Err(error) = mount_units::unmount(folder).and_then(|()| self.check_unchanged(&folder.home)) {
            return mount_units::mount(folder, self.provider).and(Err(error));
        }
        self.set_phase(folder, Phase::Returned, ledger)?;
        if tree::find(&folder.aside())? == Found::Nothing {
            return Ok(());
        }
        absent_is_none(fs::remove_dir(&folder.path)).context("something new is there; move it out")?;
        checkpoint();
        rename_durably(&folder.aside(), &folder.path)
    }

    /// Returns what Docker no longer has.
    fn start_docker(&mut self, ledger: &mut Ledger) -> Result<Vec<String>> {
        let Some(stopped) = ledger.get::<Record>(self.name)?.stopped else { return Ok(Vec::new()) };
        let missing = stopped.start()?;
        self.failed_restarts.extend(stopped.restart_containers()?);
        ledger.update(self.name, |record: &mut Record| record.stopped = None)?;
        Ok(missing)
    }

    fn start_moved_docker(&mut self, record: &Record, ledger: &mut Ledger) -> Result<()> {
        let missing = record.stopped.as_ref().map_or(Ok(Vec::new()), daemon::Stopped::start)?;
        if missing.is_empty() {
            return self.start_docker(ledger).map(drop);
        }
        if record.folders.iter().all(|folder| self.copied.contains_key(&folder.path)) {
            bail!("{}", lacks(&missing));
        }
        // Docker may have run since an interrupted move, so neither copy can be given up.
        let mut kept = Vec::new();
        for folder in record.folders.iter().filter(|folder| folder.aside().exists()) {
            kept.push(self.keep_aside(folder, ledger)?);
        }
        self.start_docker(ledger)?;
        let kept = join(kept.iter().map(|path| path.display()), " and ");
        bail!("{}; if that is as it should be, delete the old data in {kept}", lacks(&missing))
    }
}

fn is_same_folder(a: &Path, b: &Path) -> Result<bool> {
    let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino()));
    Ok(identity(a)? == identity(b)?)
}

fn lacks(missing: &[String]) -> String {
    format!("Docker no longer lists {}", join(missing.iter().take(3), ", "))
}

/// Creates each folder's home. This happens before the move is recorded, so a recorded home that is missing
/// always means a missing disk.
fn make_homes(record: &Record) -> Result<()> {
    if tree::find(&record.store)? == Found::Nothing {
        host::files::make_parent(&record.store)?;
        host::make_private_folder(&record.store)?;
    }
    ensure!(host::is_private_folder(&record.store), "it is not a folder that only root can enter");
    for folder in &record.folders {
        fs::create_dir_all(&folder.home)?;
        if folder.phase == Phase::Moved {
            let (user, group) = users::calling_ids();
            std::os::unix::fs::lchown(&folder.home, Some(user), Some(group))?;
            fs::set_permissions(&folder.home, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(rustix::fs::syncfs(tree::open_folder(&record.store)?)?)
}

fn rename_durably(from: &Path, to: &Path) -> Result<()> {
    tree::rename(from, to)?;
    Ok(rustix::fs::fsync(tree::open_parent(to)?.0)?)
}

fn remove(path: &Path) -> Result<()> {
    if tree::find(path)? == Found::Nothing {
        return Ok(());
    }
    progress::show("removing", progress::Unit::Entries, |done| tree::remove(&[path.into()], done, &0.into()))
}
