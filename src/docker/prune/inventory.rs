//! What a daemon holds, reduced to what pruning needs to know.

use crate::docker::engine::{Engine, items, text, time};
use anyhow::Result;
use serde_json::Value;

#[derive(Debug, Clone, Default)]
pub struct Object {
    pub id: String,
    /// For an image, its tags and then its digests.
    pub names: Vec<String>,
    /// The latest sign of use, in seconds since 1970.
    pub used: i64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Container {
    pub object: Object,
    pub stopped: bool,
    /// It has a restart policy, as a service that was stopped on purpose does.
    pub is_service: bool,
    /// A client is running something in it, which is how buildx talks to a builder.
    pub busy: bool,
    /// The IDs or names of its image, volumes and networks.
    pub holds: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct CacheRecord {
    pub used: i64,
    pub bytes: u64,
    /// BuildKit drops it only when told to drop everything.
    pub needs_all: bool,
    /// It is also an image's layer.
    pub shared: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub containers: Vec<Container>,
    pub images: Vec<Object>,
    pub volumes: Vec<Object>,
    pub networks: Vec<Object>,
    pub cache: Vec<CacheRecord>,
    pub is_building: bool,
}

impl Inventory {
    pub fn of(engine: &Engine) -> Result<Self> {
        // Images and volumes are listed before containers, so whatever holds one is seen.
        let images = engine.get("/images/json")?;
        let usage = engine.get("/system/df?type=volume&type=build-cache&verbose=1")?;
        let networks = engine.get("/networks")?;
        let containers = engine.get("/containers/json?all=1")?;
        // API 1.52 renamed these.
        let listed = |old: &str, new: &str| items(&usage[old]).chain(items(&usage[new]["Items"]));
        let cache = || listed("BuildCache", "BuildCacheUsage");
        // The classic builder runs each step in a container of an image that has no name yet.
        let is_build_step = |container: &Value| {
            container["State"] == "running"
                && container["Image"] == container["ImageID"]
                && items(&container["Mounts"]).next().is_none()
        };
        Ok(Self {
            is_building: cache().any(|record| record["InUse"] == true)
                || items(&containers).any(is_build_step),
            containers: items(&containers).map(|listed| container(engine, listed)).collect(),
            images: items(&images).filter_map(|listed| image(engine, listed)).collect(),
            volumes: listed("Volumes", "VolumeUsage")
                .filter(|volume| volume["Driver"] == "local")
                .map(|volume| named(volume, "CreatedAt"))
                .collect(),
            networks: items(&networks)
                .filter(|network| network["Driver"] == "bridge" && network["Scope"] == "local")
                .filter(|network| !["bridge", "docker_gwbridge"].contains(&text(&network["Name"])))
                .map(|network| named(network, "Created"))
                .collect(),
            cache: cache()
                .filter(|record| record["InUse"] != true)
                .map(|record| CacheRecord {
                    used: time(&record["LastUsedAt"]).max(time(&record["CreatedAt"])),
                    bytes: record["Size"].as_u64().unwrap_or(0),
                    needs_all: ["internal", "frontend"].contains(&text(&record["Type"])),
                    shared: record["Shared"] == true,
                })
                .collect(),
        })
    }
}

/// One that cannot be inspected, as while it is stuck being removed, counts as running and busy.
fn container(engine: &Engine, listed: &Value) -> Container {
    let stopped = ["exited", "created", "dead"].contains(&text(&listed["State"]));
    let details = engine.get(&format!("/containers/{}/json?size={stopped}", text(&listed["Id"])));
    let details = details.unwrap_or_default();
    let volumes = items(&listed["Mounts"]).map(|mount| text(&mount["Name"]));
    let networks = listed["NetworkSettings"]["Networks"].as_object().into_iter().flat_map(|all| all.keys());
    let times = [&listed["Created"], &details["State"]["StartedAt"], &details["State"]["FinishedAt"]];
    Container {
        object: Object {
            id: text(&listed["Id"]).into(),
            names: items(&listed["Names"]).map(|name| text(name).trim_start_matches('/').into()).collect(),
            used: times.into_iter().map(time).max().unwrap_or(0),
            bytes: details["SizeRw"].as_u64().unwrap_or(0),
        },
        stopped: stopped && !details.is_null(),
        is_service: !["", "no"].contains(&text(&details["HostConfig"]["RestartPolicy"]["Name"])),
        busy: details.is_null() || is_busy(&details),
        holds: volumes
            .chain([text(&listed["ImageID"])])
            .map(str::to_owned)
            .chain(networks.cloned())
            .collect(),
    }
}

pub fn is_busy(details: &Value) -> bool {
    items(&details["ExecIDs"]).next().is_some()
}

/// Docker does not record when an image was last run, only when it was built and last tagged.
fn image(engine: &Engine, listed: &Value) -> Option<Object> {
    let details = engine.get(&format!("/images/{}/json", text(&listed["Id"]))).ok()?;
    let names = items(&listed["RepoTags"]).chain(items(&listed["RepoDigests"])).map(text);
    Some(Object {
        id: text(&listed["Id"]).into(),
        names: names.filter(|name| !name.starts_with("<none>")).map(str::to_owned).collect(),
        used: time(&listed["Created"]).max(time(&details["Metadata"]["LastTagTime"])),
        bytes: listed["Size"].as_u64().unwrap_or(0),
    })
}

fn named(listed: &Value, created: &str) -> Object {
    Object {
        id: text(&listed["Name"]).into(),
        names: vec![text(&listed["Name"]).into()],
        used: time(&listed[created]),
        bytes: listed["UsageData"]["Size"].as_u64().unwrap_or(0),
    }
}
