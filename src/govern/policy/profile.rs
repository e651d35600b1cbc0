//! The peaks of earlier compiles. Losing them costs only speed.

use crate::{host::files, units::MIB};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

const VERSION: u32 = 1;
/// For each project. The largest peaks stay, since they are the ones that matter.
const MOST_FILES: usize = 4000;
const LARGEST_FILE: u64 = 16 * MIB;
/// Stages shorter and smaller than this say nothing about the ones that matter.
const SMALLEST_PEAK: u64 = 32 * MIB;

/// One stage of one file for one architecture.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub stage: String,
    pub file: String,
}

/// The peak that is expected of a stage, in bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub likely: u64,
    pub most: u64,
}

/// Peaks in MiB, by stage and then by file.
type Peaks = BTreeMap<String, BTreeMap<String, u32>>;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    projects: BTreeMap<String, Peaks>,
}

#[derive(Default)]
pub struct Profile {
    /// What the project says a compile needs.
    prior: u64,
    earlier: HashMap<Key, u64>,
    now: HashMap<Key, u64>,
    /// Each stage's highest peak, and how many files that is from.
    stages: HashMap<String, (u64, u64)>,
}

impl Profile {
    pub fn new(prior: u64) -> Self {
        Self { prior, ..Self::default() }
    }

    pub fn load(&mut self, path: &Path, project: &str) -> Result<()> {
        for (stage, files) in read(path)?.projects.remove(project).unwrap_or_default() {
            for (file, mib) in files {
                let key = Key { stage: stage.clone(), file };
                self.count(&key, u64::from(mib) * MIB);
                self.earlier.insert(key, u64::from(mib) * MIB);
            }
        }
        Ok(())
    }

    /// A build that was cut short may not have reached its peaks, so it can only raise them.
    pub fn save(&self, path: &Path, project: &str, complete: bool) -> Result<()> {
        if self.now.is_empty() {
            return Ok(());
        }
        // Read again, for what other builds have saved meanwhile.
        let mut stored = read(path).unwrap_or_default();
        if stored.version > VERSION {
            bail!("{} was written by a newer buildprep", path.display());
        }
        let mut all = self.earlier.clone();
        all.extend(self.now.iter().map(|(key, peak)| {
            (key.clone(), if complete { *peak } else { self.known(key).unwrap_or(*peak) })
        }));
        let mut all: Vec<(Key, u64)> = all.into_iter().collect();
        all.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
        let mut peaks = Peaks::new();
        for (key, peak) in all.into_iter().take(MOST_FILES) {
            peaks.entry(key.stage).or_default().insert(key.file, peak.div_ceil(MIB) as u32);
        }
        stored.version = VERSION;
        stored.projects.insert(project.into(), peaks);
        files::write_atomically(path, &(serde_json::to_string(&stored)? + "\n"))
    }

    pub fn learn(&mut self, key: &Key, peak: u64) {
        if peak >= SMALLEST_PEAK {
            self.count(key, peak);
            let seen = self.now.entry(key.clone()).or_default();
            *seen = peak.max(*seen);
        }
    }

    fn count(&mut self, key: &Key, peak: u64) {
        let is_new = self.known(key).is_none();
        let (highest, files) = self.stages.entry(key.stage.clone()).or_default();
        (*highest, *files) = (peak.max(*highest), *files + u64::from(is_new));
    }

    fn known(&self, key: &Key) -> Option<u64> {
        self.now.get(key).max(self.earlier.get(key)).copied()
    }

    /// This file's own peak if it is known; else the stage's highest, with the prior fading as
    /// files are seen. Peaks are sampled and vary a little, hence the 4% on top.
    pub fn estimate(&self, key: &Key) -> Estimate {
        let padded = |peak: u64| peak + peak / 25;
        let (highest, files) = self.stages.get(&key.stage).copied().unwrap_or_default();
        // The prior weighs as much as `weight` files do.
        let peak = |weight: u64| {
            self.known(key).map_or(padded(highest).max(self.prior / (weight + files) * weight), padded)
        };
        Estimate { likely: peak(1), most: peak(8) }
    }
}

fn read(path: &Path) -> Result<Stored> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Some(text) = files::read_text(path, LARGEST_FILE)? else { return Ok(Stored::default()) };
    Ok(match serde_json::from_str::<Header>(&text)?.version {
        VERSION => serde_json::from_str(&text)?,
        version => Stored { version, ..Stored::default() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    fn key(file: &str) -> Key {
        Key { stage: "cicc".into(), file: file.into() }
    }

    #[test]
    fn reads_format_1_and_keeps_other_projects_when_saving() {
        let folder = folder_with(&[("p", include_str!("../../../tests/fixtures/formats/profile-v1.json"))]);
        let path = folder.path().join("p");
        let mut other = Profile::new(0);
        other.learn(&key("a"), 100 * MIB);
        other.save(&path, "vllm", true).unwrap();
        let mut profile = Profile::new(0);
        profile.load(&path, "flash-attn").unwrap();
        assert_eq!(profile.estimate(&key("flash_fwd_hdim32_bf16_sm80 80")).most / MIB, 3316);
        assert_eq!(profile.estimate(&key("unseen")).most / MIB, 5659);
    }

    #[test]
    fn a_damaged_file_is_replaced_and_a_newer_one_left_alone() {
        let folder =
            folder_with(&[("damaged", "{\"version\":1,\"proj"), ("newer", "{\"version\":2,\"projects\":7}")]);
        let mut profile = Profile::new(0);
        assert!(profile.load(&folder.path().join("damaged"), "torch").is_err());
        profile.learn(&key("a"), 100 * MIB);
        profile.save(&folder.path().join("damaged"), "torch", true).unwrap();
        profile.load(&folder.path().join("damaged"), "torch").unwrap();
        assert!(profile.save(&folder.path().join("newer"), "torch", true).is_err());
    }
}
