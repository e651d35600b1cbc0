//! Makes a build folder that lasts compile again what was compiled for another list.
//!
//! make, ninja and setuptools all rebuild a file that is older than its source. So between runs each trimmed
//! file is dated just before its source, and any build compiles it again, with buildprep or without. A run
//! for the same list first gives the real time back, from a record outside the build folder. A record
//! that is lost costs only a compile.

use super::Compiles;
use crate::{artifact::Artifact, host::files, nvcc::journal::Output, units::KIB};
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
    pub has_other_lists_objects: bool,
}

impl BuildFolders {
    /// Prepares the files that are in one of the build's `places`, or whose sources are.
    pub fn open(lasting_folder: Option<&Path>, list: Option<&str>, places: &[PathBuf]) -> Self {
        let folder = lasting_folder.map(|folder| folder.join("outputs"));
        let mut this =
            Self { folder, list: list.map(Into::into), own: BTreeMap::new(), has_other_lists_objects: false };
        let places: Vec<PathBuf> = places.iter().filter_map(|place| place.canonicalize().ok()).collect();
        let is_here = |path: &Path| places.iter().any(|place| path.starts_with(place));
        for mut record in this.records() {
            if !is_here(&record.output.path) && !is_here(&record.output.source) {
                continue;
            }
            if Some(&*record.list) == list {
                record.restore();
                this.save(&record);
                this.own.insert(record.output.path.clone(), record);
            } else if list.is_some() || record.output.is_trimmed {
                record.backdate();
                this.save(&record);
                this.has_other_lists_objects = true;
            }
        }
        this
    }

    /// Records a file before it is written, so that the next run knows of it even if this one is killed.
    pub fn add(&mut self, output: Output) {
        let Some(list) = self.list.clone() else { return };
        let record = Record { version: VERSION, list, output, state: None };
        self.save(&record);
        self.own.insert(record.output.path.clone(), record);
    }

    /// `new_binaries` are all that the build wrote.
    pub fn close(mut self, compiles: &Compiles, new_binaries: &BTreeSet<PathBuf>) {
        for library in libraries_that_hide_their_objects(compiles, new_binaries) {
            self.add(library);
        }
        for mut record in std::mem::take(&mut self.own).into_values() {
            if !record.output.path.is_file() {
                self.forget(&record);
                continue;
            }
            record.state = record.state_now();
            if record.output.is_trimmed {
                record.backdate();
            }
            self.save(&record);
        }
    }

    /// Deletes on the way the records of files that are gone, or that something else has written since.
    fn records(&self) -> Vec<Record> {
        let entries = self.folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let read = |entry: fs::DirEntry| {
            serde_json::from_str(&files::read_text(&entry.path(), 64 * KIB).ok()??).ok()
        };
        let known = entries.filter_map(read).filter(|record: &Record| record.version == VERSION);
        let (current, outdated): (Vec<_>, Vec<_>) = known.partition(Record::is_current);
        outdated.iter().for_each(|record| self.forget(record));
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
        let (bytes, dated) = (about.len(), about.modified().ok()?);
        let unchanged = self.state.filter(|then| (then.bytes, then.dated) == (bytes, dated));
        unchanged.or(Some(State { bytes, written: dated, dated }))
    }

    fn restore(&mut self) {
        if let Some(state) = self.state {
            self.set_time(state.written);
        }
    }

    fn backdate(&mut self) {
        let (Some(state), Ok(source)) =
            (self.state_now(), self.output.source.metadata().and_then(|about| about.modified()))
        else {
            return;
        };
        // Another list's object of the same size, put here from a saved folder, must not match this record.
        let distinct =
            state.written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().subsec_nanos();
        self.set_time((source - AGE_GAP - Duration::from_nanos(distinct.into())).min(state.dated));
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

/// setuptools looks only at whether an extension is newer than its sources, and so does make when it has
/// deleted the objects in between. These libraries are therefore treated as the objects are.
fn libraries_that_hide_their_objects(compiles: &Compiles, new_binaries: &BTreeSet<PathBuf>) -> Vec<Output> {
    let age = |output: &&Output| output.source.metadata().and_then(|about| about.modified()).ok();
    let Some(oldest) = compiles.outputs.values().filter(|output| age(output).is_some()).min_by_key(age)
    else {
        return Vec::new();
    };
    let has_lost_objects = compiles.outputs.values().any(|output| output.is_trimmed && !output.path.exists());
    let is_of_setuptools = |library: &Path| {
        let is_its_folder =
            |folder: &Path| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("lib."));
        library.ancestors().skip(1).any(is_its_folder)
    };
    let libraries = new_binaries.iter().filter(|path| !compiles.outputs.contains_key(*path));
    libraries
        .filter(|path| has_lost_objects || is_of_setuptools(path))
        .filter(|path| Artifact::read(path).is_ok_and(|library| compiles.went_into(&library)))
        .map(|path| Output { path: path.clone(), source: oldest.source.clone(), is_trimmed: true })
        .collect()
}

#[cfg(test)]
#[test]
fn a_record_of_version_1_opens_whole() {
    let text = include_str!("../../tests/fixtures/formats/output-v1.json").trim();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Record>(text).unwrap()).unwrap(), text);
}
