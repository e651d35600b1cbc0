//! A profile as JSON: a version, and by project, program and file, the figures of each stage.
//!
//! Format 1 has only each stage's peak. Format 2 has its whole shape, and keeps the builds' file lists among the
//! stages. Format 3 gives those lists a field of their own.

use super::{
    profile::{FileList, Profile, ProjectProfile},
    shape::Shape,
};
use crate::{
    cuda::arch::Arch,
    govern::model::stage::{StageKey, takes_an_arch},
    units::MIB,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const VERSION: u32 = 3;
/// In format 2, a file list is stored as a program whose name begins so.
const FILE_LIST_PREFIX: &str = "the build with ";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stored {
    version: u32,
    /// A file's name is that of its source, and after a space its architecture if it has one.
    projects: BTreeMap<String, BTreeMap<String, BTreeMap<String, Entry>>>,
    #[serde(default)]
    builds: BTreeMap<String, Vec<FileList>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Peak(u32),
    /// The fields of `Shape`: its two sizes in MiB, and then its three times in milliseconds.
    Shape([u32; 5]),
}

impl From<Stored> for Profile {
    fn from(stored: Stored) -> Self {
        let mut profile = Self::default();
        for (name, programs) in stored.projects {
            let project: &mut ProjectProfile = profile.0.entry(name).or_default();
            for (program, files) in programs {
                if program.starts_with(FILE_LIST_PREFIX) {
                    project.builds.push(files.into_keys().collect());
                } else {
                    let stages =
                        files.into_iter().map(|(file, entry)| (key_of(&program, &file), entry.into()));
                    project.stages.extend(stages);
                }
            }
        }
        for (name, builds) in stored.builds {
            profile.0.entry(name).or_default().builds.extend(builds);
        }
        profile
    }
}

impl From<&Profile> for Stored {
    fn from(profile: &Profile) -> Self {
        let mut stored = Self { version: VERSION, ..Self::default() };
        for (name, project) in &profile.0 {
            for (key, shape) in &project.stages {
                let arch = key.arch.map(|arch| format!(" {}", arch.number())).unwrap_or_default();
                let programs = stored.projects.entry(name.clone()).or_default();
                let files = programs.entry(key.program.clone()).or_default();
                files.insert(format!("{}{arch}", key.source), (*shape).into());
            }
            if !project.builds.is_empty() {
                stored.builds.insert(name.clone(), project.builds.clone());
            }
        }
        stored
    }
}

fn key_of(program: &str, file: &str) -> StageKey {
    let split = file.rsplit_once(' ').and_then(|(source, last)| Some((source, Arch::parse(last)?)));
    match split {
        Some((source, arch)) if takes_an_arch(program) => {
            StageKey { program: program.into(), source: source.into(), arch: Some(arch) }
        }
        _ => StageKey { program: program.into(), source: file.into(), arch: None },
    }
}

impl From<Entry> for Shape {
    fn from(entry: Entry) -> Self {
        let [peak, after_peak, climb, work, later] = match entry {
            Entry::Peak(peak) => [peak, 0, 0, 0, 0],
            Entry::Shape(figures) => figures,
        };
        // No stage holds 16 TiB, and sums of these must not overflow.
        let bytes = |mib: u32| u64::from(mib.min(1 << 24)) * MIB;
        let seconds = |milliseconds: u32| f64::from(milliseconds) / 1e3;
        Self {
            peak_bytes: bytes(peak),
            bytes_after_peak: bytes(after_peak),
            climb_secs: seconds(climb),
            work_secs: seconds(work),
            later_secs: seconds(later),
        }
    }
}

impl From<Shape> for Entry {
    fn from(shape: Shape) -> Self {
        let mib = |bytes: u64| bytes.div_ceil(MIB) as u32;
        let milliseconds = |seconds: f64| (seconds * 1e3).round() as u32;
        Self::Shape([
            mib(shape.peak_bytes),
            mib(shape.bytes_after_peak),
            milliseconds(shape.climb_secs),
            milliseconds(shape.work_secs),
            milliseconds(shape.later_secs),
        ])
    }
}
