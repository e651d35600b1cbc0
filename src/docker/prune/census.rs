//! Asks a daemon what it holds. A damaged daemon answers some questions and not others, so each
//! failure is kept and the rest are still asked.

use super::inventory::{CacheRecord, Container, Image, Inventory, Network, Object};
use crate::{
    docker::{
        engine::{Engine, NOT_FOUND, escape, items, status_of, text, time},
        layout::Layout,
    },
    host,
};
use serde_json::Value;
use std::{os::unix::fs::MetadataExt, time::UNIX_EPOCH};

pub struct Census<'a> {
    engine: &'a Engine,
    layout: Option<&'a Layout>,
    /// The lists that the daemon could not give.
    pub errors: Vec<anyhow::Error>,
    /// The single objects that it could not describe, and which therefore stay.
    pub notes: Vec<String>,
}

impl<'a> Census<'a> {
    pub fn new(engine: &'a Engine, layout: Option<&'a Layout>) -> Self {
        Self { engine, layout, errors: Vec::new(), notes: Vec::new() }
    }

    pub fn take(&mut self) -> Inventory {
        // Images and volumes are listed before containers, so any container that uses one of them is seen.
        let images = self.list("images", "/images/json").unwrap_or_default();
        let usage = self.list("build cache", "/system/df?type=volume&type=build-cache&verbose=1");
        let volumes = usage.clone().or_else(|| self.list("volumes", "/volumes")).unwrap_or_default();
        let networks = self.list("networks", "/networks").unwrap_or_default();
        let containers = self.list("containers", "/containers/json?all=1");
        let pulls = self.recent_pulls();

        let containers: Option<Vec<_>> =
            containers.map(|all| items(&all).map(|listed| self.container(listed)).collect());
        let cache = usage
            .as_ref()
            .map(|usage| usage_items(usage, "BuildCache", "BuildCacheUsage").collect::<Vec<_>>());
        let is_in_use = |record: &&Value| record["InUse"] == true;
        Inventory {
            is_building: cache.iter().flatten().any(is_in_use)
                || containers.iter().flatten().any(|container| container.is_build_step),
            containers,
            images: items(&images).filter_map(|listed| self.image(listed, &pulls)).collect(),
            volumes: usage_items(&volumes, "Volumes", "VolumeUsage")
                .filter(|volume| volume["Driver"] == "local")
                .map(|volume| named(volume, "CreatedAt"))
                .collect(),
            networks: items(&networks).filter_map(network).collect(),
            cache: cache.map(|cache| {
                cache.into_iter().filter(|record| !is_in_use(record)).map(cache_record).collect()
            }),
            root_sees_more: !host::is_root(),
        }
    }

    fn list(&mut self, what: &str, path: &str) -> Option<Value> {
        let listed = self.engine.get(path);
        listed.map_err(|error| self.errors.push(error.context(format!("cannot list Docker's {what}")))).ok()
    }

