//! `docker prune`. Objects are listed and removed one by one, because the daemon's own prunes
//! have no dry run, cannot keep by name, and fail when two run at once.

mod builders;
mod census;
#[cfg(test)]
mod daemon_tests;
mod inventory;
mod plan;
#[cfg(test)]
mod plan_tests;
mod policy;
mod step;

use super::{
    api,
    engine::{self, Engine, NOT_FOUND, escape, status_of},
    layout::Layout,
    settings::PruneSettings,
};
use crate::{
    converge::{Gain, Ledger, Plan, Privilege, Resource, permissions::Permissions},
    host, tree,
    units::Size,
};
use anyhow::{Context, Result, anyhow, bail};
use builders::Registry;
use census::Census;
use inventory::Object;
use policy::Policy;
use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};
use step::{Kind, Step};

const CONFLICT: u16 = 409;
/// How older daemons decline to remove a network that is in use.
const FORBIDDEN: u16 = 403;

pub struct Prune {
    policy: Policy,
    daemon: OnceCell<Option<Daemon>>,
    /// The IDs removed so far, or `None` before the first step. Other clients go on using the daemon, so
    /// later plans check only that these objects are gone.
    removed: Option<Vec<String>>,
    notes: Vec<String>,
    freed: u64,
}

struct Daemon {
    engine: Engine,
    /// A daemon that cannot tell where its data is can still be pruned.
    layout: Result<Layout>,
}

impl Prune {
    pub fn new(settings: PruneSettings, permissions: Permissions) -> Self {
        let policy = Policy { settings, permissions, now: host::now() };
        Self { policy, daemon: OnceCell::new(), removed: None, notes: Vec::new(), freed: 0 }
    }

    fn daemon(&self) -> Result<Option<&Daemon>> {
        if self.daemon.get().is_none() {
            let described = |engine| Daemon { layout: Layout::of(&engine), engine };
            let _ = self.daemon.set(Engine::connect(engine::PATIENCE)?.map(described));
        }
        Ok(self.daemon.get().and_then(Option::as_ref))
    }

    fn disk(&self) -> Result<Option<host::Disk>> {
        let layout = self.daemon()?.and_then(|daemon| daemon.layout.as_ref().ok());
        layout.map(|layout| host::disk_of(layout.layers())).transpose()
    }

    /// The bytes that must be free on Docker's disk.
    fn goal(&self) -> Option<u64> {
        self.policy.settings.free.map(|size| size.0)
    }

    fn meets_goal(&self) -> Result<bool> {
        let Some(goal) = self.goal() else { return Ok(false) };
        Ok(self.disk()?.is_some_and(|disk| disk.free_bytes >= goal))
    }

    fn check_goal(&self, free: u64) -> Result<()> {
        match self.goal().filter(|goal| free < *goal) {
            Some(goal) => bail!(
                "cannot get {} free on Docker's disk: that leaves {}, which is {} short; add --containers or --all, lower --older-than, or use `buildprep docker move`",
                Size(goal),
                Size(free),
                Size(goal - free)
            ),
            None => Ok(()),
        }
    }

    /// Returns why the object was spared, if it was.
    fn remove(&self, engine: &Engine, step: &Step) -> Result<Option<String>> {
        let id = escape(&step.object.id);
        let delete = |path: String| engine.call("DELETE", &path);
        let result = match step.kind {
            Kind::Container => delete(format!("/containers/{id}")),
            Kind::Builder => match engine.get::<api::ContainerDetails>(&format!("/containers/{id}/json")) {
                Ok(details) if details.is_busy() => return Ok(Some("it is busy".into())),
                Ok(_) => delete(format!("/containers/{id}?force=1")),
                Err(error) => Err(error),
            },
            Kind::BuilderState | Kind::Volume => delete(format!("/volumes/{id}")),
            Kind::Network => delete(format!("/networks/{id}")),
            Kind::DanglingImage | Kind::Image => remove_image(engine, &step.object),
            Kind::BuildCache => self.remove_build_cache(engine),
        };
        match result.map_err(|error| (status_of(&error), error)) {
            Ok(()) | Err((Some(NOT_FOUND), _)) => Ok(None),
            Err((Some(CONFLICT | FORBIDDEN), error)) => Ok(Some(error.to_string())),
            Err((_, error)) => Err(error),
        }
    }

