//! Makes the report, from what was run, what was recorded and how it ended.

use super::{
    advice::{self, Circumstances},
    diagnosis::{self, Evidence},
    disks,
    figures::{CacheFigures, Cause, Diagnosis, HeavyFile, Report, Status},
    recorder::Recorder,
};
use crate::{artifact::Summary, govern::events::StageRecord};
use std::{cmp::Reverse, collections::BTreeMap, time::SystemTime};

const MOST_HEAVY_FILES: usize = 10;

/// What a report is about.
#[derive(Debug, Default)]
pub struct Subject {
    /// The node's governor has no command, and knows only of the compiles.
    pub is_the_node: bool,
    pub command: Vec<String>,
    pub project: String,
    pub variables: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub image: Option<String>,
}

/// How a build ended, and all else that its events do not show.
#[derive(Debug, Default)]
pub struct Outcome {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub governed: bool,
    pub cpu_secs: f64,
    pub evidence: Evidence,
    /// Which GPUs cannot run the result, and what to do about it.
    pub target_shortfall: Option<String>,
    /// Compiles that the wrapper ran again.
    pub repeated_compiles: u32,
    pub built_archs: Vec<String>,
    pub artifacts: Vec<Summary>,
    pub cache: Option<CacheFigures>,
    pub image_size_bytes: Option<u64>,
    /// These come before the advice that is worked out from the events, and `notes` after it.
    pub advice: Vec<String>,
    pub notes: Vec<String>,
}

impl Report {
    pub fn new(subject: Subject, recorder: &Recorder, outcome: Outcome) -> Self {
        let timeline = &recorder.timeline;
        let duration_secs = timeline.latest.at;
        let mut stages = timeline.stages.clone();
        stages.sort_by(|a, b| a.started_at.total_cmp(&b.started_at));
        let heaviest_files = heaviest_files(&stages);
        let round = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        Self {
            schema: 1,
            diagnosis: diagnosis_of(&outcome, recorder, heaviest_files.first()),
            advice: advice_on(&subject, &outcome, recorder, &stages),
            is_of_the_node: subject.is_the_node,
            command: subject.command,
            project: subject.project,
            labels: subject.labels,
            platform: format!("{}/{}", std::env::consts::OS, platform_arch()),
            platform_arch: platform_arch(),
            start: humantime::format_rfc3339_seconds(recorder.started).to_string(),
            end: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            duration_seconds: round(duration_secs),
            status: outcome.status,
            exit_code: outcome.exit_code,
            signal: outcome.signal,
            governed: outcome.governed,
            variables: subject.variables,
            peak_memory_bytes: timeline.fullest.used_bytes,
            budget_bytes: timeline.fullest.budget_bytes,
            peak_swap_bytes: timeline.peak_swap_bytes,
            disks: recorder.disks.iter().map(disks::figures).collect(),
            cpus: timeline.latest.cpus,
            cpu_seconds: round(outcome.cpu_secs),
            cpu_use: round(outcome.cpu_secs / duration_secs.max(0.001) / f64::from(timeline.latest.cpus)),
            paused_seconds: round(timeline.paused_secs),
            redone: recorder.redone + outcome.repeated_compiles,
            paged_out: recorder.paged_out,
            heaviest_files,
            containers: recorder.containers.figures(),
            built_archs: outcome.built_archs,
            artifacts: outcome.artifacts,
            cache: outcome.cache,
            image: subject.image,
            image_size_bytes: outcome.image_size_bytes,
            samples: timeline.samples.clone(),
            stages,
        }
    }
}

fn diagnosis_of(outcome: &Outcome, recorder: &Recorder, heaviest: Option<&HeavyFile>) -> Option<Diagnosis> {
    match outcome.status {
        Status::Failed => {
            Some(diagnosis::diagnose(&outcome.evidence, &recorder.disks, recorder.timeline.fullest, heaviest))
        }
        Status::WrongTargets => {
            outcome.target_shortfall.clone().map(|message| Diagnosis { cause: Cause::WrongTargets, message })
        }
        Status::Succeeded | Status::Cancelled | Status::ShareDone | Status::Unfinished => None,
    }
}

fn advice_on(
    subject: &Subject,
    outcome: &Outcome,
    recorder: &Recorder,
    stages: &[StageRecord],
) -> Vec<String> {
    let from_events = match outcome.status {
        Status::Succeeded | Status::WrongTargets => {
            let around = Circumstances {
                seconds: (!subject.is_the_node).then_some(recorder.now()),
                governed: outcome.governed,
                disk_wait: recorder.disk_wait.as_ref(),
            };
            advice::advise(stages, &around)
        }
        // Part of a build says little of the whole, and a cancelled one has no time to spare.
        Status::Failed | Status::Cancelled => None,
        Status::ShareDone | Status::Unfinished => return Vec::new(),
    };
    outcome.advice.iter().cloned().chain(from_events).chain(outcome.notes.iter().cloned()).collect()
}

/// The heaviest stage of each of the heaviest sources.
fn heaviest_files(stages: &[StageRecord]) -> Vec<HeavyFile> {
    let mut by_peak: Vec<&StageRecord> = stages.iter().collect();
    by_peak.sort_by_key(|record| Reverse(record.peak_bytes));
    let mut heaviest: Vec<HeavyFile> = Vec::new();
    for record in by_peak {
        let file = record.stage.shown_source();
        if heaviest.len() < MOST_HEAVY_FILES && heaviest.iter().all(|heavy| heavy.file != file) {
            heaviest.push(HeavyFile {
                file: file.into(),
                stage: record.stage.program.clone(),
                peak_bytes: record.peak_bytes,
                too_large: record.too_large,
            });
        }
    }
    heaviest
}

/// The CPU as Docker writes it.
fn platform_arch() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
