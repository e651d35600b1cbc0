//! The one mechanism behind every change: observe, plan, apply, and observe again.
//!
//! A dry run prints the plan. Recovery from a kill is a rerun. Undo is the same loop over
//! resources that aim at what the ledger recorded.

mod ledger;
mod lock;

pub use ledger::Ledger;
pub use lock::Lock;

use crate::{failure::Failure, text::join, units::Size};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

#[derive(Debug)]
pub struct Plan<S> {
    pub steps: Vec<S>,
    /// What the user should know about things that are left alone.
    pub notes: Vec<String>,
}

impl<S> Default for Plan<S> {
    fn default() -> Self {
        Self { steps: Vec::new(), notes: Vec::new() }
    }
}

impl<S> Plan<S> {
    pub fn of(steps: impl IntoIterator<Item = S>) -> Self {
        Self { steps: steps.into_iter().collect(), notes: Vec::new() }
    }

    pub fn nothing(reason: impl Into<String>) -> Self {
        Self { steps: Vec::new(), notes: vec![reason.into()] }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Unneeded,
    /// Worth trying as the caller where sudo is not to be had.
    Preferred,
    Required,
}

/// Something on the host that can be brought to a wanted state.
pub trait Resource {
    /// Each must be atomic, or leave a leftover that the next `plan` recognises.
    type Step: Display;
    const NAME: &'static str;

    /// Observes the host and lists what is left to do, changing nothing. Without privilege it
    /// must fail on what it cannot see rather than call it done.
    fn plan(&self, ledger: &Ledger) -> Result<Plan<Self::Step>>;

    /// Records in the ledger whatever undoing the step will need, and then takes it.
    fn apply(&mut self, step: &Self::Step, ledger: &mut Ledger) -> Result<()>;

    fn privilege(&self) -> Privilege {
        Privilege::Required
    }

    /// For a goal that may be reached before the steps run out; the rest are then skipped.
    fn goal_reached(&self) -> Result<bool> {
        Ok(false)
    }

    /// Fails if a stated goal is missed although no step is left.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// The bytes that its steps have freed so far.
    fn freed(&self) -> u64 {
        0
    }

    /// For a dry run: trims the plan to what would really be done, and says what that would free.
    fn forecast(&self, _plan: &mut Plan<Self::Step>) -> Result<Vec<Gain>> {
        Ok(Vec::new())
    }
}

/// Bytes that a dry run expects to free on the disk mounted at `disk`.
pub struct Gain {
    pub disk: PathBuf,
    pub bytes: u64,
}

/// What was done to one resource or, in a dry run, would be.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub resource: String,
    pub steps: Vec<String>,
    pub notes: Vec<String>,
}

/// One thing that `undo` would put back, for `status`.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub resource: &'static str,
    pub path: String,
    pub state: String,
}

impl Change {
    pub fn new(resource: &'static str, path: &Path, state: impl Into<String>) -> Self {
        Self { resource, path: path.display().to_string(), state: state.into() }
    }
}

/// A resource with its step type hidden, so that different ones can share a list.
trait Task {
    fn privilege(&self) -> Privilege;
    fn preview(&self, ledger: &Ledger, gains: Option<&mut Vec<Gain>>) -> Result<Report>;
    fn converge(&mut self, ledger: &mut Ledger, report: &mut Report, more_space: MoreSpace) -> Result<()>;
    fn name(&self) -> &'static str;
    fn freed(&self) -> u64;
}

/// Waits until that many more bytes are free on a disk; false if none are on their way.
pub type MoreSpace<'a> = &'a dyn Fn(&Path, u64) -> Result<bool>;

impl<R: Resource> Task for R {
    fn name(&self) -> &'static str {
        R::NAME
    }

    fn freed(&self) -> u64 {
        Resource::freed(self)
    }

    fn privilege(&self) -> Privilege {
        Resource::privilege(self)
    }

    fn preview(&self, ledger: &Ledger, gains: Option<&mut Vec<Gain>>) -> Result<Report> {
        let mut plan = self.plan(ledger)?;
        if let Some(gains) = gains {
            gains.extend(self.forecast(&mut plan)?);
        } else if plan.steps.is_empty() {
            self.verify()?;
        }
        Ok(Report {
            resource: R::NAME.into(),
            steps: plan.steps.iter().map(R::Step::to_string).collect(),
            notes: plan.notes,
        })
    }

    fn converge(&mut self, ledger: &mut Ledger, report: &mut Report, more_space: MoreSpace) -> Result<()> {
        let plan = loop {
            let planned = self.plan(ledger);
            match planned.as_ref().err().and_then(shortage) {
                Some((disk, missing)) if more_space(disk, missing)? => {}
                _ => break planned?,
            }
        };
        report.notes = plan.notes;
        for step in &plan.steps {
            if self.goal_reached()? {
                break;
            }
            tracing::info!("{step}");
            checkpoint();
            if let Err(error) = self.apply(step, ledger) {
                // A failed step may have changed something, so it is never a clean refusal.
                bail!("cannot {step}: {error:#}");
            }
            report.steps.push(step.to_string());
        }
        if !plan.steps.is_empty() {
            checkpoint();
            let left = self.plan(ledger)?;
            if !left.steps.is_empty() {
                bail!("{} did not take effect; still to do: {}", R::NAME, join(&left.steps, "; "));
            }
            let news: Vec<_> = left.notes.into_iter().filter(|note| !report.notes.contains(note)).collect();
            report.notes.extend(news);
        }
        self.verify()
    }
}

