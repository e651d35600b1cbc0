//! What history says of whole files and whole builds, from which a build's end is foreseen.

use super::{
    profile::{FileList, build_with},
    shape::Shape,
};
use crate::govern::model::stage::StageKey;
use std::collections::{BTreeSet, HashMap};

/// After its peak, a stage holds on average this share of the most that it holds then.
const MEAN_SHARE_AFTER_PEAK: f64 = 0.85;

/// What a file takes of the CPUs and of memory, over all of its stages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub byte_seconds: f64,
}

/// Files are named by their `short_name`.
#[derive(Debug, Default)]
pub struct PastBuilds {
    pub costs: HashMap<String, Cost>,
    builds: Vec<FileList>,
}

impl PastBuilds {
    pub(super) fn new(shapes: &HashMap<StageKey, Shape>, builds: Vec<FileList>) -> Self {
        let mut costs = HashMap::<String, Cost>::new();
        for (key, shape) in shapes.iter().filter(|(_, shape)| shape.work_secs > 0.0) {
            let climb_secs = shape.climb_secs.min(shape.work_secs);
            let cost = costs.entry(key.source.clone()).or_default();
            cost.seconds += shape.work_secs;
            cost.byte_seconds += shape.peak_bytes as f64 * climb_secs / 2.0
                + shape.bytes_after_peak as f64 * MEAN_SHARE_AFTER_PEAK * (shape.work_secs - climb_secs);
        }
        Self { costs, builds }
    }

    /// The files of the earlier build that had the most of `files`, if it had over half of them.
    pub fn file_list_with(&self, files: &BTreeSet<&str>) -> Option<&FileList> {
        build_with(&self.builds, files).map(|at| &self.builds[at])
    }
}
