//! The resources of one command, converged in order.

use super::{
    ledger::Ledger,
    resource::{Privilege, Resource},
    task::{MoreSpace, ResourceOutcome, Task},
};
use crate::failure;
use anyhow::Result;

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
        self.outcomes.iter().any(|outcome| outcome.was_touched)
    }

    /// Whether there is work to do. If there is none, the outcomes say why.
    pub fn has_work(&mut self, ledger: &Ledger) -> Result<bool> {
        let previews: Vec<_> = self.tasks.iter().map(|task| task.preview(ledger)).collect();
        let has_work = previews.iter().flatten().any(|outcome| !outcome.steps.is_empty());
        if !(has_work && self.carries_on) {
            let outcomes = previews.into_iter().collect::<Result<_>>()?;
            if !has_work {
                self.outcomes = outcomes;
            }
        }
        Ok(has_work)
    }

    /// Plans every task. Returns the bytes that the steps should free, and the first refusal.
    pub fn dry_run(&mut self, ledger: &Ledger) -> (u64, Result<()>) {
        let mut gains = Vec::new();
        let mut first = Ok(());
        for task in &self.tasks {
            let (outcome, result) = task.dry_run(ledger, &mut gains);
            self.outcomes.push(outcome);
            first = first.and(result);
        }
        (gains.iter().map(|gain| gain.bytes).sum(), first)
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
            if let Err(error) = task.preview(ledger)
                && failure::is_final(&error)
            {
                return Err(error);
            }
        }
        (0..self.tasks.len()).try_for_each(|index| self.converge(index, ledger, more_space))
    }

    /// Carries on past failures, and reports them all.
    fn apply_each(&mut self, ledger: &mut Ledger, more_space: MoreSpace) -> Result<()> {
        let errors = (0..self.tasks.len()).filter_map(|index| self.converge(index, ledger, more_space).err());
        failure::all_of(errors.collect())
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
    use crate::converge::resource::Plan;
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
        for counter in counters {
            convergence.add(counter);
        }
        let result = convergence.apply(&mut Ledger::default(), &|_, _| Ok(false));
        (convergence, result)
    }

    #[test]
    fn a_step_that_changes_nothing_is_a_failure() {
        let (_, result) = apply([Counter { left: 1, stuck: true, refuses: false }]);
        assert!(result.unwrap_err().to_string().contains("did not take effect"));
    }

    #[test]
    fn a_refusal_leaves_work_to_do_only_where_the_rest_may_go_ahead() {
        let mut convergence = Convergence::default();
        for refuses in [true, false] {
            convergence.add(Counter { left: 1, stuck: false, refuses });
        }
        assert!(convergence.has_work(&Ledger::default()).is_err());
        convergence.carry_on_past_failures();
        assert!(convergence.has_work(&Ledger::default()).unwrap());
    }

    /// In the report below, the swap was gone before the bad input was noticed.
    /// <https://github.com/easimon/maximize-build-space/issues/39>
    #[test]
    fn a_later_refusal_comes_before_any_change() {
        let (convergence, result) =
            apply([false, true].map(|refuses| Counter { left: 2, stuck: false, refuses }));
        assert!(result.is_err() && !convergence.changed());
    }
}
