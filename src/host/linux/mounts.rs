//! The mount table, and the disks behind it.
//!
//! The table is parsed here because procfs leaves spaces escaped and rejects all of it over one
//! name that is not UTF-8.

use crate::host::{Disk, Space, files::nearest_existing};
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mount {
    /// `major:minor`, the same for every mount of one filesystem, btrfs subvolumes included.
    pub device_number: String,
    /// The folder of the filesystem that shows at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
    pub read_only: bool,
    pub filesystem: String,
    pub source: String,
    pub super_options: String,
}

/// Returns every mount, in the order of mounting: a later one hides an earlier one at the same place.
pub fn all() -> Result<Vec<Mount>> {
    Ok(parse(
        &std::fs::read("/proc/self/mountinfo").context("cannot read the mount table; is /proc mounted?")?,
    ))
}

pub fn parse(table: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let dash = 6 + fields.get(6..)?.iter().position(|field| field == b"-")?;
        let text = |at: usize| Some(unescape(fields.get(at)?).to_string_lossy().into_owned());
        Some(Mount {
            device_number: text(2)?,
            root: unescape(fields[3]),
            point: unescape(fields[4]),
            read_only: fields[5].starts_with(b"ro"),
            filesystem: text(dash + 1)?,
            source: text(dash + 2)?,
            super_options: text(dash + 3)?,
        })
    };
    table.split(|byte| *byte == b'\n').filter_map(mount).collect()
}

/// Decodes the kernel's `\040` escapes.
pub fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return OsString::from_vec(bytes).into(),
        };
    }
}

/// The mount that `path` is on, or would be on once made.
pub fn holding<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    let real = nearest_existing(path).canonicalize().ok()?;
    let above = mounts.iter().filter(|mount| real.starts_with(&mount.point));
    above.reduce(|best, next| {
        // The table can list `/` after mounts that were moved onto it at boot.
        if next.point == Path::new("/") && best.point != next.point { best } else { next }
    })
}

pub fn mount_points() -> Result<Vec<PathBuf>> {
    Ok(all()?.into_iter().map(|mount| mount.point).collect())
}

/// Returns the mount points of local disks. Network filesystems are left out, because asking a dead one hangs.
pub fn local_mount_points() -> Result<Vec<PathBuf>> {
    Ok(all()?.into_iter().filter(Mount::is_local_disk).map(|mount| mount.point).collect())
}

impl Mount {
    fn is_local_disk(&self) -> bool {
        // Any user can give a FUSE mount a device's name.
        let kind = self.filesystem.split('.').next();
        (self.source.starts_with("/dev/") && !matches!(kind, Some("squashfs" | "fuse")))
            || self.filesystem == "zfs"
    }
}

pub fn space(path: &Path) -> Result<Space> {
    let stats = rustix::fs::statvfs(nearest_existing(path))
        .with_context(|| format!("cannot read the free space at {}", path.display()))?;
    Ok(Space { total: stats.f_blocks * stats.f_frsize, free: stats.f_bavail * stats.f_frsize })
}

fn describe(mount: &Mount, space: Space) -> Disk {
    Disk {
        mount: mount.point.clone(),
        device: mount.source.clone(),
        filesystem: mount.filesystem.clone(),
        total_bytes: space.total,
        free_bytes: space.free,
        read_only: mount.read_only,
        paths: Vec::new(),
    }
}

/// The mount that stands for a filesystem: its first whole one, so that binds compare equal.
fn principal<'a>(mounts: &'a [Mount], of: &'a Mount) -> &'a Mount {
    let same = mounts.iter().filter(|mount| mount.device_number == of.device_number);
    let visible = same.filter(|mount| mount.point.is_dir() && holding(mounts, &mount.point) == Some(mount));
    visible
        .min_by_key(|mount| (mount.point != Path::new("/"), mount.read_only, mount.root.as_os_str().len()))
        .unwrap_or(of)
}

/// Two paths share a filesystem exactly when their disks have the same `mount`.
pub fn disk_of(path: &Path) -> Result<Disk> {
    let mounts = all()?;
    let mount =
        holding(&mounts, path).with_context(|| format!("cannot tell which disk holds {}", path.display()))?;
    Ok(describe(principal(&mounts, mount), space(path)?))
}

/// The root and every local disk.
pub fn disks() -> Result<Vec<Disk>> {
    let mounts = all()?;
    let mut disks: Vec<Disk> = Vec::new();
    for mount in &mounts {
        if mount.is_local_disk() || mount.point == Path::new("/") {
            let mount = principal(&mounts, mount);
            let shown = mount.point.is_dir() && holding(&mounts, &mount.point) == Some(mount);
            if shown && disks.iter().all(|disk| disk.mount != mount.point) {
                disks.extend(space(&mount.point).map(|space| describe(mount, space)));
            }
        }
    }
    disks.sort_by(|a, b| a.mount.cmp(&b.mount));
    Ok(disks)
}

impl Disk {
    pub fn is_root(&self) -> bool {
        self.mount == Path::new("/")
    }

    /// Whether buildprep may put large files here without being told to.
    pub fn is_spare(&self) -> bool {
        let special = ["/boot", "/efi", "/media", "/run", "/snap", "/var/lib"];
        matches!(self.filesystem.as_str(), "ext4" | "xfs" | "btrfs")
            && !self.read_only
            && !self.device.starts_with("/dev/loop")
            && !special.iter().any(|folder| self.mount.starts_with(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn decodes_names_and_skips_optional_fields() {
        let mounts = parse(
            b"36 35 98:0 /a\xff /mnt/my\\040disk ro,noatime master:1 shared:2 - ext4 /dev/sdb1 rw\nbroken\n",
        );
        assert_eq!(mounts.len(), 1);
        assert_eq!(mounts[0].point, Path::new("/mnt/my disk"));
        assert_eq!((mounts[0].read_only, mounts[0].source.as_str()), (true, "/dev/sdb1"));
    }

    #[test]
    fn the_visible_mount_holds_a_path() {
        let at = |point: &str, source: &str| Mount {
            point: point.into(),
            source: source.into(),
            ..Mount::default()
        };
        let source =
            |mounts: &[Mount]| holding(mounts, Path::new("/proc/sys/absent")).unwrap().source.clone();
        assert_eq!(source(&[at("/proc", "early"), at("/", "root")]), "early");
        assert_eq!(source(&[at("/", "root"), at("/proc/sys", "hidden"), at("/proc", "cover")]), "cover");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_name_survives_escaping(name in prop::collection::vec(1u8.., 1..40)) {
            let escaped: String = name.iter().map(|byte| format!("\\{byte:03o}")).collect();
            let mounts = parse(format!("1 1 8:1 / {escaped} rw - ext4 /dev/a rw").as_bytes());
            prop_assert_eq!(mounts[0].point.as_os_str().as_encoded_bytes(), name);
        }

        #[test]
        fn garbage_yields_at_most_a_mount_a_line(table in "[ 0-9a/\\\\\n-]{0,200}") {
            prop_assert!(parse(table.as_bytes()).len() <= table.lines().count());
        }
    }
}
