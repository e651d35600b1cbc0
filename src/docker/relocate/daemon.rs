//! Stops and starts the system's Docker, and checks that it comes back with all that it had.

use crate::docker::{
    api,
    endpoint::SYSTEM_SOCKET,
    engine::{Engine, NOT_FOUND, PATIENCE, status_of},
};
use crate::{
    failure::refuse,
    host::systemd,
    text::{count, join},
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, thread, time::Duration};

pub const DOCKER: &str = "docker.service";
pub const CONTAINERD: &str = "containerd.service";
const SOCKET: &str = "docker.socket";
/// In the order of starting.
const UNITS: [&str; 3] = [CONTAINERD, SOCKET, DOCKER];

/// What was running, and what Docker held, when it was stopped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stopped {
    units: BTreeSet<String>,
    containers: BTreeSet<String>,
    inventory: BTreeSet<String>,
}

/// Connects to the daemon only if it is active, because connecting to a stopped daemon's socket would start it.
fn running() -> Result<Option<Engine>> {
    if systemd::is_active(DOCKER)? { Engine::at(SYSTEM_SOCKET.into(), PATIENCE) } else { Ok(None) }
}

/// Returns the ID and name of each running container.
fn running_containers(engine: &Engine) -> Result<Vec<(String, String)>> {
    let listed: Vec<api::Container> = engine.get_list("/containers/json")?;
    let name = |container: &api::Container| container.names().next().unwrap_or(&container.id).to_owned();
    Ok(listed.iter().map(|container| (container.id.clone(), name(container))).collect())
}

pub fn refuse_if_busy() -> Result<()> {
    let containers = running()?.as_ref().map_or(Ok(Vec::new()), running_containers)?;
    if !containers.is_empty() {
        refuse!(
            "cannot move Docker's data under {} ({}); stop them, or pass --stop-containers",
            count(containers.len(), "running container"),
            join(containers.iter().take(5).map(|(_, name)| name), ", ")
        );
    }
    Ok(())
}

/// Docker deletes a `--rm` container and its anonymous volumes when it stops, so it could not be started again.
pub fn refuse_if_stopping_deletes() -> Result<()> {
    let Some(engine) = running()? else { return Ok(()) };
    for (id, name) in running_containers(&engine)? {
        match engine.get::<api::ContainerDetails>(&format!("/containers/{id}/json")) {
            Ok(details) if details.host_config.auto_remove => refuse!(
                "cannot move Docker's data: the container {name} was started with --rm, so stopping it would delete it; let it finish, or run `docker stop {name}`"
            ),
            Err(error) if status_of(&error) != Some(NOT_FOUND) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn inventory(engine: &Engine) -> Result<BTreeSet<String>> {
    let mut held = BTreeSet::new();
    for image in engine.get_list::<api::Image>("/images/json")? {
        held.insert(format!("image {}", image.id));
        held.extend(image.repo_tags.iter().map(|tag| format!("tag {tag}")));
    }
    for volume in engine.get::<api::Volumes>("/volumes")?.volumes {
        held.insert(format!("volume {}", volume.name));
    }
    for container in engine.get_list::<api::Container>("/containers/json?all=1")? {
        held.insert(format!("container {}", container.id));
    }
    Ok(held)
}

/// Stops one container. With live-restore on, stopping only the daemon would leave its containers running.
fn stop_container(engine: &Engine, id: &str) -> Result<()> {
    let stop = || {
        let path = format!("/containers/{id}");
        let inspect = || engine.get::<api::ContainerDetails>(&format!("{path}/json"));
        let removes_itself = inspect()?.host_config.auto_remove;
        engine.call("POST", &format!("{path}/stop"))?;
        // A `--rm` container that has only just started must be gone before the inventory is taken, or it
        // would later count as lost.
        if removes_itself {
            for _ in 0..600 {
                inspect()?;
                thread::sleep(Duration::from_millis(100));
            }
        }
        Ok(())
    };
    stop().or_else(|error| if status_of(&error) == Some(NOT_FOUND) { Ok(()) } else { Err(error) })
}

/// Starts Docker during boot, when Docker's unit waits for buildprep. Returns whether it had to be started.
pub fn wake() -> Result<bool> {
    if !systemd::is_running() || !systemd::exists(DOCKER)? || systemd::is_active(DOCKER)? {
        return Ok(false);
    }
    for unit in UNITS {
        if systemd::exists(unit)? {
            systemd::control_without_dependencies("start", unit)?;
        }
    }
    Ok(true)
}

impl Stopped {
    /// Stops the containers and the units, adding them to what an interrupted run had recorded. `save` is
    /// called before the containers are stopped, and again before the units are.
    pub fn stop(mut self, containerd: bool, mut save: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        for unit in UNITS.into_iter().filter(|unit| containerd || *unit != CONTAINERD) {
            if systemd::is_active(unit)? {
                self.units.insert(unit.into());
            }
        }
        if let Some(engine) = &running()? {
            let containers = running_containers(engine)?;
            self.containers.extend(containers.iter().map(|(id, _)| id.clone()));
            self.inventory.clear();
            save(&self)?;
            thread::scope(|scope| {
                let stops = containers.iter().map(|(id, _)| scope.spawn(|| stop_container(engine, id)));
                stops.collect::<Vec<_>>().into_iter().try_for_each(|stop| stop.join().expect("no panic"))
            })?;
            self.inventory = inventory(engine)?;
        }
        save(&self)?;
        self.stop_units()
    }

    /// The socket goes first: while it is up, any client starts the daemon again.
    pub fn stop_units(&self) -> Result<()> {
        let mut units = [SOCKET, DOCKER, CONTAINERD].into_iter().filter(|unit| self.units.contains(*unit));
        units.try_for_each(|unit| systemd::control_without_dependencies("stop", unit))
    }

    /// Starts the daemon, and returns what it no longer has.
    pub fn start(&self) -> Result<Vec<String>> {
        for unit in UNITS.into_iter().filter(|unit| self.units.contains(*unit)) {
            // Docker's unit allows only three starts a minute; this clears the count.
            let _ = systemd::control(&["reset-failed", unit]);
            // A socket cannot be started under its running service.
            if unit != SOCKET || !systemd::is_active(DOCKER)? {
                systemd::control_without_dependencies("start", unit)?;
            }
        }
        if !self.units.contains(DOCKER) {
            return Ok(Vec::new());
        }
        let engine = running()?.context("Docker does not answer; see `journalctl -u docker`")?;
        Ok(self.inventory.difference(&inventory(&engine)?).cloned().collect())
    }

    /// Returns an error for each container that did not start.
    pub fn restart_containers(&self) -> Result<Vec<String>> {
        let Some(engine) = running()? else { return Ok(Vec::new()) };
        let mut failures = Vec::new();
        for id in &self.containers {
            if let Err(error) = engine.call("POST", &format!("/containers/{id}/start"))
                && status_of(&error) != Some(NOT_FOUND)
            {
                failures.push(format!("container {id:.12} did not start again: {error:#}"));
            }
        }
        Ok(failures)
    }
}
