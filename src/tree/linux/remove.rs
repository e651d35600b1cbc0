use super::{
    measure::{freed_by_unlinking, last_use},
    walk::{self, Folder, Task, Visitor},
};
use anyhow::{Result, bail};
use rustix::{
    fs::{self, AtFlags, Mode, RenameFlags},
    io::Errno,
};
use std::{
    ffi::CStr,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// Passes after which a tree that keeps refilling is given up.
const PATIENCE: u32 = 5;

/// Deletes each entry with all that is inside it. It adds the entries to `done` and their bytes to `freed`.
pub fn remove(paths: &[PathBuf], done: &AtomicU64, freed: &AtomicU64) -> Result<()> {
    until_gone(|| walk::entries(paths), done, freed)
}

/// Deletes all that is inside an open folder. `path` is for messages.
pub fn empty(folder: &OwnedFd, path: &Path) -> Result<()> {
    let contents =
        || Ok(vec![Task::Contents(Folder::start(super::open::open_child(folder, ".")?, path, ()))]);
    until_gone(contents, &0.into(), &0.into())
}

fn until_gone(tasks: impl Fn() -> Result<Vec<Task<()>>>, done: &AtomicU64, freed: &AtomicU64) -> Result<()> {
    let deepest = (walk::descriptor_limit() / walk::threads() / 2).clamp(4, 64);
    let mut fruitless = 0;
    while fruitless < PATIENCE {
        let remover = Remover { done, freed, deepest, lifted: false.into(), unfinished: false.into() };
        walk::walk(tasks()?, &remover)?;
        if !remover.unfinished.into_inner() {
            return Ok(());
        }
        fruitless += u32::from(!remover.lifted.into_inner());
    }
    bail!("new files keep appearing in it; stop whatever writes there, and rerun")
}

struct Remover<'a> {
    done: &'a AtomicU64,
    freed: &'a AtomicU64,
    /// The greatest depth to descend to. Each open level costs a descriptor, so a deeper folder is moved to
    /// the top of its tree for the next pass. A tree of any depth can therefore be deleted.
    deepest: usize,
    lifted: AtomicBool,
    unfinished: AtomicBool,
}

impl Remover<'_> {
    fn unlink(&self, parent: &Folder<()>, name: &CStr, flags: AtFlags) -> io::Result<()> {
        let unlink = || {
            // An entry that cannot be measured can still be deleted.
            let stat = fs::statat(&parent.handle, name, AtFlags::SYMLINK_NOFOLLOW);
            fs::unlinkat(&parent.handle, name, flags)
                .map(|()| stat.map_or(0, |stat| freed_by_unlinking(&stat)))
        };
        let mut result = unlink();
        // Package caches make their folders read-only, which stops anyone but root.
        if result == Err(Errno::ACCESS) && parent.depth > 0 && fs::fchmod(&parent.handle, Mode::RWXU).is_ok()
        {
            result = unlink();
        }
        match result {
            Ok(bytes) => {
                self.done.fetch_add(1, Relaxed);
                self.freed.fetch_add(bytes, Relaxed);
            }
            Err(Errno::NOTEMPTY | Errno::ISDIR | Errno::NOTDIR) => self.unfinished.store(true, Relaxed),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Visitor for Remover<'_> {
    type Data = ();
    const ACTION: &'static str = "delete";

    fn enter(&self, parent: &Folder<()>, name: &CStr, handle: &OwnedFd) -> io::Result<Option<()>> {
        if parent.depth >= self.deepest
            && let Some(top) = parent.ancestors().find(|folder| folder.depth == 1)
        {
            let lifted_name = format!(".buildprep-deep-{}", fs::fstat(handle)?.st_ino);
            if fs::renameat_with(&parent.handle, name, &top.handle, lifted_name, RenameFlags::NOREPLACE)
                .is_ok()
            {
                self.lifted.store(true, Relaxed);
                return Ok(None);
            }
        }
        Ok(Some(()))
    }

    fn leaf(&self, parent: &Folder<()>, name: &CStr) -> io::Result<()> {
        self.unlink(parent, name, AtFlags::empty())
    }

    fn leave(&self, parent: &Folder<()>, folder: &Folder<()>) -> io::Result<()> {
        self.unlink(parent, &folder.name, AtFlags::REMOVEDIR)
    }

    fn tolerates(&self, error: Errno) -> bool {
        error == Errno::NOENT
    }
}

/// Deletes the files last used at or before `cutoff`. Folders stay: a cache's owner may be about
/// to write into one.
pub fn remove_unused(paths: &[PathBuf], cutoff: i64, done: &AtomicU64, freed: &AtomicU64) -> Result<()> {
    walk::walk(walk::entries(paths)?, &Expirer { cutoff, done, freed })
}

struct Expirer<'a> {
    cutoff: i64,
    done: &'a AtomicU64,
    freed: &'a AtomicU64,
}

impl Visitor for Expirer<'_> {
    type Data = ();
    const ACTION: &'static str = "delete";

    fn enter(&self, _: &Folder<()>, _: &CStr, _: &OwnedFd) -> io::Result<Option<()>> {
        Ok(Some(()))
    }

    fn leaf(&self, parent: &Folder<()>, name: &CStr) -> io::Result<()> {
        let stat = fs::statat(&parent.handle, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if last_use(&stat) <= self.cutoff {
            fs::unlinkat(&parent.handle, name, AtFlags::empty())?;
            self.done.fetch_add(1, Relaxed);
            self.freed.fetch_add(freed_by_unlinking(&stat), Relaxed);
        }
        Ok(())
    }

    fn tolerates(&self, error: Errno) -> bool {
        error == Errno::NOENT
    }
}
