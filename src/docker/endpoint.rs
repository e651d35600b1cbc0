//! Where the caller's Docker daemon listens.

use crate::{
    failure::refuse,
    host::{caller, files},
    units::MIB,
};
use anyhow::Result;
use serde::{Deserialize, de::DeserializeOwned};
use std::path::{Path, PathBuf};

pub const SYSTEM_SOCKET: &str = "/run/docker.sock";

pub fn config_folder() -> Option<PathBuf> {
    caller::path("DOCKER_CONFIG").or_else(|| Some(caller::home()?.join(".docker")))
}

/// The socket that the `docker` command would use; `None` if nothing is there.
pub fn socket() -> Result<Option<PathBuf>> {
    let address =
        caller::var("DOCKER_HOST").or_else(context_address).unwrap_or(format!("unix://{SYSTEM_SOCKET}"));
    let Some(path) = address.trim().strip_prefix("unix://") else {
        refuse!(
            "the Docker daemon at {address} is remote, and buildprep works only on this machine's; unset DOCKER_HOST, or use the default context"
        );
    };
    Ok(files::absent_is_none(Path::new(path).canonicalize())?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    current_context: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Context {
    name: String,
    endpoints: Endpoints,
}

#[derive(Deserialize)]
struct Endpoints {
    docker: Endpoint,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Endpoint {
    host: String,
}

fn context_address() -> Option<String> {
    let folder = config_folder()?;
    let name = caller::var("DOCKER_CONTEXT")
        .or_else(|| Some(read_json::<ClientConfig>(&folder.join("config.json"))?.current_context))?;
    let entries = folder.join("contexts/meta").read_dir().ok()?.flatten();
    let mut contexts = entries.filter_map(|entry| read_json::<Context>(&entry.path().join("meta.json")));
    Some(contexts.find(|context| context.name == name)?.endpoints.docker.host)
}

/// Reads one of Docker's small JSON files. Some are in users' homes, where a pipe in a file's place could
/// stall root, so only a regular file is read.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(&files::read_regular_text(path, MIB).ok()??).ok()
}
