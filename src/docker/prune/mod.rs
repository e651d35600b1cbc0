//! `docker prune`. Objects are listed and removed one by one, because the daemon's own prunes
//! have no dry run, cannot keep by name, and fail when two run at once.

mod builders;
mod inventory;
mod plan;
#[cfg(test)]
mod tests;

use super::{
    engine::{self, Engine, NOT_FOUND, escape, status_of},
    layout::Layout,
    settings::PruneSettings,
};
use crate::{
    converge::{Gain, Ledger, Plan, Privilege, Resource},
    flags::{IsOn, words},
    host,
    permissions::Permissions,
    tree,
    units::Size,
};
use anyhow::{Context, Result, bail};
use builders::Registry;
use inventory::{Inventory, Object};
use plan::{Kind, Policy, Step};
use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

const CONFLICT: u16 = 409;
/// How older daemons decline to remove a network that is in use.
const FORBIDDEN: u16 = 403;

pub struct Prune {
    policy: Policy,
    /// Stop once Docker's disk has this much free.
    goal: Option<u64>,
    daemon: OnceCell<Option<(Engine, Layout)>>,
    /// Others go on using the daemon, so after the first step only these are checked for.
    removed: Option<Vec<String>>,
    notes: Vec<String>,
    freed: u64,
}

impl Prune {
    pub fn new(settings: &PruneSettings, permissions: Permissions) -> Self {
        // Where the daemon may be shared, what is fresh may be another job's.
        let by_default = if permissions.prune_fresh_objects { 0 } else { 24 * 3600 };
        let policy = Policy {
            all: settings.all.is_on(),
            volumes: settings.volumes.is_on(),
            keep: words(&settings.keep),
            older_than: settings.older_than.map_or(by_default, |age| age.0.as_secs() as i64),
        };
        let goal = settings.free.map(|size| size.0);
        Self { policy, goal, daemon: OnceCell::new(), removed: None, notes: Vec::new(), freed: 0 }
    }

    fn daemon(&self) -> Result<Option<&(Engine, Layout)>> {
        if self.daemon.get().is_none() {
            let described = |engine| Layout::of(&engine).map(|layout| (engine, layout));
            let _ = self.daemon.set(Engine::connect(engine::PATIENCE)?.map(described).transpose()?);
        }
        Ok(self.daemon.get().and_then(Option::as_ref))
    }

    fn disk(&self) -> Result<Option<host::Disk>> {
        self.daemon()?.map(|(_, layout)| host::disk_of(layout.layers())).transpose()
    }

    fn check_goal(&self, free: u64) -> Result<()> {
        match self.goal.filter(|goal| free < *goal) {
            Some(goal) => bail!(
                "cannot get {} free on Docker's disk: that leaves {}, which is {} short; add --all, lower --older-than, or use `buildprep docker move`",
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
        let delete = |path: String| engine.call("DELETE", &path).map(drop);
        let result = match step.kind {
            _ if step.needs_root => return Ok(Some("only root can see every user's builders".into())),
            Kind::Container => delete(format!("/containers/{id}")),
            Kind::Builder => match engine.get(&format!("/containers/{id}/json")) {
                Ok(details) if inventory::is_busy(&details) => return Ok(Some("it is busy".into())),
                _ => delete(format!("/containers/{id}?force=1")),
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
        let filters = escape(&format!(r#"{{"until":["{}s"]}}"#, self.policy.older_than));
        let started = Instant::now();
        loop {
            match engine.call("POST", &format!("/build/prune?all={}&filters={filters}", self.policy.all)) {
                Err(error) if status_of(&error) == Some(CONFLICT) && started.elapsed() < engine::PATIENCE => {
                    std::thread::sleep(Duration::from_millis(500))
                }
                result => return result.map(drop),
            }
        }
    }
}

/// Name by name and without force, so that the daemon has the last word on what is in use.
fn remove_image(engine: &Engine, image: &Object) -> Result<()> {
    for name in image.names.iter().chain([&image.id]) {
        let path = format!("/images/{}", escape(name));
        // A tag may have moved to a newer image since it was listed.
        if engine.get(&format!("{path}/json")).is_ok_and(|named| named["Id"] == image.id) {
            match engine.call("DELETE", &path) {
                // Another image is built on it. Having lost its names, it goes when that one does.
                Err(error)
                    if *name == image.id
                        && !image.names.is_empty()
                        && status_of(&error) == Some(CONFLICT) => {}
                result => drop(result?),
            }
        }
    }
    Ok(())
}

impl Resource for Prune {
    type Step = Step;
    const NAME: &'static str = "docker prune";

    fn privilege(&self) -> Privilege {
        Privilege::Preferred
    }

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        let Some((engine, _)) = self.daemon()? else { return Ok(Plan::nothing("Docker is not running")) };
        if self.goal_reached()? {
            return Ok(Plan::nothing("enough is free on Docker's disk"));
        }
        let mut plan = plan::plan(&self.policy, &Inventory::of(engine)?, &Registry::read(), host::now());
        if let Some(removed) = &self.removed {
            plan.steps.retain(|step| removed.contains(&step.object.id));
        }
        plan.notes.extend(self.notes.iter().cloned());
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        let ((engine, _), disk) = self.daemon()?.zip(self.disk()?).context("Docker is not running")?;
        let spared = self.remove(engine, step)?;
        let removed = self.removed.get_or_insert_default();
        match spared {
            Some(reason) => self.notes.push(format!("did not {step}: {reason}")),
            // BuildKit keeps a stale record for as long as a fresh one builds on it.
            None if step.kind == Kind::BuildCache => {}
            None => removed.push(step.object.id.clone()),
        }
        tree::settle(&disk);
        self.freed += host::space(&disk.mount)?.free.saturating_sub(disk.free_bytes);
        Ok(())
    }

    fn goal_reached(&self) -> Result<bool> {
        let Some(goal) = self.goal else { return Ok(false) };
        Ok(self.disk()?.is_some_and(|disk| disk.free_bytes >= goal))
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
            let needed = self.goal.is_none_or(|goal| disk.free_bytes + bytes < goal);
            bytes += if needed { step.object.bytes } else { 0 };
            needed
        });
        self.check_goal(disk.free_bytes + bytes).map(|()| vec![Gain { disk: disk.mount, bytes }])
    }
}
