//! `docker move`: chooses the target, and which of Docker's folders go there.

use super::{
    checks,
    plan::{Record, Step},
    relocation::{self, Relocation},
    targets,
};
use crate::{
    converge::{Change, Ledger, Plan, Resource, permissions::Permissions},
    docker::settings::DockerSettings,
    failure::refuse,
    host::{self, Disk, files, systemd, users},
    units::Size,
};
use anyhow::Result;
use std::path::{Path, PathBuf};

const STORE: &str = "buildprep-docker";

pub struct DockerMove {
    /// The target folder, or `auto`. `None` undoes the move.
    to: Option<PathBuf>,
    relocation: Relocation,
}

impl DockerMove {
    pub fn new(to: Option<PathBuf>, settings: DockerSettings, permissions: Permissions) -> Self {
        Self { to, relocation: Relocation::new(Self::NAME, None, settings, permissions) }
    }

    pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
        relocation::changes(Self::NAME, Self::NAME, ledger)
    }

    fn plan_new(&self, named: Option<PathBuf>) -> Result<Plan<Step>> {
        let Some(layout) = self.relocation.docker_layout()? else {
            return Ok(Plan::nothing("Docker is not running"));
        };
        let present = host::disk_of(layout.layers())?;
        let mut notes = Vec::new();
        let target = if named.is_some() { named } else { self.roomier_than(&present, &mut notes)? };
        let Some(target) = target else {
            let free = Size(present.free_bytes);
            let mount = present.mount.display();
            notes.push(format!("no other disk has more room than the {free} on {mount}"));
            return Ok(Plan { notes, ..Plan::default() });
        };
        let store = target.join(STORE);
        let disk = host::disk_of(&target)?;
        let mut paths = Vec::new();
        for root in layout.roots() {
            paths.extend((host::disk_of(&root)?.mount != disk.mount).then_some(root));
        }
        if paths.is_empty() {
            return Ok(Plan::nothing(format!(
                "{} is on the same filesystem as Docker's data, so a move would gain nothing",
                target.display()
            )));
        }
        checks::fit_for_docker(&target)?;
        users::require_trusted(&store, self.relocation.permissions.trust_shared_folders)?;
        let record = self.relocation.propose(&paths, &store, Some(&layout))?;
        let mut plan = Plan { notes, ..Plan::of(self.relocation.plan(&record, true)?) };
        let needed = checks::bytes_needed(paths.iter().map(PathBuf::as_path))?;
        checks::room(&disk, 0, needed, "run `buildprep docker prune`, or name a larger disk")?;
        plan.notes.extend(systemd::warning_if_mounted_by_hand(&disk, "Docker will not start")?);
        Ok(plan)
    }

    fn plan_rest(&self, record: &Record, named: Option<PathBuf>) -> Result<Plan<Step>> {
        if named.is_some_and(|target| target.join(STORE) != record.store) {
            refuse!(
                "Docker's data is already in {}; to move it elsewhere, run `buildprep undo` first",
                record.store.display()
            );
        }
        record.folders.iter().try_for_each(checks::home_is_there)?;
        self.relocation.plan(record, false).map(Plan::of)
    }

    /// The disk that `auto` stands for. `notes` says why any roomier one was passed over.
    fn roomier_than(&self, present: &Disk, notes: &mut Vec<String>) -> Result<Option<PathBuf>> {
        let mut disks = host::disks()?;
        disks.retain(|disk| {
            disk.is_spare() && disk.mount != present.mount && disk.free_bytes > present.free_bytes
        });
        disks.sort_by_key(|disk| disk.free_bytes);
        for disk in disks.into_iter().rev() {
            match targets::objection_to(&disk, self.relocation.permissions)? {
                Some(objection) => notes.push(format!("{objection}; name it to use it all the same")),
                None => return Ok(Some(disk.mount)),
            }
        }
        Ok(None)
    }
}

impl Resource for DockerMove {
    type Step = Step;
    const NAME: &'static str = "docker move";

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        let is_named = |to: &&Path| !to.as_os_str().eq_ignore_ascii_case("auto");
        let named = self.to.as_deref().filter(is_named).map(files::resolved).transpose()?;
        match (&self.to, self.relocation.record(ledger)?) {
            (Some(_), None) => self.plan_new(named),
            (Some(_), Some(record)) => self.plan_rest(&record, named),
            (None, None) => Ok(Plan::default()),
            (None, Some(record)) => {
                record.folders.iter().try_for_each(checks::home_is_there)?;
                self.relocation.plan_undo(&record, |_| 0).map(Plan::of)
            }
        }
    }

    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        self.relocation.apply(step, ledger)
    }

    fn verify(&self) -> Result<()> {
        self.relocation.verify()
    }
}
