//! Makes concurrent runs take turns. The kernel releases a lock however its holder ends.

use crate::host::files;
use anyhow::{Context, Result};
use std::{
    fs::{File, TryLockError},
    path::Path,
};

pub struct Lock {
    _held: File,
}

impl Lock {
    /// The file is never replaced or removed, so every run locks the same inode.
    pub fn take(path: &Path) -> Result<Self> {
        Self::open(path).and_then(Self::wait_for).with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Takes the lock without waiting. Returns `None` if somebody else holds it.
    #[cfg(target_os = "linux")]
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = Self::open(path).with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(file.try_lock().is_ok().then_some(Self { _held: file }))
    }

    fn open(path: &Path) -> std::io::Result<File> {
        let mut options = File::options();
        // Whoever can open the file can hold the lock and stall root.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        files::make_parent(path).and_then(|_| options.create(true).append(true).read(true).open(path))
    }

    /// Locks a mounted system without writing to it. Windows cannot lock a folder.
    pub fn on_folder(folder: &Path) -> Result<Option<Self>> {
        let lock = cfg!(unix).then(|| File::open(folder).and_then(Self::wait_for));
        lock.transpose().with_context(|| format!("cannot lock {}", folder.display()))
    }

    fn wait_for(file: File) -> std::io::Result<Self> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                tracing::info!("waiting for another buildprep to finish");
                file.lock()?;
            }
            other => other?,
        }
        Ok(Self { _held: file })
    }
}
