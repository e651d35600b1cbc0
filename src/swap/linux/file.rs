//! Makes, turns on and deletes swap files.
//!
//! A file gets its name only once it is whole, so no failure or kill leaves part of one behind.
//! It is turned on through its handle, so nobody can slip another in under that name.

use super::header;
use crate::{
    converge::checkpoint,
    host::{
        files::{absent_is_none, by_handle},
        progress, sys,
    },
    tree,
    units::MIB,
};
use anyhow::{Context, Result, anyhow, bail};
use rustix::{
    fs::{self, AtFlags, CWD, FallocateFlags, IFlags, Mode, OFlags, XattrFlags},
    io::Errno,
};
use std::{fs::File, io::Write, os::unix::fs::MetadataExt, path::Path, sync::atomic::Ordering::Relaxed};

pub fn create(path: &Path, size: u64, label: &str, priority: Option<u16>) -> Result<()> {
    let length = header::length_for(size);
    let attempt = |fill: &dyn Fn(&File) -> std::io::Result<()>| -> Result<()> {
        make(path, length, label, fill)?;
        checkpoint();
        activate(path, priority).inspect_err(|_| drop(delete(path)))
    };
    let errno = |error: &anyhow::Error| error.downcast_ref().and_then(Errno::from_io_error);
    match attempt(&|file| allocate(file, length)) {
        // ext2 and ext3 have no fallocate. Old xfs and f2fs have it, and swapon rejects the result.
        Err(error) if matches!(errno(&error), Some(Errno::NOTSUP | Errno::INVAL)) => attempt(&|file| write_zeros(file, length)),
        result => result,
    }
    .map_err(|error| match errno(&error) {
        Some(Errno::INVAL) => anyhow!("the kernel rejects a swap file there, as it does on btrfs across several devices; name another disk with --path"),
        _ => error,
    })
}

fn make(path: &Path, length: u64, label: &str, fill: &dyn Fn(&File) -> std::io::Result<()>) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let (folder, name) = tree::open_parent(path)?;
    let file = File::from(fs::openat(
        &folder,
        ".",
        OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
        Mode::RUSR | Mode::WUSR,
    )?);
    // btrfs accepts the no-copy-on-write flag only while the file is empty; other filesystems do not need it.
    if let Ok(flags) = fs::ioctl_getflags(&file) {
        let _ = fs::ioctl_setflags(&file, flags.difference(IFlags::COMPRESSED) | IFlags::NOCOW);
    }
    if Path::new("/sys/fs/selinux/enforce").exists() {
        let _ = fs::fsetxattr(
            &file,
            "security.selinux",
            b"system_u:object_r:swapfile_t:s0\0",
            XattrFlags::empty(),
        );
    }
    fill(&file)?;
    checkpoint();
    header::write(&file, length, label)?;
    Ok(fs::linkat(CWD, by_handle(&file), &folder, name, AtFlags::SYMLINK_FOLLOW)?)
}

fn allocate(file: &File, length: u64) -> std::io::Result<()> {
    Ok(fs::fallocate(file, FallocateFlags::empty(), 0, length)?)
}

fn write_zeros(mut file: &File, length: u64) -> std::io::Result<()> {
    progress::show("writing zeros", progress::Unit::Bytes(length), |done| {
        let zeros = vec![0; MIB as usize];
        for offset in (0..length).step_by(zeros.len()) {
            file.write_all(&zeros[..(length - offset).min(MIB) as usize])?;
            done.store(offset, Relaxed);
        }
        Ok(())
    })
}

/// The file at `path`, if only root can have written it and can read what is swapped into it.
pub fn open(path: &Path) -> Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = match fs::openat2(CWD, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        Err(Errno::LOOP | Errno::NXIO) => return Ok(None),
        opened => absent_is_none(opened).with_context(|| format!("cannot open {}", path.display()))?,
    };
    let private = |found: std::fs::Metadata| found.is_file() && found.uid() == 0 && found.mode() & 0o077 == 0;
    Ok(opened.map(File::from).filter(|file| file.metadata().is_ok_and(private)))
}

pub fn activate(path: &Path, priority: Option<u16>) -> Result<()> {
    let Some(file) = open(path)? else { bail!("it is not a file that only root can read") };
    swapon(&by_handle(&file), priority)
}

pub fn swapon(path: &Path, priority: Option<u16>) -> Result<()> {
    sys::swapon(path, priority).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::PERM) => anyhow!(
            "swapon is not permitted: it needs CAP_SYS_ADMIN, and the kernel takes only some 25 areas"
        ),
        _ => error.into(),
    })
}

pub fn delete(path: &Path) -> Result<()> {
    let (folder, name) = tree::open_parent(path)?;
    absent_is_none(fs::unlinkat(&folder, name, AtFlags::empty()))?;
    // The deletion must be durable before the ledger forgets the file, and the blocks must be free before the
    // next file is made.
    fs::fsync(folder)?;
    tree::settle(&crate::host::disk_of(path)?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "`benches/run swap-file` runs this, since the whole command turns swap on"]
    fn benchmarked_swap_file() {
        let path = std::env::var("TO").unwrap();
        let length = header::length_for(32 * crate::units::GIB);
        make(path.as_ref(), length, "bench", &|file| allocate(file, length)).unwrap();
        assert_eq!(std::fs::metadata(path).unwrap().len(), length);
    }
}
