//! The lock that BuildKit takes around each use of a cache's index.

use crate::host::files::absent_is_none;
use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags};
use std::{
    fs::{self, File, Metadata},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

/// BuildKit fails instead of waiting for this lock, so hold it only for a moment.
pub struct IndexLock {
    path: PathBuf,
    _held: File,
}

impl IndexLock {
    pub fn take(cache: &Path, index: &Metadata) -> Result<Self> {
        let path = cache.join("index.json.lock");
        for _ in 0..100 {
            let file = open(&path, index).context("cannot open index.json.lock")?;
            if file.try_lock().is_ok() {
                // Each holder deletes the file, so the lock counts only if the locked file is still at the path.
                let in_place = absent_is_none(path.symlink_metadata())?.map(|found| found.ino());
                if in_place == Some(file.metadata()?.ino()) {
                    return Ok(Self { path, _held: file });
                }
            }
            thread::sleep(Duration::from_millis(20));
        }
        bail!("an export holds index.json.lock; run this again when it has ended")
    }
}

/// Opens or creates the lock file. The folder may be another user's, so no link is followed, and only a newly
/// created file is given to the index's owner.
fn open(path: &Path, index: &Metadata) -> Result<File> {
    let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = |flags| rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR).map(File::from);
    let Ok(created) = open(flags | OFlags::EXCL) else { return Ok(open(flags)?) };
    // If a kill leaves it behind, the cache's owner must still be able to open it.
    let _ = fchown(&created, Some(index.uid()), Some(index.gid()));
    Ok(created)
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
