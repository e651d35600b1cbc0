//! Collects a build's figures in bounded memory, however long it runs.

use super::{
    advice::Crowding,
    figures::{Cause, Diagnosis, HeavyFile, Report},
};
use crate::{
    govern::{
        Order,
        events::{Event, StageRecord, Usage},
    },
    host,
    units::{GIB, MIB, Size},
};
use std::{path::PathBuf, time::SystemTime};

/// About one for each pixel of the chart. When there are more, neighbours merge.
const MOST_SAMPLES: usize = 2000;
/// When there are more, the shorter half is dropped.
const MOST_STAGES: usize = 10_000;

struct WatchedDisk {
    folder: PathBuf,
    first: u64,
    latest: u64,
    least: u64,
    /// Compilers delete their output when they fail, so a disk that was full may not look it.
    /// It counts as full if one more fall like the largest seen would have filled it.
    largest_fall: u64,
}

/// How the build ended.
#[derive(Debug, Default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub cancelled: bool,
    pub out_of_memory: bool,
    pub governed: bool,
    pub cpu_seconds: f64,
}

pub struct Recorder {
    report: Report,
    started: SystemTime,
    sample_spacing: f64,
    last_look: f64,
    disks: Vec<WatchedDisk>,
    crowding: Crowding,
}

impl Recorder {
    /// `folders` are on the disks to watch. The first is the one whose figures are reported.
    pub fn start(
        command: Vec<String>,
        project: &str,
        variables: &[(String, String)],
        folders: Vec<PathBuf>,
    ) -> Self {
        let platform_arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let report = Report {
            schema: 1,
            command,
            project: project.into(),
            platform: format!("{}/{platform_arch}", std::env::consts::OS),
            platform_arch,
            variables: variables.iter().cloned().collect(),
            ..Report::default()
        };
        let watch = |folder: PathBuf| {
            let free = host::space(&folder).ok()?.free;
            Some(WatchedDisk { folder, first: free, latest: free, least: free, largest_fall: 0 })
        };
        Self {
            report,
            started: SystemTime::now(),
            sample_spacing: 0.05,
            last_look: 0.0,
            disks: folders.into_iter().filter_map(watch).collect(),
            crowding: Crowding::default(),
        }
    }

    /// Keeps what the report needs, and logs what the user should hear at once.
    pub fn record(&mut self, event: Event) {
        match event {
            Event::Looked(usage) => self.sample(usage),
            Event::Ended(record) => self.stage_ended(record),
            Event::TooLarge { stage, room } => tracing::warn!(
                "{} of {} needs more than the {} that there is for it alone",
                stage.program,
                stage.source,
                Size(room)
            ),
            Event::MadeWay { stage, order, bytes, failure } => {
                let (what, size) = (format!("{} of {}", stage.program, stage.source), Size(bytes));
                match (failure, order) {
                    (Some(why), _) => {
                        tracing::warn!("memory is short, and none can be taken from {what}: {why}")
                    }
                    (None, Order::Redo) => {
                        tracing::info!("memory is short: took {size} from {what}, which will start again")
                    }
                    (None, _) => tracing::info!("memory is short: moving {size} of {what} to swap"),
                }
            }
        }
    }

    fn sample(&mut self, sample: Usage) {
        let Usage { memory, budget, swap, paused, .. } = sample;
        let elapsed = sample.at - std::mem::replace(&mut self.last_look, sample.at);
        self.crowding.note(&sample, elapsed);
        let report = &mut self.report;
        report.cpus = sample.cpus;
        report.paused_seconds += paused as f64 * elapsed;
        if memory >= report.peak_memory_bytes {
            (report.peak_memory_bytes, report.budget_bytes) = (memory, budget);
        }
        report.peak_swap_bytes = report.peak_swap_bytes.max(swap);

        let merged = |a: Usage, b: Usage| Usage {
            at: a.at,
            swap: a.swap.max(b.swap),
            ..if b.memory > a.memory { b } else { a }
        };
        match report.samples.last_mut() {
            Some(last) if sample.at - last.at < self.sample_spacing => *last = merged(*last, sample),
            _ => report.samples.push(sample),
        }
        if report.samples.len() > MOST_SAMPLES {
            report.samples =
                report.samples.chunks(2).map(|pair| merged(pair[0], pair[pair.len() - 1])).collect();
            self.sample_spacing = sample.at / (MOST_SAMPLES / 2) as f64;
        }
        self.sample_disks();
    }

