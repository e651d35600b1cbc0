//! The parallel walk that measuring and deleting share.

use crate::{
    failure::refuse,
    host::sys,
    tree::{
        failures::Failures,
        queue::{self, Queue},
    },
};
use anyhow::{Context, Result, anyhow};
use std::{
    ffi::OsString,
    fs::{File, Metadata},
    io::{self, ErrorKind},
    os::windows::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};
use windows_sys::Win32::Storage::FileSystem::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Measure,
    Delete,
}

/// Called for every entry; for a folder, after all that is inside it.
type Visit<'a> = &'a (dyn Fn(&File, &Metadata) -> io::Result<()> + Sync);

struct Folder {
    handle: File,
    /// Used only for messages and for listing. Entries are opened through `handle`, so a listing of the wrong
    /// folder would only name entries that are not there.
    path: PathBuf,
    /// `None` for a folder that the walk starts in, which is not visited.
    parent: Option<Arc<Folder>>,
}

struct Entry {
    parent: Arc<Folder>,
    name: OsString,
    /// Whether the entry looked like a folder, and so is worth trying to enter.
    is_folder: bool,
}

/// Any reparse point counts as a link: junctions, symlinks, mounted volumes and cloud folders.
fn has_reparse_point(found: &Metadata) -> bool {
    found.file_attributes() & FILE_ATTRIBUTE_REPARSE_POINT != 0
}

pub fn is_link(path: &Path) -> bool {
    path.parent().is_some() && path.symlink_metadata().is_ok_and(|found| has_reparse_point(&found))
}

pub fn is_folder(found: &Metadata) -> bool {
    found.is_dir() && !has_reparse_point(found)
}

/// Opens each folder on the way to `path`, top first, so that none can be renamed meanwhile.
pub fn pin_folders_above(path: &Path) -> Result<Vec<File>> {
    let mut pinned = Vec::new();
    let mut options = File::options();
    options.access_mode(FILE_TRAVERSE | FILE_READ_ATTRIBUTES).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
    for folder in path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
        let handle = options.open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        if folder.parent().is_some() && has_reparse_point(&handle.metadata()?) {
            refuse!("{} is behind a link; name the real path", path.display());
        }
        pinned.push(handle);
    }
    Ok(pinned)
}

/// Visits everything, carrying on past errors; the first one is then returned.
pub fn walk(paths: &[PathBuf], purpose: Purpose, visitor: Visit) -> Result<()> {
    let mut entries = Vec::new();
    for neighbours in paths.chunk_by(|a, b| a.parent() == b.parent()) {
        let mut pinned = pin_folders_above(&neighbours[0])?;
        let handle = pinned.pop().with_context(|| format!("{} has no parent", neighbours[0].display()))?;
        let parent = Arc::new(Folder { path: sys::final_path(&handle)?, handle, parent: None });
        entries.extend(neighbours.iter().filter_map(|path| {
            Some(Entry { parent: parent.clone(), name: path.file_name()?.into(), is_folder: !is_link(path) })
        }));
    }
    // The queue takes its last task first.
    entries.reverse();
    let walk = Walk { purpose, visitor, failures: Failures::default() };
    queue::run(entries, queue::THREADS, |entry, queue| walk.perform(entry, queue));
    walk.failures.into_result()
}

struct Walk<'a> {
    purpose: Purpose,
    visitor: Visit<'a>,
    failures: Failures,
}

impl Walk<'_> {
    fn perform(&self, Entry { parent, name, is_folder }: Entry, queue: &Queue<Entry>) {
        let path = parent.path.join(&name);
        // The handle is opened without the right to delete, which would stop the folder from being listed.
        let opened =
            is_folder.then(|| sys::open_in(&parent.handle, &name, FILE_READ_ATTRIBUTES).ok()).flatten();
        match opened.filter(|handle| handle.metadata().is_ok_and(|found| self::is_folder(&found))) {
            Some(handle) => {
                let folder = Arc::new(Folder { handle, path, parent: Some(parent) });
                self.check(list(&folder, queue), &folder.path);
                self.release(folder);
            }
            None => {
                self.visit(&parent, &path);
                self.release(parent);
            }
        }
    }

    fn visit(&self, parent: &Folder, path: &Path) {
        let access = if self.purpose == Purpose::Delete { DELETE | FILE_WRITE_ATTRIBUTES } else { 0 };
        let opened =
            sys::open_in(&parent.handle, path.file_name().unwrap_or_default(), access | FILE_READ_ATTRIBUTES);
        self.check(opened.and_then(|handle| (self.visitor)(&handle, &handle.metadata()?)), path);
    }

    /// Drops one reference to a folder. The thread that drops the last one visits the folder, and then
    /// releases the parent. This loops instead of recursing, since a tree can be deeper than the stack
    /// allows.
    fn release(&self, mut folder: Arc<Folder>) {
        while let Some(Folder { handle, path, parent: Some(parent) }) = Arc::into_inner(folder) {
            drop(handle);
            self.visit(&parent, &path);
            folder = parent;
        }
    }

    fn check(&self, result: io::Result<()>, path: &Path) {
        let Err(error) = result else { return };
        if self.purpose == Purpose::Delete && error.kind() != ErrorKind::NotFound {
            let path = path.to_string_lossy();
            self.failures.add(|| anyhow!("cannot delete {}: {error}", path.trim_start_matches(r"\\?\")));
        }
    }
}

fn list(folder: &Arc<Folder>, queue: &Queue<Entry>) -> io::Result<()> {
    for entry in folder.path.read_dir()? {
        let entry = entry?;
        let is_folder = is_folder(&entry.metadata()?);
        queue.add(Entry { parent: folder.clone(), name: entry.file_name(), is_folder });
    }
    Ok(())
}
