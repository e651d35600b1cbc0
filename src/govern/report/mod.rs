//! What happened during a build, and why it failed if it did.

mod html;
mod recorder;
mod summary;

pub use recorder::Recorder;

use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub schema: u32,
    pub command: Vec<String>,
    pub project: String,
    pub labels: BTreeMap<String, String>,
    /// As Docker writes it: `linux/amd64`.
    pub platform: String,
    pub platform_arch: &'static str,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub status: &'static str,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub diagnosis: Option<Diagnosis>,
    pub governed: bool,
    pub variables: BTreeMap<String, String>,
    pub peak_memory_bytes: u64,
    /// The budget at the moment of the peak.
    pub budget_bytes: u64,
    pub peak_swap_bytes: u64,
    /// The most that the working folder's disk filled by, and the least that was free on it.
    pub peak_disk_bytes: u64,
    pub least_disk_free_bytes: Option<u64>,
    pub cpus: u32,
    pub cpu_seconds: f64,
    /// CPU time as a share of all that the CPUs could have given.
    pub cpu_use: f64,
    /// Summed over the stages.
    pub paused_seconds: f64,
    pub redone: u32,
    pub paged_out: u32,
    pub heaviest_files: Vec<HeavyFile>,
    pub image: Option<String>,
    pub image_size_bytes: Option<u64>,
    #[serde(skip)]
    samples: Vec<Sample>,
    #[serde(skip)]
    stages: Vec<StageRecord>,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub cause: Cause,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    OutOfMemory,
    DiskFull,
    Other,
}

#[derive(Debug, Serialize)]
pub struct HeavyFile {
    pub file: String,
    pub stage: String,
    pub peak_bytes: u64,
    /// It outgrew the whole budget alone.
    pub too_large: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    at: f64,
    memory: u64,
    budget: u64,
    swap: u64,
}

/// One process of one compile. Times are seconds since the build began.
#[derive(Debug, Clone, Default)]
#[cfg_attr(windows, allow(dead_code))]
pub struct StageRecord {
    pub file: String,
    pub stage: String,
    pub start: f64,
    pub end: f64,
    pub peak_bytes: u64,
    pub pauses: Vec<(f64, f64)>,
    pub redone: u32,
    pub paged_out: u32,
    pub too_large: bool,
}

#[cfg(target_os = "linux")]
impl StageRecord {
    /// Past this many, a pause only lengthens the last one; the picture could not show more.
    const MOST_PAUSES: usize = 24;

    pub fn note_pause(&mut self, paused: bool, now: f64) {
        let crowded = self.pauses.len() >= Self::MOST_PAUSES;
        match self.pauses.last_mut() {
            Some((_, end)) if !paused => *end = now,
            Some((_, end)) if crowded || now - *end < 0.2 => *end = f64::INFINITY,
            _ => self.pauses.push((now, f64::INFINITY)),
        }
    }
}
