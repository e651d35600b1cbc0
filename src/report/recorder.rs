//! Collects a build's figures in bounded memory, however long it runs.

use super::{
    advice::{self, Circumstances},
    containers::Containers,
    diagnosis::{self, Evidence},
    disks::{Disks, Use},
    figures::{HeavyFile, Report},
    progress::{Progress, Screen, Tracker},
};
use crate::{
    govern::{
        DiskRoom, Order,
        events::{Event, StageRecord, Usage},
    },
    units::Size,
};
use std::{path::PathBuf, time::SystemTime};

/// About one sample for each pixel of the chart. When there are more, neighbours merge.
const MOST_SAMPLES: usize = 2000;
/// Past this many stages, the half with the least duration times peak memory is dropped.
const MOST_STAGES: usize = 20_000;
const MOST_NOTES: usize = 50;

/// How the build ended.
#[derive(Debug, Default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub cancelled: bool,
    pub out_of_memory: bool,
    pub governed: bool,
    pub cpu_seconds: f64,
    pub evidence: Evidence,
}

pub struct Recorder {
    report: Report,
    started: SystemTime,
    sample_spacing: f64,
    last_tick: f64,
    disks: Disks,
    held_for: Option<Hold>,
    containers: Containers,
    progress: Option<(Screen, Tracker)>,
    has_asked_for_swap: bool,
    notes: Vec<String>,
}

/// The first disk for whose sake CPUs sat idle.
struct Hold {
    disk: String,
    remedy: String,
    seconds: f64,
    is_on: bool,
}

impl Recorder {
    /// `folders` are on the disks to watch. The first is the one whose figures are reported.
    pub fn start(
        command: Vec<String>,
        project: &str,
        variables: &[(String, String)],
        folders: Vec<(Use, PathBuf)>,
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
        let mut disks = Disks::default();
        for (usage, folder) in folders {
            disks.watch(usage, folder);
        }
        Self {
            report,
            started: SystemTime::now(),
            sample_spacing: 0.05,
            last_tick: 0.0,
            disks,
            held_for: None,
            containers: Containers::default(),
            progress: None,
            has_asked_for_swap: false,
            notes: Vec::new(),
        }
    }

    pub fn showing(self, style: Progress) -> Self {
        Self { progress: Screen::open(style).map(|screen| (screen, Tracker::default())), ..self }
    }

    /// Removes the progress lines, for when this process is about to be stopped and the shell to have the terminal.
    #[cfg(target_os = "linux")]
    pub fn leave_the_terminal(&self) {
        if let Some((screen, _)) = &self.progress {
            screen.wipe();
        }
    }

    #[cfg(target_os = "linux")]
    pub fn watch_disk(&mut self, usage: Use, folder: PathBuf) {
        self.disks.watch(usage, folder);
    }

    /// The room on each disk that compiles write to, for `Engine::update_disk_rooms`.
    #[cfg_attr(windows, allow(dead_code))]
    pub fn disk_rooms(&self) -> impl Iterator<Item = DiskRoom> {
        self.disks.rooms()
    }

    /// Logs the warning, and keeps it among the `notes`.
    pub fn warn(&mut self, warning: String) {
        tracing::warn!("{warning}");
        self.notes.retain(|note| *note != warning);
        // The node's governor runs for months, and its status must show the latest warnings.
        if self.notes.len() == MOST_NOTES {
            self.notes.remove(0);
        }
        self.notes.push(warning);
    }

