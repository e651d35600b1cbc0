//! Settings that are both flags and config keys. `or` puts the flags over the file.

use crate::{
    cuda::arch::Wish,
    reclaim::CacheRule,
    sizing::{ArchPolicy, TorchBuild},
    units::{Age, Size},
    version::Version,
};
use clap::{Arg, Args};
use serde::Deserialize;
use std::{num::NonZeroU16, path::PathBuf};

/// Lets `--flag=false` turn off what the config turns on.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(clap::builder::BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

/// Defines `or`. Lists after `add` are joined, since what is kept anywhere must stay.
macro_rules! layered {
    ($options:ty: $($field:ident)* $(; add $($list:ident)*)? $(, but $own:ident)?) => {
        impl $options {
            pub fn or(self, file: &Self) -> Self {
                Self {
                    $($field: self.$field.or_else(|| file.$field.clone()),)*
                    $($($list: [self.$list, file.$list.clone()].concat(),)*)?
                    $($own: self.$own,)?
                }
            }
        }
    };
}

#[derive(Args, Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct FreeOptions {
    /// Remove these groups instead of the default ones; `default` and `none` are groups too
    #[arg(long, value_name = "GROUP,..")]
    pub remove: Option<Vec<String>>,
    /// Keep these whatever else is said: groups, paths, or package:PATTERN
    #[arg(long, value_name = "GROUP|PATH,..", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Remove this path; its last part may be a pattern. May be repeated
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Option<Vec<PathBuf>>,
    /// Remove the installed dpkg packages that match
    #[arg(long = "package", value_name = "PATTERN,..")]
    pub packages: Option<Vec<String>>,
    /// Stop once SIZE is free on the root disk; fail if it cannot be
    #[arg(long, value_name = "SIZE")]
    pub free: Option<Size>,
    /// Move trees aside and return; a detached worker deletes them
    #[arg(long, switch())]
    pub background: Option<bool>,
    /// Empty the job's workspace: DIR, or $GITHUB_WORKSPACE
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    pub workspace: Option<Option<PathBuf>>,
    /// Work on the system mounted at DIR; every path is taken to be inside it
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    pub root: Option<PathBuf>,
    #[arg(skip)]
    pub caches: Vec<CacheRule>,
}
layered!(FreeOptions: remove paths packages free background workspace root; add keep caches);

#[derive(Args, Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct SwapOptions {
    #[arg(skip)]
    pub size: Option<Size>,
    #[arg(skip)]
    pub path: Option<PathBuf>,
    /// Turn off others' swap, once ours is up
    #[arg(long, switch())]
    pub replace: Option<bool>,
    /// Leave SIZE free on the swap's disk [default: 2G on the root disk, 128M on another]
    #[arg(long, value_name = "SIZE")]
    pub floor: Option<Size>,
    /// Use compressed swap in memory instead of a file
    #[arg(long, switch())]
    pub zram: Option<bool>,
    /// Go ahead inside a container, although the swap is the whole host's
    #[arg(long, switch())]
    pub in_container: Option<bool>,
    /// Windows: let the pagefile grow to SIZE by itself
    #[arg(long, value_name = "SIZE")]
    pub max: Option<Size>,
    /// Windows: keep the pagefile after a reboot
    #[arg(long, switch())]
    pub persist: Option<bool>,
}
layered!(SwapOptions: size path replace floor zram in_container max persist);

#[derive(Args, Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct PoolOptions {
    #[arg(skip)]
    pub path: Option<PathBuf>,
    /// Leave SIZE free on the root disk [default: 5G]
    #[arg(long, value_name = "SIZE")]
    pub reserve: Option<Size>,
    /// Leave SIZE free on each other disk [default: 128M]
    #[arg(long, value_name = "SIZE")]
    pub reserve_other: Option<Size>,
    /// Who owns the pool's folder [default: its present owner, or else the caller]
    #[arg(long, value_name = "USER[:GROUP]")]
    pub owner: Option<String>,
    /// Name a disk's image FILE [default: buildprep-pool.img at its top]. May be repeated
    #[arg(long = "pool-image", value_name = "FILE")]
    pub images: Option<Vec<PathBuf>>,
}
layered!(PoolOptions: path reserve reserve_other owner images);

#[derive(Args, Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct PruneOptions {
    /// Remove unused tagged images too
    #[arg(long, short, switch())]
    pub all: Option<bool>,
    /// Remove unused volumes too, named ones included
    #[arg(long, switch())]
    pub volumes: Option<bool>,
    /// Never remove an image, container, volume or builder with such a name, as in 'deps:*'
    #[arg(long, value_name = "PATTERN,..", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Remove only what is older than AGE [default: 24h; 0 on a disposable runner]
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<Age>,
    /// Stop once SIZE is free on Docker's disk; fail if it cannot be
    #[arg(long, value_name = "SIZE")]
    pub free: Option<Size>,
}
layered!(PruneOptions: all volumes older_than free; add keep);

#[derive(Args, Deserialize, Clone, Default)]
#[serde(deny_unknown_fields)]
pub struct TrimOptions {
    #[arg(skip)]
    pub path: PathBuf,
    /// Spare unreferenced blobs younger than AGE, which a running export may need [default: 1h]
    #[arg(long, value_name = "AGE")]
    pub grace: Option<Age>,
    /// Drop whole cache entries, oldest first, until the rest fits in SIZE
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
}

#[derive(Args, Deserialize, Clone, Default)]
#[serde(default, deny_unknown_fields)]
pub struct EnvOptions {
    /// torch, flash-attn, flash-attn-3, vllm, sgl-kernel, xformers, flashinfer,
    /// transformer-engine, apex, deepgemm, cmake or torch-cmake [default: recognised, else torch]
    #[arg(long = "for", alias = "project", value_name = "PROJECT")]
    #[serde(alias = "for")]
    pub project: Option<String>,
    /// The architectures, as in "8.0 9.0a" [default: the visible GPUs, else all that the tools know]
    #[arg(long, value_name = "LIST")]
    pub arch: Option<Wish>,
    /// When to shrink the list to one target for each family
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
    /// The peak memory of one compile: one file for one architecture
    #[arg(long, value_name = "SIZE")]
    pub job_memory: Option<Size>,
    /// Add the variables that name a wheel: MATRIX_CUDA_VERSION, CXX11_ABI and the like
    #[arg(long, switch())]
    pub matrix: Option<bool>,
    /// Only warn of conflicts between the list, nvcc, torch, gcc and the driver
    #[arg(long, switch())]
    pub no_check: Option<bool>,
    /// Show the arithmetic behind each value
    #[arg(long, switch())]
    pub explain: Option<bool>,
}
// The config's `arch` is no flag's equal: it yields to the user's own variable.
layered!(EnvOptions: project arch_policy cuda torch memory cpus job_memory matrix no_check explain, but arch);

/// The items of a list, however they were separated.
pub fn words(items: &[String]) -> Vec<String> {
    items
        .iter()
        .flat_map(|item| item.split([',', ' ', '\t', '\r', '\n']))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// As `words`, except that a path may have spaces in it.
pub fn words_or_paths(items: &[String]) -> Vec<String> {
    let lines = items.iter().flat_map(|item| item.lines()).map(|line| line.trim().to_owned());
    lines.flat_map(|line| if line.contains(['/', '\\']) { vec![line] } else { words(&[line]) }).collect()
}
