//! Gathers what sizing needs to know, asking only for what the user has not said.

use super::{
    build_command::{BuildCommand, Installer},
    inherited::Inherited,
    project::Project,
    tools::Chooser,
};
use crate::{
    cuda::{
        gpu::{Gpu, Status},
        host_compiler::{self, Gcc},
        python::{self, Python},
        toolkit::Toolkit,
    },
    failure::usage,
    host::{self, caller},
    units::Size,
    version::Version,
};
use anyhow::Result;
use std::{str::FromStr, thread};

/// Passes a memory limit to places that hide theirs, such as a BuildKit step.
pub const MEMORY_VARIABLE: &str = "BUILDPREP_MEMORY";

/// `--torch 2.8.0+cu128` names torch's CUDA too.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(try_from = "crate::units::Scalar")]
pub struct TorchBuild {
    version: Version,
    cuda: Option<Version>,
    is_cpu_only: bool,
}

crate::units::parse_from_scalar!(TorchBuild);

impl FromStr for TorchBuild {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cuda =
            text.to_lowercase().split_once("+cu").and_then(|(_, digits)| format!("cu{digits}").parse().ok());
        Ok(Self { version: text.parse()?, cuda, is_cpu_only: text.to_lowercase().contains("+cpu") })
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
    /// The free bytes on the disk where compilers keep their temporary files.
    pub temp_free: u64,
    pub gpus: Vec<Version>,
    /// Why GPUs that may be there are not in the list.
    pub gpu_trouble: Option<String>,
    pub driver: Option<Version>,
    /// The newest CUDA that the driver's library knows.
    pub driver_cuda: Option<Version>,
    pub toolkit: Option<Toolkit>,
    pub gcc: Option<Gcc>,
    pub msvc: Option<u32>,
    pub lacks_ninja: bool,
    pub python: Option<Python>,
    pub torch: Option<Version>,
    pub torch_cuda: Option<Version>,
    pub torch_is_cpu_only: bool,
    pub inherited: Inherited,
    pub build: BuildCommand,
}

pub fn memory_cap() -> Result<Option<u64>> {
    match caller::var(MEMORY_VARIABLE).map(|text| text.parse::<Size>()) {
        Some(Err(error)) => usage!("{MEMORY_VARIABLE}: {error}"),
        parsed => Ok(parsed.and_then(Result::ok).map(|size| size.0)),
    }
}

/// uv puts its environment on a build's PATH, although nobody has activated it.
fn uv_has_ninja(build: &BuildCommand, python: Option<&Python>) -> bool {
    let ninja = format!("ninja{}", std::env::consts::EXE_SUFFIX);
    matches!(build.python, python::Choice::Uv { .. })
        && python.is_some_and(|python| python.program.with_file_name(ninja).exists())
}

/// Before this version, pip did not isolate a package that has no pyproject.toml.
const PIP_ALWAYS_ISOLATES: Version = Version(25, 3);
const ISOLATION_SWITCHES: &[&str] =
    &["PIP_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION_PACKAGE"];

impl Facts {
    /// Whether the installer will bring the build's tools itself.
    pub fn is_isolated(&self) -> bool {
        let is_switched = ISOLATION_SWITCHES.iter().any(|name| self.inherited.0.contains_key(*name));
        self.build.installer.is_some() && !self.build.turns_isolation_off && !is_switched
    }

    /// Whether the installer will build in an environment of its own, with another torch or none.
    pub fn is_surely_isolated(&self) -> bool {
        let has_old_pip =
            self.python.as_ref().and_then(|python| python.pip).is_some_and(|pip| pip < PIP_ALWAYS_ISOLATES);
        let has_pyproject = self.build.folders.iter().any(|folder| folder.join("pyproject.toml").exists());
        self.is_isolated()
            && match self.build.installer {
                Some(Installer::Pip) => !has_old_pip || has_pyproject,
                installer => installer == Some(Installer::Isolating),
            }
    }

    pub fn gather(stated: &Stated, project: &Project, build: &BuildCommand) -> Result<Self> {
        // A toolkit named with --cuda is in a container, whose gcc and torch are not this machine's.
        let local = stated.cuda.is_none();
        let chooser = Chooser { project, build };
        let checks_host_compiler = local && !chooser.allows_any_host_compiler();
        let (gpu, python, tools) = thread::scope(|scope| {
            let gpu = scope.spawn(Gpu::detect);
            let python = scope.spawn(|| {
                let matters = local && project.uses_torch() && stated.torch.is_none() && !build.is_native();
                matters.then(|| Python::detect(&build.python))?
            });
            let toolkit = match stated.cuda {
                Some(version) => Toolkit::named(version).map(Some),
                None => Toolkit::detect(&chooser.nvccs()),
            };
            let asks_gcc = checks_host_compiler && !cfg!(windows) && matches!(toolkit, Ok(Some(_)));
            let gcc = asks_gcc.then(|| host_compiler::gcc(chooser.host_compiler())).flatten();
            (
                gpu.join().unwrap_or_default(),
                python.join().unwrap_or_default(),
                toolkit.map(|toolkit| (toolkit, gcc)),
            )
        });
        let (toolkit, gcc) = tools?;
        let memory = host::memory()?;
        let mut facts = Self {
            cpus: stated.cpus.unwrap_or_else(|| host::cpu().usable),
            memory: stated.memory.unwrap_or(memory.usable()).min(memory_cap()?.unwrap_or(u64::MAX)),
            temp_free: host::space(&caller::temp_folder()).map_or(u64::MAX, |space| space.free),
            swap: memory.swap_available_bytes,
            gpus: gpu
                .devices
                .iter()
                .filter_map(|device| device.capability())
                .chain(gpu.also_possible.clone())
                .collect(),
            gpu_trouble: trouble_with(&gpu),
            driver: gpu.driver_version.and_then(|version| version.parse().ok()),
            driver_cuda: gpu.cuda_driver_version.and_then(|version| version.parse().ok()),
            toolkit,
            gcc,
            msvc: host_compiler::msvc().filter(|_| checks_host_compiler),
            lacks_ninja: caller::which("ninja").is_none() && !uv_has_ninja(build, python.as_ref()),
            python,
            build: build.clone(),
            inherited: Inherited(caller::variables()),
            ..Self::default()
        };
        if let Some(torch) = stated.torch.or_else(|| facts.installed_torch()) {
            facts.torch = Some(torch.version);
            facts.torch_cuda = torch.cuda;
            facts.torch_is_cpu_only = torch.is_cpu_only;
        }
        Ok(facts)
    }

    fn installed_torch(&self) -> Option<TorchBuild> {
        // An isolated build installs a torch of its own choosing.
        if self.is_surely_isolated() {
            return None;
        }
        let python = self.python.as_ref()?;
        Some(TorchBuild {
            version: python.torch?,
            cuda: python.torch_cuda,
            is_cpu_only: python.torch_cuda.is_none(),
        })
    }
}

fn trouble_with(gpu: &Gpu) -> Option<String> {
    if let Some(device) = gpu.devices.iter().find(|device| device.capability().is_none()) {
        return Some(format!("GPU {} does not tell its architecture", device.index));
    }
    match gpu.status {
        Status::StubLibrary
        | Status::VersionMismatch
        | Status::NoPermission
        | Status::Timeout
        | Status::Error => gpu.detail.clone(),
        _ => None,
    }
}
