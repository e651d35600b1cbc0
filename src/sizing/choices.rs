//! What the user has chosen, as against the facts of the machine.

use crate::cuda::arch::ArchRequest;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArchPolicy {
    /// Drop a project's own targets that serve no GPU of a list from --arch or the config
    #[default]
    Auto,
    /// As auto, and add the targets that a project lacks
    Force,
    /// As auto, and shrink the list to one target for each family when memory is short
    Fit,
    /// Leave the project's own targets alone
    Keep,
}

#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub arch: Option<ArchRequest>,
    pub configured_arch: Option<ArchRequest>,
    pub arch_policy: ArchPolicy,
    pub jobs: Option<u32>,
    pub job_memory: Option<u64>,
    /// A governor will keep the peaks apart, so a builder that it holds can have more jobs than fit, or than CPUs.
    pub governed: bool,
    /// The build will run under `run`, which can stand in front of nvcc.
    pub wraps_nvcc: bool,
    /// The user asked for a compile cache, so the project must build from source and not take a prebuilt wheel.
    pub caches: bool,
}
