//! Reads the governor's events: keeps what a report needs, shows progress, and logs what the user should hear at once.

use super::{
    containers::Containers,
    diagnosis, disks,
    progress::{Progress, Screen, Trackers},
    timeline::Timeline,
};
use crate::{
    govern::{
        Order,
        events::{Event, Usage},
        model::{disk::DiskState, stage::Identity},
    },
    units::Size,
};
use std::{path::PathBuf, time::SystemTime};

const MOST_NOTES: usize = 50;

pub struct Recorder {
    pub(super) started: SystemTime,
    pub(super) timeline: Timeline,
    pub(super) containers: Containers,
    /// The latest state of each disk, with the working folder's first.
    pub(super) disks: Vec<DiskState>,
    pub(super) disk_wait: Option<DiskWait>,
    pub redone: u32,
    pub paged_out: u32,
    /// `None` if nobody will ask how far a build is.
    trackers: Option<Trackers>,
    screen: Option<Screen>,
    warned_mounts: Vec<PathBuf>,
    has_asked_for_swap: bool,
    notes: Vec<String>,
}

/// The first disk for whose sake a CPU sat idle.
pub(super) struct DiskWait {
    pub disk: DiskState,
    pub idle_secs: f64,
    is_on: bool,
}

impl Recorder {
    fn new(trackers: Option<Trackers>, screen: Option<Screen>) -> Self {
        Self {
            started: SystemTime::now(),
            timeline: Timeline::default(),
            containers: Containers::default(),
            disks: Vec::new(),
            disk_wait: None,
            redone: 0,
            paged_out: 0,
            trackers,
            screen,
            warned_mounts: Vec::new(),
            has_asked_for_swap: false,
            notes: Vec::new(),
        }
    }

    pub fn for_a_run(style: Progress) -> Self {
        let screen = Screen::open(style);
        Self::new(screen.is_some().then(Trackers::as_one), screen)
    }

    #[cfg(target_os = "linux")]
    pub fn for_the_node() -> Self {
        Self::new(Some(Trackers::by_build()), None)
    }

    /// Removes the progress lines, for when this process is about to be stopped and the shell to have the terminal.
    pub fn leave_the_terminal(&self) {
        if let Some(screen) = &self.screen {
            screen.wipe();
        }
    }

    pub fn stop_showing_progress(&mut self) {
        self.screen = None;
        self.trackers = None;
    }

    /// The time of the latest tick.
    pub fn now(&self) -> f64 {
        self.timeline.latest.at
    }

    #[cfg(target_os = "linux")]
    pub fn stage_cpu_secs(&self) -> f64 {
        self.timeline.stage_cpu_secs
    }

    #[cfg(target_os = "linux")]
    pub fn standing_of(&mut self, build: &str) -> Option<super::progress::Standing> {
        self.trackers.as_mut()?.standing(build)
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

    pub fn record(&mut self, event: Event) {
        if let Some(trackers) = &mut self.trackers {
            trackers.record(&event);
        }
        match event {
            Event::Tick(usage) => self.tick(usage),
            Event::CompileStarted { compile, stage, origin, .. } => {
                if origin.is_in_container {
                    self.containers.note(&compile.build);
                }
                if stage.has_source
                    && let Some(screen) = &mut self.screen
                {
                    screen.note_compile(self.timeline.latest.at);
                }
            }
            Event::StageEnded(record) => {
                self.containers.stage_ended(&record);
                self.timeline.add_stage(record);
            }
            Event::Decided { stage, decision, resident_bytes } => {
                let arch = stage
                    .compiled_arch()
                    .map(|arch| format!(" for sm_{}", arch.number()))
                    .unwrap_or_default();
                let at = self.now();
                let size = Size(resident_bytes);
                tracing::debug!(
                    "at {at:.1} s, {} {stage}{arch} ({size}): {}",
                    decision.order,
                    decision.reason
                );
            }
            Event::DiskRead(disk) => self.disk_read(disk),
            Event::IdleForDisk { mount } => self.idle_for_disk(&mount),
            Event::ShortOfSwap { stage, size, swap_bytes } if !self.has_asked_for_swap => {
                self.has_asked_for_swap = true;
                self.warn(format!(
                    "{stage} has reached {}, and nearly all the memory and swap that there is; add swap with {}",
                    Size(size),
                    diagnosis::swap_command(swap_bytes, size)
                ));
            }
            Event::TooLarge { stage, room } => {
                tracing::warn!("{stage} needs more than the {} that there is for it alone", Size(room))
            }
            Event::MemoryReclaimed { stage, failure: Some(why), .. } => {
                tracing::warn!("memory is short, and none can be taken from {stage}: {why}")
            }
            Event::MemoryReclaimed { stage, order, bytes, .. } => {
                self.memory_reclaimed(&stage, order, Size(bytes))
            }
            Event::ShortOfSwap { .. } | Event::Working(_) | Event::CompileFinished(_) => {}
        }
    }

    fn tick(&mut self, usage: Usage) {
        if let Some(wait) = self.disk_wait.as_mut().filter(|wait| wait.is_on) {
            wait.idle_secs += usage.at - self.timeline.latest.at;
            wait.is_on = false;
        }
        self.timeline.add_sample(usage);
        if let (Some(screen), Some(trackers)) = (&mut self.screen, &mut self.trackers) {
            screen.update(usage, || trackers.standing(""));
        }
    }

    fn memory_reclaimed(&mut self, stage: &Identity, order: Order, size: Size) {
        if order == Order::Redo {
            self.redone += 1;
            tracing::info!("memory is short: took {size} from {stage}, which will start again");
        } else {
            self.paged_out += 1;
            tracing::info!("memory is short: moving {size} of {stage} to swap");
        }
    }

    fn disk_read(&mut self, disk: DiskState) {
        if disk.is_filling() && !disk.is_being_freed {
            self.warn_once_of(&disk, "is filling up");
        }
        match self.disks.iter_mut().find(|known| known.mount == disk.mount) {
            Some(known) => *known = disk,
            None => self.disks.push(disk),
        }
    }

    fn idle_for_disk(&mut self, mount: &str) {
        let Some(disk) = self.disks.iter().find(|disk| disk.mount.to_string_lossy() == mount).cloned() else {
            return;
        };
        let trouble = if disk.is_being_freed {
            "is short of room, so compiles wait for the background deletion"
        } else {
            "is short of room, so fewer compiles run at once"
        };
        self.warn_once_of(&disk, trouble);
        self.disk_wait.get_or_insert(DiskWait { disk, idle_secs: 0.0, is_on: true }).is_on = true;
    }

    fn warn_once_of(&mut self, disk: &DiskState, trouble: &str) {
        if !self.warned_mounts.contains(&disk.mount) {
            self.warned_mounts.push(disk.mount.clone());
            self.warn(disks::warning(disk, trouble));
        }
    }
}

#[cfg(test)]
#[test]
fn a_long_run_keeps_its_latest_warnings_once_each() {
    let mut recorder = Recorder::for_a_run(Progress::None);
    for number in (0..200).chain([198]) {
        recorder.warn(number.to_string());
    }
    assert_eq!(recorder.notes.len(), MOST_NOTES);
    assert_eq!(recorder.notes[MOST_NOTES - 3..], ["197", "199", "198"]);
}
