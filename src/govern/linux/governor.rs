//! One look at the build: measure it, ask the policy, and carry out its orders.

use super::{
    identity::{self, Identity},
    inject,
    pause::Handle,
    reach::{REMOTE_BUILDERS, Reach},
    watch::{Tree, Watched},
};
use crate::{
    govern::{
        Build,
        policy::{self, Forecast, Order, Profile, Room},
        report::{Recorder, StageRecord},
    },
    host::{self, Memory, MemoryGauge, sys},
    units::Size,
};
use anyhow::{Result, ensure};
use procfs::process::{MMPermissions, Process};
use std::time::{Duration, Instant};

/// How long a lone stage waits for memory that others have taken, before it tries anyway.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long nothing is paused after Ctrl-C: a paused process cannot act on a signal.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);

struct Stage {
    identity: Identity,
    handle: Handle,
    forecast: Forecast,
    record: StageRecord,
    cannot_page_out: bool,
    /// Somebody else may have continued it since it was paused.
    may_be_running: bool,
}

pub struct Governor {
    reach: Reach,
    tree: Tree<Stage>,
    profile: Profile,
    recorder: Recorder,
    gauge: MemoryGauge,
    memory: Memory,
    cap: u64,
    cpus: u32,
    /// No estimate goes below this.
    least_estimate: u64,
    largest_budget: u64,
    last_look: Instant,
    last_progress: Instant,
    hands_off_until: Instant,
    warned_of_daemon: bool,
}

impl Governor {
    pub fn new(build: &Build, reach: Reach, recorder: Recorder) -> Result<Self> {
        let mut profile = Profile::new(build.compile_memory);
        if let Some(path) = &build.profile
            && let Err(error) = profile.load(path, &build.project)
        {
            tracing::warn!("ignoring the profile {}: {error:#}", path.display());
        }
        let (gauge, now) = (MemoryGauge::new(), Instant::now());
        Ok(Self {
            // With no way to take back a wrong guess, guess nothing below the project's figure.
            least_estimate: if reach == Reach::PauseOnly { build.compile_memory } else { 0 },
            warned_of_daemon: matches!(reach, Reach::None(_)),
            reach,
            tree: Tree::new(),
            profile,
            recorder,
            memory: gauge.read()?,
            gauge,
            cap: build.memory_cap.unwrap_or(u64::MAX),
            cpus: host::cpu().usable,
            largest_budget: 0,
            last_look: now,
            last_progress: now,
            hands_off_until: now,
        })
    }

    /// Returns the time until the next look.
    pub fn look(&mut self) -> Duration {
        let ran = std::mem::replace(&mut self.last_look, Instant::now()).elapsed().as_secs_f64();
        self.measure(ran);
        let total =
            |figure: fn(&Watched<Stage>) -> u64| self.tree.processes.values().map(figure).sum::<u64>();
        let (used, swapped) = (total(|process| process.resident), total(|process| process.swapped));
        let unpausable = total(|process| if process.stage.is_none() { process.resident } else { 0 });
        let budget = (used + self.memory.available_bytes).min(self.cap);
        self.largest_budget = self.largest_budget.max(budget);
        let allowed = budget.saturating_sub(policy::margin(budget));
        let interval = policy::interval(allowed.saturating_sub(used), self.cpus);

        let paused = self
            .tree
            .processes
            .values()
            .filter(|process| process.stage.as_ref().is_some_and(|stage| stage.handle.is_paused()))
            .count();
        self.recorder.sample(used, budget, swapped, paused);
        if matches!(self.reach, Reach::None(_)) || self.last_look < self.hands_off_until {
            return Duration::from_secs_f64(interval.max(0.2));
        }
        if self.last_progress.elapsed() >= PATIENCE {
            // The memory is not coming back, so it is waited for only once.
            self.largest_budget = budget;
        }
        let room = Room {
            memory: allowed.saturating_sub(unpausable),
            swap: self.memory.swap_available_bytes,
            worth_waiting: budget < self.largest_budget / 10 * 9,
        };
        Duration::from_secs_f64(if self.govern(room, interval) { 0.0 } else { interval })
    }