    fn describe(&mut self, object: &Object, path: &str) -> Option<Value> {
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
    fn recent_pulls(&self) -> Vec<Value> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let filters = escape(r#"{"type":["image"],"event":["pull"]}"#);
        let path =
            format!("/events?since=1&until={}.{:09}&filters={filters}", now.as_secs(), now.subsec_nanos());
        self.engine.get_series(&path).unwrap_or_default()
    }

    /// Describes a container. One that cannot be inspected, as when its removal is stuck, counts as running and busy.
    fn container(&mut self, listed: &Value) -> Container {
        let mut object = Object {
            id: text(&listed["Id"]).into(),
            names: items(&listed["Names"]).map(|name| text(name).trim_start_matches('/').into()).collect(),
            ..Object::default()
        };
        let stopped = ["exited", "created", "dead"].contains(&text(&listed["State"]));
        let path = format!("/containers/{}/json", object.id);
        // Measuring fails where the container's layer is damaged, and it can still be removed.
        let measured = stopped.then(|| self.engine.get(&format!("{path}?size=true")).ok()).flatten();
        let details = measured.or_else(|| self.describe(&object, &path)).unwrap_or_default();
        let times = [&listed["Created"], &details["State"]["StartedAt"], &details["State"]["FinishedAt"]];
        object.used = times.into_iter().map(time).max().unwrap_or(0);
        object.bytes = details["SizeRw"].as_u64().unwrap_or(0);
        let volumes = items(&listed["Mounts"]).map(|mount| text(&mount["Name"]));
        let networks =
            listed["NetworkSettings"]["Networks"].as_object().into_iter().flat_map(|all| all.keys());
        Container {
            object,
            stopped: stopped && !details.is_null(),
            is_service: !["", "no"].contains(&text(&details["HostConfig"]["RestartPolicy"]["Name"])),
            busy: details.is_null() || is_busy(&details),
            // A build step is created from an image ID. The container list also shows an ID when a tag has
            // moved to another image, so only the inspected details can tell the two cases apart.
            is_build_step: listed["State"] == "running"
                && details["Config"]["Image"] == text(&listed["ImageID"])
                && items(&listed["Mounts"]).next().is_none(),
            holds: volumes
                .chain([text(&listed["ImageID"])])
                .map(str::to_owned)
                .chain(networks.cloned())
                .collect(),
        }
    }

    /// Docker does not record when an image was last run, so its age counts from when it came here.
    fn image(&mut self, listed: &Value, pulls: &[Value]) -> Option<Image> {
        let names = items(&listed["RepoTags"]).chain(items(&listed["RepoDigests"])).map(text);
        let is_real = |name: &&str| !name.starts_with("<none>") && !name.starts_with("moby-dangling@");
        let mut object = Object {
            id: text(&listed["Id"]).into(),
            names: names.filter(is_real).map(str::to_owned).collect(),
            used: time(&listed["Created"]),
            bytes: listed["Size"].as_u64().unwrap_or(0),
        };
        let details = self.describe(&object, &format!("/images/{}/json", object.id))?;
        let own_pulls =
            pulls.iter().filter(|pull| object.names.iter().any(|name| pull["Actor"]["ID"] == *name));
        let pulled = own_pulls.map(|pull| time(&pull["time"])).max().unwrap_or(0);
        let arrived = time(&details["Metadata"]["LastTagTime"]).max(self.stored_at(&object.id).unwrap_or(0));
        object.used = object.used.max(arrived).max(pulled);
        Some(Image { object, is_undated: arrived == 0 })
    }

    /// Returns when the image's file in Docker's classic store was written. Unlike containerd's store, the
    /// classic one records no tag time for a pull.
    fn stored_at(&self, id: &str) -> Option<i64> {
        let Layout { root, driver, .. } = self.layout?;
        let file = root.join("image").join(driver).join("imagedb/content").join(id.replace(':', "/"));
        Some(file.metadata().ok()?.mtime())
    }
}

/// API 1.52 renamed the lists in a report of disk usage.
fn usage_items<'a>(usage: &'a Value, old: &str, new: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    items(&usage[old]).chain(items(&usage[new]["Items"]))
}

fn cache_record(listed: &Value) -> CacheRecord {
    CacheRecord {
        used: time(&listed["LastUsedAt"]).max(time(&listed["CreatedAt"])),
        bytes: listed["Size"].as_u64().unwrap_or(0),
        needs_all: ["internal", "frontend"].contains(&text(&listed["Type"])),
        shared: listed["Shared"] == true,
    }
}

fn network(listed: &Value) -> Option<Network> {
    let name = text(&listed["Name"]);
    let is_users = listed["Driver"] == "bridge"
        && listed["Scope"] == "local"
        && !["bridge", "docker_gwbridge"].contains(&name);
    let is_generated =
        name.starts_with("github_network_") || listed["Labels"]["com.docker.compose.project"].is_string();
    is_users.then(|| Network { object: named(listed, "Created"), is_generated })
}

pub fn is_busy(details: &Value) -> bool {
    items(&details["ExecIDs"]).next().is_some()
}

fn named(listed: &Value, created: &str) -> Object {
    Object {
        id: text(&listed["Name"]).into(),
        names: vec![text(&listed["Name"]).into()],
        used: time(&listed[created]),
        bytes: listed["UsageData"]["Size"].as_u64().unwrap_or(0),
    }
}
