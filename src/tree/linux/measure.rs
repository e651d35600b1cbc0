use super::walk::{self, Folder, Task, Visitor};
use crate::tree::findings::{FileUse, Usage};
use anyhow::Result;
use rustix::{
    fs::{self, AtFlags, FileType, Stat},
    io::Errno,
};
use std::{
    ffi::CStr,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Measures the entries and all that is inside them. Folders that this user may not read count as empty.
pub fn measure(paths: &[PathBuf]) -> Result<Usage> {
    total(walk::entries(paths)?)
}

/// The contents of a folder, which may be a mount point.
pub fn measure_inside(folder: &Path) -> Result<Usage> {
    total(vec![Task::Contents(Folder::start(super::open::open_folder(folder)?, folder, ()))])
}

fn total(tasks: Vec<Task<()>>) -> Result<Usage> {
    let [bytes, entries, stamp] = [0; 3].map(AtomicU64::new);
    let count = |stat: &Stat| {
        bytes.fetch_add(allocated(stat), Relaxed);
        entries.fetch_add(1, Relaxed);
        stamp.fetch_add((stat.st_ctime as u64) << 30 | stat.st_ctime_nsec, Relaxed);
    };
    walk::walk(tasks, &Surveyor(count))?;
    Ok(Usage { bytes: bytes.into_inner(), entries: entries.into_inner(), stamp: stamp.into_inner() })
}

pub fn file_uses(paths: &[PathBuf]) -> Result<Vec<FileUse>> {
    let uses = Mutex::new(Vec::new());
    let note = |stat: &Stat| {
        if !is_folder(stat) {
            uses.lock().unwrap().push((last_use(stat), allocated(stat)));
        }
    };
    walk::walk(walk::entries(paths)?, &Surveyor(note))?;
    Ok(uses.into_inner().unwrap())
}

/// The change time is left out: one `chown -R` would make a whole cache look fresh.
pub(super) fn last_use(stat: &Stat) -> i64 {
    stat.st_atime.max(stat.st_mtime)
}

fn is_folder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_dir()
}

fn allocated(stat: &Stat) -> u64 {
    let names = if is_folder(stat) { 1 } else { stat.st_nlink.max(1) as i64 };
    (stat.st_blocks * 512 / names) as u64
}

/// A file with several names gives its blocks back only with the last one.
pub(super) fn freed_by_unlinking(stat: &Stat) -> u64 {
    if is_folder(stat) || stat.st_nlink <= 1 { allocated(stat) } else { 0 }
}

struct Surveyor<F>(F);

impl<F: Fn(&Stat) + Sync> Visitor for Surveyor<F> {
    type Data = ();
    const ACTION: &'static str = "measure";

    fn enter(&self, _: &Folder<()>, _: &CStr, handle: &OwnedFd) -> io::Result<Option<()>> {
        self.0(&fs::fstat(handle)?);
        Ok(Some(()))
    }

    fn leaf(&self, parent: &Folder<()>, name: &CStr) -> io::Result<()> {
        self.0(&fs::statat(&parent.handle, name, AtFlags::SYMLINK_NOFOLLOW)?);
        Ok(())
    }

    fn tolerates(&self, error: Errno) -> bool {
        matches!(error, Errno::NOENT | Errno::XDEV | Errno::ACCESS | Errno::MFILE)
    }
}
