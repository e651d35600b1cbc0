//! What every platform can say about itself. The doc comments become the JSON Schema.

use super::caller;
use schemars::JsonSchema;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A GitHub-hosted runner, which ends with the job.
    Hosted,
    /// Any machine that outlives the job, workstations included.
    SelfHosted,
    Container,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Host {
    pub os: &'static str,
    pub arch: &'static str,
    pub kind: Kind,
    /// The container runtime around this process.
    pub container: Option<String>,
    /// Whether `free` removes its default groups here.
    pub disposable: bool,
}

/// Whether GitHub hosts this runner. Only the variable is checked, because anyone can install the runner
/// image, with its marks, on a machine that outlives the job.
pub fn is_hosted_runner() -> bool {
    caller::var("RUNNER_ENVIRONMENT").as_deref() == Some("github-hosted")
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Cpu {
    /// CPUs that this process can keep busy, after its affinity and every cgroup quota.
    pub usable: u32,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Memory {
    pub total_bytes: u64,
    /// What this process can have now, counting reclaimable cache, after every limit above it.
    pub available_bytes: u64,
    /// The tightest cgroup or job limit.
    pub limit_bytes: Option<u64>,
    /// Swap that this process can still use.
    pub swap_available_bytes: u64,
    /// Windows only: RAM plus all pagefiles.
    pub commit_limit_bytes: Option<u64>,
    /// Windows only: what can still be committed.
    pub commit_available_bytes: Option<u64>,
}

impl Memory {
    /// Windows refuses an allocation past the commit limit, however much RAM is idle.
    pub fn usable(&self) -> u64 {
        self.available_bytes.min(self.commit_available_bytes.unwrap_or(u64::MAX))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SwapKind {
    File,
    #[cfg_attr(windows, allow(dead_code))]
    Partition,
    #[cfg_attr(windows, allow(dead_code))]
    Zram,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct SwapArea {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub kind: SwapKind,
    pub size_bytes: u64,
    pub used_bytes: u64,
    pub priority: Option<i32>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Space {
    pub total: u64,
    /// Without the blocks reserved for root, since builds seldom run as root.
    pub free: u64,
}

/// One filesystem, however many times it is mounted.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Disk {
    #[serde(serialize_with = "lossy")]
    pub mount: PathBuf,
    pub device: String,
    pub filesystem: String,
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub read_only: bool,
    /// Which of the places that builds fill (root, /mnt, workspace, temp, Docker) are on it.
    pub paths: Vec<String>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct DockerFacts {
    /// ok, stopped, no_permission, remote, timeout or error.
    pub status: &'static str,
    pub version: Option<String>,
    pub storage_driver: Option<String>,
    /// Whether image layers are in containerd's root rather than Docker's.
    pub containerd_store: Option<bool>,
    /// Docker's own, and then containerd's.
    pub data_roots: Vec<String>,
}

/// JSON cannot hold a name that is not UTF-8, and one odd mount must not fail a whole probe.
pub fn lossy<S: serde::Serializer>(path: &std::path::Path, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&path.to_string_lossy())
}
