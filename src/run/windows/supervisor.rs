//! Keeps the engine looking at the build for as long as any of the build is left.

use crate::{
    govern::{Engine, os::windows::JobWatch},
    host::job::Job,
    report::Recorder,
    run::command::BuildObserver,
};
use anyhow::Result;
use std::{
    process::{Child, ExitStatus},
    thread,
    time::{Duration, Instant},
};

/// GitHub's runner waits 7.5 s after Ctrl-C before it insists.
const GRACE: Duration = Duration::from_secs(5);
/// Between one stage and the next, a compile is out of sight for less than this.
const LONGEST_HANDOVER: Duration = Duration::from_secs(1);
/// Each tick with a new process lists all of the machine's processes. This wait lets a burst of them share one tick.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

pub struct Supervisor<'a> {
    pub job: &'a Job,
    pub engine: Engine<JobWatch<'a>>,
    pub observer: &'a mut dyn BuildObserver,
    pub recorder: Recorder,
}

impl Supervisor<'_> {
    /// Returns the command's status, and whether the build was cancelled.
    pub fn wait_for_build(
        &mut self,
        mut command: Child,
        ends_at: Option<Instant>,
    ) -> Result<(ExitStatus, bool)> {
        let is_overdue = || ends_at.is_some_and(|end| Instant::now() >= end);
        let (mut interrupted_at, mut was_ended) = (None, false);
        let status = loop {
            self.turn();
            if let Some(status) = command.try_wait()? {
                break status;
            }
            let ignores_ctrl_c =
                self.job.is_cancelled() && interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE;
            // Windows has no gentler way to end one tree: a console's events go to all that share it.
            if is_overdue() || ignores_ctrl_c {
                was_ended = true;
                self.job.end_members();
            }
        };
        self.engine.os.note_exit(status.code().unwrap_or(0));
        let mut cancelled = was_ended || self.job.is_cancelled();
        self.tick();
        if status.success() && !cancelled && self.engine.os.is_compiling() {
            tracing::info!(
                "the command has ended, and compiles that it started have not; governing them to their end"
            );
            let mut last_seen = Instant::now();
            while last_seen.elapsed() < LONGEST_HANDOVER && !cancelled {
                self.turn();
                if self.engine.os.is_compiling() {
                    last_seen = Instant::now();
                }
                cancelled = is_overdue() || self.job.is_cancelled();
            }
        }
        // Left alone, the waiting compiles of a failed build would all run at once.
        if cancelled || (!status.success() && self.engine.os.is_compiling()) {
            self.end_what_is_left();
        }
        Ok((status, cancelled))
    }

    fn end_what_is_left(&mut self) {
        // A process that is stuck in a driver cannot be ended, so this loop has a time limit.
        let started = Instant::now();
        while self.job.end_members() > 0 && started.elapsed() < GRACE {
            thread::sleep(SHORTEST_WAIT);
        }
    }

    /// Runs the engine once, and waits until the next tick is due.
    fn turn(&mut self) {
        let interval = self.tick();
        thread::sleep(SHORTEST_WAIT);
        self.job.wait(interval.saturating_sub(SHORTEST_WAIT));
    }

    /// Returns the time until the next tick is due.
    fn tick(&mut self) -> Duration {
        self.engine.update_disk_rooms(self.recorder.disk_rooms());
        let interval = self.engine.step(&mut |event| {
            self.observer.event(&event);
            self.recorder.record(event);
        });
        for call in self.engine.os.nvcc_calls.drain(..) {
            self.observer.nvcc_started(&call);
        }
        Duration::from_secs_f64(interval)
    }
}