    fn sample_disks(&mut self) {
        for disk in &mut self.disks {
            let Ok(space) = host::space(&disk.folder) else { continue };
            disk.largest_fall = disk.largest_fall.max(disk.latest.saturating_sub(space.free));
            (disk.latest, disk.least) = (space.free, disk.least.min(space.free));
        }
    }

    fn stage_ended(&mut self, record: StageRecord) {
        self.crowding.note_file(&record.file);
        self.report.redone += record.redone;
        self.report.paged_out += record.paged_out;
        let stages = &mut self.report.stages;
        stages.push(record);
        if stages.len() > MOST_STAGES {
            let weight = |stage: &StageRecord| (stage.end - stage.start) * stage.peak_bytes as f64;
            stages.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            stages.truncate(MOST_STAGES / 2);
        }
    }

    pub fn finish(mut self, ending: Ending) -> Report {
        let Ending { exit_code, signal, cancelled, out_of_memory, governed, cpu_seconds } = ending;
        self.sample_disks();
        let round = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let duration = self.last_look;
        let mut report = Report {
            governed,
            advice: self.crowding.advice().filter(|_| governed).into_iter().collect(),
            start: humantime::format_rfc3339_seconds(self.started).to_string(),
            end: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            duration_seconds: round(duration),
            status: match exit_code {
                _ if cancelled => "cancelled",
                Some(0) => "success",
                _ => "failure",
            },
            exit_code,
            signal,
            peak_disk_bytes: self.disks.first().map_or(0, |disk| disk.first - disk.least),
            least_disk_free_bytes: self.disks.first().map(|disk| disk.least),
            cpu_seconds: round(cpu_seconds),
            cpu_use: round(cpu_seconds / duration.max(0.001) / f64::from(self.report.cpus)),
            paused_seconds: round(self.report.paused_seconds),
            ..self.report
        };
        report.stages.sort_by_key(|stage| std::cmp::Reverse(stage.peak_bytes));
        for stage in &report.stages {
            if report.heaviest_files.len() < 10
                && report.heaviest_files.iter().all(|heavy| heavy.file != stage.file)
            {
                let StageRecord { file, stage, peak_bytes, too_large, .. } = stage.clone();
                report.heaviest_files.push(HeavyFile { file, stage, peak_bytes, too_large });
            }
        }
        report.stages.sort_by(|a, b| a.start.total_cmp(&b.start));
        report.diagnosis =
            (report.status == "failure").then(|| diagnose(&report, &self.disks, out_of_memory));
        report
    }
}

fn diagnose(report: &Report, disks: &[WatchedDisk], out_of_memory: bool) -> Diagnosis {
    let full = disks.iter().find(|disk| disk.least < (16 * MIB).max(disk.largest_fall.min(GIB)));
    let (cause, message) = if out_of_memory {
        let heaviest = report.heaviest_files.first();
        let advice = match heaviest
            .filter(|heavy| heavy.too_large || heavy.peak_bytes > report.budget_bytes / 10 * 8)
        {
            // It was cut short, so its true peak is unknown; no recorded one is twice another.
            Some(HeavyFile { file, stage, peak_bytes, .. }) => format!(
                "{stage} of {file} alone had reached {}; give it more memory, or {} of swap with `buildprep swap`",
                Size(*peak_bytes),
                Size(peak_bytes.next_multiple_of(GIB))
            ),
            None => "lower MAX_JOBS or --memory, or add swap with `buildprep swap`".into(),
        };
        (
            Cause::OutOfMemory,
            format!("the build ran out of memory, with {} in use: {advice}", Size(report.peak_memory_bytes)),
        )
    } else if let Some(disk) = full {
        let (folder, least) = (disk.folder.display(), Size(disk.least));
        (
            Cause::DiskFull,
            format!(
                "the disk under {folder} filled up, with {least} free at its lowest; make room with `buildprep free`"
            ),
        )
    } else {
        (Cause::Other, "the build failed, and not for lack of memory or disk; see its own output".into())
    };
    Diagnosis { cause, message }
}
