//! `probe`: read-only facts.

use crate::{
    cli::{args::ProbeArgs, output},
    cuda::{gpu::Gpu, toolkit::Toolkit},
    host::{self, Cpu, Disk, Host, Memory, SwapArea, caller},
    text::join,
    units::Size,
};
use anyhow::{Result, bail};
use schemars::{JsonSchema, generate::SchemaSettings};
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
            let (gpu, toolkit) = (scope.spawn(Gpu::detect), scope.spawn(Toolkit::detect));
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
            host: Host::detect(),
            cpu: host::cpu(),
            memory: host::memory()?,
            swap,
            disks: disks?,
            gpu,
            cuda,
            docker,
        })
    }

    fn rows(&self) -> Vec<[String; 2]> {
        let or_unknown = |value: &Option<String>| value.clone().unwrap_or("unknown".into());
        let optional = |name: &str, bytes: Option<u64>| {
            bytes.map_or(String::new(), |bytes| format!(", {name} {}", Size(bytes)))
        };
        let (host, memory, gpu) = (&self.host, &self.memory, &self.gpu);
        let kind = host
            .container
            .as_ref()
            .map_or_else(|| crate::text::name_of(&host.kind), |runtime| format!("container ({runtime})"));
        let limits =
            optional("limit", memory.limit_bytes) + &optional("commit limit", memory.commit_limit_bytes);
        let mut rows = vec![
            ("host", format!("{} {}, {kind}", host.os, host.arch)),
            ("cpus", self.cpu.usable.to_string()),
            (
                "memory",
                format!("{} available of {}{limits}", Size(memory.available_bytes), Size(memory.total_bytes)),
            ),
        ];
        rows.extend(self.swap.areas.is_empty().then(|| ("swap", "none".to_owned())));
        rows.extend(self.swap.areas.iter().map(|area| {
            (
                "swap",
                format!(
                    "{} at {}, {} used",
                    Size(area.size_bytes),
                    area.path.display(),
                    Size(area.used_bytes)
                ),
            )
        }));
        rows.extend(self.disks.iter().map(|disk| {
            let holds = if disk.paths.is_empty() {
                String::new()
            } else {
                format!("; holds {}", disk.paths.join(", "))
            };
            (
                "disk",
                format!(
                    "{} free of {} at {} ({}, {}){holds}",
                    Size(disk.free_bytes),
                    Size(disk.total_bytes),
                    disk.mount.display(),
                    disk.device,
                    disk.filesystem
                ),
            )
        }));
        rows.extend(
            gpu.detail
                .iter()
                .map(|detail| ("gpu", format!("{}: {detail}", crate::text::name_of(&gpu.status)))),
        );
        rows.extend(gpu.devices.iter().map(|device| match &device.error {
            Some(error) => ("gpu", format!("{}: {error}", device.index)),
            None => (
                "gpu",
                format!(
                    "{}: {}, architecture {}{}",
                    device.index,
                    or_unknown(&device.name),
                    or_unknown(&device.compute_capability),
                    optional("memory", device.memory_total_bytes)
                ),
            ),
        }));
        rows.extend(gpu.driver_version.iter().map(|version| {
            ("driver", format!("{version}, for CUDA up to {}", or_unknown(&gpu.cuda_driver_version)))
        }));
        rows.push((
            "cuda",
            self.cuda.version.as_ref().map_or("none".into(), |version| {
                format!(
                    "{version} at {}; builds {}",
                    or_unknown(&self.cuda.path),
                    join(&self.cuda.archs, " ")
                )
            }),
        ));
        rows.push((
            "docker",
            self.docker.as_ref().map_or("none".into(), |docker| match &docker.version {
                Some(version) => format!(
                    "{version}, {}, data in {}",
                    or_unknown(&docker.storage_driver),
                    docker.data_roots.join(" and ")
                ),
                None => docker.status.to_owned(),
            }),
        ));
        rows.into_iter().map(|(name, text)| [name.into(), text]).collect()
    }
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
        let (paths, name) = (&mut disks[at].paths, place.display().to_string());
        if !paths.contains(&name) {
            paths.push(name);
        }
    }
    Ok(disks)
}

pub fn main(args: &ProbeArgs) -> Result<()> {
    if args.schema {
        return output::json(
            &SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Probe>(),
        );
    }
    let probe = Probe::take()?;
    if args.json { output::json(&probe) } else { output::table(&probe.rows()) }?;
    let unmet: Vec<String> =
        args.require.iter().filter_map(|requirement| requirement.unmet_by(&probe)).collect();
    if !unmet.is_empty() {
        bail!("{}", unmet.join("\n"));
    }
    Ok(())
}
