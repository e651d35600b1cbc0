//! A file of all that an engine was told, from which `simulator::replay` makes the same decisions again.
//!
//! Each line is one `Entry` as JSON. Only the release that wrote a recording is meant to read it.

use super::{
    engine::EngineSettings,
    history::{History, Shape},
    model::{
        snapshot::{Snapshot, StageId},
        stage::StageKey,
    },
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

pub const VARIABLE: &str = "BUILDPREP_RECORD";

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    Start(Start),
    Snapshot(Snapshot),
    /// After the last snapshot, this stage could not be paged out or redone.
    ReclaimFailed(StageId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub release: String,
    pub settings: EngineSettings,
    pub is_of_a_node: bool,
    pub project_peak_bytes: u64,
    pub profile: Vec<(StageKey, Shape)>,
}

pub struct Recording {
    file: File,
    path: PathBuf,
}

impl Recording {
    /// Makes a new file in `folder` that only this user can read, since it names sources.
    pub fn start(folder: &Path, history: &History, settings: EngineSettings) -> Result<Self> {
        let create = || {
            fs::create_dir_all(folder)?;
            anyhow::Ok(
                tempfile::Builder::new().prefix("governor-").suffix(".jsonl").tempfile_in(folder)?.keep()?,
            )
        };
        let (file, path) =
            create().with_context(|| format!("cannot make a recording in {}", folder.display()))?;
        let mut recording = Self { file, path };
        recording.write(&Entry::Start(Start {
            release: env!("CARGO_PKG_VERSION").into(),
            settings,
            is_of_a_node: history.is_of_a_node(),
            project_peak_bytes: history.project_peak_bytes,
            profile: history.known().map(|(key, shape)| (key.clone(), *shape)).collect(),
        }))?;
        Ok(recording)
    }

    /// Nothing is buffered, since the builds that are worth recording tend to be killed.
    pub fn write(&mut self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        self.file
            .write_all(line.as_bytes())
            .with_context(|| format!("cannot write to {}", self.path.display()))
    }
}
