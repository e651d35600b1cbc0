//! Asks a daemon what it holds. A damaged daemon answers some questions and not others, so each
//! failure is kept and the rest are still asked.

use super::inventory::{CacheRecord, Container, Image, Inventory, Network, Object};
use crate::{
    docker::{
        api,
        engine::{Engine, NOT_FOUND, escape, status_of},
        layout::Layout,
    },
    host,
};
use anyhow::Result;
use serde::de::DeserializeOwned;
use std::{os::unix::fs::MetadataExt, time::UNIX_EPOCH};

pub struct Census<'a> {
    engine: &'a Engine,
    layout: Option<&'a Layout>,
    /// Stands in for a time that cannot be read, which makes the object new.
    now: i64,
    /// The lists that the daemon could not give.
    pub errors: Vec<anyhow::Error>,
    /// The single objects that it could not describe, and which therefore stay.
    pub notes: Vec<String>,
}

impl<'a> Census<'a> {
    pub fn new(engine: &'a Engine, layout: Option<&'a Layout>, now: i64) -> Self {
        Self { engine, layout, now, errors: Vec::new(), notes: Vec::new() }
    }

    pub fn take(&mut self) -> Inventory {
        let engine = self.engine;
        let now = self.now;
        // Images and volumes are listed before containers, so any container that uses one of them is seen.
        let images = self.listed("images", engine.get_list::<api::Image>("/images/json")).unwrap_or_default();
        let usage = engine.get::<api::DiskUsage>("/system/df?type=volume&type=build-cache&verbose=1");
        let (volumes, cache) = self.listed("build cache", usage).map(api::DiskUsage::into_lists).unzip();
        let volumes =
            volumes.or_else(|| Some(self.listed("volumes", engine.get::<api::Volumes>("/volumes"))?.volumes));
        let networks = self.listed("networks", engine.get_list::<api::Network>("/networks"));
        let containers =
            self.listed("containers", engine.get_list::<api::Container>("/containers/json?all=1"));
        let pulls = self.recent_pulls();

        let containers: Option<Vec<_>> =
            containers.map(|all| all.iter().map(|listed| self.container(listed, &images)).collect());
        Inventory {
            is_building: cache.iter().flatten().any(|record| record.in_use)
                || containers.iter().flatten().any(|container| container.is_build_step),
            containers,
            images: images.iter().filter_map(|listed| self.image(listed, &pulls)).collect(),
            volumes: volumes.iter().flatten().filter_map(|listed| volume(listed, now)).collect(),
            networks: networks.iter().flatten().filter_map(|listed| network(listed, now)).collect(),
            cache: cache.map(|cache| cache.iter().filter_map(|listed| cache_record(listed, now)).collect()),
            root_sees_more: !host::is_root(),
        }
    }

    fn listed<T>(&mut self, what: &str, reply: Result<T>) -> Option<T> {
        reply.map_err(|error| self.errors.push(error.context(format!("cannot list Docker's {what}")))).ok()
    }

    fn describe<T: DeserializeOwned>(&mut self, object: &Object, path: &str) -> Option<T> {
        match self.engine.get(path) {
            Ok(details) => return Some(details),
            Err(error) if status_of(&error) == Some(NOT_FOUND) => {}
            Err(error) => {
                self.notes.push(format!("spared {}, which cannot be inspected: {error:#}", object.name()))
            }
        }
        None
    }

    /// Only an event tells of a pull that found the image up to date. The daemon remembers few
    /// events, so they can make an image younger, and their absence proves nothing.
    fn recent_pulls(&self) -> Vec<api::Event> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let filters = escape(r#"{"type":["image"],"event":["pull"]}"#);
        let path =
            format!("/events?since=1&until={}.{:09}&filters={filters}", now.as_secs(), now.subsec_nanos());
        self.engine.get_series(&path).unwrap_or_default()
    }

