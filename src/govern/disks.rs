//! The disk monitor: reads the free space of the disks that a build writes to.

use super::model::{
    disk::{Alternative, DiskState, DiskUse},
    snapshot::DiskRoom,
};
use crate::{
    host,
    reclaim::{System, trash},
    units::GIB,
};
use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

/// A disk with more than this free is read only every `AMPLE_INTERVAL_SECS`, and any other at each tick.
const AMPLE_BYTES: u64 = 8 * GIB;
const AMPLE_INTERVAL_SECS: f64 = 1.0;

#[derive(Default)]
pub struct DiskMonitor(Vec<Watched>);

struct Watched {
    /// The first folder on this disk that was given to `watch`.
    folder: PathBuf,
    state: DiskState,
    due_at: f64,
    has_sought_alternative: bool,
}

impl DiskMonitor {
    pub fn watch(&mut self, usage: DiskUse, folder: PathBuf) {
        let Ok(disk) = host::disk_of(&folder) else { return };
        if disk.read_only || disk.total_bytes == 0 {
            return;
        }
        if let Some(known) = self.0.iter_mut().find(|known| known.state.mount == disk.mount) {
            if !known.state.uses.contains(&usage) {
                known.state.uses.push(usage);
            }
            return;
        }
        let state = DiskState {
            is_system_disk: disk.is_root(),
            mount: disk.mount,
            uses: vec![usage],
            total_bytes: disk.total_bytes,
            first_free_bytes: disk.free_bytes,
            free_bytes: disk.free_bytes,
            least_free_bytes: disk.free_bytes,
            ..DiskState::default()
        };
        self.0.push(Watched { folder, state, due_at: 0.0, has_sought_alternative: false });
    }

    /// Reads the disks that are due, and returns their states.
    pub(super) fn read(&mut self, now: f64) -> Vec<DiskState> {
        let mut states = Vec::new();
        for disk in self.0.iter_mut().filter(|disk| now >= disk.due_at) {
            disk.read(now);
            states.push(disk.state.clone());
        }
        states
    }

    pub(super) fn rooms(&self) -> Vec<DiskRoom> {
        let states = self.0.iter().map(|disk| &disk.state).filter(|state| state.is_written_by_compiles());
        let room = |state: &DiskState| DiskRoom {
            mount: state.mount.to_string_lossy().into(),
            free_bytes: state.free_bytes,
            is_being_freed: state.is_being_freed,
        };
        states.map(room).collect()
    }

    /// The state of a disk that compiles wait for, with the alternative to it.
    pub(super) fn of_short_disk(&mut self, mount: &str) -> Option<DiskState> {
        let disk = self.0.iter_mut().find(|disk| disk.state.mount.to_string_lossy() == mount)?;
        disk.seek_alternative();
        Some(disk.state.clone())
    }

    /// Finds out what a diagnosis needs, and what is too costly to know of a build that succeeded.
    pub fn investigate_failure(&mut self) {
        for disk in &mut self.0 {
            disk.state.is_over_quota = is_over_quota(&disk.folder);
            disk.seek_alternative();
        }
    }
}

impl Watched {
    fn read(&mut self, now: f64) {
        let Ok(space) = host::space(&self.folder) else { return };
        let state = &mut self.state;
        state.largest_fall_bytes = state.largest_fall_bytes.max(state.free_bytes.saturating_sub(space.free));
        state.free_bytes = space.free;
        state.least_free_bytes = state.least_free_bytes.min(space.free);
        #[cfg(target_os = "linux")]
        if let Some(inodes) = host::limits::free_inodes(&self.folder) {
            state.least_free_inodes = Some(inodes.min(state.least_free_inodes.unwrap_or(inodes)));
        }
        let is_ample = space.free > AMPLE_BYTES;
        state.is_being_freed =
            !is_ample && System::at(None).is_ok_and(|own| trash::is_sweeping(&own, &state.mount));
        self.due_at = if is_ample { now + AMPLE_INTERVAL_SECS } else { now };
        if state.is_filling() {
            self.seek_alternative();
        }
    }

    /// This asks every mount, and one on a network may be slow to answer. So it is done once at most.
    fn seek_alternative(&mut self) {
        if std::mem::replace(&mut self.has_sought_alternative, true) {
            return;
        }
        let least_bytes = 2 * self.state.first_free_bytes + GIB;
        let disks = host::disks().unwrap_or_default().into_iter();
        let roomier = disks.filter(|disk| !disk.read_only && disk.free_bytes > least_bytes);
        self.state.alternative = roomier
            .max_by_key(|disk| disk.free_bytes)
            .map(|disk| Alternative { mount: disk.mount, free_bytes: disk.free_bytes });
    }
}

/// No figure shows a quota, so this writes a little to a file that has no name.
fn is_over_quota(folder: &Path) -> bool {
    let file = tempfile::tempfile_in(host::files::nearest_existing(folder));
    let written = file.and_then(|mut file| file.write_all(&[0; 512]));
    written.is_err_and(|error| error.kind() == ErrorKind::QuotaExceeded)
}
