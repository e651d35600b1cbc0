//! Plans and takes the steps of `free`.

use super::{catalogue::Named, scope::Scope, step::Step, targets::Survey, trash};
use crate::{
    converge::{Gain, Ledger, Plan, Privilege, Resource},
    failure::refuse,
    flags::IsOn,
    host::{self, progress},
    tree,
    units::Size,
};
use anyhow::{Result, bail};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

pub struct Free {
    scope: Scope,
    workspace: Option<PathBuf>,
    done: Done,
}

#[derive(Default)]
struct Done {
    /// Whether the cache rules and the sweep have run. Caches keep ageing and a worker keeps deleting, so
    /// each is planned only once.
    caches: bool,
    sweep: bool,
    anything: bool,
    /// Counted file by file. The disk's own figure would include whatever else writes to it meanwhile.
    freed: AtomicU64,
}

impl Free {
    pub fn new(scope: Scope) -> Result<Self> {
        Ok(Self { workspace: scope.settings.workspace_folder()?, scope, done: Done::default() })
    }

    /// Whether deletion is left to the background worker. A `--free` goal overrides `--background`, because
    /// space that is not free yet cannot show that the goal is met.
    fn defers(&self) -> bool {
        self.scope.settings.background.is_on() && self.scope.settings.goal().is_none()
    }

    fn removal(&self, what: String, entries: Vec<PathBuf>, is_group: bool) -> Option<Step> {
        let in_background = self.defers();
        (!entries.is_empty()).then_some(Step::Remove { what, entries, is_group, in_background, bytes: None })
    }

    /// Plans what the user named directly: the workspace, the cache rules and the paths.
    fn plan_named(&self, survey: &mut Survey, plan: &mut Plan<Step>) -> Result<()> {
        let Scope { settings, system, .. } = &self.scope;
        if let Some(workspace) = &self.workspace {
            let folder = system.locate(workspace)?;
            let entries = plan.attempt(survey.inside(&folder)).unwrap_or_default();
            plan.steps.extend(self.removal(format!("all that is in {}", folder.display()), entries, false));
        }
        if !self.done.caches {
            for rule in &settings.caches {
                let folder = system.locate(&rule.path)?;
                let Some(entries) = plan.attempt(survey.inside(&folder)) else { continue };
                let expiry = rule.expiry(tree::file_uses(&entries)?, host::now());
                plan.steps.extend(expiry.map(|expiry| Step::Expire { folder, entries, expiry }));
            }
        }
        for pattern in settings.path_patterns() {
            for path in system.expand(pattern)? {
                let entries = plan.attempt(survey.named(&path)).unwrap_or_default();
                plan.steps.extend(self.removal(path.to_string_lossy().into_owned(), entries, false));
            }
        }
        Ok(())
    }

    fn plan_group(&self, (name, group): Named, survey: &mut Survey, plan: &mut Plan<Step>) {
        let entries = plan.attempt(survey.group(group)).unwrap_or_default();
        plan.steps.extend(self.removal(name.into(), entries, true));
    }

