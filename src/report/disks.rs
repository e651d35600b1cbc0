//! Watches the disks that a build writes to.

use super::figures::DiskFigures;
use crate::{
    govern::DiskRoom,
    host::{self, Disk},
    reclaim::{System, trash},
    text::join,
    units::{GIB, MIB, Size},
};
use std::path::{Path, PathBuf};

/// Seconds between readings of a disk with more than `AMPLE` free.
const LAZY: f64 = 1.0;
const AMPLE: u64 = 8 * GIB;
const FEWEST_INODES: u64 = 16;

/// What a build keeps in a folder.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(windows, allow(dead_code))]
pub enum Use {
    Work,
    Temporary,
    CompileCache,
    Docker,
    /// The caches of pip, uv, ccache and their like.
    ToolCache,
    SharedMemory,
    System,
}

impl Use {
    fn name(self) -> &'static str {
        match self {
            Self::Work => "the working folder",
            Self::Temporary => "temporary files",
            Self::CompileCache => "the compile cache",
            Self::Docker => "Docker's data",
            Self::ToolCache => "tools' caches",
            Self::SharedMemory => "shared memory",
            Self::System => "the system",
        }
    }

    /// Holding compiles back spares only the disks that they write to themselves.
    fn is_written_by_compiles(self) -> bool {
        !matches!(self, Self::ToolCache | Self::SharedMemory)
    }
}

pub struct Watched {
    /// The first folder on this disk that was given to `watch`.
    folder: PathBuf,
    disk: Disk,
    uses: Vec<Use>,
    latest: u64,
    least: u64,
    /// Compilers delete their output when they fail, so a disk that was full may not look it.
    /// It counts as full if one more fall like the largest seen would have filled it.
    largest_fall: u64,
    least_inodes: u64,
    is_being_freed: bool,
    has_been_told: bool,
    due: f64,
}

#[derive(Default)]
pub struct Disks {
    all: Vec<Watched>,
    /// The places in `all` of those that compiles write to, in the order that the engine knows.
    for_compiles: Vec<usize>,
}

impl Disks {
    pub fn watch(&mut self, usage: Use, folder: PathBuf) {
        let Some(disk) = host::disk_of(&folder).ok().filter(|disk| !disk.read_only && disk.total_bytes > 0)
        else {
            return;
        };
        let at = self.all.iter().position(|known| known.disk.mount == disk.mount).unwrap_or(self.all.len());
        if at == self.all.len() {
            self.all.push(Watched::new(folder, disk));
        }
        if !self.all[at].uses.contains(&usage) {
            self.all[at].uses.push(usage);
        }
        if usage.is_written_by_compiles() && !self.for_compiles.contains(&at) {
            self.for_compiles.push(at);
        }
    }

    pub fn all(&self) -> &[Watched] {
        &self.all
    }

    pub fn rooms(&self) -> impl Iterator<Item = DiskRoom> {
        let disks = self.for_compiles.iter().map(|at| &self.all[*at]);
        disks.map(|disk| DiskRoom { free: disk.latest, is_being_freed: disk.is_being_freed })
    }

    /// Returns a warning for each disk that the build is about to fill, once.
    pub fn sample(&mut self, now: f64) -> Vec<String> {
        for disk in self.all.iter_mut().filter(|disk| now >= disk.due) {
            disk.read(now);
        }
        let filling = self.all.iter_mut().filter(|disk| disk.is_filling() && !disk.is_being_freed);
        filling.filter_map(|disk| disk.warn_once("is filling up")).collect()
    }

    /// `room` is an index into `rooms()`. Returns that disk, and a warning unless one was already given for it.
    pub fn note_hold(&mut self, room: usize) -> Option<(&Watched, Option<String>)> {
        let disk = &mut self.all[*self.for_compiles.get(room)?];
        let warning = disk.warn_once(if disk.is_being_freed {
            "is short of room, so compiles wait for the background deletion"
        } else {
            "is short of room, so fewer compiles run at once"
        });
        Some((disk, warning))
    }
}

impl Watched {
    fn new(folder: PathBuf, disk: Disk) -> Self {
        let free = disk.free_bytes;
        let mut watched = Self {
            folder,
            disk,
            uses: Vec::new(),
            latest: free,
            least: free,
            largest_fall: 0,
            least_inodes: u64::MAX,
            is_being_freed: false,
            has_been_told: false,
            due: 0.0,
        };
        watched.read(0.0);
        watched
    }

