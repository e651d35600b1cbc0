//! The flags of `swap`, and the config's `[swap]`.

use crate::{
    flags::Switch,
    units::{GIB, MIB, Size},
};
use clap::Args;
use merge::Merge;
use serde::Deserialize;
use std::path::PathBuf;

/// Left free on the root disk, where a runner that cannot write its own log dies without a word.
const ROOT_FLOOR: u64 = 2 * GIB;
/// Left free on any other disk, for the filesystem's own needs.
const OTHER_FLOOR: u64 = 128 * MIB;

#[derive(Debug, Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct SwapSettings {
    /// The total wanted, such as 32G [default: the config's]
    #[arg(value_name = "SIZE")]
    pub size: Option<Size>,
    /// The file, or a folder for it [default: a second disk with room, else the root disk]
    #[arg(id = "swap_path", long = "path", value_name = "PATH")]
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

impl SwapSettings {
    /// The total wanted, counting others' swap unless it is replaced.
    pub(super) fn bytes(&self) -> u64 {
        self.size.map_or(0, |size| size.0)
    }

    pub(super) fn floor_on(&self, is_root: bool) -> u64 {
        self.floor.map_or(if is_root { ROOT_FLOOR } else { OTHER_FLOOR }, |size| size.0)
    }
}
