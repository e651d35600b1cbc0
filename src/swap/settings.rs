//! The flags of `swap`, and the config's `[swap]`.

use crate::{
    flags::{IsOn, Switch},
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
/// The most that is set aside for a build on a disk: a CUDA image, a toolkit with torch, and the objects.
const BUILD_ROOM: u64 = 25 * GIB;
/// Swap that has to stop short is not made in smaller pieces, so a rerun does not add a little more each time.
pub(super) const LEAST_PART: u64 = GIB;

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

    /// The size is what one job needs, so swap that exceeds it stays for the others.
    #[arg(skip)]
    #[serde(skip)]
    #[merge(skip)]
    pub only_grows: bool,
    /// The swap is for a build that needs the disk too, so it may stop short of the size.
    #[arg(skip)]
    #[serde(skip)]
    #[merge(skip)]
    pub is_for_a_build: bool,
}

impl SwapSettings {
    /// The total wanted, counting others' swap unless it is replaced.
    pub(super) fn bytes(&self) -> u64 {
        self.size.map_or(0, |size| size.0)
    }

    pub(super) fn floor_on(&self, is_root: bool) -> u64 {
        self.floor.map_or(if is_root { ROOT_FLOOR } else { OTHER_FLOOR }, |size| size.0)
    }

    /// `--floor` is the user's own word on what stays free, and `--replace` must not trade swap for less than
    /// was asked, so with either the size is exact.
    pub(super) fn may_stop_short(&self) -> bool {
        self.is_for_a_build && self.floor.is_none() && !self.replace.is_on()
    }

    /// How much new swap a disk can take and still have room for the build. `held` is the swap that buildprep
    /// has there already, which counts against the share, so that a rerun does not take half of the rest.
    pub(super) fn spare_on(&self, is_root: bool, free: u64, held: u64) -> u64 {
        let for_the_build = ((free + held) / 2).min(BUILD_ROOM);
        free.saturating_sub(for_the_build.max(self.floor_on(is_root)) + MIB) / MIB * MIB
    }

    /// How much more must be free for `spare_on` to reach `size`.
    pub(super) fn lacking_on(&self, is_root: bool, free: u64, held: u64, size: u64) -> u64 {
        let for_the_build = (size + held).min(BUILD_ROOM);
        (size + for_the_build.max(self.floor_on(is_root)) + 4 * MIB).saturating_sub(free)
    }

    pub(super) fn stopped_short_note(&self, total: u64) -> String {
        format!(
            "swap stops at {} of the {} asked for, to leave room on the disk for the build; --floor says how much to leave",
            Size(total),
            Size(self.bytes())
        )
    }

    pub(super) fn not_shrunk_note(&self, total: u64) -> String {
        format!(
            "swap stays at {}, since other jobs may rely on it; to shrink it, run `buildprep swap {}M{}` outside a CI job",
            Size(total),
            self.bytes() / MIB,
            if self.zram.is_on() { " --zram" } else { "" }
        )
    }
}
