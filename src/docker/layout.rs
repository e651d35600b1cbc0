//! Where a daemon keeps its data.

use super::{api, engine::Engine};
use crate::{host::files, units::MIB};
use anyhow::Result;
use serde::Deserialize;
use std::path::{Path, PathBuf};

pub struct Layout {
    pub version: String,
    pub driver: String,
    pub root: PathBuf,
    /// Whether image layers are in containerd's root rather than Docker's.
    pub containerd_store: bool,
    /// The root of the system's containerd. `None` if dockerd starts its own containerd, which has no separate root.
    pub containerd_root: Option<PathBuf>,
}

impl Layout {
    pub fn of(engine: &Engine) -> Result<Self> {
        let info: api::Info = engine.get("/info")?;
        let root = info.docker_root_dir;
        let own_containerd = match info.containerd.and_then(|containerd| containerd.address) {
            Some(address) => address.contains("/docker/containerd/"),
            None => {
                Path::new("/run/docker/containerd/containerd.toml").exists()
                    || engine.socket != Path::new(super::endpoint::SYSTEM_SOCKET)
            }
        };
        Ok(Self {
            version: info.server_version,
            driver: info.driver,
            containerd_store: info
                .driver_status
                .iter()
                .any(|(_, value)| value == "io.containerd.snapshotter.v1"),
            containerd_root: (!own_containerd)
                .then(containerd_root)
                .filter(|other| other.is_dir() && !other.starts_with(&root)),
            root,
        })
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        [self.root.clone()].into_iter().chain(self.containerd_root.clone()).collect()
    }

    /// The folder that pulling an image fills.
    pub fn layers(&self) -> &Path {
        self.containerd_root.as_ref().filter(|_| self.containerd_store).unwrap_or(&self.root)
    }
}

#[derive(Deserialize)]
struct DaemonConfig {
    #[serde(rename = "data-root")]
    data_root: PathBuf,
}

/// Returns Docker's root and containerd's root from their config files, without asking the daemon.
pub fn configured_roots() -> [PathBuf; 2] {
    let config = super::endpoint::read_json::<DaemonConfig>(Path::new("/etc/docker/daemon.json"));
    let root = config.map_or("/var/lib/docker".into(), |config| config.data_root);
    [root.canonicalize().unwrap_or(root), containerd_root()]
}

/// Reads containerd's root from its config file, because Docker's API does not report it.
fn containerd_root() -> PathBuf {
    let config = files::read_text(Path::new("/etc/containerd/config.toml"), MIB).ok().flatten();
    let named =
        config.and_then(|text| Some(text.parse::<toml::Table>().ok()?.get("root")?.as_str()?.to_owned()));
    let root = PathBuf::from(named.unwrap_or("/var/lib/containerd".into()));
    root.canonicalize().unwrap_or(root)
}