    fn measure(&mut self, ran: f64) {
        let swap_exists = self.memory.swap_available_bytes > 0 || self.recorder.has_seen_swap();
        for stage in self.tree.refresh(|stage| stage.handle.is_paused(), swap_exists) {
            self.profile.learn(&stage.identity.key, stage.forecast.highest);
            self.recorder.stage_ended(stage.record);
        }
        if let Ok(memory) = self.gauge.read() {
            self.memory = memory;
        }
        for (pid, process) in &mut self.tree.processes {
            if std::mem::take(&mut process.is_new) {
                process.stage = Stage::recognise(*pid, process, self.recorder.elapsed());
                if REMOTE_BUILDERS.contains(&process.name.as_str())
                    && !std::mem::replace(&mut self.warned_of_daemon, true)
                {
                    tracing::warn!(
                        "the build runs {}, and what that compiles is out of reach; if it takes MAX_JOBS from here, use --no-govern",
                        process.name
                    );
                }
            }
            let Some(stage) = &mut process.stage else { continue };
            stage.may_be_running |= process.resident > stage.forecast.resident;
            let had_peaked = stage.forecast.has_peaked();
            stage.forecast.observe(
                process.resident,
                process.swapped,
                if stage.handle.is_paused() { 0.0 } else { ran },
            );
            stage.record.peak_bytes = stage.record.peak_bytes.max(stage.forecast.highest);
            if stage.forecast.has_peaked() && !had_peaked {
                self.profile.learn(&stage.identity.key, stage.forecast.highest);
            }
        }
    }

    /// Returns whether memory was taken from a stage, which calls for another look at once.
    fn govern(&mut self, mut room: Room, interval: f64) -> bool {
        let mut stages: Vec<(i32, &mut Stage)> = self
            .tree
            .processes
            .iter_mut()
            .filter_map(|(pid, process)| Some((*pid, process.stage.as_mut()?)))
            .collect();
        let view = |(_, stage): &(i32, &mut Stage)| {
            let mut estimate = self.profile.estimate(&stage.identity.key);
            estimate.most = estimate.most.max(self.least_estimate);
            stage.forecast.stage(estimate, interval, stage.identity.repeatable && self.reach == Reach::Full)
        };
        let views: Vec<policy::Stage> = stages.iter().map(view).collect();
        if stages.iter().any(|(_, stage)| stage.cannot_page_out) {
            room.swap = 0;
        }
        let orders = policy::decide(&views, room);
        let (now, fits) =
            (self.recorder.elapsed(), views.iter().map(|view| view.resident).sum::<u64>() <= room.memory);
        if fits && (stages.is_empty() || orders.contains(&Order::Run)) {
            self.last_progress = self.last_look;
        }

        // Everything stops before anything slow is done.
        for ((_, stage), order) in stages.iter_mut().zip(&orders) {
            stage.set_paused(*order != Order::Run, now);
            if *order == Order::Run
                && stage.forecast.size() > room.memory
                && !std::mem::replace(&mut stage.record.too_large, true)
            {
                tracing::warn!(
                    "{} of {} needs more than the {} that there is for it alone",
                    stage.record.stage,
                    stage.record.file,
                    Size(room.memory)
                );
            }
        }
        let mut evicted = false;
        for ((pid, stage), order) in stages.into_iter().zip(orders) {
            let (what, size) = (
                |stage: &Stage| format!("{} of {}", stage.record.stage, stage.record.file),
                Size(stage.forecast.resident),
            );
            let result = match order {
                Order::Run | Order::Pause => continue,
                Order::PageOut => {
                    stage.page_out(pid).map(|()| format!("moved {size} of {} to swap", what(stage)))
                }
                Order::Redo => stage
                    .redo(pid)
                    .map(|()| format!("took {size} from {}, which will start again", what(stage))),
            };
            match result {
                Ok(done) => tracing::info!("memory is short: {done}"),
                Err(error) => {
                    tracing::warn!("memory is short, and none can be taken from {}: {error:#}", what(stage))
                }
            }
            evicted = true;
        }
        self.tree.read_paused_too |= evicted;
        evicted
    }