    /// Returns the groups that keep a package, and so must keep their paths.
    #[cfg(target_os = "linux")]
    fn plan_packages<'a>(&self, groups: &[Named<'a>], plan: &mut Plan<Step>) -> Result<Vec<&'a str>> {
        let (removal, held) = self.scope.plan_packages(groups, &mut plan.notes)?;
        let earlier = plan.steps.iter().find_map(|step| match step {
            Step::Uninstall(earlier) => Some(earlier),
            _ => None,
        });
        let removal = removal.without(earlier);
        plan.steps.extend((!removal.is_empty()).then_some(Step::Uninstall(removal)));
        Ok(held)
    }

    #[cfg(windows)]
    fn plan_packages<'a>(&self, _: &[Named<'a>], _: &mut Plan<Step>) -> Result<Vec<&'a str>> {
        if !self.scope.settings.package_patterns().is_empty() {
            refuse!("--package removes dpkg packages, which exist only on Linux; leave it out on Windows");
        }
        Ok(Vec::new())
    }

    fn check_goal_fits(&self) -> Result<()> {
        let (root, Some(goal)) = (&self.scope.system.root, self.scope.settings.free) else { return Ok(()) };
        let total = Size(host::space(root)?.total);
        if goal > total {
            refuse!(
                "cannot get {goal} free on {}: the whole disk holds {total}; lower --free",
                root.display()
            );
        }
        Ok(())
    }

    fn meets_goal(&self, free: u64) -> bool {
        self.scope.settings.goal().is_some_and(|goal| free >= goal)
    }

    /// A path on the disk that the step frees.
    fn place_of<'a>(&'a self, step: &'a Step) -> &'a Path {
        match step {
            Step::Remove { entries, .. } | Step::Expire { entries, .. } => {
                entries[0].parent().unwrap_or(&self.scope.system.root)
            }
            _ => &self.scope.system.root,
        }
    }

    fn free_now(&self) -> Result<u64> {
        Ok(host::space(&self.scope.system.root)?.free)
    }

    fn check_goal(&self, free: u64) -> Result<()> {
        let Some(goal) = self.scope.settings.goal().filter(|goal| free < *goal) else { return Ok(()) };
        let disposable = if self.scope.permissions.remove_default_groups {
            ""
        } else {
            ", or pass --disposable if this machine ends with the job"
        };
        bail!(
            "cannot get {} free on {}: that leaves {}, which is {} short; add groups from `buildprep free --list` with --remove{disposable}",
            Size(goal),
            self.scope.system.root.display(),
            Size(free),
            Size(goal - free)
        )
    }
}

impl Resource for Free {
    type Step = Step;
    const NAME: &'static str = "free";

    fn privilege(&self) -> Privilege {
        if self.scope.system.is_foreign { Privilege::Unneeded } else { Privilege::Preferred }
    }

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        let scope = &self.scope;
        let mut plan = Plan::default();
        let mut groups = plan.attempt(scope.groups()).unwrap_or_default();
        let mut survey = Survey::new(&scope.system, scope.kept_paths()?)?;
        plan.attempt(self.check_goal_fits());
        let has_goal = scope.settings.free.is_some();
        let free = self.free_now()?;
        if self.meets_goal(free) {
            groups.clear();
            plan.notes.push(format!("{} is free, which meets the goal", Size(free)));
        } else if scope.names_nothing() {
            let why = scope.why_not_disposable();
            plan.notes.push(format!("{why}, so nothing goes unless named; see `buildprep free --list`"));
        }

