//! The parallel walk that measuring, deleting and copying share.

use super::read_ahead::ReadAhead;
use crate::tree::{
    failures::Failures,
    queue::{self, Queue},
};
use anyhow::{Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::{
    fs::{self, AtFlags, FileType, RawDir},
    io::Errno,
};
use std::{
    ffi::{CStr, CString, OsStr},
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::Arc,
};

/// How many names are taken from a folder at a time: enough to sort usefully, and few enough that each of 64
/// threads can hold a batch.
const BATCH: usize = 4096;

pub struct Folder<T> {
    pub handle: OwnedFd,
    /// The folder's name. For a folder that the walk starts in, this is its whole path, which only messages use.
    pub name: CString,
    pub parent: Option<Arc<Folder<T>>>,
    /// 0 for a folder that the walk starts in.
    pub depth: usize,
    pub data: T,
}

pub trait Visitor: Sync {
    /// What the visitor keeps about each open folder.
    type Data: Send + Sync;
    const ACTION: &'static str;

    /// Called when a folder is opened. Returns the data to keep for it, or `None` to skip the folder.
    fn enter(
        &self,
        parent: &Folder<Self::Data>,
        name: &CStr,
        handle: &OwnedFd,
    ) -> io::Result<Option<Self::Data>>;
    fn leaf(&self, parent: &Folder<Self::Data>, name: &CStr) -> io::Result<()>;
    /// Called once all that is inside `folder` has been visited.
    fn leave(&self, _parent: &Folder<Self::Data>, _folder: &Folder<Self::Data>) -> io::Result<()> {
        Ok(())
    }
    /// Whether an error is expected, and no reason to fail.
    fn tolerates(&self, error: Errno) -> bool;
}

pub enum Task<T> {
    /// One entry of the folder, of any kind.
    Entry(Arc<Folder<T>>, CString),
    /// All that is in the folder.
    Contents(Arc<Folder<T>>),
}

impl<T> Folder<T> {
    pub fn start(handle: OwnedFd, path: &Path, data: T) -> Arc<Self> {
        let name = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        Arc::new(Self { handle, name, parent: None, depth: 0, data })
    }

    pub fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |folder| folder.parent.as_deref())
    }

    fn path_of(&self, name: &CStr) -> PathBuf {
        let names: Vec<&CStr> =
            [name].into_iter().chain(self.ancestors().map(|folder| folder.name.as_c_str())).collect();
        names.iter().rev().map(|name| OsStr::from_bytes(name.to_bytes())).collect()
    }
}

/// Tasks for the given entries. Neighbours share their open parent.
pub fn entries(paths: &[PathBuf]) -> Result<Vec<Task<()>>> {
    let mut tasks = Vec::new();
    for neighbours in paths.chunk_by(|a, b| a.parent() == b.parent()) {
        let (handle, _) = super::open::open_parent(&neighbours[0])?;
        let parent = Folder::start(handle, neighbours[0].parent().unwrap_or(Path::new("/")), ());
        for name in neighbours.iter().filter_map(|path| path.file_name()) {
            tasks.push(Task::Entry(parent.clone(), CString::new(name.as_bytes())?));
        }
    }
    // The queue takes its last task first.
    tasks.reverse();
    Ok(tasks)
}

/// How many files may be open, after asking for as many as this process can have.
pub fn descriptor_limit() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard) as usize
}

/// Fewer threads where few descriptors are allowed, so that each can still go some levels deep.
pub fn threads() -> usize {
    (descriptor_limit() / 64).clamp(1, queue::THREADS)
}

/// Visits everything, carrying on past errors; the first one is then returned.
pub fn walk<V: Visitor>(tasks: Vec<Task<V::Data>>, visitor: &V) -> Result<()> {
    let Some(Task::Entry(first, _) | Task::Contents(first)) = tasks.last() else { return Ok(()) };
    let walk =
        Walk { visitor, read_ahead: ReadAhead::for_disk_of(&first.handle), failures: Failures::default() };
    queue::run(tasks, threads(), |task, queue| walk.perform(task, queue));
    walk.failures.into_result()
}

