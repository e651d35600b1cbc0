//! Decides, before the build starts, who will govern it and whether its job count may rely on that.

use super::os::Powers;
use crate::{
    build_tools::clients::{self, Client},
    host::{self, caller},
};
use std::ffi::OsString;

pub struct Governance {
    pub powers: Powers,
    /// The daemon's client, such as `docker`, that the command or its script appears to call. The job count does not depend on it.
    pub client: Option<Client>,
    /// Why the job count must be one that is safe with no governor.
    pub reason_for_fixed_count: Option<String>,
}

impl Governance {
    pub fn decide(command: &[OsString], wants_governor: bool, memory_cap_bytes: Option<u64>) -> Self {
        let powers = Powers::probe(wants_governor);
        let client = clients::called_by(command);
        let reason_for_fixed_count = if wants_governor {
            powers.why_ungoverned().or_else(|| hidden_limit(memory_cap_bytes))
        } else {
            Some("--no-govern was given".into())
        };
        Self { powers, client, reason_for_fixed_count }
    }
}

/// A pod, an ECS task, a Podman unit or a BuildKit builder may be limited above the part of the cgroups that a
/// container sees. Docker by itself limits only the container's own cgroup.
fn hidden_limit(memory_cap_bytes: Option<u64>) -> Option<String> {
    let is_plain_docker =
        host::container()? == "docker" && caller::var("ECS_CONTAINER_METADATA_URI_V4").is_none();
    let knows_a_limit =
        memory_cap_bytes.is_some() || host::memory().is_ok_and(|memory| memory.limit_bytes.is_some());
    (!is_plain_docker && !knows_a_limit)
        .then(|| "this container may have a memory limit that it cannot see; state it with --memory".into())
}
