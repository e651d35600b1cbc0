//! What the user has chosen, as against the facts of the machine.

use crate::cuda::arch::Wish;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArchPolicy {
    /// Shrink a list that buildprep picked, when memory is short
    #[default]
    Auto,
    /// Shrink a given list too
    Fit,
    /// Never shrink
    Keep,
}

#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub arch: Option<Wish>,
    pub configured_arch: Option<Wish>,
    pub arch_policy: ArchPolicy,
    pub job_memory: Option<u64>,
    /// A governor will keep the peaks apart, so there can be more jobs than fit, or than CPUs.
    pub governed: bool,
}
