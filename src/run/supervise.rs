//! Starts the build, and keeps the governor ticking for as long as any of the build is left.

use super::{
    command::Launch,
    follower::Follower,
    os::{
        self,
        ending::{Ending, GRACE},
    },
    plan::RunPlan,
};
use crate::{
    govern::{Driver, events::Event, history::History, model::compile::LONGEST_HANDOVER_SECS},
    host::log,
    report::{Progress, Recorder},
};
use anyhow::Result;
use std::{
    process::ExitStatus,
    time::{Duration, Instant, SystemTime},
};

/// A build that has ended.
pub struct Supervised {
    pub status: ExitStatus,
    /// A signal or the deadline cut it short.
    pub was_cancelled: bool,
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
    };
    supervisor.run(launch, log)
}

struct Supervisor<'a> {
    driver: Driver<os::Layer>,
    build: os::Build<'a>,
    listeners: Listeners<'a>,
    deadline: Option<Instant>,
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
        if status.success() && !self.build.is_cancelled() && self.driver.os.is_compiling() {
            tracing::info!(
                "the command has ended, and compiles that it started have not; governing them to their end"
            );
            self.wait_for_compiles()?;
        }
        // Left alone, the waiting compiles of a failed build would all run at once.
        if self.build.is_cancelled() || (!status.success() && self.driver.os.is_compiling()) {
            self.end_leftovers()?;
        }
        let was_cancelled = self.build.is_cancelled();
        if !status.success() && !was_cancelled {
            self.driver.disks.investigate_failure();
        }
        let ending = self.build.finish(self.driver, &mut |event| self.listeners.take(event))?;
        self.listeners.recorder.stop_showing_progress();
        Ok(Supervised { status, was_cancelled, ending, recorder: self.listeners.recorder, log })
    }

    fn wait_for_command(&mut self) -> Result<ExitStatus> {
        loop {
            self.tick_and_wait()?;
            if let Some(status) = self.build.status() {
                return Ok(status);
            }
            // A command may ignore being cancelled, and the deadline holds all the same.
            if self.deadline.is_some_and(|deadline| deadline.elapsed() > GRACE) {
                self.build.kill();
            }
        }
    }

    fn wait_for_compiles(&mut self) -> Result<()> {
        let mut last_seen = Instant::now();
        while last_seen.elapsed().as_secs_f64() < LONGEST_HANDOVER_SECS && !self.build.is_cancelled() {
            self.tick_and_wait()?;
            if self.driver.os.is_compiling() {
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
        if !self.build.is_cancelled() && self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.build.cancel(&mut self.driver.os);
        }
        self.build.wait(&mut self.driver.os, interval_secs)?;
        if self.build.is_asked_to_suspend() {
            // ninja's jobs have their own process groups, so Ctrl-Z misses them, and they would keep growing ungoverned.
            self.driver.pause_all(&mut |event| self.listeners.take(event));
            self.listeners.recorder.leave_the_terminal();
            self.build.suspend();
        }
        Ok(())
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
