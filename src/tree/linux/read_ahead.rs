//! Fetches neighbouring folders from an ext4 disk in one request.
//!
//! A cold walk costs a request for each folder, and a cloud disk allows only so many a second. ext4
//! packs folders side by side and caches them as pages of the device, so advice on the device
//! brings in dozens at once. The device is opened read-only and none of it is read by this process.

use crate::{host::sys, units::KIB};
use rustix::fs::{self, Advice, Dev, FileType, Mode, OFlags};
use std::{
    num::NonZero,
    os::fd::{AsFd, OwnedFd},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const EXT4_MAGIC: fs::FsWord = 0xEF53;
const WINDOW: u64 = 256 * KIB;
/// A window, which is `WINDOW` bytes of the disk, takes about as long to fetch as this many small requests.
/// It is fetched only once that many of its folders are visited, which keeps the waste small where folders
/// are scattered.
const VISITS_WORTH_A_WINDOW: u64 = 8;

pub struct ReadAhead {
    disk: Dev,
    /// Opened when first needed. Only root may; anyone else does without.
    device: OnceLock<Option<OwnedFd>>,
    windows: Windows,
}

impl ReadAhead {
    pub fn for_disk_of(folder: &OwnedFd) -> Option<Self> {
        fs::fstatfs(folder).ok().filter(|filesystem| filesystem.f_type == EXT4_MAGIC)?;
        Some(Self { disk: fs::fstat(folder).ok()?.st_dev, device: OnceLock::new(), windows: Windows::new() })
    }

    pub fn before_listing(&self, folder: &OwnedFd) {
        if matches!(self.device.get(), Some(None))
            || !fs::fstat(folder).is_ok_and(|stat| stat.st_dev == self.disk)
        {
            return;
        }
        if let Some(window) = sys::place_on_disk(folder.as_fd()).map(|place| place / WINDOW)
            && self.windows.visit(window)
            && let Some(device) = self.device.get_or_init(|| open_device(self.disk))
        {
            let _ = fs::fadvise(device, window * WINDOW, NonZero::new(WINDOW), Advice::WillNeed);
        }
    }
}

fn open_device(disk: Dev) -> Option<OwnedFd> {
    let description = format!("/sys/dev/block/{}:{}/uevent", fs::major(disk), fs::minor(disk));
    let description = std::fs::read_to_string(description).ok()?;
    let path = format!("/dev/{}", description.lines().find_map(|line| line.strip_prefix("DEVNAME="))?);
    // In a container the name may mean another device.
    fs::stat(&path)
        .ok()
        .filter(|stat| FileType::from_raw_mode(stat.st_mode).is_block_device() && stat.st_rdev == disk)?;
    fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
}

/// The windows visited lately: in each slot a window's number, and in the lowest byte its visits.
struct Windows(Vec<AtomicU64>);

impl Windows {
    fn new() -> Self {
        // The number of slots is prime, since ext4 starts its runs of folders at multiples of a power of two.
        Self((0..1021).map(|_| AtomicU64::new(0)).collect())
    }

    /// Counts a visit, and says whether it is the one that shows the window to be worth fetching.
    fn visit(&self, window: u64) -> bool {
        let unvisited = window << 8;
        let worthwhile = unvisited + VISITS_WORTH_A_WINDOW;
        let count =
            |slot: u64| Some((if slot >> 8 == window { slot } else { unvisited } + 1).min(worthwhile));
        self.0[window as usize % self.0.len()].fetch_update(Relaxed, Relaxed, count) == Ok(worthwhile - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_fetched_once_and_only_if_it_holds_many_folders() {
        let windows = Windows::new();
        let visits =
            [[0, 7].repeat(300), vec![9; VISITS_WORTH_A_WINDOW as usize - 1], vec![9 + 1021]].concat();
        assert_eq!(Vec::from_iter(visits.into_iter().filter(|window| windows.visit(*window))), [0, 7]);
    }
}
