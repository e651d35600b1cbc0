//! How much of each disk goes into a pool. Pure.

use super::settings::PoolSettings;
use crate::{
    failure::Failure,
    host::Disk,
    units::{GIB, MIB, Size},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The root disk keeps this much free however small `--reserve` is, because a runner that cannot write its
/// own log dies with no message.
const LEAST_ROOT_RESERVE: u64 = 512 * MIB;
const LEAST_RESERVE: u64 = 32 * MIB;
/// A smaller share is not worth a loop device.
const LEAST_SHARE: u64 = 256 * MIB;

#[derive(Debug, Clone, Copy)]
pub struct Reserves {
    pub root: u64,
    pub other: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub path: PathBuf,
    pub bytes: u64,
}

impl Reserves {
    pub fn of(settings: &PoolSettings) -> Self {
        Self {
            root: settings.reserve.map_or(5 * GIB, |size| size.0),
            other: settings.reserve_other.map_or(128 * MIB, |size| size.0),
        }
    }

    fn on(&self, disk: &Disk) -> u64 {
        if disk.is_root() { self.root.max(LEAST_ROOT_RESERVE) } else { self.other.max(LEAST_RESERVE) }
    }
}

/// Other disks come first, so that they fill before the root disk does.
pub fn images(disks: &[Disk], reserves: Reserves) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for disk in disks.iter().filter(|disk| !disk.is_root()).chain(disks.iter().filter(|disk| disk.is_root()))
    {
        let free = disk.free_bytes;
        let reserve = reserves.on(disk);
        if disk.is_root() && free < reserve {
            let message = format!(
                "cannot leave {} free on /: only {} is free now; lower --reserve, or free some space first",
                Size(reserve),
                Size(free)
            );
            return Err(
                Failure::Shortage { message, disk: disk.mount.clone(), missing: reserve - free }.into()
            );
        }
        // The image's own extent records take a little too.
        let bytes = free.saturating_sub(reserve.saturating_add(free / 10_000)) / (4 * MIB) * (4 * MIB);
        if bytes >= LEAST_SHARE {
            images.push(Image { path: disk.mount.join("buildprep-pool.img"), bytes });
        }
    }
    Ok(images)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn disk(mount: &str, free_bytes: u64) -> Disk {
        Disk { mount: mount.into(), free_bytes, ..Disk::default() }
    }

    #[test]
    fn a_reserve_above_the_free_space_is_refused_with_both_figures() {
        let error =
            images(&[disk("/", 3 * GIB), disk("/mnt", 60 * GIB)], Reserves::of(&PoolSettings::default()))
                .unwrap_err();
        assert!(error.to_string().starts_with("cannot leave 5 GiB free on /: only 3 GiB is free"), "{error}");
        assert!(matches!(error.downcast(), Ok(Failure::Shortage { missing, .. }) if missing == 2 * GIB));
    }

    #[test]
    fn a_second_disk_keeps_a_little_and_a_small_one_is_left_out() {
        let shares = |other: Option<Size>| {
            let reserves = Reserves::of(&PoolSettings { reserve_other: other, ..PoolSettings::default() });
            let disks = [disk("/", 5 * GIB), disk("/mnt", 100 * GIB), disk("/small", 200 * MIB)];
            Vec::from_iter(images(&disks, reserves).unwrap().iter().map(|image| 100 * GIB - image.bytes))
        };
        // Of each figure, 12 MiB is for the image's extent records.
        assert_eq!(shares(None), [140 * MIB]);
        assert_eq!(shares(Some(Size(0))), [44 * MIB]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_disk_keeps_its_reserve_and_the_root_a_floor(
            free in prop::array::uniform3(0..200 * GIB),
            root in prop_oneof![Just(0), 0..20 * GIB],
            other in 0..2 * GIB,
        ) {
            let disks = [disk("/", free[0]), disk("/mnt", free[1]), disk("/data", free[2])];
            let root_reserve = root.max(512 * MIB);
            let planned = images(&disks, Reserves { root, other });
            prop_assert_eq!(planned.is_ok(), free[0] >= root_reserve);
            for (disk, planned) in disks.iter().zip(planned.iter().cycle()) {
                let reserve = if disk.is_root() { root_reserve } else { other };
                match planned.iter().find(|image| image.path.parent() == Some(&disk.mount)) {
                    Some(image) => prop_assert!((reserve..reserve + 64 * MIB).contains(&(disk.free_bytes - image.bytes))),
                    None => prop_assert!(disk.free_bytes < reserve + LEAST_SHARE + 64 * MIB),
                }
            }
        }
    }
}
