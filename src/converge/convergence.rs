//! The loop itself, over the resources of one command.

use super::{Gain, Ledger, Privilege, Resource, checkpoint};
use crate::{failure::Failure, text::join, units::Size};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// What was done to one resource or, in a dry run, would be.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResourceOutcome {
    #[serde(rename = "resource")]
    pub name: String,
    pub steps: Vec<String>,
    pub notes: Vec<String>,
}

/// A resource with its step type hidden, so that different ones can share a list.
trait Task {
    fn privilege(&self) -> Privilege;
    fn preview(&self, ledger: &Ledger, gains: Option<&mut Vec<Gain>>) -> Result<ResourceOutcome>;
    fn converge(
        &mut self,
        ledger: &mut Ledger,
        outcome: &mut ResourceOutcome,
        more_space: MoreSpace,
    ) -> Result<()>;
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

    fn preview(&self, ledger: &Ledger, gains: Option<&mut Vec<Gain>>) -> Result<ResourceOutcome> {
        let mut plan = self.plan(ledger)?;
        if let Some(gains) = gains {
            gains.extend(self.forecast(&mut plan)?);
        } else if plan.steps.is_empty() {
            self.verify()?;
        }
        Ok(ResourceOutcome {
            name: R::NAME.into(),
            steps: plan.steps.iter().map(R::Step::to_string).collect(),
            notes: plan.notes,
        })
    }

    fn converge(
        &mut self,
        ledger: &mut Ledger,
        outcome: &mut ResourceOutcome,
        more_space: MoreSpace,
    ) -> Result<()> {
        let plan = loop {
            let planned = self.plan(ledger);
            match planned.as_ref().err().and_then(shortage) {
                Some((disk, missing)) if more_space(disk, missing)? => {}
                _ => break planned?,
            }
        };
        outcome.notes = plan.notes;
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
            outcome.steps.push(step.to_string());
        }
        if !plan.steps.is_empty() {
            checkpoint();
            let left = self.plan(ledger)?;
            if !left.steps.is_empty() {
                bail!("{} did not take effect; still to do: {}", R::NAME, join(&left.steps, "; "));
            }
            let news: Vec<_> = left.notes.into_iter().filter(|note| !outcome.notes.contains(note)).collect();
            outcome.notes.extend(news);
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
pub struct Convergence {
    tasks: Vec<Box<dyn Task>>,
    pub outcomes: Vec<ResourceOutcome>,
    carries_on: bool,
}

impl Convergence {
    /// Makes one resource's failure leave the others to go ahead.
    pub fn carry_on_past_failures(&mut self) {
        self.carries_on = true;
    }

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
        self.outcomes.iter().any(|outcome| !outcome.steps.is_empty())
    }

    /// Whether there is work to do. If there is none, the outcomes say why.
    pub fn has_work(&mut self, ledger: &Ledger) -> Result<bool> {
        let outcomes: Vec<ResourceOutcome> =
            self.tasks.iter().map(|task| task.preview(ledger, None)).collect::<Result<_>>()?;
        let has_work = outcomes.iter().any(|outcome| !outcome.steps.is_empty());
        if !has_work {
            self.outcomes = outcomes;
        }
        Ok(has_work)
    }

    /// Returns the bytes that the steps should free.
    pub fn dry_run(&mut self, ledger: &Ledger) -> Result<u64> {
        let mut gains = Vec::new();
        for task in &self.tasks {
            let outcome = task.preview(ledger, Some(&mut gains)).or_else(|error| {
                let freed =
                    |disk| gains.iter().filter(|gain| gain.disk == disk).map(|gain| gain.bytes).sum::<u64>();
                match shortage(&error) {
                    Some((disk, missing)) if freed(disk) >= missing => Ok(ResourceOutcome {
                        name: task.name().into(),
                        steps: vec![format!("go ahead, with {} of the space freed above", Size(missing))],
                        notes: Vec::new(),
                    }),
                    _ => Err(error),
                }
            });
            self.outcomes.push(outcome?);
        }
        Ok(gains.iter().map(|gain| gain.bytes).sum())
    }

    pub fn apply(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
        if self.carries_on {
            self.apply_each(ledger, more_space)
        } else {
            self.apply_in_turn(ledger, more_space)
        }
    }

    /// Stops at the first failure. A later task's refusal is found before anything changes,
    /// unless it is for lack of space, which the earlier ones may free.
    fn apply_in_turn(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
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
    fn apply_each(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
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
        let mut outcome = ResourceOutcome { name: task.name().into(), ..ResourceOutcome::default() };
        let result = task.converge(ledger, &mut outcome, more_space);
        self.outcomes.push(outcome);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::converge::Plan;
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

    fn apply(counters: impl IntoIterator<Item = Counter>) -> (Convergence, Result<()>) {
        let mut convergence = Convergence::default();
        counters.into_iter().for_each(|counter| convergence.add(counter));
        let result = convergence.apply(&mut Ledger::default(), &|_, _| Ok(false));
        (convergence, result)
    }

    #[test]
    fn a_step_that_changes_nothing_is_a_failure() {
        let (_, result) = apply([Counter { left: 1, stuck: true, refuses: false }]);
        assert!(result.unwrap_err().to_string().contains("did not take effect"));
    }

    /// maximize-build-space 39: the swap was gone before the bad input was noticed.
    #[test]
    fn a_later_refusal_comes_before_any_change() {
        let (convergence, result) =
            apply([false, true].map(|refuses| Counter { left: 2, stuck: false, refuses }));
        assert!(result.is_err() && !convergence.changed());
    }
}
