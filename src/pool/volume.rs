//! The pool's filesystem: ext4 on one LVM volume, over an image file on each disk.
//!
//! docs/benchmarks.md has the measurement that chose this over btrfs.

use super::plan::Image;
use crate::{
    converge::checkpoint,
    host::{
        self,
        command::{run_system, system},
        files,
        systemd::{self, path_value},
    },
    tree,
};
use anyhow::{Result, bail, ensure};
use rustix::fs::{self, AtFlags, CWD, FallocateFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

pub const SERVICE: &str = "buildprep-pool.service";
/// LVM joins only devices of one sector size, and direct I/O needs at least the disk's own.
const SECTOR_BYTES: u32 = 4096;
/// The volume activates only with this LVM flag, so udev cannot bring it back while it is being taken apart.
const ACTIVATE: &str = "--ignoreactivationskip";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub images: Vec<Image>,
    pub group: String,
    /// Until the volume is formatted it holds nothing, and can be made afresh.
    pub is_formatted: bool,
    /// The loop devices' sector size. With `None`, each takes the sector size of its disk. A pool must keep
    /// the size that it was made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sector_bytes: Option<u32>,
}

pub fn mount_point() -> PathBuf {
    host::state_folder().join("pool")
}

pub fn check_tools() -> Result<()> {
    if system("lvm").is_err() {
        crate::failure::refuse!("a pool needs LVM; install the lvm2 package");
    }
    ["losetup", "mkfs.ext4"].into_iter().try_for_each(|tool| system(tool).map(drop))
}

pub fn is_mounted() -> Result<bool> {
    Ok(host::mount_points()?.contains(&mount_point()))
}

/// Whether the file at an image's path is that image. An image gets its name only once it has its full
/// length, which never changes, so a file of any other length is somebody else's.
pub fn is_in_place(image: &Image) -> bool {
    image.path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == image.bytes)
}

/// Gives the blocks that the filesystem does not use back to the disks.
pub fn trim() -> Result<()> {
    // ext4 trims only what a finished transaction has freed.
    fs::syncfs(tree::open_folder(&mount_point())?)?;
    run_system("fstrim", [mount_point()]).map(drop)
}

