//! Gathers what sizing needs to know, asking only for what the user has not said.

use super::{inherited::Inherited, project::Project};
use crate::{
    cuda::{
        gpu::{Gpu, Status},
        python::Python,
        toolkit::{self, Gcc, Toolkit},
    },
    failure::usage,
    host::{self, caller},
    units::Size,
    version::Version,
};
use anyhow::Result;
use std::{ffi::OsString, str::FromStr, thread};

/// Passes a memory limit to places that hide theirs, such as a BuildKit step.
pub const MEMORY_VARIABLE: &str = "BUILDPREP_MEMORY";

/// `--torch 2.8.0+cu128` names torch's CUDA too.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(try_from = "crate::units::Scalar")]
pub struct TorchBuild(Version, Option<Version>);

crate::units::parse_from_scalar!(TorchBuild);

impl FromStr for TorchBuild {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cuda =
            text.to_lowercase().split_once("+cu").and_then(|(_, digits)| format!("cu{digits}").parse().ok());
        Ok(Self(text.parse()?, cuda))
    }
}

/// What the user has said about the machine that will build.
#[derive(Debug, Clone, Default)]
pub struct Stated {
    pub cuda: Option<Version>,
    pub torch: Option<TorchBuild>,
    pub memory: Option<u64>,
    pub cpus: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub cpus: u32,
    pub memory: u64,
    pub swap: u64,
    /// On the disk where compilers keep their temporary files.
    pub temp_free: u64,
    pub gpus: Vec<Version>,
    /// Why GPUs that may be there are not in the list.
    pub gpu_trouble: Option<String>,
    pub driver: Option<Version>,
    pub toolkit: Option<Toolkit>,
    pub gcc: Option<Gcc>,
    pub python: Option<Python>,
    pub torch: Option<Version>,
    pub torch_cuda: Option<Version>,
    pub torch_is_cpu_only: bool,
    pub inherited: Inherited,
}

pub fn memory_cap() -> Result<Option<u64>> {
    match caller::var(MEMORY_VARIABLE).map(|text| text.parse::<Size>()) {
        Some(Err(error)) => usage!("{MEMORY_VARIABLE}: {error}"),
        parsed => Ok(parsed.and_then(Result::ok).map(|size| size.0)),
    }
}

impl Facts {
    pub fn gather(stated: &Stated, project: &Project, build: &[OsString]) -> Result<Self> {
        // A named toolkit is in a container, whose gcc and torch are not the ones out here.
        let local = stated.cuda.is_none();
        let (gpu, python, tools) = thread::scope(|scope| {
            let gpu = scope.spawn(Gpu::detect);
            let python = scope.spawn(|| {
                (local && project.uses_torch() && stated.torch.is_none()).then(|| Python::detect(build))?
            });
            let toolkit =
                stated.cuda.map_or_else(Toolkit::detect, |version| Toolkit::named(version).map(Some));
            let chosen_by =
                if project.grammar == super::grammar::Grammar::Cmake { "CUDAHOSTCXX" } else { "CC" };
            let gcc =
                (local && matches!(toolkit, Ok(Some(_)))).then(|| toolkit::host_gcc(chosen_by)).flatten();
            (
                gpu.join().unwrap_or_default(),
                python.join().unwrap_or_default(),
                toolkit.map(|toolkit| (toolkit, gcc)),
            )
        });
        let (toolkit, gcc) = tools?;
        let installed = python.as_ref().and_then(|python| Some(TorchBuild(python.torch?, python.torch_cuda)));
        let torch = stated.torch.or(installed);
        let memory = host::memory()?;
        let temp_folder = caller::path("TMPDIR").unwrap_or_else(std::env::temp_dir);
        let unknown = gpu
            .devices
            .iter()
            .filter(|device| device.capability().is_none())
            .map(|device| format!("GPU {} does not tell its architecture", device.index));
        let broken = matches!(
            gpu.status,
            Status::StubLibrary
                | Status::VersionMismatch
                | Status::NoPermission
                | Status::Timeout
                | Status::Error
        );
        Ok(Self {
            cpus: stated.cpus.unwrap_or_else(|| host::cpu().usable),
            memory: stated.memory.unwrap_or(memory.usable()).min(memory_cap()?.unwrap_or(u64::MAX)),
            temp_free: host::space(&temp_folder).map_or(u64::MAX, |space| space.free),
            swap: memory.swap_available_bytes,
            gpus: gpu.devices.iter().filter_map(|device| device.capability()).collect(),
            gpu_trouble: unknown.chain(gpu.detail.clone().filter(|_| broken)).next(),
            driver: gpu.driver_version.and_then(|version| version.parse().ok()),
            toolkit,
            gcc,
            torch: torch.map(|torch| torch.0),
            torch_cuda: torch.and_then(|torch| torch.1),
            torch_is_cpu_only: installed.is_some_and(|torch| torch.1.is_none()),
            python,
            inherited: Inherited(caller::variables()),
        })
    }
}