fn shortage(error: &anyhow::Error) -> Option<(&Path, u64)> {
    match error.downcast_ref() {
        Some(Failure::Shortage { disk, missing, .. }) => Some((disk, *missing)),
        _ => None,
    }
}

/// The tasks of one command, in order, and what became of them.
#[derive(Default)]
pub struct Run {
    tasks: Vec<Box<dyn Task>>,
    pub reports: Vec<Report>,
}

impl Run {
    pub fn add(&mut self, resource: impl Resource + 'static) {
        self.tasks.push(Box::new(resource));
    }

    pub fn privilege(&self) -> Privilege {
        self.tasks.iter().map(|task| task.privilege()).max().unwrap_or(Privilege::Unneeded)
    }

    pub fn freed(&self) -> u64 {
        self.tasks.iter().map(|task| task.freed()).sum()
    }

    pub fn changed(&self) -> bool {
        self.reports.iter().any(|report| !report.steps.is_empty())
    }

    /// Whether there is work to do. If there is none, the reports say why.
    pub fn has_work(&mut self, ledger: &Ledger) -> Result<bool> {
        let reports: Vec<Report> =
            self.tasks.iter().map(|task| task.preview(ledger, None)).collect::<Result<_>>()?;
        let has_work = reports.iter().any(|report| !report.steps.is_empty());
        if !has_work {
            self.reports = reports;
        }
        Ok(has_work)
    }

    /// Returns the bytes that the steps should free.
    pub fn dry_run(&mut self, ledger: &Ledger) -> Result<u64> {
        let mut gains = Vec::new();
        for task in &self.tasks {
            let report = task.preview(ledger, Some(&mut gains)).or_else(|error| {
                let freed =
                    |disk| gains.iter().filter(|gain| gain.disk == disk).map(|gain| gain.bytes).sum::<u64>();
                match shortage(&error) {
                    Some((disk, missing)) if freed(disk) >= missing => Ok(Report {
                        resource: task.name().into(),
                        steps: vec![format!("go ahead, with {} of the space freed above", Size(missing))],
                        notes: Vec::new(),
                    }),
                    _ => Err(error),
                }
            });
            self.reports.push(report?);
        }
        Ok(gains.iter().map(|gain| gain.bytes).sum())
    }

    /// Stops at the first failure. A later task's refusal is found before anything changes,
    /// unless it is for lack of space, which the earlier ones may free.
    pub fn apply(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
        for task in self.tasks.iter().skip(1) {
            if let Err(error) = task.preview(ledger, None)
                && crate::failure::is_final(&error)
            {
                return Err(error);
            }
        }
        (0..self.tasks.len()).try_for_each(|index| self.converge(index, ledger, more_space))
    }

    /// Carries on past failures, and reports them all.
    pub fn apply_each(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
        let mut errors: Vec<_> = (0..self.tasks.len())
            .filter_map(|index| self.converge(index, ledger, more_space).err())
            .collect();
        if errors.len() > 1 {
            bail!("{}", join(errors.iter().map(|error| format!("{error:#}")), "\n"));
        }
        errors.pop().map_or(Ok(()), Err)
    }

    fn converge(&mut self, index: usize, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
        let task = &mut self.tasks[index];
        let mut report = Report { resource: task.name().into(), ..Report::default() };
        let result = task.converge(ledger, &mut report, more_space);
        self.reports.push(report);
        result
    }
}

/// A place where a kill must be survivable. With `BUILDPREP_KILL_AT=N` the process dies at the
/// Nth that it passes, which lets the tests try every one on the binary that ships.
pub fn checkpoint() {
    static PASSED: AtomicU32 = AtomicU32::new(0);
    let number = PASSED.fetch_add(1, Relaxed) + 1;
    if std::env::var("BUILDPREP_KILL_AT").is_ok_and(|at| at.parse() == Ok(number)) {
        #[cfg(target_os = "linux")]
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
        std::process::abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::failure::refuse;

    /// Counts down, unless it is stuck or refuses.
    struct Counter {
        left: u32,
        stuck: bool,
        refuses: bool,
    }

    impl Resource for Counter {
        type Step = u32;
        const NAME: &'static str = "counter";

        fn plan(&self, _: &Ledger) -> Result<Plan<u32>> {
            if self.refuses {
                refuse!("no");
            }
            Ok(Plan::of(0..self.left))
        }

        fn apply(&mut self, _: &u32, _: &mut Ledger) -> Result<()> {
            self.left -= u32::from(!self.stuck);
            Ok(())
        }
    }

    fn apply(counters: impl IntoIterator<Item = Counter>) -> (Run, Result<()>) {
        let mut run = Run::default();
        counters.into_iter().for_each(|counter| run.add(counter));
        let result = run.apply(&mut Ledger::default(), &|_, _| Ok(false));
        (run, result)
    }

    #[test]
    fn a_step_that_changes_nothing_is_a_failure() {
        let (_, result) = apply([Counter { left: 1, stuck: true, refuses: false }]);
        assert!(result.unwrap_err().to_string().contains("did not take effect"));
    }

    /// maximize-build-space 39: the swap was gone before the bad input was noticed.
    #[test]
    fn a_later_refusal_comes_before_any_change() {
        let (run, result) = apply([false, true].map(|refuses| Counter { left: 2, stuck: false, refuses }));
        assert!(result.is_err() && !run.changed());
    }
}
