//! A copy that an image layer survives: owners, modes, times, extended attributes (and so ACLs,
//! capabilities and overlay marks), whiteout devices, hard links and holes.

use super::{
    open::open_child,
    walk::{self, Folder, Task, Visitor},
};
use crate::host::files::by_handle;
use anyhow::{Context, Result};
use rustix::{
    fs::{self, AtFlags, FileType, Gid, Mode, OFlags, SeekFrom, Stat, Timespec, Timestamps, Uid, XattrFlags},
    io::Errno,
};
use std::{
    collections::HashSet,
    ffi::{CStr, OsStr},
    fs::File,
    io::{self, Read, Seek},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Linux's limit on one attribute, and on the list of their names.
const LARGEST_ATTRIBUTE: usize = 64 << 10;

/// Makes the empty folder `to` equal to `from`, counting bytes in `done`. `path` is for messages.
pub fn copy(from: &OwnedFd, to: &OwnedFd, path: &Path, done: &AtomicU64) -> Result<()> {
    // Nobody else may reach into the copy until it is whole, and nothing in it may inherit an ACL.
    fs::fchown(to, Some(rustix::process::geteuid()), None)?;
    for acl in ["system.posix_acl_default", "system.posix_acl_access"] {
        let _ = fs::fremovexattr(to, acl);
    }
    fs::fchmod(to, Mode::RWXU)?;
    // This temporary folder holds one more name for each file that has several hard links, so that the other
    // names can be linked to it from any depth. The original has no entry of this name.
    let links = &format!(".buildprep-links-{}", std::time::UNIX_EPOCH.elapsed()?.as_nanos());
    fs::mkdirat(to, links, Mode::RWXU)?;

    let original = fs::fstat(from)?;
    let copier = Copier { links: open_child(to, links)?, linked: Mutex::default(), done };
    let top = Folder::start(open_child(from, ".")?, path, (to.try_clone()?, original));
    walk::walk(vec![Task::Contents(top)], &copier)?;
    super::remove::empty(&copier.links, Path::new(links))?;
    fs::unlinkat(to, links, AtFlags::REMOVEDIR)?;
    copy_metadata(from, to, &original)
        .with_context(|| format!("cannot copy the attributes of {}", path.display()))
}

struct Copier<'a> {
    links: OwnedFd,
    linked: Mutex<HashSet<String>>,
    done: &'a AtomicU64,
}

/// A folder's copy, and the original's metadata from before it was read.
type Twin = (OwnedFd, Stat);

impl Copier<'_> {
    /// Makes the entry with `create`, unless it is another name of a file that is already made.
    fn create_once<T>(
        &self,
        stat: &Stat,
        target: &OwnedFd,
        name: &CStr,
        create: impl FnOnce() -> rustix::io::Result<T>,
    ) -> io::Result<Option<T>> {
        if stat.st_nlink < 2 {
            return Ok(Some(create()?));
        }
        let identity = format!("{}-{}", stat.st_dev, stat.st_ino);
        let mut linked = self.linked.lock().unwrap();
        if linked.contains(&identity) {
            fs::linkat(&self.links, identity, target, name, AtFlags::empty())?;
            return Ok(None);
        }
        let created = create()?;
        fs::linkat(target, name, &self.links, &identity, AtFlags::empty())?;
        linked.insert(identity);
        Ok(Some(created))
    }

    fn copy_file(&self, source: &OwnedFd, target: &OwnedFd, name: &CStr) -> io::Result<()> {
        let reading = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let from = File::from(fs::openat(source, name, reading, Mode::empty())?);
        // The owner and mode must be those of the file that is read, whatever has the name by now.
        let stat = fs::fstat(&from)?;
        let writing = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let Some(to) = self.create_once(&stat, target, name, || {
            fs::openat(target, name, writing, Mode::RUSR | Mode::WUSR)
        })?
        else {
            return Ok(());
        };
        let to = File::from(to);
        copy_data(&from, &to, &stat)?;
        self.done.fetch_add(stat.st_blocks as u64 * 512, Relaxed);
        copy_metadata(&from.into(), &to.into(), &stat)
    }

    /// Symlinks, devices, pipes and sockets, which cannot be opened.
    fn copy_special(&self, source: &OwnedFd, target: &OwnedFd, name: &CStr, stat: &Stat) -> io::Result<()> {
        let kind = FileType::from_raw_mode(stat.st_mode);
        let create = || match kind {
            FileType::Symlink => fs::symlinkat(fs::readlinkat(source, name, Vec::new())?, target, name),
            _ => fs::mknodat(target, name, kind, Mode::empty(), stat.st_rdev),
        };
        if self.create_once(stat, target, name, create)?.is_none() {
            return Ok(());
        }
        fs::chownat(
            target,
            name,
            Some(Uid::from_raw(stat.st_uid)),
            Some(Gid::from_raw(stat.st_gid)),
            AtFlags::SYMLINK_NOFOLLOW,
        )?;
        if kind != FileType::Symlink {
            fs::chmodat(target, name, Mode::from_raw_mode(stat.st_mode), AtFlags::empty())?;
        }
        let [from, to] =
            [source, target].map(|folder| by_handle(folder).join(OsStr::from_bytes(name.to_bytes())));
        copy_attributes(
            |names| fs::llistxattr(&from, names),
            |name, value| fs::lgetxattr(&from, name, value),
            |name, value| fs::lsetxattr(&to, name, value, XattrFlags::empty()),
        )?;
        Ok(fs::utimensat(target, name, &times(stat), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

impl Visitor for Copier<'_> {
    type Data = Twin;
    const ACTION: &'static str = "copy";

    fn enter(&self, parent: &Folder<Twin>, name: &CStr, handle: &OwnedFd) -> io::Result<Option<Twin>> {
        fs::mkdirat(&parent.data.0, name, Mode::RWXU)?;
        Ok(Some((open_child(&parent.data.0, name)?, fs::fstat(handle)?)))
    }

    fn leaf(&self, parent: &Folder<Twin>, name: &CStr) -> io::Result<()> {
        let stat = fs::statat(&parent.handle, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => self.copy_file(&parent.handle, &parent.data.0, name),
            _ => self.copy_special(&parent.handle, &parent.data.0, name, &stat),
        }
    }

    fn leave(&self, _: &Folder<Twin>, folder: &Folder<Twin>) -> io::Result<()> {
        copy_metadata(&folder.handle, &folder.data.0, &folder.data.1)
    }

    fn tolerates(&self, _: Errno) -> bool {
        false
    }
}

fn copy_data(mut from: &File, mut to: &File, stat: &Stat) -> io::Result<()> {
    let size = stat.st_size as u64;
    // A file with all its blocks has no holes worth a search.
    if stat.st_blocks as u64 * 512 >= size {
        return io::copy(&mut from.take(size), &mut to).map(drop);
    }
    let mut end = 0;
    loop {
        let start = match fs::seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(size),
            found => found?,
        };
        end = fs::seek(from, SeekFrom::Hole(start))?;
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}

/// The owner goes first: changing it clears setuid bits and capabilities.
fn copy_metadata(from: &OwnedFd, to: &OwnedFd, stat: &Stat) -> io::Result<()> {
    fs::fchown(to, Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)))?;
    copy_attributes(
        |names| fs::flistxattr(from, names),
        |name, value| fs::fgetxattr(from, name, value),
        |name, value| fs::fsetxattr(to, name, value, XattrFlags::empty()),
    )?;
    fs::fchmod(to, Mode::from_raw_mode(stat.st_mode))?;
    Ok(fs::futimens(to, &times(stat))?)
}

