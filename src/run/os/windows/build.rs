//! The running build.

use super::powers::GOVERNOR_VARIABLE;
use crate::{
    govern::{
        Driver,
        events::Event,
        os::{Activity, windows::JobWatch},
    },
    host::{self, job::Job},
    report::Evidence,
    run::{
        command::Launch,
        os::ending::{Ending, GRACE},
        plan::RunPlan,
    },
};
use anyhow::{Context, Result};
use std::{
    os::windows::process::CommandExt,
    path::PathBuf,
    process::{Child, ExitCode, ExitStatus},
    rc::Rc,
    thread,
    time::{Duration, Instant},
};
use windows_sys::Win32::System::Threading::BELOW_NORMAL_PRIORITY_CLASS;

/// Each tick with a new process lists all of the machine's processes. This wait lets a burst of them share one tick.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

pub struct Build<'a> {
    plan: &'a RunPlan,
    job: Rc<Job>,
    command: Option<Child>,
    status: Option<ExitStatus>,
    interrupted_at: Option<Instant>,
    was_ended: bool,
    half_written: Vec<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn prepare(plan: &'a RunPlan, _: super::way_in::WayIn) -> Result<(Self, JobWatch)> {
        let job = Rc::new(Job::enter().context("cannot put the build in a job object")?);
        let layer = JobWatch::new(job.clone(), plan.memory_cap_bytes, plan.cpus)?;
        Ok((
            Self {
                plan,
                job,
                command: None,
                status: None,
                interrupted_at: None,
                was_ended: false,
                half_written: Vec::new(),
            },
            layer,
        ))
    }

    pub fn spawn(&mut self, launch: &Launch) -> Result<()> {
        self.command = Some(launch.spawn(|command| {
            command.creation_flags(if self.plan.nice { BELOW_NORMAL_PRIORITY_CLASS } else { 0 });
            if self.plan.governance.powers.governs {
                command.env(GOVERNOR_VARIABLE, std::process::id().to_string());
            }
        })?);
        Ok(())
    }

    /// Returns the seconds until the next tick is due.
    pub fn tick(&mut self, driver: &mut Driver<JobWatch>, emit: &mut impl FnMut(Event)) -> f64 {
        driver.tick(emit)
    }

    /// Waits for up to that long, and takes note of what happened meanwhile.
    pub fn wait(&mut self, layer: &mut JobWatch, seconds: f64) -> Result<()> {
        thread::sleep(SHORTEST_WAIT);
        self.job.wait(Duration::from_secs_f64(seconds).saturating_sub(SHORTEST_WAIT));
        if let Some(command) = &mut self.command {
            self.status = command.try_wait()?;
        }
        if let Some(code) = self.status.and_then(|status| status.code()) {
            layer.note_exit(code);
        }
        // Ctrl-C has reached the command too, which may ignore it.
        if self.job.is_cancelled() && self.interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
            self.kill();
        }
        Ok(())
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    pub fn is_cancelled(&self) -> bool {
        self.was_ended || self.job.is_cancelled()
    }

    /// Only stages are told apart here, so a build is at work for as long as it has one.
    pub fn activity(&self, layer: &JobWatch, _: &[i32]) -> Activity {
        Activity { cpu_secs: 0.0, leaves: usize::MAX, is_any_at_work: layer.is_compiling() }
    }

    /// Windows has no gentler way to end one tree: a console's events go to all that share it.
    pub fn interrupt(&mut self, layer: &mut JobWatch, _to_terminate: &[i32]) {
        self.half_written = layer.outputs();
        self.kill();
    }

    pub fn kill(&mut self) {
        self.was_ended = true;
        self.job.end_members();
    }

    /// Returns whether any process was left.
    pub fn end_leftovers(&mut self, _: &mut JobWatch, _: Duration) -> bool {
        self.job.end_members() > 0
    }

    /// Windows has no job control.
    pub fn is_asked_to_suspend(&self) -> bool {
        false
    }

    pub fn suspend(&mut self) {}

    pub fn finish(&mut self, mut driver: Driver<JobWatch>, emit: &mut impl FnMut(Event)) -> Result<Ending> {
        driver.finish(emit);
        for file in &self.half_written {
            let _ = std::fs::remove_file(file);
        }
        let evidence = Evidence {
            ran_out_of_memory: driver.os.has_run_out,
            swap_bytes: host::swap_on_disk_bytes().unwrap_or(0),
            ..Evidence::default()
        };
        // The stages go on before the job is released, so that none is left suspended.
        let history = driver.release();
        if !self.is_cancelled() {
            self.job.release()?;
        }
        let cpu_secs = self.job.cpu_seconds();
        Ok(Ending {
            signal: None,
            cpu_secs,
            evidence,
            has_escaped: false,
            histories: vec![history],
            notes: Vec::new(),
        })
    }
}

/// An exit code has 32 bits here, which `ExitCode` cannot hold.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