    fn set_all_paused(&mut self, paused: bool) {
        let now = self.recorder.elapsed();
        self.tree
            .processes
            .values_mut()
            .filter_map(|process| process.stage.as_mut())
            .for_each(|stage| stage.set_paused(paused, now));
    }

    pub fn pause_all(&mut self) {
        if !matches!(self.reach, Reach::None(_)) {
            // For the stages that have started since the last look.
            self.look();
            self.set_all_paused(true);
            // The shell's `fg` will continue every process of its group.
            self.tree
                .processes
                .values_mut()
                .filter_map(|process| process.stage.as_mut())
                .for_each(|stage| stage.may_be_running = true);
        }
    }

    pub fn let_signals_through(&mut self) {
        self.set_all_paused(false);
        self.hands_off_until = Instant::now() + SIGNAL_GRACE;
    }

    pub fn finish(mut self, build: &Build, succeeded: bool) -> Recorder {
        self.set_all_paused(false);
        for stage in self.tree.processes.into_values().filter_map(|process| process.stage) {
            self.profile.learn(&stage.identity.key, stage.forecast.highest);
            self.recorder.stage_ended(stage.record);
        }
        if let Some(Err(error)) =
            build.profile.as_ref().map(|path| self.profile.save(path, &build.project, succeeded))
        {
            tracing::warn!("cannot save what was learned: {error:#}");
        }
        self.recorder.governed = !matches!(self.reach, Reach::None(_));
        self.recorder
    }
}

impl Stage {
    fn recognise(pid: i32, process: &Watched<Self>, now: f64) -> Option<Self> {
        if !identity::is_stage(&process.name) {
            return None;
        }
        let arguments = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let arguments: Vec<String> = arguments
            .split(|byte| *byte == 0)
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect();
        let (identity, handle) = (identity::identify(&process.name, &arguments), Handle::open(pid).ok()?);
        // Still readable, so the handle is to the process that was seen in our tree.
        process.read_resident()?;
        let record = StageRecord {
            file: identity.file.clone(),
            stage: process.name.clone(),
            start: now,
            ..StageRecord::default()
        };
        Some(Self {
            identity,
            handle,
            forecast: Forecast::new(),
            record,
            cannot_page_out: false,
            may_be_running: false,
        })
    }

    fn set_paused(&mut self, paused: bool, now: f64) {
        let was_paused = self.handle.is_paused();
        if !paused {
            self.handle.resume();
        } else if !was_paused || std::mem::take(&mut self.may_be_running) {
            let _ = self.handle.pause();
        }
        if self.handle.is_paused() != was_paused {
            self.record.note_pause(paused, now);
        }
    }

    fn page_out(&mut self, pid: i32) -> Result<()> {
        self.cannot_page_out = true;
        let process = Process::new(pid)?;
        let private = process
            .maps()?
            .into_iter()
            .filter(|map| map.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE));
        // One call takes less than 2 GiB.
        let pieces = |(start, end): (u64, u64)| {
            (start..end).step_by(1 << 30).map(move |from| from..end.min(from + (1 << 30)))
        };
        let ranges: Vec<_> = private.flat_map(|map| pieces(map.address)).collect();
        if ranges.iter().try_for_each(|range| sys::page_out(self.handle.pidfd(), range)).is_err() {
            inject::page_out(pid, &ranges)?;
        }
        let left = process.status()?.rssanon.unwrap_or(0) * crate::units::KIB;
        ensure!(left <= self.forecast.resident / 2, "the kernel would not swap it out");
        self.cannot_page_out = false;
        self.record.paged_out += 1;
        Ok(())
    }

    fn redo(&mut self, pid: i32) -> Result<()> {
        inject::restart(pid).inspect_err(|_| self.identity.repeatable = false)?;
        self.forecast.restart();
        self.record.redone += 1;
        Ok(())
    }
}
