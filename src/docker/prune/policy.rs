//! What the settings permit a prune to remove.

use super::{
    builders::{Registry, is_for_one_job},
    inventory::Object,
};
use crate::{
    converge::permissions::Permissions,
    docker::settings::PruneSettings,
    flags::{IsOn, words},
    text::matches,
};

/// One day, in seconds. Few jobs run this long, so an object idle for a day is taken to have outlived its job.
pub const DAY: i64 = 24 * 3600;

pub struct Policy {
    pub settings: PruneSettings,
    pub permissions: Permissions,
    /// Seconds since 1970.
    pub now: i64,
}

/// Whether anybody still wants a buildx builder and its state volume.
#[derive(Debug, PartialEq)]
pub enum Claim {
    /// It is kept, a user has a record of it, or its job may still be running.
    Claimed,
    /// It was made for one job, which has ended.
    Abandoned,
    /// Somebody chose its name. Their record may be out of sight, or they kept its state on purpose.
    Unknown,
}

impl Policy {
    fn stated_age(&self) -> Option<i64> {
        self.settings.older_than.map(|age| age.0.as_secs() as i64)
    }

    /// How long, in seconds, an object must have been unused before it may go. The default is a day where the
    /// daemon may be shared, because a fresh object may be another job's.
    pub fn least_age(&self) -> i64 {
        self.stated_age().unwrap_or(if self.permissions.prune_fresh_objects { 0 } else { DAY })
    }

    pub fn is_old(&self, used: i64) -> bool {
        used <= self.now - self.least_age()
    }

    pub fn has_outlived_its_job(&self, used: i64) -> bool {
        used <= self.now - self.least_age().max(DAY)
    }

    /// Whether a `--keep` pattern covers `name`. Both `deps` and `deps:*` cover every tag and digest of that image.
    pub fn keeps(&self, name: &str) -> bool {
        let untagged = |name: &str| name.rsplit_once(':').map(|(repository, _)| repository.to_owned());
        let repository = name.split_once('@').map(|(repository, _)| repository.to_owned()).or(untagged(name));
        let spellings = repository.into_iter().flat_map(|repository| [format!("{repository}:"), repository]);
        let patterns = words(&self.settings.keep);
        spellings.chain([name.to_owned()]).any(|name| patterns.iter().any(|pattern| matches(pattern, &name)))
    }

    pub fn releases(&self, object: &Object) -> bool {
        self.is_old(object.used) && !object.names.iter().any(|name| self.keeps(name))
    }

    /// Decides whether a builder's node is still wanted. `used` is when its container was last started, or
    /// when its state volume was made.
    pub fn claim_on(&self, node: &str, used: i64, registry: &Registry) -> Claim {
        let builder = node.strip_suffix('0').unwrap_or(node);
        let names = [node, builder, node.trim_end_matches(|c: char| c.is_ascii_digit())];
        let is_kept =
            names.iter().any(|name| self.keeps(name) || self.keeps(&format!("buildx_buildkit_{name}")));
        let mut records = registry.nodes.iter().filter(|record| record.name == node).peekable();
        let is_recorded = records.peek().is_some();
        let is_wanted = records.any(|record| {
            !is_for_one_job(&record.builder)
                || self.keeps(&record.builder)
                || !self.has_outlived_its_job(record.used)
        });
        if is_kept || is_wanted {
            Claim::Claimed
        } else if is_recorded {
            Claim::Abandoned
        } else if !is_for_one_job(node) {
            Claim::Unknown
        } else if self.stated_age().is_some() || self.has_outlived_its_job(used) {
            Claim::Abandoned
        } else {
            // This holds even on a disposable runner: a job inside a container keeps its record there, out of sight.
            Claim::Claimed
        }
    }

    pub fn takes_anybodys_containers(&self) -> bool {
        self.settings.containers.unwrap_or(self.permissions.prune_anybodys_objects)
    }

    pub fn takes_dangling_images(&self) -> bool {
        self.settings.dangling.unwrap_or(self.permissions.prune_anybodys_objects || self.takes_named_images())
    }

    pub fn takes_named_images(&self) -> bool {
        self.settings.all.is_on()
    }
}