    fn read(&mut self, now: f64) {
        let Ok(space) = host::space(&self.folder) else { return };
        self.largest_fall = self.largest_fall.max(self.latest.saturating_sub(space.free));
        (self.latest, self.least) = (space.free, self.least.min(space.free));
        #[cfg(target_os = "linux")]
        if let Some(inodes) = host::limits::free_inodes(&self.folder) {
            self.least_inodes = self.least_inodes.min(inodes);
        }
        let is_ample = space.free > AMPLE;
        self.is_being_freed =
            !is_ample && System::at(None).is_ok_and(|own| trash::is_sweeping(&own, &self.disk.mount));
        self.due = if is_ample { now + LAZY } else { now };
    }

    fn taken(&self) -> u64 {
        self.disk.free_bytes.saturating_sub(self.least)
    }

    /// Whether little space is left, and the build has already taken more than what is left.
    fn is_filling(&self) -> bool {
        self.latest < (self.disk.total_bytes / 10).min(2 * GIB).min(self.taken())
    }

    fn warn_once(&mut self, trouble: &str) -> Option<String> {
        (!std::mem::replace(&mut self.has_been_told, true)).then(|| {
            let advice = if self.is_being_freed { String::new() } else { format!("; {}", self.remedy()) };
            format!("{self} {trouble}: {} is free{advice}", Size(self.latest))
        })
    }

    /// Says what the disk ran out of during the build, if anything.
    pub fn shortage(&self) -> Option<String> {
        let nothing_left = (16 * MIB).min(self.disk.total_bytes / 8).max(self.largest_fall.min(GIB));
        // A disk that was full all along may have nothing to do with this build.
        let is_in_use = self.taken() > 0 || self.uses.iter().any(|usage| usage.is_written_by_compiles());
        if self.least < nothing_left && is_in_use {
            Some(format!("filled up, with {} free at its lowest; {}", Size(self.least), self.remedy()))
        } else if self.least_inodes < FEWEST_INODES {
            Some(format!("ran out of inodes, so it could take no more files; {}", self.remedy()))
        } else if self.is_over_quota() {
            Some("is where this user's quota ran out; delete some files there, or ask for more".into())
        } else {
            None
        }
    }

    pub fn had_room(&self) -> bool {
        self.least >= (16 * MIB).min(self.disk.total_bytes / 8)
    }

    /// No figure shows a quota, so this writes a little to a file that has no name.
    fn is_over_quota(&self) -> bool {
        use std::io::{ErrorKind, Write};
        let folder = host::files::nearest_existing(&self.folder);
        let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[0; 512]));
        written.is_err_and(|error| error.kind() == ErrorKind::QuotaExceeded)
    }

    pub fn remedy(&self) -> String {
        let is_roomier = |other: &Disk| !other.read_only && other.free_bytes > 2 * self.disk.free_bytes + GIB;
        let roomier = host::disks()
            .unwrap_or_default()
            .into_iter()
            .filter(is_roomier)
            .max_by_key(|disk| disk.free_bytes);
        let roomier =
            roomier.map(|disk| format!("{}, which has {} free", disk.mount.display(), Size(disk.free_bytes)));
        let remedy = |usage: &Use| match usage {
            Use::Work => roomier.as_ref().map(|disk| format!("build on {disk}")),
            Use::Temporary => {
                let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
                roomier.as_ref().map(|disk| format!("set {variable} to a folder on {disk}"))
            }
            Use::CompileCache => Some("lower --cache-size".into()),
            Use::Docker => Some("remove old images and build cache with `buildprep docker prune`".into()),
            Use::ToolCache => {
                Some("empty the caches there, as with `pip cache purge` or `uv cache clean`".into())
            }
            Use::SharedMemory => Some("enlarge it, as with Docker's --shm-size".into()),
            Use::System => None,
        };
        let toolchains =
            self.disk.is_root().then(|| "remove toolchains, which `buildprep free --list` shows".into());
        let remedies: Vec<String> =
            toolchains.into_iter().chain(self.uses.iter().filter_map(remedy)).take(3).collect();
        if remedies.is_empty() { "delete files there".into() } else { join(remedies, ", or ") }
    }

    pub fn mount(&self) -> &Path {
        &self.disk.mount
    }

    pub fn figures(&self) -> DiskFigures {
        DiskFigures {
            mount: self.mount().to_string_lossy().into(),
            holds: self.uses.iter().map(|usage| usage.name()).collect(),
            peak_bytes: self.taken(),
            least_free_bytes: self.least,
        }
    }
}

impl std::fmt::Display for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "the disk at {} ({})",
            self.mount().display(),
            join(self.uses.iter().map(|usage| usage.name()), ", ")
        )
    }
}