struct Walk<'a, V> {
    visitor: &'a V,
    read_ahead: Option<ReadAhead>,
    failures: Failures,
}

impl<V: Visitor> Walk<'_, V> {
    fn perform(&self, task: Task<V::Data>, queue: &Queue<Task<V::Data>>) {
        let folder = match task {
            Task::Contents(folder) => folder,
            Task::Entry(parent, name) => match self.open(&parent, &name) {
                Ok(Some((handle, data))) => {
                    Arc::new(Folder { handle, name, depth: parent.depth + 1, parent: Some(parent), data })
                }
                passed => {
                    self.check(passed.map(drop), &parent, &name);
                    return self.release(parent);
                }
            },
        };
        for disk in self.read_ahead.iter() {
            disk.before_listing(&folder.handle);
        }
        self.check(self.list(&folder, queue), &folder, c"");
        self.release(folder);
    }

    fn open(&self, parent: &Folder<V::Data>, name: &CStr) -> io::Result<Option<(OwnedFd, V::Data)>> {
        match super::open::open_child(&parent.handle, name) {
            Ok(handle) => Ok(self.visitor.enter(parent, name, &handle)?.map(|data| (handle, data))),
            // It is no folder, or has been swapped for something else since it was listed.
            Err(Errno::NOTDIR | Errno::LOOP) => self.visitor.leaf(parent, name).map(|()| None),
            Err(error) => Err(error.into()),
        }
    }

    fn list(&self, folder: &Arc<Folder<V::Data>>, queue: &Queue<Task<V::Data>>) -> io::Result<()> {
        let mut buffer = Box::<[u8]>::new_uninit_slice(32 << 10);
        let buffer: &mut [MaybeUninit<u8>] = &mut buffer;
        let mut listing = RawDir::new(&folder.handle, buffer);
        let mut leaves: Vec<(u64, CString)> = Vec::new();
        while let Some(entry) = listing.next() {
            let entry = entry?;
            let name = entry.file_name();
            let is_folder = match entry.file_type() {
                FileType::Unknown => fs::statat(&folder.handle, name, AtFlags::SYMLINK_NOFOLLOW)
                    .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()),
                kind => kind.is_dir(),
            };
            if !is_folder {
                leaves.push((entry.ino(), name.into()));
            } else if name != c"." && name != c".." {
                queue.add(Task::Entry(folder.clone(), name.into()));
            }
            if leaves.len() == BATCH {
                self.visit_leaves(folder, &mut leaves);
            }
        }
        self.visit_leaves(folder, &mut leaves);
        Ok(())
    }

    fn visit_leaves(&self, folder: &Folder<V::Data>, leaves: &mut Vec<(u64, CString)>) {
        // Folders list in hash order; inode order reads each block of the inode table once.
        leaves.sort_unstable_by_key(|(inode, _)| *inode);
        for (_, name) in leaves.drain(..) {
            self.check(self.visitor.leaf(folder, &name), folder, &name);
        }
    }

    /// Drops one reference to a folder. The thread that drops the last one calls `leave`, and then releases
    /// the parent. This loops instead of recursing, since a tree can be deeper than the stack allows.
    fn release(&self, mut folder: Arc<Folder<V::Data>>) {
        while let Some(mut finished) = Arc::into_inner(folder) {
            let Some(parent) = finished.parent.take() else { return };
            self.check(self.visitor.leave(&parent, &finished), &parent, &finished.name);
            folder = parent;
        }
    }

    fn check(&self, result: io::Result<()>, folder: &Folder<V::Data>, name: &CStr) {
        let Err(error) = result else { return };
        let reason = match Errno::from_io_error(&error) {
            Some(errno) if self.visitor.tolerates(errno) => return,
            Some(Errno::XDEV | Errno::BUSY) => "something is mounted there; unmount it first".to_owned(),
            Some(Errno::MFILE) => {
                "the tree is deeper than the limit on open files allows; raise `ulimit -Hn`".to_owned()
            }
            _ => error.to_string(),
        };
        self.failures.add(|| anyhow!("cannot {} {}: {reason}", V::ACTION, folder.path_of(name).display()));
    }
}
