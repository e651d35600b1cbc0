//! Whether this machine's Docker is one whose data can be moved.

use crate::docker::{
    endpoint::{self, SYSTEM_SOCKET},
    engine::{Engine, PATIENCE},
    layout::Layout,
};
use crate::{
    failure::refuse,
    host::{self, command::run_system, systemd},
};
use anyhow::Result;
use std::path::Path;

/// Returns where Docker keeps its data, or `None` if there is no Docker. Refuses if Docker is stopped.
pub fn layout() -> Result<Option<Layout>> {
    let Some(engine) = Engine::connect(PATIENCE)? else {
        if systemd::is_running() && systemd::exists(super::daemon::DOCKER)? {
            refuse!(
                "Docker is stopped, so its data could not be checked after the move; start it, and rerun"
            );
        }
        return Ok(None);
    };
    Layout::of(&engine).map(Some)
}

pub fn check(layout: &Layout) -> Result<()> {
    if endpoint::socket()?.is_none_or(|socket| socket != Path::new(SYSTEM_SOCKET))
        || !systemd::is_running()
        || !systemd::is_active(super::daemon::DOCKER)?
    {
        refuse!(
            "only a Docker that systemd runs as docker.service can be moved; for a rootless, snap or nested one, set data-root in its daemon.json"
        );
    }
    if ["btrfs", "zfs", "devicemapper"].contains(&layout.driver.as_str()) {
        refuse!(
            "Docker's {} driver keeps layers as snapshots, which a copy would break; use `docker save` and `docker load`",
            layout.driver
        );
    }
    // Only root may ask containerd, and the run as root checks again.
    if layout.containerd_root.is_none() || !host::is_root() {
        return Ok(());
    }
    let is_dockers = |name: &&str| name.starts_with("moby") || name.starts_with("plugins.moby");
    for namespace in run_system("ctr", ["namespaces", "list", "-q"])?.lines().filter(|n| !is_dockers(n)) {
        for kind in ["containers", "images"] {
            if !run_system("ctr", ["--namespace", namespace, kind, "list", "-q"])?.trim().is_empty() {
                refuse!(
                    "containerd also holds {kind} for {namespace}, and the move would stop it; remove those, or give Docker a containerd of its own"
                );
            }
        }
    }
    Ok(())
}
