//! What a daemon holds, reduced to what pruning needs to know.

#[derive(Debug, Clone, Default)]
pub struct Object {
    pub id: String,
    /// For an image, its tags and then its digests.
    pub names: Vec<String>,
    /// The latest sign of use, in seconds since 1970.
    pub used: i64,
    pub bytes: u64,
}

impl Object {
    pub fn name(&self) -> String {
        let short_id = || self.id.trim_start_matches("sha256:").chars().take(12).collect();
        self.names.first().cloned().unwrap_or_else(short_id)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Container {
    pub object: Object,
    pub stopped: bool,
    /// A CI runner made it for a job, so nobody's own work is in it.
    pub is_from_a_runner: bool,
    /// It has a restart policy, as a service that was stopped on purpose does.
    pub is_service: bool,
    /// A client is running something in it, which is how buildx talks to a builder.
    pub busy: bool,
    /// The classic builder runs each step in a container of an image that has no name yet.
    pub is_build_step: bool,
    /// The IDs or names of its image, volumes and networks.
    pub holds: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct CacheRecord {
    pub used: i64,
    pub bytes: u64,
    /// BuildKit drops this record only when the prune request sets `all`.
    pub needs_all: bool,
    /// It is also an image's layer.
    pub shared: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Image {
    pub object: Object,
    /// Only the time of its build is known, which may be long before it was pulled.
    pub is_undated: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Network {
    pub object: Object,
    /// Compose or a GitHub runner made it, and makes it again when it is needed.
    pub is_generated: bool,
}

/// What the daemon holds. `containers` and `cache` are `None` if the daemon failed to list them, because an
/// empty list would mislead the planner.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub containers: Option<Vec<Container>>,
    pub images: Vec<Image>,
    pub volumes: Vec<Object>,
    pub networks: Vec<Network>,
    pub cache: Option<Vec<CacheRecord>>,
    pub is_building: bool,
    /// This user may not look in Docker's folder, where the undated images have their dates.
    pub root_sees_more: bool,
}