    /// Describes a container. One that cannot be inspected, as when its removal is stuck, counts as running and busy.
    fn container(&mut self, listed: &api::Container, images: &[api::Image]) -> Container {
        let mut object = Object {
            id: listed.id.clone(),
            names: listed.names().map(str::to_owned).collect(),
            used: listed.created.or(self.now),
            bytes: 0,
        };
        let volumes = listed.mounts.iter().filter_map(|mount| mount.name.as_ref());
        let networks = listed.network_settings.networks.keys();
        let holds = volumes.chain([&listed.image_id]).chain(networks).cloned().collect();

        let stopped = ["exited", "created", "dead"].contains(&listed.state.as_str());
        let path = format!("/containers/{}/json", object.id);
        // Measuring fails where the container's layer is damaged, and it can still be removed.
        let measured = stopped.then(|| self.engine.get(&format!("{path}?size=true")).ok()).flatten();
        let Some(details) = measured.or_else(|| self.describe::<api::ContainerDetails>(&object, &path))
        else {
            return Container { object, holds, busy: true, ..Container::default() };
        };
        let api::ContainerState { started_at, finished_at } = details.state;
        let finished = if listed.state == "exited" {
            Some(finished_at.or(self.now))
        } else {
            finished_at.if_ever(self.now)
        };
        object.used = finished.into_iter().chain(started_at.if_ever(self.now)).fold(object.used, i64::max);
        object.bytes = bytes(details.size_rw.unwrap_or(0));
        // A container inherits its image's labels, and `docker commit` puts a job's labels on the image.
        let is_marked = |labels| has_runner_label(labels, &details.config.env);
        let inherits_label =
            images.iter().any(|image| image.id == listed.image_id && is_marked(&image.labels));
        Container {
            object,
            stopped,
            is_from_a_runner: is_marked(&listed.labels) && !inherits_label,
            is_service: !["", "no"].contains(&details.host_config.restart_policy.name.as_str()),
            busy: details.is_busy(),
            // A build step is created from an image ID. The container list also shows an ID when a tag has
            // moved to another image, so only the inspected details can tell the two cases apart.
            is_build_step: listed.state == "running"
                && details.config.image == listed.image_id
                && listed.mounts.is_empty(),
            holds,
        }
    }

    /// Docker does not record when an image was last run, so its age counts from when it came here.
    fn image(&mut self, listed: &api::Image, pulls: &[api::Event]) -> Option<Image> {
        let is_real = |name: &&String| !name.starts_with("<none>") && !name.starts_with("moby-dangling@");
        let mut object = Object {
            id: listed.id.clone(),
            names: listed.repo_tags.iter().chain(&listed.repo_digests).filter(is_real).cloned().collect(),
            used: listed.created.if_ever(self.now).unwrap_or(0),
            bytes: bytes(listed.size),
        };
        let details: api::ImageDetails = self.describe(&object, &format!("/images/{}/json", object.id))?;
        let tagged = details.metadata.last_tag_time.and_then(|time| time.if_ever(self.now));
        let arrived = tagged.max(self.stored_at(&object.id));
        let own_pulls = pulls.iter().filter(|pull| object.names.contains(&pull.actor.id));
        object.used = own_pulls.map(|pull| pull.time.or(self.now)).chain(arrived).fold(object.used, i64::max);
        Some(Image { object, is_undated: arrived.is_none() })
    }

    /// Returns when the image's file in Docker's classic store was written. Unlike containerd's store, the
    /// classic one records no tag time for a pull.
    fn stored_at(&self, id: &str) -> Option<i64> {
        let Layout { root, driver, .. } = self.layout?;
        let file = root.join("image").join(driver).join("imagedb/content").join(id.replace(':', "/"));
        Some(file.metadata().ok()?.mtime())
    }
}

/// GitLab's runner says so in a label. GitHub's adds a label with no value, whose name is six hex digits
/// of a hash of its own settings. A ticket's number looks the same, so that label counts only beside the
/// variable that the runner sets in each of its containers.
fn has_runner_label(labels: &api::Labels, env: &[String]) -> bool {
    let is_in_actions = env.iter().any(|variable| variable == "GITHUB_ACTIONS=true");
    labels.iter().any(|(name, value)| {
        (name == "com.gitlab.gitlab-runner.managed" && value == "true")
            || (is_in_actions
                && value.is_empty()
                && name.len() == 6
                && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
    })
}

fn cache_record(listed: &api::CacheRecord, now: i64) -> Option<CacheRecord> {
    (!listed.in_use).then(|| CacheRecord {
        used: listed.created_at.or(now).max(listed.last_used_at.if_ever(now).unwrap_or(0)),
        bytes: bytes(listed.size),
        needs_all: ["internal", "frontend"].contains(&listed.r#type.as_str()),
        shared: listed.shared,
    })
}

fn network(listed: &api::Network, now: i64) -> Option<Network> {
    let name = listed.name.as_str();
    let is_users = listed.driver == "bridge"
        && listed.scope == "local"
        && !["bridge", "docker_gwbridge"].contains(&name);
    let is_generated =
        name.starts_with("github_network_") || listed.labels.contains_key("com.docker.compose.project");
    is_users.then(|| Network { object: named(name, listed.created.or(now), 0), is_generated })
}

fn volume(listed: &api::Volume, now: i64) -> Option<Object> {
    let size = listed.usage_data.as_ref().map_or(0, |usage| bytes(usage.size));
    (listed.driver == "local").then(|| named(&listed.name, listed.created_at.or(now), size))
}

fn named(name: &str, used: i64, bytes: u64) -> Object {
    Object { id: name.into(), names: vec![name.into()], used, bytes }
}

/// Docker gives a size that it does not know as -1.
fn bytes(size: i64) -> u64 {
    size.try_into().unwrap_or(0)
}
