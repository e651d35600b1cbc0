//! What is known of the GPUs. The doc comments become the JSON Schema.

use crate::version::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// The driver works and has no GPU.
    NoGpu,
    /// There are GPUs, and CUDA_VISIBLE_DEVICES hides them all.
    Hidden,
    /// NVML is not installed.
    #[default]
    NoLibrary,
    /// NVML is installed and the kernel module is not loaded.
    NoDriver,
    /// The toolkit's link-time stub was loaded in place of the driver's library.
    StubLibrary,
    /// The library and the kernel module differ, as after an upgrade without a reboot.
    VersionMismatch,
    /// The GPUs are listed, and what they would not tell is null.
    UnsupportedQuery,
    NoPermission,
    /// The driver hangs.
    Timeout,
    Error,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    pub status: Status,
    /// What went wrong, and what to do about it.
    pub detail: Option<String>,
    pub driver_version: Option<String>,
    /// The newest CUDA that the driver supports.
    pub cuda_driver_version: Option<String>,
    /// Those that CUDA_VISIBLE_DEVICES shows, in its order.
    pub devices: Vec<Device>,
    /// The architectures that CUDA_VISIBLE_DEVICES may mean instead, where its numbers are ambiguous.
    #[serde(skip)]
    pub also_possible: Vec<Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// As nvidia-smi numbers it.
    pub index: u32,
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub compute_capability: Option<String>,
    pub memory_total_bytes: Option<u64>,
    pub mig_uuids: Vec<String>,
    /// Why this GPU cannot be used.
    pub error: Option<String>,
}

impl Device {
    pub fn capability(&self) -> Option<Version> {
        self.compute_capability.as_ref()?.parse().ok()
    }
}

impl Gpu {
    pub(super) fn failed(status: Status, detail: impl Into<String>) -> Self {
        Self { status, detail: Some(detail.into()), ..Self::default() }
    }
}
