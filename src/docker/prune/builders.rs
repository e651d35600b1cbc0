//! Which buildx builders somebody still has a record of. Each user keeps records of their own.

use crate::{
    docker::endpoint,
    host::{self, caller, files::absent_is_none, users},
};
use serde::Deserialize;
use std::{os::unix::fs::MetadataExt, path::Path};

/// The limit on builders per user, nodes per builder and characters per name. Any user can write these
/// records, so their size must be bounded.
const MOST: usize = 255;

/// A file in buildx's `instances`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Instance {
    name: String,
    nodes: Option<Vec<InstanceNode>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstanceNode {
    name: String,
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: String,
    pub builder: String,
    /// When buildx last used it, in seconds since 1970.
    pub used: i64,
}

#[derive(Debug, Clone, Default)]
pub struct Registry {
    pub nodes: Vec<Node>,
    /// Some user's records could not be read, so a builder that is not here may still be theirs.
    pub is_partial: bool,
}

impl Registry {
    pub fn read() -> Self {
        let homes = users::homes(Path::new("/")).into_iter().chain(caller::home());
        let configs = homes.map(|home| home.join(".docker")).chain(endpoint::config_folder());
        let mut registry = Self::default();
        for store in configs.map(|config| config.join("buildx")).chain(caller::path("BUILDX_CONFIG")) {
            registry.add(&store);
        }
        registry
    }

    fn add(&mut self, store: &Path) {
        let Ok(listing) = absent_is_none(store.join("instances").read_dir()) else {
            self.is_partial = true;
            return;
        };
        for entry in listing.into_iter().flatten().flatten().take(MOST) {
            let Some(builder) = endpoint::read_json::<Instance>(&entry.path()) else {
                self.is_partial |= !users::is_root();
                continue;
            };
            let files = [entry.path(), store.join("activity").join(entry.file_name())];
            let used = files.iter().filter_map(|file| Some(file.metadata().ok()?.mtime())).max();
            self.nodes.extend(builder.nodes.iter().flatten().take(MOST).map(|node| Node {
                name: format!("{:.MOST$}", node.name),
                builder: format!("{:.MOST$}", builder.name),
                used: used.unwrap_or_else(host::now),
            }));
        }
    }
}

/// The node that a container or a state volume belongs to.
pub fn node_of(name: &str) -> Option<&str> {
    let node = name.strip_prefix("buildx_buildkit_")?;
    Some(node.strip_suffix("_state").unwrap_or(node))
}

/// setup-buildx-action names its builders `builder-<uuid>`, and they are meant to end with the job.
/// A builder's nodes have its name and a number.
pub fn is_for_one_job(builder_or_node: &str) -> bool {
    let parts = builder_or_node.strip_prefix("builder-").and_then(|rest| rest.split_at_checked(36));
    parts.is_some_and(|(uuid, number)| {
        uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && uuid.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
            && number.chars().all(|c| c.is_ascii_digit())
    })
}
