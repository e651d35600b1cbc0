//! Makes concurrent runs take turns. The kernel releases a lock however its holder ends.

use super::files;
use anyhow::{Context, Result};
use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

const POLL: Duration = Duration::from_millis(10);

/// A lock on a file, or on a folder where nothing may be written. The file is made if need be, and is never
/// replaced or removed, so that every run locks the same inode.
pub struct Lock {
    /// `None` for a folder on Windows, which cannot be locked.
    _held: Option<File>,
}

impl Lock {
    /// Waits for as long as it takes, and says so.
    pub fn take(path: &Path) -> Result<Self> {
        if let Some(lock) = Self::take_within(path, Duration::ZERO)? {
            return Ok(lock);
        }
        tracing::info!("waiting for another buildprep to finish");
        Self::take_within(path, Duration::MAX)?.context("the wait ended")
    }

    /// Returns `None` if somebody else still holds it after `limit`.
    pub fn take_within(path: &Path, limit: Duration) -> Result<Option<Self>> {
        if cfg!(windows) && path.is_dir() {
            return Ok(Some(Self { _held: None }));
        }
        let failure = || format!("cannot lock {}", path.display());
        let file = open(path).with_context(failure)?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { _held: Some(file) })),
                Err(TryLockError::WouldBlock) if started.elapsed() >= limit => return Ok(None),
                Err(TryLockError::WouldBlock) => thread::sleep(POLL),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failure),
            }
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    if path.is_dir() {
        return File::open(path);
    }
    files::make_parent(path)?;
    let mut options = File::options();
    // Whoever can open the file can hold the lock and stall root.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).read(true).open(path)
}
