//! The parallel walk that measuring and deleting share.

use crate::{
    failure::refuse,
    host::sys::final_path,
    tree::queue::{self, Queue},
};
use anyhow::{Context, Result, anyhow};
use std::{
    ffi::OsString,
    fs::{File, Metadata},
    io::{self, ErrorKind},
    os::windows::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use windows_sys::Win32::Storage::FileSystem::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Measure,
    Delete,
}

/// Called for every entry; for a folder, after all that is inside it.
type Visit<'a> = &'a (dyn Fn(&File, &Metadata) -> io::Result<()> + Sync);

/// It is not held open: a handle that may delete would stop the folder from being listed.
struct Folder {
    path: PathBuf,
    /// `None` for a folder that the walk starts in, which is not visited.
    parent: Option<Arc<Folder>>,
}

struct Entry {
    parent: Arc<Folder>,
    name: OsString,
    was_link: bool,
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

fn open(path: &Path, access: u32, sharing: u32) -> io::Result<File> {
    let mut options = File::options();
    options
        .access_mode(access | FILE_READ_ATTRIBUTES)
        .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE | sharing);
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

/// Opens each folder on the way to `path`, top first, so that none can be renamed meanwhile.
pub fn pin_folders_above(path: &Path) -> Result<Vec<File>> {
    let mut pinned = Vec::new();
    for folder in path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
        let handle =
            open(folder, FILE_TRAVERSE, 0).with_context(|| format!("cannot open {}", folder.display()))?;
        if folder.parent().is_some() && has_reparse_point(&handle.metadata()?) {
            refuse!("{} is behind a link; name the real path", path.display());
        }
        pinned.push(handle);
    }
    Ok(pinned)
}

/// Visits everything, carrying on past errors; the first one is then returned.
pub fn walk(paths: &[PathBuf], purpose: Purpose, visit: Visit) -> Result<()> {
    let mut entries = Vec::new();
    for neighbours in paths.chunk_by(|a, b| a.parent() == b.parent()) {
        let mut pinned = pin_folders_above(&neighbours[0])?;
        let handle = pinned.pop().with_context(|| format!("{} has no parent", neighbours[0].display()))?;
        let parent = Arc::new(Folder { path: final_path(&handle)?, parent: None });
        entries.extend(neighbours.iter().filter_map(|path| {
            Some(Entry { parent: parent.clone(), name: path.file_name()?.into(), was_link: is_link(path) })
        }));
    }
    // The queue takes its last task first.
    entries.reverse();
    let walk = Walk { purpose, visit, failures: Mutex::default() };
    queue::run(entries, queue::THREADS, |entry, queue| walk.perform(entry, queue));
    match walk.failures.into_inner().unwrap() {
        (None, _) => Ok(()),
        (Some(first), 1) => Err(first),
        (Some(first), count) => Err(anyhow!("{first} (and {} more)", count - 1)),
    }
}

struct Walk<'a> {
    purpose: Purpose,
    visit: Visit<'a>,
    failures: Mutex<(Option<anyhow::Error>, u64)>,
}

impl Walk<'_> {
    fn perform(&self, Entry { parent, name, was_link }: Entry, queue: &Queue<Entry>) {
        let path = parent.path.join(name);
        let visited = match self.open_in(&parent, &path) {
            Ok((handle, found)) if is_folder(&found) && !was_link => {
                drop(handle);
                let folder = Arc::new(Folder { path, parent: Some(parent) });
                self.check(list(&folder, queue), &folder.path);
                return self.release(folder);
            }
            opened => opened.and_then(|(handle, found)| (self.visit)(&handle, &found)),
        };
        self.check(visited, &path);
        self.release(parent);
    }

    fn open_in(&self, parent: &Folder, path: &Path) -> io::Result<(File, Metadata)> {
        let handle = match self.purpose {
            Purpose::Measure => open(path, 0, FILE_SHARE_DELETE),
            Purpose::Delete => open(path, DELETE | FILE_WRITE_ATTRIBUTES, FILE_SHARE_DELETE),
        }?;
        // It was opened by its path, any part of which may have become a junction since.
        if final_path(&handle)?.parent() != Some(&parent.path) {
            return Err(io::Error::other("a folder above it was moved or replaced meanwhile"));
        }
        let found = handle.metadata()?;
        Ok((handle, found))
    }

    /// Whoever lets go of a folder last visits it. A loop, since trees can be deeper than stacks.
    fn release(&self, mut folder: Arc<Folder>) {
        while let Some(Folder { path, parent: Some(parent) }) = Arc::into_inner(folder) {
            self.check(
                self.open_in(&parent, &path).and_then(|(handle, found)| (self.visit)(&handle, &found)),
                &path,
            );
            folder = parent;
        }
    }

    fn check(&self, result: io::Result<()>, path: &Path) {
        let Err(error) = result else { return };
        if self.purpose == Purpose::Delete && error.kind() != ErrorKind::NotFound {
            let path = path.to_string_lossy();
            let mut failures = self.failures.lock().unwrap();
            failures.0.get_or_insert_with(|| {
                anyhow!("cannot delete {}: {error}", path.trim_start_matches(r"\\?\"))
            });
            failures.1 += 1;
        }
    }
}

fn list(folder: &Arc<Folder>, queue: &Queue<Entry>) -> io::Result<()> {
    for entry in folder.path.read_dir()? {
        let entry = entry?;
        let was_link = has_reparse_point(&entry.metadata()?);
        queue.add(Entry { parent: folder.clone(), name: entry.file_name(), was_link });
    }
    Ok(())
}