    fn remove_build_cache(&self, engine: &Engine) -> Result<()> {
        let filters = escape(&format!(r#"{{"until":["{}s"]}}"#, self.policy.least_age()));
        let started = Instant::now();
        loop {
            match engine.call(
                "POST",
                &format!("/build/prune?all={}&filters={filters}", self.policy.takes_named_images()),
            ) {
                Err(error) if status_of(&error) == Some(CONFLICT) && started.elapsed() < engine::PATIENCE => {
                    std::thread::sleep(Duration::from_millis(500))
                }
                result => return result,
            }
        }
    }
}

/// Removes an image one name at a time and without force, so the daemon has the last word on what is in use.
fn remove_image(engine: &Engine, image: &Object) -> Result<()> {
    for name in image.names.iter().chain([&image.id]) {
        let path = format!("/images/{}", escape(name));
        // A tag may have moved to a newer image since it was listed.
        let is_same_image = match engine.get::<api::ImageDetails>(&format!("{path}/json")) {
            Err(error) if status_of(&error) == Some(NOT_FOUND) => false,
            named => named?.id == image.id,
        };
        if is_same_image {
            match engine.call("DELETE", &path) {
                // Another image is built on this one. Now that it has no names, it goes when that image does.
                Err(error)
                    if *name == image.id
                        && !image.names.is_empty()
                        && status_of(&error) == Some(CONFLICT) => {}
                result => result?,
            }
        }
    }
    Ok(())
}

impl Resource for Prune {
    type Step = Step;
    const NAME: &'static str = "docker prune";
    /// A damaged daemon is the one that most needs its other objects pruned.
    const CARRIES_ON: bool = true;

    fn privilege(&self) -> Privilege {
        Privilege::Preferred
    }

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        let Some(Daemon { engine, layout }) = self.daemon()? else {
            return Ok(Plan::nothing("Docker is not running"));
        };
        if self.meets_goal()? {
            return Ok(Plan::nothing("enough is free on Docker's disk"));
        }
        let mut census = Census::new(engine, layout.as_ref().ok(), self.policy.now);
        let mut plan = plan::plan(&self.policy, &census.take(), &Registry::read());
        let no_layout =
            layout.as_ref().err().map(|error| anyhow!("cannot tell where Docker's data is: {error:#}"));
        plan.obstacles.extend(no_layout.into_iter().chain(census.errors).map(|error| (0, error)));
        if let Some(removed) = &self.removed {
            plan.steps.retain(|step| removed.contains(&step.object.id));
        }
        plan.notes.extend(census.notes.into_iter().chain(self.notes.iter().cloned()));
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        let daemon = self.daemon()?.context("Docker is not running")?;
        let disk = self.disk()?;
        let spared = self.remove(&daemon.engine, step);
        let removed = self.removed.get_or_insert_default();
        match spared? {
            Some(reason) => self.notes.push(format!("did not {step}: {reason}")),
            // The cache is not checked afterwards: BuildKit keeps a stale record while a fresh one builds on it.
            None if step.kind == Kind::BuildCache => {}
            None => removed.push(step.object.id.clone()),
        }
        if let Some(disk) = disk {
            tree::settle(&disk);
            self.freed += host::space(&disk.mount)?.free.saturating_sub(disk.free_bytes);
        }
        Ok(())
    }

    fn skips(&self, step: &Step) -> Result<bool> {
        Ok(step.doubt.is_some() || self.meets_goal()?)
    }

    fn verify(&self) -> Result<()> {
        self.disk()?.map_or(Ok(()), |disk| self.check_goal(disk.free_bytes))
    }

    fn freed(&self) -> u64 {
        self.freed
    }

    /// An upper bound: images that share a layer each count it.
    fn forecast(&self, plan: &mut Plan<Step>) -> Result<Vec<Gain>> {
        let Some(disk) = self.disk()? else { return Ok(Vec::new()) };
        let mut bytes = 0;
        plan.steps.retain(|step| {
            let needed = self.goal().is_none_or(|goal| disk.free_bytes + bytes < goal);
            bytes += if needed { step.object.bytes } else { 0 };
            needed
        });
        plan.attempt(self.check_goal(disk.free_bytes + bytes));
        Ok(vec![Gain { disk: disk.mount, bytes }])
    }
}