        let sweeping_suffices =
            self.done.sweep || self.meets_goal(free) || (!has_goal && trash::is_being_swept(&scope.system));
        let leftovers = !sweeping_suffices && trash::exists(&scope.system)?;
        if leftovers && !self.defers() {
            plan.steps.push(Step::Sweep);
        }
        self.plan_named(&mut survey, &mut plan)?;
        let (packaged, plain): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|(_, group)| !group.packages.is_empty());
        // One call of dpkg is quicker, but the named packages may meet the goal and so save the groups.
        if has_goal {
            let named = self.plan_packages(&[], &mut plan);
            plan.attempt(named);
        }
        for group in plain {
            self.plan_group(group, &mut survey, &mut plan);
        }
        // A group's packages go before its paths, which their removal scripts may need.
        let held = self.plan_packages(&packaged, &mut plan);
        if let Some(held) = plan.attempt(held) {
            for group in packaged.into_iter().filter(|(name, _)| !held.contains(name)) {
                self.plan_group(group, &mut survey, &mut plan);
            }
        }
        if self.defers() && (leftovers || plan.steps.iter().any(|step| matches!(step, Step::Remove { .. }))) {
            plan.steps.push(Step::StartWorker);
        }

        plan.notes.extend(survey.notes);
        plan.notes.extend(scope.unmatched(self.done.anything)?);
        let mut said = HashSet::new();
        plan.notes.retain(|note| said.insert(note.clone()));
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        self.done.anything = true;
        let disk = host::disk_of(self.place_of(step))?;
        let counted = |work: &dyn Fn(&_) -> Result<()>| {
            progress::show(&step.to_string(), progress::Unit::Entries, work)
        };
        let freed = &self.done.freed;
        let result = match step {
            Step::Sweep => trash::sweep(&self.scope.system, freed),
            Step::StartWorker => trash::start_worker(&self.scope.system),
            Step::Remove { entries, in_background, .. } => {
                // An earlier step may have removed some of the entries, or the folders that they were in.
                let left: Vec<_> =
                    entries.iter().filter(|entry| entry.symlink_metadata().is_ok()).cloned().collect();
                let left = if *in_background { trash::move_aside(&self.scope.system, left)? } else { left };
                if left.is_empty() {
                    return Ok(());
                }
                counted(&|done| tree::remove(&left, done, freed))
            }
            Step::Expire { entries, expiry, .. } => {
                counted(&|done| tree::remove_unused(entries, expiry.cutoff, done, freed))
            }
            #[cfg(target_os = "linux")]
            Step::Uninstall(removal) => {
                self.scope.uninstall(removal).map(|bytes| _ = freed.fetch_add(bytes, Relaxed))
            }
        };
        self.done.sweep |= matches!(step, Step::Sweep | Step::StartWorker);
        self.done.caches |= matches!(step, Step::Expire { .. });
        if !matches!(step, Step::StartWorker) {
            tree::settle(&disk);
        }
        result
    }

    fn freed(&self) -> u64 {
        self.done.freed.load(Relaxed)
    }

    fn skips(&self, step: &Step) -> Result<bool> {
        Ok(step.serves_only_the_goal() && self.meets_goal(self.free_now()?))
    }

    fn verify(&self) -> Result<()> {
        self.check_goal(self.free_now()?)
    }

    fn forecast(&self, plan: &mut Plan<Step>) -> Result<Vec<Gain>> {
        let root_disk = host::disk_of(&self.scope.system.root)?;
        let mut gains = Vec::new();
        let mut free = root_disk.free_bytes;
        let mut counted = Vec::<PathBuf>::new();
        for mut step in std::mem::take(&mut plan.steps) {
            if step.serves_only_the_goal() && self.meets_goal(free) {
                continue;
            }
            let disk = host::disk_of(self.place_of(&step))?.mount;
            let bytes = match &mut step {
                Step::Sweep => trash::bytes(&self.scope.system),
                Step::StartWorker => 0,
                Step::Remove { entries, bytes, .. } => {
                    let fresh: Vec<_> = entries
                        .iter()
                        .filter(|entry| !counted.iter().any(|gone| entry.starts_with(gone)))
                        .cloned()
                        .collect();
                    let inner: Vec<_> = counted
                        .iter()
                        .filter(|gone| fresh.iter().any(|entry| gone.starts_with(entry)))
                        .cloned()
                        .collect();
                    *bytes = Some(tree::measure(&fresh)?.bytes.saturating_sub(tree::measure(&inner)?.bytes));
                    counted.extend(fresh);
                    bytes.unwrap_or(0)
                }
                Step::Expire { expiry, .. } => expiry.bytes,
                #[cfg(target_os = "linux")]
                Step::Uninstall(removal) => removal.bytes(),
            };
            free += if disk == root_disk.mount { bytes } else { 0 };
            gains.push(Gain { disk, bytes });
            plan.steps.push(step);
        }
        // After a refusal, the shortfall would say nothing new.
        if plan.obstacles.is_empty() {
            plan.attempt(self.check_goal(free));
        }
        Ok(gains)
    }
}
