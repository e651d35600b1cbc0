//! Starts the build, and keeps the governor ticking for as long as any of the build is left.

use super::{
    command::Launch,
    follower::Follower,
    os::{
        self,
        ending::{Ending, GRACE},
    },
    plan::RunPlan,
    stall::StallWatch,
};
use crate::{
    coordinator::{Coordinator, Left, Queue, Stop},
    govern::{Driver, events::Event, history::History, model::compile::LONGEST_HANDOVER_SECS},
    host::log,
    report::{Progress, Recorder},
};
use anyhow::Result;
use std::{
    process::ExitStatus,
    time::{Duration, Instant, SystemTime},
};

/// Time alone can let a waiting compile start, so the queue is looked at this often.
const QUEUE_INTERVAL_SECS: f64 = 0.15;

/// A build that has ended.
pub struct Supervised {
    pub status: ExitStatus,
    /// A signal cut it short, or `stop` did.
    pub was_cancelled: bool,
    /// Why buildprep itself stopped it, and what it had left then.
    pub stop: Option<(Stop, Left)>,
    pub ending: Ending,
    pub recorder: Recorder,
    /// The report is written before a log that nobody reads is waited for.
    pub log: log::NonBlocking,
}

pub fn supervise(
    plan: &RunPlan,
    launch: &Launch,
    way_in: os::WayIn,
    history: History,
    follower: &mut Follower,
) -> Result<Supervised> {
    let (build, layer) = os::Build::prepare(plan, way_in)?;
    let log = log::NonBlocking::start();
    let powers = &plan.governance.powers;
    // An outer `run` shows the progress of both.
    let recorder = Recorder::for_a_run(if powers.is_inner_run { Progress::None } else { plan.progress });
    let cache = plan.caching.as_ref().map(|caching| caching.folder.as_path());
    let time_left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
    let supervisor = Supervisor {
        driver: Driver::start(layer, history, powers.governs, launch.folders(cache)),
        build,
        listeners: Listeners { recorder, follower },
        deadline: plan.ends_at().map(|end| Instant::now() + time_left(end)),
        stall_watch: StallWatch::default(),
        stop: None,
    };
    supervisor.run(launch, log)
}

struct Supervisor<'a> {
    driver: Driver<os::Layer>,
    build: os::Build<'a>,
    listeners: Listeners<'a>,
    deadline: Option<Instant>,
    stall_watch: StallWatch,
    stop: Option<(Stop, Left, Instant)>,
}

struct Listeners<'a> {
    recorder: Recorder,
    follower: &'a mut Follower,
}

impl Listeners<'_> {
    fn take(&mut self, event: Event) {
        self.follower.event(&event);
        self.recorder.record(event);
    }
}

