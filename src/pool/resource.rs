//! Plans and takes the steps of `pool`.

use super::{
    plan::{self, Reserves},
    settings::PoolSettings,
    volume::{self, Volume},
};
use crate::{
    converge::{Change, Ledger, Plan, Resource, permissions::Permissions},
    docker::{
        self, DockerSettings,
        relocate::{self, Phase, Record, Relocation, checks, daemon, targets},
    },
    failure::{refuse, usage},
    host::{self, Disk, files, systemd, users},
    reclaim::System,
    text::join,
    tree,
    units::Size,
};
use anyhow::Result;
use std::{
    fmt,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The pool's moved folders have a record of their own in the ledger.
const FOLDERS: &str = "pooled folders";

pub struct Pool {
    /// The wanted pool, or `None` to undo it.
    settings: Option<PoolSettings>,
    relocation: Relocation,
}

pub enum Step {
    Create(Volume),
    Start,
    Move(relocate::Step),
    Own(PathBuf, (u32, u32)),
    Trim,
    /// The images were deleted, so there is nothing to copy back.
    Abandon,
    Remove,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Create(volume) => {
                let share =
                    |image: &plan::Image| format!("{} at {}", Size(image.bytes), image.path.display());
                let shares = join(volume.images.iter().map(share), ", ");
                write!(f, "create a pool of {} ({shares})", Size(volume.bytes()))
            }
            Self::Start => write!(f, "mount the pool"),
            Self::Move(step) => step.fmt(f),
            Self::Own(path, (user, group)) => write!(f, "give {} to {user}:{group}", path.display()),
            Self::Trim => write!(f, "give the pool's free space back to its disks"),
            Self::Abandon => write!(f, "forget the pool, whose images are gone"),
            Self::Remove => write!(f, "remove the pool"),
        }
    }
}

/// The disks that a pool could span.
pub fn disks() -> Result<Vec<Disk>> {
    Ok(host::disks()?.into_iter().filter(Disk::is_spare).collect())
}

impl Pool {
    pub fn new(settings: Option<PoolSettings>, docker: DockerSettings, permissions: Permissions) -> Self {
        Self { settings, relocation: Relocation::new(FOLDERS, Some(volume::SERVICE), docker, permissions) }
    }

    pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
        let volume: Volume = ledger.get(Self::NAME)?;
        let images = volume.images.iter().map(|image| {
            let state =
                if volume::is_in_place(image) { Size(image.bytes).to_string() } else { "missing".into() };
            Change::new(Self::NAME, &image.path, state)
        });
        Ok(images.chain(relocate::changes(FOLDERS, Self::NAME, ledger)?).collect())
    }

    /// Builds the record for moving `path` onto the pool. Docker's root and containerd's must move together,
    /// so naming either takes both.
    fn propose(&self, path: &Path) -> Result<Record> {
        let store = volume::mount_point().join("folders");
        let roots = docker::configured_roots();
        if let Some(root) = roots.iter().find(|root| path.starts_with(root) && path != *root) {
            refuse!("Docker breaks when only part of its data is mounted; pool all of {}", root.display());
        }
        if !roots.iter().any(|root| root == path) && System::at(None)?.guard(path).is_err() {
            refuse!(
                "cannot pool {}: it is a system folder or a whole home; name a folder inside it",
                path.display()
            );
        }
        // A workflow that has taken Docker's folder away will put the content back itself.
        let holds_docker = path.exists() && roots.iter().any(|root| root.starts_with(path));
        let layout = if holds_docker { self.relocation.docker_layout()? } else { None };
        let layout = layout.filter(|layout| layout.roots().iter().any(|root| root.starts_with(path)));
        let others = layout.iter().flat_map(docker::Layout::roots).filter(|root| !root.starts_with(path));
        let paths: Vec<PathBuf> = [path.to_owned()].into_iter().chain(others).collect();
        let mut record = self.relocation.propose(&paths, &store, layout.as_ref())?;
        if !path.exists() && path == roots[0] {
            record.services.push(daemon::DOCKER.into());
        }
        Ok(record)
    }

    /// The disks that a new pool for `path` spans. One that may not last is taken only if an image is named on
    /// it, or the folder is there already.
    fn disks_for(&self, settings: &PoolSettings, path: &Path, notes: &mut Vec<String>) -> Result<Vec<Disk>> {
        let mut chosen = Vec::new();
        for disk in disks()? {
            let is_named =
                is_on(path, &disk) || settings.images.iter().flatten().any(|image| is_on(image, &disk));
            match targets::objection_to(&disk, self.relocation.permissions)? {
                Some(objection) if !is_named => {
                    notes.push(format!("{objection}; --pool-image with a file on it takes it all the same"));
                }
                _ => chosen.push(disk),
            }
        }
        Ok(chosen)
    }

    fn plan_forward(
        &self,
        settings: &PoolSettings,
        mut volume: Volume,
        ledger: &Ledger,
    ) -> Result<Plan<Step>> {
        let Some(path) = &settings.path else { usage!("say where, as in `buildprep pool /build`") };
        let owner = settings.owner.as_deref().map(users::parse_owner).transpose()?;
        let path = files::resolved(path)?;
        let mut plan = Plan::default();
        if volume.images.is_empty() {
            let disks = self.disks_for(settings, &path, &mut plan.notes)?;
            if disks.len() < 2 {
                plan.notes.push("this machine has one disk to use, so there is nothing to join".into());
                return Ok(plan);
            }
            volume = Volume::of(plan::images(&disks, Reserves::of(settings))?);
            let own = host::disk_of(&path)?;
            if volume.images.iter().all(|image| is_on(&image.path, &own)) {
                plan.notes.push("no other disk has space to spare, so there is nothing to join".into());
                return Ok(plan);
            }
            volume::check_tools()?;
            systemd::require_own(&systemd::unit_file(volume::SERVICE), "replace")?;
            for image in &mut volume.images {
                let disk = host::disk_of(&image.path)?;
                if let Some(named) = settings.images.iter().flatten().find(|named| is_on(named, &disk)) {
                    image.path = files::resolved(named)?;
                }
                if image.path.starts_with(&path) {
                    refuse!("{} would be inside its own pool; pool a folder beside it", image.path.display());
                }
                systemd::path_value(&image.path)?;
                users::require_trusted(&image.path, self.relocation.permissions.trust_shared_folders)?;
                if image.path.symlink_metadata().is_ok() {
                    refuse!("{} is in the way; remove or rename it", image.path.display());
                }
                plan.notes.extend(systemd::warning_if_mounted_by_hand(&disk, "the pool will be missing")?);
            }
        } else if settings.reserve.is_some() || settings.reserve_other.is_some() {
            plan.notes
                .push("the pool keeps its size; to apply another reserve, run `buildprep undo` first".into());
        }
        for named in settings.images.iter().flatten() {
            let resolved = files::resolved(named)?;
            if volume.images.iter().all(|image| image.path != resolved) {
                let why = "its disk is not in the pool, or has another image";
                plan.notes.push(format!("--pool-image {} is not used: {why}", named.display()));
            }
        }
        plan.steps.extend(bring_up(&volume)?);

        let recorded = self.relocation.record(ledger)?;
        let record = recorded.clone().map_or_else(|| self.propose(&path), Ok)?;
        if record.folders[0].path != path {
            let pooled = record.folders[0].path.display();
            refuse!("the pool already serves {pooled}; to use it elsewhere, run `buildprep undo` first");
        }
        plan.steps.extend(self.relocation.plan(&record, recorded.is_none())?.into_iter().map(Step::Move));
        if recorded.is_none() {
            let needed = checks::bytes_needed(record.folders.iter().map(|folder| folder.path.as_path()))?;
            if needed > volume.bytes() {
                refuse!(
                    "cannot pool {}: its content needs {}, and the pool would have {}; lower --reserve, or delete some of it",
                    path.display(),
                    Size(needed),
                    Size(volume.bytes())
                );
            }
        }
        let present = path.metadata().ok().map(|found| (found.uid(), found.gid()));
        let changing = |owner: &(u32, u32)| !plan.steps.is_empty() || present != Some(*owner);
        let own = owner.filter(changing).map(|owner| Step::Own(path, owner));
        plan.steps.extend(own);
        Ok(plan)
    }

    fn plan_undo(&self, volume: Volume, ledger: &Ledger) -> Result<Plan<Step>> {
        let Some(record) = self.relocation.record(ledger)? else {
            return Ok(Plan::of((!volume.images.is_empty()).then_some(Step::Remove)));
        };
        if !volume::is_mounted()? && !volume.images.iter().any(volume::is_in_place) {
            return Ok(Plan::of([Step::Abandon, Step::Remove]));
        }
        let mut plan = Plan::of(bring_up(&volume)?);
        // However the content is spread over the images, a trim frees at least each image's size less `used`.
        let space = host::space(&volume::mount_point())?;
        let used = if plan.steps.is_empty() { space.total - space.free } else { 0 };
        let coming = |disk: &Disk| {
            let own = volume.images.iter().filter(|image| is_on(&image.path, disk));
            let taken = tree::measure(&own.map(|image| image.path.clone()).collect::<Vec<_>>());
            taken.map_or(0, |taken| taken.bytes.saturating_sub(used))
        };
        let returns = self.relocation.plan_undo(&record, coming)?;
        if record.folders.iter().any(|folder| folder.phase != Phase::Returned) {
            plan.steps.push(Step::Trim);
        }
        plan.steps.extend(returns.into_iter().map(Step::Move).chain([Step::Remove]));
        Ok(plan)
    }

    fn take(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let volume: Volume = ledger.get(Self::NAME)?;
        match step {
            Step::Create(new) => {
                ledger.update(Self::NAME, |volume| *volume = new.clone())?;
                new.format()?;
                ledger.update(Self::NAME, |volume: &mut Volume| volume.is_formatted = true)
            }
            Step::Start => volume.start(),
            Step::Move(step) => self.relocation.apply(step, ledger),
            Step::Own(path, (user, group)) => {
                Ok(std::os::unix::fs::fchown(tree::open_folder(path)?, Some(*user), Some(*group))?)
            }
            Step::Trim => volume::trim(),
            Step::Abandon => self.relocation.abandon(ledger),
            Step::Remove => {
                volume.remove()?;
                ledger.update(Self::NAME, |volume| *volume = Volume::default())
            }
        }
    }
}

