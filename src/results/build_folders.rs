//! Makes a build folder that lasts compile again what was compiled for another list.
//!
//! make, ninja and setuptools all rebuild a file that is older than its source. So between runs each trimmed
//! file is dated long before its source, and any build compiles it again, with buildprep or without. A run
//! for the same list first gives the real time back, from a record outside the build folder. A record
//! that is lost costs only a compile.

use super::{
    Compiles,
    ninja_log::{self, Mark},
};
use crate::{
    artifact::Artifact,
    compiler::events::Output,
    host::files::{self, LONG_AGO},
    units::KIB,
};
use filetime::FileTime;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

const VERSION: u32 = 1;
/// More than the step of any filesystem's clock.
const AGE_GAP: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The tag of the list that it was compiled for.
    list: String,
    #[serde(flatten)]
    output: Output,
    /// A library or a program that was linked from the objects. Other projects go by its time, so it is
    /// backdated only while a run for another list lasts.
    is_linked: bool,
    /// `None` until the run that writes the file has ended.
    state: Option<State>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct State {
    bytes: u64,
    written: SystemTime,
    /// The time that it has now.
    dated: SystemTime,
}

pub struct BuildFolders {
    /// Where the records are kept, a file for each.
    folder: Option<PathBuf>,
    /// `None` in a run with no list.
    list: Option<String>,
    own: BTreeMap<PathBuf, Record>,
    linked_for_other_lists: Vec<Record>,
    places: Vec<PathBuf>,
}

impl BuildFolders {
    /// Prepares the files that are in one of the build's `places`, or whose sources are.
    pub fn open(lasting_folder: Option<&Path>, list: Option<&str>, places: &[PathBuf]) -> Self {
        let places: Vec<PathBuf> = places.iter().filter_map(|place| place.canonicalize().ok()).collect();
        let mut this = Self {
            folder: lasting_folder.map(|folder| folder.join("outputs")),
            list: list.map(Into::into),
            own: BTreeMap::new(),
            linked_for_other_lists: Vec::new(),
            places: places.clone(),
        };
        let is_here = |path: &Path| places.iter().any(|place| path.starts_with(place));
        let mut marks = BTreeMap::new();
        for mut record in this.records() {
            if !is_here(&record.output.path) && !is_here(&record.output.source) {
                continue;
            }
            if Some(&*record.list) == list {
                this.mark(&mut record, Mark::AsBuilt, &mut marks);
                this.own.insert(record.output.path.clone(), record);
            } else if list.is_some() || record.output.is_trimmed {
                this.mark(&mut record, Mark::Outdated, &mut marks);
                if record.is_linked {
                    this.linked_for_other_lists.push(record);
                }
            }
        }
        ninja_log::apply(&marks, &places);
        this
    }

    /// The files that runs for this list have written, now or before.
    pub fn own_files(&self) -> BTreeSet<PathBuf> {
        self.own.keys().cloned().collect()
    }

    /// Records a file before it is written, so that the next run knows of it even if this one is killed.
    pub fn add(&mut self, output: Output) {
        self.record(output, false);
    }

    fn record(&mut self, output: Output, is_linked: bool) {
        let Some(list) = self.list.clone() else { return };
        let record = Record { version: VERSION, list, output, is_linked, state: None };
        self.save(&record);
        self.own.insert(record.output.path.clone(), record);
    }

    /// `new_binaries` are all that the build wrote.
    pub fn close(mut self, compiles: &Compiles, new_binaries: &BTreeSet<PathBuf>) {
        let mut marks = BTreeMap::new();
        for mut record in std::mem::take(&mut self.linked_for_other_lists) {
            if record.is_current() {
                self.mark(&mut record, Mark::AsBuilt, &mut marks);
            }
        }
        let has_lost_objects =
            compiles.outputs.values().any(|output| output.is_trimmed && !output.path.exists());
        for library in libraries(compiles, new_binaries) {
            // setuptools looks only at whether an extension is newer than its sources, and so does make when it
            // has deleted the objects in between. Those libraries are therefore treated as the objects are.
            if has_lost_objects || is_of_setuptools(&library.path) {
                self.record(Output { is_trimmed: true, ..library }, false);
            } else {
                self.record(library, true);
            }
        }
        for stamp in compiles.outputs.values().filter_map(stamp_of_cargo) {
            self.record(stamp, false);
        }
        for mut record in std::mem::take(&mut self.own).into_values() {
            record.state = record.state_now();
            if record.state.is_none() {
                self.forget(&record);
            } else if record.output.is_trimmed && !record.is_linked {
                self.mark(&mut record, Mark::Outdated, &mut marks);
            } else {
                self.save(&record);
            }
        }
        ninja_log::apply(&marks, &self.places);
    }

