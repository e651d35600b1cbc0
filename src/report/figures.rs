//! What a report holds. The fields are the keys of its JSON.

use crate::{
    artifact::Summary,
    cache::{BypassReason, MissReason},
    govern::events::{StageRecord, Usage},
};
use serde::Serialize;
use std::{collections::BTreeMap, fmt};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub schema: u32,
    pub command: Vec<String>,
    pub project: String,
    pub labels: BTreeMap<String, String>,
    /// The OS and the CPU as Docker writes them, such as `linux/amd64`.
    pub platform: String,
    pub platform_arch: &'static str,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub diagnosis: Option<Diagnosis>,
    /// Changes that would make the build faster.
    pub advice: Vec<String>,
    pub governed: bool,
    pub variables: BTreeMap<String, String>,
    pub peak_memory_bytes: u64,
    /// The budget at the moment of the peak.
    pub budget_bytes: u64,
    pub peak_swap_bytes: u64,
    /// The working folder's disk is first.
    pub disks: Vec<DiskFigures>,
    pub cpus: u32,
    pub cpu_seconds: f64,
    /// CPU time as a share of all that the CPUs could have given.
    pub cpu_use: f64,
    /// The seconds spent paused, summed over the stages.
    pub paused_seconds: f64,
    pub redone: u32,
    pub paged_out: u32,
    pub heaviest_files: Vec<HeavyFile>,
    pub containers: Vec<ContainerFigures>,
    /// The targets that nvcc compiled for, as in `8.0` or `9.0a+PTX`.
    pub built_archs: Vec<String>,
    /// The wheels and libraries that were checked, and how much of each the wanted GPUs can run.
    pub artifacts: Vec<Summary>,
    pub cache: Option<CacheFigures>,
    pub image: Option<String>,
    pub image_size_bytes: Option<u64>,
    #[serde(skip)]
    pub(super) is_of_the_node: bool,
    #[serde(skip)]
    pub(super) samples: Vec<Usage>,
    #[serde(skip)]
    pub(super) stages: Vec<StageRecord>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Status {
    #[default]
    Succeeded,
    Failed,
    /// A signal ended it.
    Cancelled,
    /// A shard has stored its share, whatever became of the link.
    ShareDone,
    /// The deadline left work for another run.
    Unfinished,
    /// The command succeeded, and a GPU that was asked for cannot run its result.
    WrongTargets,
}

/// The four words that reports use.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Succeeded | Self::ShareDone => "success",
            Self::Failed | Self::WrongTargets => "failure",
            Self::Cancelled => "cancelled",
            Self::Unfinished => "unfinished",
        })
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct DiskFigures {
    pub mount: String,
    /// What the build keeps there, in words.
    pub holds: Vec<&'static str>,
    /// The furthest that the disk's free space fell below what it was at the start.
    pub peak_bytes: u64,
    pub least_free_bytes: u64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct ContainerFigures {
    pub name: String,
    pub stages: u32,
    pub cpu_seconds: f64,
    pub heaviest_stage_bytes: u64,
    pub budget_bytes: u64,
    pub cpus: u32,
}

/// What became of the compiles that came to the cache.
#[derive(Debug, Clone, Default, Serialize, serde::Deserialize)]
#[serde(default)]
pub struct CacheFigures {
    pub hits: u32,
    pub misses: u32,
    pub bypassed: u32,
    /// How many missed or were bypassed for each reason. The details are in words, which may change from one release to the next.
    pub miss_reasons: BTreeMap<MissReason, u32>,
    pub miss_details: BTreeMap<String, u32>,
    pub bypass_reasons: BTreeMap<BypassReason, u32>,
    pub bypass_details: BTreeMap<String, u32>,
    /// Compiles that a deadline or a shard left for another run.
    pub left: u32,
    /// With a remote store: how many of the hits came from it, how many compiles it took, and how many requests failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<crate::cache::remote::RemoteFigures>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Diagnosis {
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    OutOfMemory,
    DiskFull,
    WrongTargets,
    Other,
}

#[derive(Debug, Clone, Serialize)]
pub struct HeavyFile {
    pub file: String,
    pub stage: String,
    pub peak_bytes: u64,
    /// It outgrew the whole budget alone.
    pub too_large: bool,
}
