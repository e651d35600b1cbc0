//! What other commands ask of Docker.

use super::{
    api, endpoint,
    engine::{self, Engine},
    layout::Layout,
};
use crate::host::{DockerFacts, systemd};
use anyhow::{Context, Result};
use std::{io::ErrorKind, path::Path, time::Duration};

/// Describes Docker for `probe`, which must not fail over Docker or wait long for it. `None` if there is no socket.
pub fn facts() -> Option<DockerFacts> {
    let unknown = |status| Some(DockerFacts { status, ..DockerFacts::default() });
    let socket = match endpoint::socket() {
        Ok(socket) => socket?,
        Err(error) => {
            return unknown(if crate::failure::is_final(&error) { "remote" } else { "no_permission" });
        }
    };
    // Connecting would make systemd start the daemon, and a probe must change nothing.
    let dormant = || {
        !Path::new("/run/docker.pid").exists()
            && systemd::property("docker.service", "ActiveState").is_ok_and(|state| state == "inactive")
    };
    if socket == Path::new(endpoint::SYSTEM_SOCKET) && systemd::is_running() && dormant() {
        return unknown("stopped");
    }
    match Engine::at(socket, Duration::from_secs(5))
        .and_then(|engine| engine.as_ref().map(Layout::of).transpose())
    {
        Ok(Some(layout)) => Some(DockerFacts {
            status: "ok",
            data_roots: layout.roots().iter().map(|root| root.display().to_string()).collect(),
            containerd_store: Some(layout.containerd_store),
            version: Some(layout.version),
            storage_driver: Some(layout.driver),
        }),
        Ok(None) => unknown("stopped"),
        Err(error) => unknown(match error.downcast_ref().map(std::io::Error::kind) {
            Some(ErrorKind::PermissionDenied) => "no_permission",
            Some(ErrorKind::WouldBlock | ErrorKind::TimedOut) => "timeout",
            _ => "error",
        }),
    }
}

pub fn image_size(name: &str) -> Result<u64> {
    let engine = Engine::connect(Duration::from_secs(60))?.context("Docker is not running")?;
    Ok(engine.get::<api::ImageDetails>(&format!("/images/{}/json", engine::escape(name)))?.size)
}

/// Whether the containers of the daemon that `docker` would call are processes of this kernel.
pub fn shares_this_kernel() -> bool {
    let is_in_a_virtual_machine = |socket: &Path| {
        ["docker/desktop", "docker-desktop"].iter().any(|mark| socket.to_string_lossy().contains(mark))
    };
    match endpoint::socket() {
        Ok(socket) => !socket.as_deref().is_some_and(is_in_a_virtual_machine),
        Err(error) => !crate::failure::is_final(&error),
    }
}