    /// Sets the file's time, and notes in `marks` what ninja's logs have to be told.
    fn mark(&self, record: &mut Record, mark: Mark, marks: &mut BTreeMap<PathBuf, Mark>) {
        match mark {
            Mark::Outdated => record.backdate(),
            Mark::AsBuilt => record.restore(),
        }
        self.save(record);
        marks.insert(record.output.path.clone(), mark);
    }

    /// Deletes on the way the records of files that are gone, or that something else has written since.
    fn records(&self) -> Vec<Record> {
        let entries = self.folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let read = |entry: fs::DirEntry| {
            serde_json::from_str(&files::read_text(&entry.path(), 64 * KIB).ok()??).ok()
        };
        let known = entries.filter_map(read).filter(|record: &Record| record.version == VERSION);
        let (current, outdated): (Vec<_>, Vec<_>) = known.partition(Record::is_current);
        for record in &outdated {
            self.forget(record);
        }
        current
    }

    fn path_of(&self, record: &Record) -> Option<PathBuf> {
        let digest = blake3::hash(record.output.path.as_os_str().as_encoded_bytes());
        Some(self.folder.as_ref()?.join(format!("{}.json", &digest.to_hex()[..32])))
    }

    fn save(&self, record: &Record) {
        if let (Some(path), Ok(text)) = (self.path_of(record), serde_json::to_string(record)) {
            let _ = files::write_for(files::Readers::Owner, &path, &text);
        }
    }

    fn forget(&self, record: &Record) {
        if let Some(path) = self.path_of(record) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Record {
    fn is_current(&self) -> bool {
        let stamp = |state: State| (state.bytes, state.dated);
        self.state_now().is_some_and(|now| self.state.is_none_or(|then| stamp(then) == stamp(now)))
    }

    /// A file that has not changed since it was recorded keeps the real time from its record.
    fn state_now(&self) -> Option<State> {
        let about = self.output.path.metadata().ok().filter(fs::Metadata::is_file)?;
        let bytes = about.len();
        let dated = about.modified().ok()?;
        let unchanged = self.state.filter(|then| (then.bytes, then.dated) == (bytes, dated));
        unchanged.or(Some(State { bytes, written: dated, dated }))
    }

    fn restore(&mut self) {
        if let Some(state) = self.state {
            self.set_time(state.written);
        }
    }

    fn backdate(&mut self) {
        let Some(state) = self.state_now() else { return };
        let since_1970 = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let source = files::modified(&self.output.source).map_or(LONG_AGO, since_1970);
        // Another list's object of the same size, put here from a saved folder, must not match this record.
        let distinct = Duration::from_nanos(since_1970(state.written).subsec_nanos().into());
        let time = SystemTime::UNIX_EPOCH + source.min(LONG_AGO).saturating_sub(AGE_GAP) + distinct;
        self.set_time(time.min(state.dated));
    }

    fn set_time(&mut self, time: SystemTime) {
        let Some(before) = self.state_now() else { return };
        if let Err(error) = filetime::set_file_mtime(&self.output.path, FileTime::from_system_time(time)) {
            let path = self.output.path.display();
            tracing::warn!(
                "cannot change the time of {path}: {error}; delete it before a build for other GPUs"
            );
        }
        // The filesystem may have rounded it.
        self.state = self.state_now().map(|now| State { written: before.written, ..now });
    }
}

/// The files that were linked from this build's compiles, each with the oldest of the sources.
fn libraries(compiles: &Compiles, new_binaries: &BTreeSet<PathBuf>) -> Vec<Output> {
    let age = |output: &&Output| files::modified(&output.source).unwrap_or(SystemTime::now());
    let Some(oldest) = compiles.outputs.values().min_by_key(age) else { return Vec::new() };
    let is_trimmed = compiles.outputs.values().any(|output| output.is_trimmed);
    let libraries = new_binaries.iter().filter(|path| !compiles.outputs.contains_key(*path));
    libraries
        .filter(|path| Artifact::read(path).is_ok_and(|library| compiles.went_into(&library)))
        .map(|path| Output { path: path.clone(), source: oldest.source.clone(), is_trimmed })
        .collect()
}

/// Cargo runs a build script again if the files that it names are newer than what it printed, which is beside `OUT_DIR`.
fn stamp_of_cargo(object: &Output) -> Option<Output> {
    let folder = object.path.ancestors().find(|folder| folder.join("invoked.timestamp").is_file())?;
    Some(Output { path: folder.join("output"), ..object.clone() })
}

fn is_of_setuptools(library: &Path) -> bool {
    let is_its_folder =
        |folder: &Path| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("lib."));
    library.ancestors().skip(1).any(is_its_folder)
}

#[cfg(test)]
#[test]
fn a_record_of_version_1_opens_whole() {
    let text = include_str!("../../tests/fixtures/formats/output-v1.json").trim();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Record>(text).unwrap()).unwrap(), text);
}
