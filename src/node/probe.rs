//! What this machine has.

use crate::{
    converge::permissions::Permissions,
    cuda::{gpu::Gpu, toolkit::Toolkit},
    host::{self, Cpu, Disk, Host, Kind, Memory, SwapArea, caller},
};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use std::{path::PathBuf, thread};

/// What `buildprep probe --json` prints. What cannot be known is null, never 0.
#[derive(Serialize, JsonSchema)]
pub struct Probe {
    /// Always 1. Later releases add keys, and keep these.
    pub schema: u32,
    pub host: Host,
    pub cpu: Cpu,
    pub memory: Memory,
    pub swap: Swap,
    pub disks: Vec<Disk>,
    pub gpu: Gpu,
    pub cuda: Cuda,
    /// Null where there is no Docker.
    pub docker: Option<host::DockerFacts>,
}

#[derive(Serialize, JsonSchema)]
pub struct Swap {
    pub total_bytes: u64,
    pub areas: Vec<SwapArea>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Cuda {
    pub version: Option<String>,
    /// The toolkit's folder, as CUDA_HOME would name it.
    pub path: Option<String>,
    /// The architectures that its nvcc can build.
    pub archs: Vec<String>,
}

impl Probe {
    pub fn take() -> Result<Self> {
        let (gpu, toolkit, docker, disks) = thread::scope(|scope| {
            let gpu = scope.spawn(Gpu::detect);
            let toolkit = scope.spawn(|| Toolkit::detect(&[]));
            #[cfg(target_os = "linux")]
            let docker = crate::docker::facts();
            #[cfg(windows)]
            let docker = None;
            let disks = disks(docker.as_ref());
            (gpu.join().unwrap_or_default(), toolkit.join().unwrap_or(Ok(None)), docker, disks)
        });
        let toolkit = toolkit.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default();
        let cuda = toolkit.map_or_else(Cuda::default, |toolkit| Cuda {
            version: Some(toolkit.version.to_string()),
            path: toolkit.home.map(|home| home.display().to_string()),
            archs: toolkit.archs.iter().map(ToString::to_string).collect(),
        });
        let areas = host::swap_areas()?;
        let swap = Swap { total_bytes: areas.iter().map(|area| area.size_bytes).sum(), areas };
        Ok(Self {
            schema: 1,
            host: this_host(),
            cpu: host::cpu(),
            memory: host::memory()?,
            swap,
            disks: disks?,
            gpu,
            cuda,
            docker,
        })
    }
}

fn this_host() -> Host {
    let container = host::container();
    let kind = match (&container, host::is_hosted_runner()) {
        (Some(_), _) => Kind::Container,
        (None, true) => Kind::Hosted,
        (None, false) => Kind::SelfHosted,
    };
    let disposable = Permissions::decide(None, false).remove_default_groups;
    Host { os: std::env::consts::OS, arch: std::env::consts::ARCH, kind, container, disposable }
}

/// Each disk, with the places that builds fill that are on it.
fn disks(docker: Option<&host::DockerFacts>) -> Result<Vec<Disk>> {
    let mut disks = host::disks()?;
    let fixed = [host::system_root(), "/mnt".into(), std::env::temp_dir()];
    let own = [caller::path("GITHUB_WORKSPACE"), std::env::current_dir().ok(), caller::home()];
    let docker = docker.into_iter().flat_map(|docker| &docker.data_roots).map(PathBuf::from);
    for place in
        fixed.into_iter().chain(own.into_iter().flatten()).chain(docker).filter(|place| place.exists())
    {
        let Ok(holder) = host::disk_of(&place) else { continue };
        let at = disks.iter().position(|disk| disk.mount == holder.mount).unwrap_or_else(|| {
            disks.push(holder);
            disks.len() - 1
        });
        let paths = &mut disks[at].paths;
        let name = place.display().to_string();
        if !paths.contains(&name) {
            paths.push(name);
        }
    }
    Ok(disks)
}
