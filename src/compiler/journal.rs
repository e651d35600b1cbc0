//! What the wrapper did with each compile: one line of JSON for each, in a file that `run` follows.

use super::targets::Target;
use crate::cache::Bypass;
use serde::{Deserialize, Serialize};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

const FILE: &str = "journal";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Note {
    /// The wrapper's process ID, which ties the notes of one compile together.
    pub call: u32,
    pub at: SystemTime,
    pub what: WrapperEvent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WrapperEvent {
    Called {
        source: String,
        targets: Vec<Target>,
    },
    /// Under a list of GPUs, a compile is about to write this file.
    Writes(Output),
    /// A pip or uv above the compile keeps the wheels that it builds in this cache.
    InstallerCache(PathBuf),
    Hit,
    Bypassed(Bypass),
    Missed,
    /// A missed compile begins. `expected` is its seconds of work, if they are known or can be guessed.
    Started {
        expected: Option<f64>,
    },
    Finished {
        seconds: f64,
    },
    Failed,
    /// This source was refused memory, and is compiled again alone.
    Repeated(String),
    NotStored(String),
    /// The ninja file in this folder has that many compiles.
    Planned {
        folder: PathBuf,
        compiles: u32,
    },
    LeftOut(PathBuf),
    OtherShards,
    NoTime {
        expected: Option<f64>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub path: PathBuf,
    pub source: PathBuf,
    /// It has other targets than the build's own command asks for.
    pub is_trimmed: bool,
}

/// Appends a note to the journal. Errors are ignored, since a lost note costs only a figure in the report.
pub(super) fn write(folder: &Path, what: WrapperEvent) {
    let note = Note { call: std::process::id(), at: SystemTime::now(), what };
    let line = serde_json::to_string(&note).unwrap_or_default() + "\n";
    // One write to a file that is opened for appending does not mix with another's.
    let _ = File::options()
        .create(true)
        .append(true)
        .open(folder.join(FILE))
        .and_then(|mut file| file.write_all(line.as_bytes()));
}

pub struct Reader {
    path: PathBuf,
    position: u64,
}

impl Reader {
    pub fn of(folder: &Path) -> Self {
        Self { path: folder.join(FILE), position: 0 }
    }

    /// The notes that were written since the last call.
    pub fn more(&mut self) -> Vec<Note> {
        let mut bytes = Vec::new();
        let _ = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.position))?;
            file.read_to_end(&mut bytes)
        });
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        self.position += bytes.len() as u64;
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}