impl Volume {
    pub fn of(images: Vec<Image>) -> Self {
        Self {
            images,
            group: format!("buildprep{:x}", host::now()),
            is_formatted: false,
            sector_bytes: Some(SECTOR_BYTES),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.images.iter().map(|image| image.bytes).sum()
    }

    fn device(&self) -> String {
        format!("/dev/mapper/{}-pool", self.group)
    }

    fn attach_options(&self) -> Vec<String> {
        // Without direct I/O every page would be cached twice.
        let always = ["--find", "--nooverlap", "--direct-io=on"].map(String::from);
        always.into_iter().chain(self.sector_bytes.map(|bytes| format!("--sector-size={bytes}"))).collect()
    }

    /// The images are always new files, so LVM finds no old signature to ask about.
    pub fn format(&self) -> Result<()> {
        self.remove()?;
        let mut devices = Vec::new();
        let options = self.attach_options();
        for image in &self.images {
            let (folder, name) = tree::open_parent(&image.path)?;
            let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
            let file = fs::openat(&folder, ".", flags, Mode::RUSR | Mode::WUSR)?;
            // On btrfs, rewriting a block would otherwise need room for a second one.
            let _ =
                fs::ioctl_getflags(&file).and_then(|set| fs::ioctl_setflags(&file, set | fs::IFlags::NOCOW));
            fs::fallocate(&file, FallocateFlags::empty(), 0, image.bytes)?;
            fs::fsync(&file)?;
            fs::linkat(CWD, files::by_handle(&file), &folder, name, AtFlags::SYMLINK_FOLLOW)?;
            fs::fsync(&folder)?;
            let arguments = options.iter().map(OsStr::new).chain(["--show".as_ref(), image.path.as_os_str()]);
            devices.push(run_system("losetup", arguments)?.trim().to_owned());
            checkpoint();
        }
        let devices = || devices.iter().map(String::as_str);
        run_system("lvm", ["vgcreate", "--yes", "--autobackup=n", &self.group].into_iter().chain(devices()))?;
        let create =
            ["lvcreate", "--yes", "--autobackup=n", "--extents=100%FREE", "--name=pool", &self.group];
        run_system("lvm", create.into_iter().chain(["--setactivationskip=y", ACTIVATE]).chain(devices()))?;
        checkpoint();
        // A discard would punch holes in the images, and give away the space just taken.
        let extras = "nodiscard,lazy_itable_init=1,lazy_journal_init=1";
        run_system("mkfs.ext4", ["-q", "-F", "-m0", "-E", extras, &self.device()]).map(drop)
    }

    /// The service runs only system tools, so the pool comes back even if buildprep is removed.
    fn service(&self) -> Result<String> {
        let tool = |name| anyhow::Ok(system(name)?.get_program().display().to_string());
        let losetup = tool("losetup")?;
        let lvm = tool("lvm")?;
        let point = mount_point();
        let mut needs = String::new();
        let mut attach = String::new();
        let mut detach = String::new();
        for image in &self.images {
            let path = path_value(&image.path)?;
            needs += &format!("RequiresMountsFor=\"{path}\"\n");
            attach += &format!("ExecStart={losetup} {} \"{path}\"\n", self.attach_options().join(" "));
            let script = "losetup -nO NAME -j \"$$0\" | xargs -r losetup -d";
            detach += &format!("ExecStop=-/bin/sh -c '{script}' \"{path}\"\n");
        }
        let group = &self.group;
        let device = self.device();
        let point = path_value(&point)?;
        Ok(format!(
            "[Unit]\nDescription=buildprep's pool of disks\nDefaultDependencies=no\n\
             After=systemd-udevd.service systemd-remount-fs.service\n\
             Conflicts=umount.target\nBefore=umount.target\n{needs}RequiresMountsFor={state}\n\n\
             [Service]\nType=oneshot\nRemainAfterExit=yes\n{attach}\
             ExecStart={lvm} vgchange --activate y {ACTIVATE} {group}\n\
             ExecStart={mount} -o noinit_itable {device} {point}\n\
             ExecStop=-{umount} {point}\nExecStop=-{lvm} vgchange --activate n {group}\n{detach}",
            mount = tool("mount")?,
            umount = tool("umount")?,
            state = host::state_folder().display(),
        ))
    }

    pub fn start(&self) -> Result<()> {
        if !mount_point().exists() {
            host::make_private_folder(&mount_point())?;
        }
        systemd::install(SERVICE, &self.service()?)?;
        checkpoint();
        systemd::control(&["start", SERVICE])?;
        ensure!(is_mounted()?, "{SERVICE} is active and its filesystem is not mounted; restart that service");
        Ok(())
    }

    /// Takes apart whatever exists of the volume: its service, mount, device and images.
    pub fn remove(&self) -> Result<()> {
        let unit = systemd::unit_file(SERVICE);
        if unit.exists() && !systemd::is_foreign(&unit)? {
            systemd::control_without_dependencies("stop", SERVICE)?;
            systemd::uninstall(SERVICE)?;
            checkpoint();
        }
        if is_mounted()? {
            run_system("umount", [mount_point()])?;
        }
        if Path::new(&self.device()).exists() {
            run_system("dmsetup", ["remove", "--retry", &self.device()])?;
        }
        for image in self.images.iter().filter(|image| is_in_place(image)) {
            detach(&image.path)?;
            files::remove_if_present(&image.path)?;
            tree::settle(&host::disk_of(&image.path)?);
            checkpoint();
        }
        let _ = std::fs::remove_dir(mount_point());
        Ok(())
    }
}

/// Detaches an image's loop devices and waits until they are gone. A device in use detaches only later, and
/// would keep a deleted image's space until then.
fn detach(image: &Path) -> Result<()> {
    for _ in 0..50 {
        let attached = run_system("losetup", [OsStr::new("-nONAME"), "-j".as_ref(), image.as_ref()])?;
        if attached.trim().is_empty() {
            return Ok(());
        }
        for device in attached.lines() {
            drop(run_system("losetup", ["-d", device.trim()]));
        }
        thread::sleep(Duration::from_millis(100));
    }
    bail!("something still uses the loop device of {}; see `lsblk`, and rerun", image.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_is_attached_with_the_sectors_that_it_was_made_with() {
        let names_sectors = |volume: Volume| volume.attach_options().contains(&"--sector-size=4096".into());
        assert!(!names_sectors(crate::testing::ledger_v1().get("pool").unwrap()));
        let stored = include_str!("../../tests/fixtures/formats/ledger-v1-pool-with-sectors.json");
        assert!(names_sectors(serde_json::from_str(stored).unwrap()));
    }
}