    /// The latest warnings about disks and swap.
    #[cfg(target_os = "linux")]
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Keeps what the report needs, and logs what the user should hear at once.
    pub fn record(&mut self, event: Event) {
        match event {
            Event::Tick(usage) => self.sample(usage),
            Event::Began { stage, build, origin, past_builds } => {
                if origin.is_in_container {
                    self.containers.note(&build);
                }
                if let Some((screen, tracker)) = self.progress.as_mut().filter(|_| stage.has_source) {
                    screen.note_compile(self.last_tick);
                    tracker.began(&stage, &origin, &past_builds);
                }
            }
            Event::Working(stages) => {
                self.progress
                    .iter_mut()
                    .for_each(|(_, tracker)| tracker.working(stages.iter(), self.last_tick));
            }
            Event::Ended(record) => self.stage_ended(record),
            Event::Decided { stage, decision, resident_bytes } => {
                let arch = stage.key.arch().map(|arch| format!(" for sm_{arch}")).unwrap_or_default();
                let (at, size) = (self.last_tick, Size(resident_bytes));
                tracing::debug!(
                    "at {at:.1} s, {} {stage}{arch} ({size}): {}",
                    decision.order,
                    decision.reason
                );
            }
            Event::HeldForDisk(room) => self.note_hold(room),
            Event::ShortOfSwap { stage, size } if !self.has_asked_for_swap => {
                self.has_asked_for_swap = true;
                self.warn(format!(
                    "{stage} has reached {}, and nearly all the memory and swap that there is; add swap with {}",
                    Size(size),
                    diagnosis::swap_command(size)
                ));
            }
            Event::ShortOfSwap { .. } => {}
            Event::TooLarge { stage, room } => {
                tracing::warn!("{stage} needs more than the {} that there is for it alone", Size(room))
            }
            Event::MemoryReclaimed { stage, order, bytes, failure } => {
                let size = Size(bytes);
                match (failure, order) {
                    (Some(why), _) => {
                        tracing::warn!("memory is short, and none can be taken from {stage}: {why}")
                    }
                    (None, Order::Redo) => {
                        tracing::info!("memory is short: took {size} from {stage}, which will start again")
                    }
                    (None, _) => tracing::info!("memory is short: moving {size} of {stage} to swap"),
                }
            }
        }
    }

    fn sample(&mut self, sample: Usage) {
        let Usage { memory, budget, swap, paused, .. } = sample;
        let elapsed = sample.at - std::mem::replace(&mut self.last_tick, sample.at);
        if let Some(hold) = &mut self.held_for {
            hold.seconds += if std::mem::take(&mut hold.is_on) { elapsed } else { 0.0 };
        }
        if let Some((screen, tracker)) = &mut self.progress {
            screen.update(sample, || tracker.standing(sample.at));
        }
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
        for warning in self.disks.sample(sample.at) {
            self.warn(warning);
        }
    }

    fn note_hold(&mut self, room: usize) {
        let Some((disk, warning)) = self.disks.note_hold(room) else { return };
        let first = || Hold { disk: disk.to_string(), remedy: disk.remedy(), seconds: 0.0, is_on: false };
        self.held_for.get_or_insert_with(first).is_on = true;
        if let Some(warning) = warning {
            self.warn(warning);
        }
    }

    fn stage_ended(&mut self, record: StageRecord) {
        self.containers.stage_ended(&record);
        if let Some((_, tracker)) = &mut self.progress {
            tracker.ended(&record);
        }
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
        self.progress = None;
        self.disks.sample(f64::INFINITY);
        let recorded = std::mem::take(&mut self.report);
        self.complete(recorded, ending)
    }

    /// The report of the node's governor, as it would be if that ended now. Recording can go on.
    #[cfg(target_os = "linux")]
    pub fn report_so_far(&self, ending: Ending) -> Report {
        self.complete(self.report.clone(), ending)
    }

    fn complete(&self, recorded: Report, ending: Ending) -> Report {
        let Ending { exit_code, signal, cancelled, out_of_memory, governed, cpu_seconds, evidence } = ending;
        let disks: Vec<_> = self.disks.all().iter().map(|disk| disk.figures()).collect();
        let round = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let duration = self.last_tick;
        let mut report = Report {
            governed,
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
            peak_disk_bytes: disks.first().map_or(0, |disk| disk.peak_bytes),
            least_disk_free_bytes: disks.first().map(|disk| disk.least_free_bytes),
            disks,
            containers: self.containers.figures(),
            cpu_seconds: round(cpu_seconds),
            cpu_use: round(cpu_seconds / duration.max(0.001) / f64::from(recorded.cpus)),
            paused_seconds: round(recorded.paused_seconds),
            ..recorded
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
        report.diagnosis = (report.status == "failure")
            .then(|| diagnosis::diagnose(&report, self.disks.all(), out_of_memory, &evidence));
        // Only a success gets advice: part of a build says little of the whole, and a cancelled one has no
        // time to spare.
        if report.status == "success" {
            let around = Circumstances {
                seconds: (!report.command.is_empty()).then_some(duration),
                governed,
                disk: self.held_for.as_ref().map(|hold| (&*hold.disk, &*hold.remedy, hold.seconds)),
            };
            report.advice.extend(advice::advise(&report.stages, &around));
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_latest_warnings_once_each() {
        let mut recorder = Recorder::start(Vec::new(), "node", &[], Vec::new());
        for number in (0..200).chain([198]) {
            recorder.warn(number.to_string());
        }
        assert_eq!(recorder.notes.len(), MOST_NOTES);
        assert_eq!(recorder.notes[MOST_NOTES - 3..], ["197", "199", "198"]);
    }
}
