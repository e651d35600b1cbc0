#![allow(unsafe_code)]

use super::sys::{check, text_from, wide};
use crate::host::{Disk, Space, files::nearest_existing};
use anyhow::{Context, Result};
use std::{
    path::{Path, PathBuf},
    ptr::null_mut,
};
use sysinfo::{DiskRefreshKind, Disks};
use windows_sys::Win32::{Storage::FileSystem::*, System::SystemInformation::GetSystemWindowsDirectoryW};

const READ_ONLY_VOLUME: u32 = 0x0008_0000;

/// The top of the drive that Windows is on.
pub fn system_root() -> PathBuf {
    // SAFETY: the buffer has the length given.
    let windows = text_from(|text, length| unsafe { GetSystemWindowsDirectoryW(text, length) });
    windows.ok().and_then(|path| Some(Path::new(&path).ancestors().last()?.into())).unwrap_or(r"C:\".into())
}

/// A volume mounted in a folder is a junction, which no walk enters, so only drives count.
pub fn mount_points() -> Result<Vec<PathBuf>> {
    // SAFETY: no pointers are involved.
    let present = unsafe { GetLogicalDrives() };
    let letters = ('A'..='Z').enumerate().filter(|(bit, _)| present & 1 << bit != 0);
    Ok(letters.map(|(_, letter)| format!(r"{letter}:\").into()).collect())
}

/// The fixed drives.
pub fn local_mount_points() -> Result<Vec<PathBuf>> {
    let disks = Disks::new_with_refreshed_list_specifics(DiskRefreshKind::nothing())
        .context("cannot list the disks")?;
    let is_fixed = |top: &PathBuf| disks.iter().any(|disk| disk.mount_point() == top && !disk.is_removable());
    // sysinfo leaves out a volume whose details cannot be read, so the system drive is always included.
    Ok(mount_points()?.into_iter().filter(|top| is_fixed(top) || *top == system_root()).collect())
}

/// Asks Windows directly instead of using sysinfo, because the path may be on a share or under a quota.
pub fn space(path: &Path) -> Result<Space> {
    let folder = nearest_existing(path).ancestors().find(|place| place.is_dir()).unwrap_or(path);
    let mut space = Space::default();
    // SAFETY: the name ends in NUL, and the others point to 64-bit numbers.
    check(unsafe {
        GetDiskFreeSpaceExW(wide(folder).as_ptr(), &mut space.free, &mut space.total, null_mut())
    })
    .with_context(|| format!("cannot read the free space of {}", path.display()))?;
    Ok(space)
}

pub fn disks() -> Result<Vec<Disk>> {
    Ok(local_mount_points()?.iter().filter_map(|top| disk_of(top).ok()).collect())
}

pub fn disk_of(path: &Path) -> Result<Disk> {
    let name = wide(nearest_existing(&std::path::absolute(path)?));
    // SAFETY: the name ends in NUL, and the buffer has the length given.
    let mount = text_from(|text, length| unsafe { GetVolumePathNameW(name.as_ptr(), text, length) } as u32)
        .with_context(|| format!("cannot tell which drive {} is on", path.display()))?;
    let top = wide(&mount);
    let flags = std::cell::Cell::new(0);
    // SAFETY: as above; the answers that are not wanted may be null.
    let filesystem = text_from(|text, length| unsafe {
        GetVolumeInformationW(
            top.as_ptr(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            flags.as_ptr(),
            text,
            length,
        ) as u32
    });
    let drive = wide(mount.to_string_lossy().trim_end_matches('\\'));
    // SAFETY: as above.
    let device = text_from(|text, length| unsafe { QueryDosDeviceW(drive.as_ptr(), text, length) });
    let Space { total, free } = space(mount.as_ref())?;
    Ok(Disk {
        device: device.unwrap_or(mount.clone()).to_string_lossy().into_owned(),
        filesystem: filesystem.unwrap_or_default().to_string_lossy().into_owned(),
        mount: mount.into(),
        total_bytes: total,
        free_bytes: free,
        read_only: flags.get() & READ_ONLY_VOLUME != 0,
        paths: Vec::new(),
    })
}

impl Disk {
    pub fn is_root(&self) -> bool {
        self.mount == system_root()
    }
}

/// Holds the ledger. Not under ProgramData, where any user could make the folder first.
pub fn state_folder() -> PathBuf {
    system_root().join(r"Program Files\buildprep")
}
