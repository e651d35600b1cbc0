//! Sees to it that no file which was being written when a build was stopped passes for a whole one.

use crate::{
    govern::model::stage::Kind,
    host::{
        files,
        proc::{self, Stat},
    },
};
use procfs::process::{FDPermissions, FDTarget, Process};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Beside the stages, these write a build's products in place.
const WRITERS: &[&str] = &["as", "ar", "ranlib", "strip", "objcopy", "fatbinary", "patchelf"];
/// A file of one of these kinds is a product, whatever writes it.
const PRODUCTS: &[&str] = &["o", "so", "a", "whl", "cubin", "fatbin", "ptx"];
const COARSEST_FILE_CLOCK: Duration = Duration::from_secs(2);

/// The products that processes were writing when they were told to end, with their inodes.
pub struct HalfWritten {
    inodes: BTreeMap<PathBuf, u64>,
    /// Those among them that no tool was writing. One that is older than the run may hold what cannot be made again.
    of_other_programs: BTreeSet<PathBuf>,
    /// make removes its own half-written targets, but dies first if its message meets a pipe with no reader, as under `tee`.
    pipes_of_make: Vec<File>,
    started: SystemTime,
}

impl Default for HalfWritten {
    fn default() -> Self {
        Self {
            inodes: BTreeMap::new(),
            of_other_programs: BTreeSet::new(),
            pipes_of_make: Vec::new(),
            started: SystemTime::now(),
        }
    }
}

impl HalfWritten {
    pub fn note(&mut self, pids: impl IntoIterator<Item = i32>) {
        for process in pids.into_iter().filter_map(|pid| Process::new(pid).ok()) {
            // A script goes by its own name, and a link by its program's.
            let names = [proc::program_name(process.pid), Stat::of(process.pid).map(|stat| stat.name)];
            let is_a_tool = (names.iter().flatten())
                .any(|name| Kind::of(name).is_some() || name.split('-').any(|word| WRITERS.contains(&word)));
            if names.iter().flatten().any(|name| ["make", "gmake"].contains(&name.as_str())) {
                self.pipes_of_make.extend([1, 2].into_iter().filter_map(|fd| reading_end(process.pid, fd)));
            }
            // A tool inherits its parent's logs and locks.
            let parent = process.stat().and_then(|stat| Process::new(stat.ppid));
            let inherited = parent.map(|parent| written_by(&parent)).unwrap_or_default();
            for path in written_by(&process) {
                if is_a_product(&path) || (is_a_tool && !inherited.contains(&path)) {
                    let seen_from_here = Path::new(&format!("/proc/{}/root", process.pid))
                        .join(path.strip_prefix("/").unwrap_or(&path));
                    self.of_other_programs.extend((!is_a_tool).then(|| path.clone()));
                    self.inodes.extend(inode_of(&seen_from_here).map(|inode| (path, inode)));
                }
            }
        }
    }

    pub fn remove(&mut self) {
        for (path, inode) in std::mem::take(&mut self.inodes) {
            let was_written = files::modified(&path) >= Some(self.started - COARSEST_FILE_CLOCK);
            if inode_of(&path) != Some(inode) || !was_written {
                continue;
            }
            let is_older =
                path.metadata().and_then(|about| about.created()).is_ok_and(|made| made < self.started);
            if is_older && self.of_other_programs.contains(&path) {
                if filetime::set_file_mtime(&path, (SystemTime::UNIX_EPOCH + files::LONG_AGO).into()).is_ok()
                {
                    tracing::warn!(
                        "{} was being written, and may not be whole; it is dated 1990, so that a build makes it again",
                        path.display()
                    );
                }
            } else if std::fs::remove_file(&path).is_ok() {
                tracing::debug!("removed {}, which was half written", path.display());
            }
        }
    }
}

fn reading_end(pid: i32, fd: u32) -> Option<File> {
    let path = PathBuf::from(format!("/proc/{pid}/fd/{fd}"));
    path.metadata().ok().filter(|about| about.file_type().is_fifo())?;
    File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path).ok()
}

/// A library's version may follow its kind, as in libx.so.1.
fn is_a_product(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unversioned = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let kind = if unversioned.ends_with(".so") { unversioned } else { &name }.rsplit_once('.');
    kind.is_some_and(|(_, kind)| PRODUCTS.contains(&kind))
}

fn inode_of(path: &Path) -> Option<u64> {
    Some(path.symlink_metadata().ok().filter(|about| about.is_file())?.ino())
}

fn written_by(process: &Process) -> Vec<PathBuf> {
    let written =
        process.fd().into_iter().flatten().flatten().filter(|fd| fd.mode().contains(FDPermissions::WRITE));
    written.filter_map(|fd| if let FDTarget::Path(path) = fd.target { Some(path) } else { None }).collect()
}
