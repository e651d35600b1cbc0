//! What history says of whole files and whole builds, from which a build's end is foreseen.
//!
//! Many builds can share one project's part of the profile. So each leaves a *file list* there: an
//! entry for each of its files, under a program's name that no real program has.

use super::Shape;
use crate::govern::model::stage::Key;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const FILE_LIST_PREFIX: &str = "the build with ";
/// After its peak, a stage holds on average this share of the most that it holds then.
const MEAN_SHARE_AFTER_PEAK: f64 = 0.85;

/// What a file takes of the CPUs and of memory, over all of its stages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub byte_seconds: f64,
}

/// What history holds of whole files and builds. Files are named by their `short_name`.
#[derive(Debug, Default)]
pub struct PastBuilds {
    pub costs: HashMap<String, Cost>,
    file_lists: BTreeMap<String, BTreeSet<String>>,
}

pub fn is_on_a_file_list(key: &Key) -> bool {
    key.stage.starts_with(FILE_LIST_PREFIX)
}

impl PastBuilds {
    pub fn from<'a>(shapes: impl Iterator<Item = (&'a Key, &'a Shape)>) -> Self {
        let mut past_builds = Self::default();
        for (key, shape) in shapes {
            if is_on_a_file_list(key) {
                past_builds.file_lists.entry(key.stage.clone()).or_default().insert(key.file.clone());
            } else if shape.seconds > 0.0 {
                let (cost, climb) = (
                    past_builds.costs.entry(key.source().into()).or_default(),
                    shape.climb.min(shape.seconds),
                );
                cost.seconds += shape.seconds;
                cost.byte_seconds += shape.peak as f64 * climb / 2.0
                    + shape.bytes_after_peak as f64 * MEAN_SHARE_AFTER_PEAK * (shape.seconds - climb);
            }
        }
        past_builds
    }

    /// The name and the file list of the earlier build that had the most of `files`, if it had over half of them.
    pub fn file_list_with(&self, files: &BTreeSet<&str>) -> Option<(&String, &BTreeSet<String>)> {
        let shared =
            |file_list: &BTreeSet<String>| files.iter().filter(|file| file_list.contains(**file)).count();
        let likeliest = self.file_lists.iter().max_by_key(|(_, file_list)| shared(file_list));
        likeliest.filter(|(_, file_list)| 2 * shared(file_list) > files.len())
    }

    /// The entries that put these files on their build's file list.
    pub fn file_list_keys(&self, files: &BTreeSet<&str>) -> Vec<Key> {
        let is_new = |file: &&&str| self.file_lists.values().all(|file_list| !file_list.contains(**file));
        let new_name = || Some(format!("{FILE_LIST_PREFIX}{}", files.iter().find(is_new).or(files.first())?));
        let name =
            self.file_list_with(files).map(|(name, _)| name.clone()).or_else(new_name).unwrap_or_default();
        files.iter().map(|file| Key { stage: name.clone(), file: (*file).into() }).collect()
    }
}

#[cfg(test)]
#[test]
fn builds_that_share_a_project_keep_a_roster_each() {
    let mut keys: Vec<Key> = Vec::new();
    let recall = |keys: &[Key]| PastBuilds::from(keys.iter().zip(std::iter::repeat(&Shape::default())));
    for files in [["common", "a", "b"], ["common", "x", "y"], ["a", "b", "c"]] {
        keys.extend(recall(&keys).file_list_keys(&files.into()));
    }
    let total = |file| recall(&keys).file_list_with(&[file].into()).map(|(_, file_list)| file_list.len());
    assert_eq!(["a", "x", "new"].map(total), [Some(4), Some(3), None]);
}