fn copy_attributes(
    list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
    get: impl Fn(&[u8], &mut [u8]) -> rustix::io::Result<usize>,
    set: impl Fn(&[u8], &[u8]) -> rustix::io::Result<()>,
) -> io::Result<()> {
    // Most files have no attributes, so check cheaply first. The buffer is one byte long because any name
    // overflows that, whereas rustix answers 0 for an empty buffer.
    if matches!(list(&mut [0]), Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(());
    }
    let mut names = vec![0; LARGEST_ATTRIBUTE];
    let mut value = vec![0; LARGEST_ATTRIBUTE];
    let length = list(&mut names)?;
    // Attributes that describe one filesystem's storage mean nothing on another.
    let portable =
        |name: &&[u8]| !name.is_empty() && !name.starts_with(b"btrfs.") && !name.starts_with(b"trusted.SGI_");
    for name in names[..length].split(|byte| *byte == 0).filter(portable) {
        let length = get(name, &mut value)?;
        set(name, &value[..length])?;
    }
    Ok(())
}

fn times(stat: &Stat) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{os::unix::fs::MetadataExt, path::PathBuf};

    #[test]
    fn keeps_attributes_links_and_holes() {
        let top = crate::testing::folder_with(&[("from/folder/file", "text")]);
        let path = |name: &str| top.path().canonicalize().unwrap().join(name);
        std::fs::create_dir(path("to")).unwrap();
        std::fs::hard_link(path("from/folder/file"), path("from/twin")).unwrap();
        File::create(path("from/sparse")).unwrap().set_len(1 << 30).unwrap();
        let marked = ["", "folder", "folder/file"];
        for name in marked {
            fs::setxattr(path("from").join(name), "user.mark", b"y", XattrFlags::empty()).unwrap();
        }

        let [from, to] = ["from", "to"].map(|name| crate::tree::open_folder(&path(name)).unwrap());
        copy(&from, &to, Path::new("from"), &0.into()).unwrap();
        for name in marked {
            assert_eq!(fs::getxattr(path("to").join(name), "user.mark", &mut [0; 8]), Ok(1), "{name}");
        }
        let found = |name| path(name).metadata().unwrap();
        assert_eq!((found("to/twin").ino(), found("to/twin").nlink()), (found("to/folder/file").ino(), 2));
        assert_eq!((found("to/sparse").len(), found("to/sparse").blocks()), (1 << 30, 0));
    }

    #[test]
    #[ignore = "`benches/run copy` runs this, since the whole command needs Docker"]
    fn benchmarked_copy() {
        let paths = ["FROM", "TO"].map(|name| PathBuf::from(std::env::var_os(name).unwrap()));
        let [from, to] = paths.each_ref().map(|path| crate::tree::open_folder(path).unwrap());
        let done = 0.into();
        copy(&from, &to, &paths[0], &done).unwrap();
        assert!(done.into_inner() > 0);
    }
}
