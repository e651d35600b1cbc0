//! The flags of `pool`, and the config's `[pool]`.

use crate::units::Size;
use clap::Args;
use merge::Merge;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Debug, Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct PoolSettings {
    /// The folder to move onto the pool, with its content [default: the config's]
    #[arg(id = "pool_path", value_name = "PATH")]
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
