//! Recognises a cloud's temporary disks, which lose their content when the machine is stopped or moved.
//!
//! It goes by what the kernel, udev and cloud-init have recorded here, and asks no metadata service.

use crate::host::Disk;
use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

/// The links that udev makes for Azure's resource disk, and the label that OpenStack gives its ephemeral disk.
const LINKS: [&str; 3] =
    ["dev/disk/azure/resource", "dev/disk/cloud/azure_resource", "dev/disk/by-label/ephemeral0"];

/// Azure's agent leaves this at the top of the resource disk.
const WARNING_FILE: &str = "DATALOSS_WARNING_README.txt";

pub fn is_temporary(disk: &Disk) -> bool {
    is_temporary_under(Path::new("/"), disk)
}

/// `root` is where `dev`, `sys` and `etc` are.
fn is_temporary_under(root: &Path, disk: &Disk) -> bool {
    let under_root = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    let linked: Vec<OsString> = LINKS.iter().filter_map(|link| real_name(&root.join(link))).collect();
    let is_local = |device: &PathBuf| {
        let model = fs::read_to_string(device.join("device/model")).unwrap_or_default();
        is_temporary_model(model.trim()) || linked.iter().any(|name| device.ends_with(name))
    };
    devices_below(root, &under_root(Path::new(&disk.device))).iter().any(is_local)
        || under_root(&disk.mount).join(WARNING_FILE).exists()
        || (disk.mount == Path::new("/mnt") && cloud_init_mounts_mnt(root))
}

fn is_temporary_model(model: &str) -> bool {
    // Google numbers its local NVMe controllers, and calls its persistent disks `nvme_card-pd`.
    let is_googles_nvme = model.trim_end_matches(|c: char| c.is_ascii_digit()) == "nvme_card";
    is_googles_nvme
        || model == "EphemeralDisk"
        || model == "Amazon EC2 NVMe Instance Storage"
        || model.starts_with("Microsoft NVMe Direct Disk")
}

fn real_name(path: &Path) -> Option<OsString> {
    Some(path.canonicalize().ok()?.file_name()?.to_owned())
}

/// The sysfs folders of a block device and of all that it is made of: a partition's disk, and the members
/// of a RAID array or an LVM volume.
fn devices_below(root: &Path, node: &Path) -> Vec<PathBuf> {
    let mut pending = Vec::from_iter(real_name(node).map(|name| root.join("sys/class/block").join(name)));
    let mut devices = Vec::new();
    while let Some(device) = pending.pop() {
        let Ok(device) = device.canonicalize() else { continue };
        if device.join("partition").exists() {
            pending.push(device.join(".."));
        }
        pending.extend(
            device.join("slaves").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()),
        );
        devices.push(device);
    }
    devices
}

/// cloud-init mounts the first temporary disk at /mnt. On Xen that is the only sign, since a disk has no model.
fn cloud_init_mounts_mnt(root: &Path) -> bool {
    let fstab = fs::read(root.join("etc/fstab")).unwrap_or_default();
    String::from_utf8_lossy(&fstab).lines().any(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [source, "/mnt", _, options, ..] => {
                !source.starts_with('#') && options.contains("comment=cloudconfig")
            }
            _ => false,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;
    use std::os::unix::fs::symlink;

    /// A machine whose disk `big` has the partition `big1`, which is a member of the array `md0`.
    fn machine(model: &str, files: &[(&str, &str)]) -> tempfile::TempDir {
        let padded = format!("{model:40}\n");
        let usual = [
            ("sys/devices/big/device/model", padded.as_str()),
            ("sys/devices/big/big1/partition", "1"),
            ("sys/devices/md0/slaves/.keep", ""),
            ("sys/class/block/.keep", ""),
            ("dev/disk/azure/.keep", ""),
            ("dev/big", ""),
            ("dev/big1", ""),
            ("dev/md0", ""),
        ];
        let root = folder_with(&[&usual, files].concat());
        for (link, target) in [
            ("sys/class/block/big", "sys/devices/big"),
            ("sys/class/block/big1", "sys/devices/big/big1"),
            ("sys/class/block/md0", "sys/devices/md0"),
            ("sys/devices/md0/slaves/big1", "sys/devices/big/big1"),
        ] {
            symlink(root.path().join(target), root.path().join(link)).unwrap();
        }
        root
    }

    fn verdicts(root: &tempfile::TempDir) -> [bool; 3] {
        ["/dev/big", "/dev/big1", "/dev/md0"].map(|device| {
            is_temporary_under(
                root.path(),
                &Disk { mount: "/mnt".into(), device: device.into(), ..Disk::default() },
            )
        })
    }

    #[test]
    fn each_clouds_local_disk_is_known_by_its_model_also_below_a_partition_or_an_array() {
        let local = [
            "Amazon EC2 NVMe Instance Storage",
            "Microsoft NVMe Direct Disk v2",
            "nvme_card",
            "nvme_card11",
            "EphemeralDisk",
        ];
        for model in local {
            assert_eq!(verdicts(&machine(model, &[])), [true; 3], "{model}");
        }
        for model in [
            "Amazon Elastic Block Store",
            "MSFT NVMe Accelerator v1.0",
            "nvme_card-pd",
            "PersistentDisk",
            "Virtual Disk",
        ] {
            assert_eq!(verdicts(&machine(model, &[])), [false; 3], "{model}");
        }
    }

    #[test]
    fn a_disk_with_an_ordinary_model_is_known_by_what_udev_the_agent_or_cloud_init_left() {
        let linked = machine("Virtual Disk", &[]);
        symlink("../../big", linked.path().join(LINKS[0])).unwrap();
        assert_eq!(verdicts(&linked), [true; 3]);
        assert_eq!(verdicts(&machine("Virtual Disk", &[("mnt/DATALOSS_WARNING_README.txt", "")])), [true; 3]);
        let with_fstab = |line| verdicts(&machine("", &[("etc/fstab", line)]))[0];
        assert!(with_fstab("/dev/xvdb\t/mnt\tauto\tdefaults,nofail,comment=cloudconfig\t0\t2"));
        assert!(!with_fstab("#/dev/xvdb /mnt auto comment=cloudconfig 0 2\n/dev/xvdf /mnt ext4 nofail 0 2"));
    }
}