impl Supervisor<'_> {
    fn run(mut self, launch: &Launch, log: log::NonBlocking) -> Result<Supervised> {
        self.build.spawn(launch)?;
        let status = self.wait_for_command()?;
        self.tick();
        if status.success() && !self.build.is_cancelled() && self.is_compiling() {
            tracing::info!(
                "the command has ended, and compiles that it started have not; governing them to their end"
            );
            self.wait_for_compiles()?;
        }
        // Left alone, the waiting compiles of a failed build would all run at once.
        if self.build.is_cancelled() || (!status.success() && self.is_compiling()) {
            self.with_queue(Queue::stop);
            self.end_leftovers()?;
        }
        let was_cancelled = self.build.is_cancelled();
        if status.success() && !was_cancelled {
            self.with_queue(Queue::note_whole_build);
        }
        if !status.success() && !was_cancelled {
            self.driver.disks.investigate_failure();
        }
        let ending = self.build.finish(self.driver, &mut |event| self.listeners.take(event))?;
        self.listeners.recorder.stop_showing_progress();
        let stop = self.stop.map(|(why, left, _)| (why, left));
        Ok(Supervised { status, was_cancelled, stop, ending, recorder: self.listeners.recorder, log })
    }

    fn is_compiling(&self) -> bool {
        self.driver.os.is_compiling() || self.with_queue(|queue| !queue.is_empty()).unwrap_or(false)
    }

    fn wait_for_command(&mut self) -> Result<ExitStatus> {
        loop {
            self.tick_and_wait()?;
            if let Some(status) = self.build.status() {
                return Ok(status);
            }
            // A command may ignore being interrupted or cancelled, and the deadline holds all the same.
            let stopped_at = self.stop.as_ref().map(|(.., at)| *at).or(self.deadline);
            if stopped_at.is_some_and(|at| at.elapsed() > GRACE) {
                self.build.kill();
            }
        }
    }

    fn wait_for_compiles(&mut self) -> Result<()> {
        let mut last_seen = Instant::now();
        while last_seen.elapsed().as_secs_f64() < LONGEST_HANDOVER_SECS && !self.build.is_cancelled() {
            self.tick_and_wait()?;
            if self.is_compiling() {
                last_seen = Instant::now();
            }
        }
        Ok(())
    }

    fn end_leftovers(&mut self) -> Result<()> {
        let started = Instant::now();
        // A process that is stuck in a driver outlives even a kill, so this loop has a time limit.
        while started.elapsed() < GRACE + Duration::from_secs(1)
            && self.build.end_leftovers(&mut self.driver.os, started.elapsed())
        {
            self.tick_and_wait()?;
        }
        Ok(())
    }

    fn tick_and_wait(&mut self) -> Result<()> {
        let interval_secs = self.tick();
        if let Some(why) = self.reason_to_stop() {
            self.stop(why);
        }
        let has_a_queue = self.with_queue(|queue| queue.waiting() > 0).unwrap_or(false);
        self.build.wait(
            &mut self.driver.os,
            if has_a_queue { interval_secs.min(QUEUE_INTERVAL_SECS) } else { interval_secs },
        )?;
        if self.build.is_cancelled() {
            self.driver.note_that_the_build_stops();
            self.stop_admitting();
        }
        if self.build.is_asked_to_suspend() {
            // ninja's jobs have their own process groups, so Ctrl-Z misses them, and they would keep growing ungoverned.
            self.driver.pause_all(&mut |event| self.listeners.take(event));
            self.listeners.recorder.leave_the_terminal();
            self.build.suspend();
        }
        Ok(())
    }

    fn stop_admitting(&self) {
        if let Some(coordinator) = self.coordinator() {
            coordinator.stop();
        }
    }

    fn coordinator(&self) -> Option<&Coordinator> {
        self.listeners.follower.coordinator.as_ref()
    }

    fn with_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.coordinator().map(Coordinator::turns).map(|turns| turns.change(change))
    }

    fn reason_to_stop(&mut self) -> Option<Stop> {
        if self.build.is_cancelled() {
            return None;
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Some(
                self.with_queue(|queue| queue.failure()).flatten().map_or(Stop::NoTime, Stop::Failed),
            );
        }
        let Some(waiting) = self.with_queue(|queue| queue.is_stalled().then(|| queue.waiting())).flatten()
        else {
            self.stall_watch.reset();
            return None;
        };
        let in_containers = self.coordinator().map(Coordinator::container_peers).unwrap_or_default();
        let has_stalled =
            self.stall_watch.has_stalled(self.build.activity(&self.driver.os, &in_containers), waiting);
        has_stalled.then(|| self.with_queue(Queue::resolve_stall)).flatten().flatten()
    }

    fn stop(&mut self, why: Stop) {
        let left = self.with_queue(|queue| {
            queue.stop();
            queue.left()
        });
        tracing::info!(
            "interrupting the build, since {}",
            match why {
                Stop::NoTime => "no more fits before the deadline",
                Stop::ShareDone => "this shard's files are stored",
                Stop::Failed(_) => "a compile has failed",
            }
        );
        self.driver.note_that_the_build_stops();
        self.stop_admitting();
        let callers = self.with_queue(|queue| queue.callers_that_await_an_answer()).unwrap_or_default();
        self.build.interrupt(&mut self.driver.os, &callers);
        self.stop = Some((why, left.unwrap_or_default(), Instant::now()));
    }

    /// Returns the seconds until the next tick is due.
    fn tick(&mut self) -> f64 {
        let interval_secs = self.build.tick(&mut self.driver, &mut |event| self.listeners.take(event));
        for call in self.driver.os.nvcc_calls.drain(..) {
            self.listeners.follower.nvcc_started(&call);
        }
        interval_secs
    }
}
