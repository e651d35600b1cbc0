//! The flags of the `docker` commands, and the config's `[docker]`.

use crate::{
    flags::{IsOn, Switch},
    units::{Age, Size},
};
use clap::Args;
use merge::Merge;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Debug, Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::bool::overwrite_false)]
pub struct DockerSettings {
    /// Move Docker's data there
    #[arg(long = "docker-to", value_name = "PATH|auto")]
    #[merge(strategy = merge::option::overwrite_none)]
    pub move_to: Option<PathBuf>,
    /// Stop running containers if Docker's data has to move
    #[arg(long)]
    pub stop_containers: bool,
    /// Docker waits for this run, as at boot: do not prune, and start it only to move it
    #[arg(long)]
    #[serde(skip)]
    pub before_docker: bool,
    /// Prune as `docker prune` does; the options below imply it, except --docker-keep
    #[arg(long = "docker-prune")]
    #[serde(skip)]
    pub prunes: bool,
    #[command(flatten)]
    #[merge(strategy = merge::option::recurse)]
    pub prune: Option<PruneSettings>,
    #[arg(skip)]
    #[merge(strategy = merge::vec::append)]
    pub caches: Vec<TrimSettings>,
}

#[derive(Debug, Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct PruneSettings {
    /// Remove stopped containers that no CI runner made too [default: on a disposable runner]
    #[arg(long, switch())]
    pub containers: Option<bool>,
    /// Remove unused images that have no tag and no digest [default: on a disposable runner, or with --all]
    #[arg(long, switch())]
    pub dangling: Option<bool>,
    /// Remove unused images that have a tag or a digest too
    #[arg(long, short, switch())]
    pub all: Option<bool>,
    /// Remove unused volumes too, named ones included
    #[arg(long, switch())]
    pub volumes: Option<bool>,
    /// Remove named buildx builders too, with their state, if no user has a record of them
    #[arg(long, switch())]
    pub builders: Option<bool>,
    /// Never remove an image, container, volume or builder with such a name, as in 'deps:*'
    #[arg(id = "docker_keep", long = "keep", value_name = "PATTERN,..", value_delimiter = ',')]
    #[merge(strategy = merge::vec::append)]
    pub keep: Vec<String>,
    /// Remove only what is older than AGE [default: 24h; 0 on a disposable runner]
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<Age>,
    /// Stop once SIZE is free on Docker's disk; fail if it cannot be
    #[arg(id = "docker_free", long = "free", value_name = "SIZE")]
    pub free: Option<Size>,
}

impl PruneSettings {
    /// Whether any option that implies a prune is set. `--keep` alone is no reason to delete anything.
    pub fn asks_for_a_prune(&self) -> bool {
        [self.containers, self.dangling, self.all, self.volumes, self.builders].iter().any(IsOn::is_on)
            || self.older_than.is_some()
            || self.free.is_some()
    }
}

#[derive(Debug, Args, Deserialize, Clone, Default)]
#[serde(deny_unknown_fields)]
pub struct TrimSettings {
    /// The folder given to --cache-to type=local,dest=
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// Delete nothing if an export may have been running within AGE [default: 1h]
    #[arg(long, value_name = "AGE")]
    pub grace: Option<Age>,
    /// Drop whole cache entries, oldest first, until the rest fits in SIZE
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
}