fn is_on(path: &Path, disk: &Disk) -> bool {
    host::disk_of(path).is_ok_and(|holder| holder.mount == disk.mount)
}

fn bring_up(volume: &Volume) -> Result<Vec<Step>> {
    if volume.is_formatted && volume::is_mounted()? {
        return Ok(Vec::new());
    }
    let is_taken =
        |image: &&plan::Image| image.path.symlink_metadata().is_ok() && !volume::is_in_place(image);
    if let Some(image) = volume.images.iter().find(is_taken) {
        refuse!("{} is in the way; remove or rename it", image.path.display());
    }
    if !volume.is_formatted {
        return Ok(vec![Step::Create(volume.clone()), Step::Start]);
    }
    if let Some(image) = volume.images.iter().find(|image| !image.path.exists()) {
        refuse!(
            "the pool's image {} is missing; mount its disk or, if it is gone for good, delete the other images and run `buildprep undo`",
            image.path.display()
        );
    }
    Ok(vec![Step::Start])
}

impl Resource for Pool {
    type Step = Step;
    const NAME: &'static str = "pool";

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        let volume = ledger.get(Self::NAME)?;
        match &self.settings {
            Some(settings) => self.plan_forward(settings, volume, ledger),
            None => self.plan_undo(volume, ledger),
        }
    }

    /// If a step fails before any folder has begun to move, the pool is removed so the disks get their space back.
    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        let result = self.take(step, ledger);
        if result.is_err() && self.settings.is_some() && self.relocation.record(ledger)?.is_none() {
            self.take(&Step::Remove, ledger)?;
        }
        result
    }

    fn verify(&self) -> Result<()> {
        self.relocation.verify()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opens_the_records_of_ledger_format_1() {
        let ledger = crate::testing::ledger_v1();
        assert_eq!(ledger.get::<Volume>(Pool::NAME).unwrap().bytes(), 1 << 30);
        let record = ledger.get::<Record>(FOLDERS).unwrap();
        assert_eq!(record.folders[0].phase, Phase::Returned);
    }
}
