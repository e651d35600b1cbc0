//! The one loop behind every governed build: a `run` on Linux or Windows, the whole node, or a simulation.
//!
//! Each tick samples the machine and the disks, and hands that snapshot to the engine. The caller waits between ticks.

use super::{
    disks::DiskMonitor,
    engine::{Engine, EngineSettings},
    events::Event,
    history::History,
    model::disk::DiskUse,
    os::Os,
    recording::{self, Entry, Recording},
};
use crate::host::caller;
use std::path::{Path, PathBuf};

pub struct Driver<O> {
    pub os: O,
    pub disks: DiskMonitor,
    engine: Engine,
    recording: Option<Recording>,
}

impl<O: Os> Driver<O> {
    /// A driver that watches no disk and records nothing.
    pub fn new(os: O, history: History, settings: EngineSettings) -> Self {
        Self { os, disks: DiskMonitor::default(), engine: Engine::new(history, settings), recording: None }
    }

    /// The driver of a real build, which writes to `folders`. It makes a recording if `BUILDPREP_RECORD` asks for one.
    pub fn start(os: O, history: History, governs: bool, folders: Vec<(DiskUse, PathBuf)>) -> Self {
        let mut driver = Self::new(os, history, EngineSettings::usual(governs));
        for (usage, folder) in folders {
            driver.disks.watch(usage, folder);
        }
        if let Some(folder) = caller::path(recording::VARIABLE) {
            driver.record_in(&folder);
        }
        driver
    }

    pub(super) fn record_in(&mut self, folder: &Path) {
        match Recording::start(folder, self.engine.history(), self.engine.settings()) {
            Ok(recording) => self.recording = Some(recording),
            Err(error) => tracing::warn!("{error:#}; the build goes on unrecorded"),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Returns the seconds until the next tick is due.
    pub fn tick(&mut self, emit: &mut impl FnMut(Event)) -> f64 {
        let mut snapshot = self.os.sample();
        for disk in self.disks.read(snapshot.now) {
            emit(Event::DiskRead(disk));
        }
        snapshot.disks.extend(self.disks.rooms());
        record(&mut self.recording, || Entry::Snapshot(snapshot.clone()));
        self.engine.step(snapshot, &mut self.os, &mut |event| {
            match &event {
                Event::MemoryReclaimed { id, failure: Some(_), .. } => {
                    record(&mut self.recording, || Entry::ReclaimFailed(*id));
                }
                Event::IdleForDisk { mount } => {
                    if let Some(disk) = self.disks.of_short_disk(mount) {
                        emit(Event::DiskRead(disk));
                    }
                }
                _ => {}
            }
            emit(event);
        })
    }

    pub fn note_that_the_build_stops(&mut self) {
        self.engine.note_that_the_build_stops();
    }

    /// For when the caller is about to stop ticking for a while: nothing may grow with nobody watching.
    pub fn pause_all(&mut self, emit: &mut impl FnMut(Event)) {
        self.tick(emit);
        self.engine.pause_all(&mut self.os);
    }

    /// Takes a last sample, and emits the end of the stages and compiles that are left.
    pub fn finish(&mut self, emit: &mut impl FnMut(Event)) {
        self.recording = None;
        self.engine.stop_governing();
        self.tick(emit);
        self.engine.end_all(emit);
        for disk in self.disks.read(f64::INFINITY) {
            emit(Event::DiskRead(disk));
        }
    }

    /// Drops the OS layer, which lets every paused stage go on. Call this before anything waits for a disk.
    pub fn release(self) -> History {
        self.engine.into_history()
    }
}

fn record(recording: &mut Option<Recording>, entry: impl FnOnce() -> Entry) {
    if let Some(file) = recording
        && let Err(error) = file.write(&entry())
    {
        tracing::warn!("{error:#}; the build goes on unrecorded");
        *recording = None;
    }
}
