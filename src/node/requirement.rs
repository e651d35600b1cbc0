//! `probe --require`: lets a script assert what it needs.

use super::probe::Probe;
use crate::{host, units::Size, version::Version};
use std::{fmt::Display, path::PathBuf, str::FromStr};

#[derive(Debug, Clone, PartialEq)]
pub enum Requirement {
    Gpus(usize),
    GpuMemory(Size),
    Arch(Version),
    Driver(Version),
    Cuda(Version),
    Cpus(u32),
    Memory(Size),
    Swap(Size),
    Disk(PathBuf, Size),
    Docker,
}

impl FromStr for Requirement {
    type Err = String;

    /// `=` means at least. `>=` is taken too, but needs quoting in a shell.
    fn from_str(text: &str) -> Result<Self, String> {
        fn parse<T: FromStr<Err: Display>>(value: &str) -> Result<T, String> {
            value.trim().parse().map_err(|error| format!("{error}"))
        }
        let (name, value) = text
            .rsplit_once('=')
            .map_or((text, None), |(name, value)| (name.trim_end().trim_end_matches('>'), Some(value)));
        let (name, path) = name.trim().split_once(':').unwrap_or((name.trim(), "."));
        Ok(match (name.to_lowercase().replace('_', "-").as_str(), value) {
            ("gpu" | "gpus", _) => Self::Gpus(parse(value.unwrap_or("1"))?),
            ("driver", _) => Self::Driver(parse(value.unwrap_or("0"))?),
            ("cuda" | "nvcc", _) => Self::Cuda(parse(value.unwrap_or("0"))?),
            ("docker", None) => Self::Docker,
            ("gpu-memory", Some(value)) => Self::GpuMemory(parse(value)?),
            ("arch", Some(value)) => Self::Arch(
                parse::<crate::cuda::arch::ArchRequest>(value)?
                    .archs
                    .first()
                    .ok_or("write it like arch=8.0")?
                    .capability,
            ),
            ("cpu" | "cpus", Some(value)) => Self::Cpus(parse(value)?),
            ("memory", Some(value)) => Self::Memory(parse(value)?),
            ("swap", Some(value)) => Self::Swap(parse(value)?),
            ("disk", Some(value)) => Self::Disk(path.into(), parse(value)?),
            _ => return Err(
                "write it like gpu, driver=535, cuda=12.4, arch=8.0, memory=16G, disk=50G or disk:/mnt=50G"
                    .into(),
            ),
        })
    }
}

impl Requirement {
    pub fn unmet_by(&self, probe: &Probe) -> Option<String> {
        fn below<T: PartialOrd + Display>(what: &str, wanted: T, found: Option<T>) -> Option<String> {
            match found {
                Some(found) if found >= wanted => None,
                Some(found) => Some(format!("{what}: at least {wanted} is required, and there is {found}")),
                None => Some(format!("{what}: it is required, and none is found")),
            }
        }
        let version = |text: &Option<String>| text.as_ref()?.parse::<Version>().ok();
        let gpus = || probe.gpu.devices.iter().filter(|device| device.error.is_none());
        let with_cause = |unmet: String| {
            probe.gpu.detail.as_ref().map_or(unmet.clone(), |detail| format!("{unmet} ({detail})"))
        };
        match self {
            Self::Gpus(count) => below("GPUs", *count, Some(gpus().count())).map(with_cause),
            Self::GpuMemory(size) => {
                below("GPU memory", *size, gpus().map(|gpu| gpu.memory_total_bytes).min().flatten().map(Size))
                    .map(with_cause)
            }
            Self::Arch(arch) => {
                below("GPU architecture", *arch, gpus().map(|gpu| gpu.capability()).min().flatten())
                    .map(with_cause)
            }
            Self::Driver(oldest) => {
                below("NVIDIA driver", *oldest, version(&probe.gpu.driver_version)).map(with_cause)
            }
            Self::Cuda(oldest) => below("CUDA toolkit", *oldest, version(&probe.cuda.version)),
            Self::Cpus(count) => below("usable CPUs", *count, Some(probe.cpu.usable)),
            Self::Memory(size) => below("available memory", *size, Some(Size(probe.memory.available_bytes))),
            Self::Swap(size) => below("swap", *size, Some(Size(probe.swap.total_bytes))),
            Self::Disk(path, size) => below(
                &format!("free disk at {}", path.display()),
                *size,
                host::space(path).ok().map(|space| Size(space.free)),
            ),
            Self::Docker => below(
                "Docker",
                Version(0, 0),
                probe.docker.as_ref().and_then(|docker| version(&docker.version)),
            ),
        }
    }
}
