//! Observes a move, and checks and plans what is left of it.

use super::{
    checks, daemon, mount_units, movable,
    plan::{self, Folder, Phase, Record, Seen, Step},
};
use crate::{
    converge::{Change, Ledger, permissions::Permissions},
    docker::{layout::Layout, settings::DockerSettings},
    failure::refuse,
    host,
    tree::{self, Found, Usage},
};
use anyhow::Result;
use std::{
    cell::Cell,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub struct Relocation {
    /// Its record's name in the ledger.
    pub(super) name: &'static str,
    /// The service, if any, that makes the store's filesystem.
    pub(super) provider: Option<&'static str>,
    settings: DockerSettings,
    pub permissions: Permissions,
    /// The containers that are running were started only because this run woke Docker.
    woke_docker: Cell<bool>,
    /// What each folder held when this run copied it.
    pub(super) copied: BTreeMap<PathBuf, Usage>,
    /// Why containers that this run was to start again are still stopped.
    pub(super) failed_restarts: Vec<String>,
}

impl Relocation {
    pub fn new(
        name: &'static str,
        provider: Option<&'static str>,
        settings: DockerSettings,
        permissions: Permissions,
    ) -> Self {
        Self {
            name,
            provider,
            settings,
            permissions,
            woke_docker: false.into(),
            copied: BTreeMap::new(),
            failed_restarts: Vec::new(),
        }
    }

    pub fn record(&self, ledger: &Ledger) -> Result<Option<Record>> {
        Ok(Some(ledger.get::<Record>(self.name)?).filter(|record| !record.folders.is_empty()))
    }

    /// Returns where Docker keeps its data, or `None` if there is no Docker. At boot, it starts Docker first.
    pub fn docker_layout(&self) -> Result<Option<Layout>> {
        if self.settings.before_docker && daemon::wake()? {
            self.woke_docker.set(true);
        }
        movable::layout()
    }

    /// The record of a move that has not begun, once nothing is found to forbid it.
    pub fn propose(&self, paths: &[PathBuf], store: &Path, docker: Option<&Layout>) -> Result<Record> {
        let mut record = Record { store: store.into(), ..Record::default() };
        if let Some(layout) = docker {
            movable::check(layout)?;
            record.services.push(daemon::DOCKER.into());
        }
        let holds = |path: &Path, root: Option<&PathBuf>| root.is_some_and(|root| root.starts_with(path));
        for path in paths {
            let has_containerd = holds(path, docker.and_then(|layout| layout.containerd_root.as_ref()));
            record.services.extend(has_containerd.then(|| daemon::CONTAINERD.into()));
            let name = match holds(path, docker.map(|layout| &layout.root)) {
                true => "docker",
                false if has_containerd => "containerd",
                false => "data",
            };
            let phase = if tree::find(path)? == Found::Nothing { Phase::Moved } else { Phase::Moving };
            let folder = Folder { path: path.clone(), home: store.join(name), phase };
            checks::source(&folder, docker.is_some(), self.permissions.trust_shared_folders)?;
            record.folders.push(folder);
        }
        Ok(record)
    }

    /// `proposed` is for a move that is not in the ledger yet.
    pub fn plan(&self, record: &Record, proposed: bool) -> Result<Vec<Step>> {
        if let Some(folder) = record.folders.iter().find(|folder| folder.phase == Phase::Returned) {
            refuse!("{} is half-way back; finish that with `buildprep undo` first", folder.path.display());
        }
        if proposed {
            mount_units::check_names_are_free(record, self.name)?;
        }
        let begin = proposed.then(|| Step::Begin(record.clone()));
        self.checked(begin.into_iter().chain(plan::forward(record, &observe(record)?)).collect())
    }

    /// `coming` is the space that will be freed on a disk before anything is copied to it.
    pub fn plan_undo(&self, record: &Record, coming: impl Fn(&host::Disk) -> u64) -> Result<Vec<Step>> {
        let seen = observe(record)?;
        let mut needs: BTreeMap<PathBuf, Vec<&Folder>> = BTreeMap::new();
        for Seen { folder, .. } in seen.iter().filter(|seen| seen.lives_at_home()) {
            if record.services.is_empty() {
                checks::idle(&folder.path, |_| true)?;
            }
            needs.entry(host::disk_of(&folder.aside())?.mount).or_default().push(folder);
        }
        for (mount, folders) in needs {
            let needed = checks::bytes_needed(folders.iter().map(|folder| folder.home.as_path()))?;
            let asides: Vec<PathBuf> = folders.iter().map(|folder| folder.aside()).collect();
            let disk = host::disk_of(&mount)?;
            let replaced = tree::measure(&asides)?.bytes;
            checks::room(&disk, coming(&disk) + replaced, needed, "prune or delete some of it, and rerun")?;
        }
        self.checked(plan::backward(record, &seen))
    }

    fn checked(&self, steps: Vec<Step>) -> Result<Vec<Step>> {
        if steps.contains(&Step::StopDocker) {
            self.refuse_if_busy()?;
        }
        Ok(steps)
    }

    pub(super) fn refuse_if_busy(&self) -> Result<()> {
        if self.settings.stop_containers || self.woke_docker.get() {
            daemon::refuse_if_stopping_deletes()
        } else {
            daemon::refuse_if_busy()
        }
    }
}

/// What `status` shows of the move that the ledger holds under `name`.
pub fn changes(name: &str, resource: &'static str, ledger: &Ledger) -> Result<Vec<Change>> {
    let describe = |seen: &Seen| {
        let state = match seen.folder.phase {
            Phase::Returned => "half-way back; finish with `buildprep undo`".into(),
            Phase::Moved if !seen.has_aside => {
                let mounted = if seen.is_mounted { "" } else { ", but not mounted" };
                format!("moved to {}{mounted}", seen.folder.home.display())
            }
            _ => "half moved; run the command again, or `buildprep undo`".into(),
        };
        Change::new(resource, &seen.folder.path, state)
    };
    Ok(observe(&ledger.get(name)?)?.iter().map(describe).collect())
}

pub(super) fn observe(record: &Record) -> Result<Vec<Seen>> {
    let see = |folder: &Folder| {
        let has_aside = tree::find(&folder.aside())? != Found::Nothing;
        let has_unit = mount_units::is_installed(folder)?;
        let is_mounted = has_unit && host::mount_points()?.contains(&folder.path);
        Ok(Seen { folder: folder.clone(), has_aside, has_unit, is_mounted })
    };
    record.folders.iter().map(see).collect()
}
