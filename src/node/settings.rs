//! The one type that the flags and the config file both fill.
//!
//! Each subject declares its own table, and reads it directly. A field there is a flag, a config
//! key and, through `Merge`, the rule that the flag wins.

use crate::{
    cuda::arch::ArchRequest,
    daemon::GovernSettings,
    docker::{DockerSettings, PruneSettings},
    flags::Switch,
    pool::PoolSettings,
    reclaim::{FreeSettings, catalogue::Group},
    sizing::{ArchPolicy, Project, TorchBuild},
    swap::SwapSettings,
    units::Size,
    version::Version,
};
use clap::Args;
use merge::Merge;
use serde::Deserialize;
use std::{collections::BTreeMap, num::NonZeroU16, path::PathBuf};

#[derive(Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[command(flatten, next_help_heading = "Freeing disk")]
    pub free: FreeSettings,
    #[command(flatten, next_help_heading = "Swap")]
    pub swap: SwapSettings,
    #[command(flatten, next_help_heading = "Pool")]
    pub pool: PoolSettings,
    #[command(flatten, next_help_heading = "Docker")]
    pub docker: DockerSettings,
    #[command(flatten, next_help_heading = "Build variables")]
    pub env: EnvSettings,

    /// Read it through `Permissions`, which says what it allows.
    #[arg(skip)]
    #[merge(strategy = merge::option::overwrite_none)]
    pub disposable: Option<bool>,
    #[arg(skip)]
    #[merge(strategy = from_config)]
    pub version: Option<u32>,
    #[arg(skip)]
    pub govern: GovernSettings,
    #[arg(skip)]
    #[merge(strategy = from_config)]
    pub run: RunSettings,
    #[arg(skip)]
    #[merge(strategy = from_config)]
    pub metrics: MetricsSettings,
    #[arg(skip)]
    #[merge(strategy = from_config)]
    pub groups: BTreeMap<String, Group>,
    #[arg(skip)]
    #[merge(strategy = from_config)]
    pub projects: BTreeMap<String, Project>,
}

impl Settings {
    /// Puts these flags over the config. Lists of what to keep are joined.
    pub fn over(mut self, config: Self) -> Self {
        let flags_ask = self.docker.prune.as_ref().is_some_and(PruneSettings::asks_for_a_prune);
        self.docker.prunes |= flags_ask || config.docker.prune.is_some();
        self.merge(config);
        self
    }
}

fn from_config<T>(value: &mut T, configured: T) {
    *value = configured;
}

#[derive(Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct RunSettings {
    pub nice: bool,
    pub profile: Option<PathBuf>,
    pub cache: Option<PathBuf>,
    pub cache_size: Option<Size>,
}

#[derive(Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsSettings {
    pub file: Option<PathBuf>,
}

#[derive(Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct EnvSettings {
    /// The project, as in flash-attn, vllm or mamba-ssm; a wrong name lists them all [default: recognised]
    #[arg(long = "for", value_name = "PROJECT")]
    pub project: Option<String>,
    /// The architectures, as in 8.0 9.0a, or GPUs, as in H100 [default: the visible GPUs, else all that the tools know]
    #[arg(long, value_name = "LIST")]
    #[serde(skip)]
    pub arch: Option<ArchRequest>,
    /// Unlike the flag, the config's list yields to the user's own variable.
    #[arg(skip)]
    #[serde(rename = "arch")]
    pub configured_arch: Option<ArchRequest>,
    /// What to do about a project that has targets of its own
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    pub arch_policy: Option<ArchPolicy>,
    /// The toolkit's version, when nvcc is inside a container
    #[arg(long, value_name = "VERSION")]
    pub cuda: Option<Version>,
    /// torch's version, when it is inside a container, as in 2.8 or 2.8.0+cu128
    #[arg(long, value_name = "VERSION")]
    pub torch: Option<TorchBuild>,
    /// The memory to plan for; `run` never takes more than there is
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// The CPUs to plan for
    #[arg(long, value_name = "N")]
    pub cpus: Option<NonZeroU16>,
    /// The job count, in whichever variable the project reads [default: what fits]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroU16>,
    /// The peak memory of one compile: one file for one architecture
    #[arg(long, value_name = "SIZE")]
    pub job_memory: Option<Size>,
    /// Add the variables that name a wheel: MATRIX_CUDA_VERSION, CXX11_ABI and the like
    #[arg(long, switch())]
    pub matrix: Option<bool>,
    /// Only warn of conflicts between the tools, and of a result that a GPU of the list cannot run
    #[arg(long, switch())]
    pub no_check: Option<bool>,
    /// Show the arithmetic behind each value
    #[arg(long, switch())]
    pub explain: Option<bool>,
}
