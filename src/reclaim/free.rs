//! Plans and takes the steps of `free`.

#[cfg(target_os = "linux")]
use super::packages;
use super::{expiry, scope::Scope, targets::Survey, trash};
use crate::{
    converge::{Gain, Ledger, Plan, Privilege, Resource},
    failure::refuse,
    flags::IsOn,
    host::{self, progress},
    text::{count, join},
    tree,
    units::Size,
};
use anyhow::{Result, bail};
use std::{
    fmt,
    path::{Path, PathBuf},
};

pub struct Free {
    scope: Scope,
    workspace: Option<PathBuf>,
    done: Done,
}

#[derive(Default)]
struct Done {
    /// Caches keep ageing and a worker keeps deleting, so these two are planned only once.
    caches: bool,
    sweep: bool,
    anything: bool,
    freed: u64,
}

pub enum Step {
    /// Deletes what an earlier run moved aside.
    Sweep,
    StartWorker,
    Remove {
        what: String,
        entries: Vec<PathBuf>,
        in_background: bool,
        bytes: Option<u64>,
    },
    Expire {
        folder: PathBuf,
        entries: Vec<PathBuf>,
        expiry: expiry::Expiry,
    },
    #[cfg(target_os = "linux")]
    Uninstall(packages::Removal),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sweep => write!(f, "finish an earlier background deletion"),
            Self::StartWorker => write!(f, "start the background worker"),
            Self::Remove { what, entries, in_background, bytes } => {
                write!(f, "remove {what}")?;
                match entries.as_slice() {
                    [only] if only.to_string_lossy() == *what => {}
                    few if few.len() <= 4 || bytes.is_some() => {
                        write!(f, " ({})", join(few.iter().map(|path| path.display()), ", "))?
                    }
                    many => write!(f, " ({} and {} more)", many[0].display(), many.len() - 1)?,
                }
                bytes.map_or(Ok(()), |bytes| write!(f, ", {}", Size(bytes)))?;
                f.write_str(if *in_background { ", in the background" } else { "" })
            }
            Self::Expire { folder, expiry, .. } => {
                write!(
                    f,
                    "remove {} from {}, {}",
                    count(expiry.files, "stale file"),
                    folder.display(),
                    Size(expiry.bytes)
                )
            }
            #[cfg(target_os = "linux")]
            Self::Uninstall(removal) => removal.fmt(f),
        }
    }
}

impl Free {
    pub fn new(scope: Scope) -> Result<Self> {
        Ok(Self { workspace: scope.settings.workspace_folder()?, scope, done: Done::default() })
    }

    /// Space that is only on its way cannot show that a goal is met, so a goal wins.
    fn defers(&self) -> bool {
        self.scope.settings.background.is_on() && self.scope.settings.goal().is_none()
    }

    fn removal(&self, what: String, entries: Vec<PathBuf>) -> Option<Step> {
        (!entries.is_empty()).then_some(Step::Remove {
            what,
            entries,
            in_background: self.defers(),
            bytes: None,
        })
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
        let groups = self.scope.groups()?;
        let kept = self.scope.kept_paths()?;
        if let Some(goal) = self.scope.settings.goal() {
            let (space, root) = (host::space(&self.scope.system.root)?, self.scope.system.root.display());
            if goal > space.total {
                refuse!(
                    "cannot get {} free on {root}: the whole disk holds {}; lower --free",
                    Size(goal),
                    Size(space.total)
                );
            }
        }

        let mut steps = Vec::new();
        let sweeping_suffices = self.done.sweep
            || (self.scope.settings.goal().is_none() && trash::is_being_swept(&self.scope.system));
        let leftovers = !sweeping_suffices && trash::exists(&self.scope.system)?;
        if leftovers && !self.defers() {
            steps.push(Step::Sweep);
        }
        let mut survey = Survey::new(&self.scope.system, kept.clone())?;
        if let Some(workspace) = &self.workspace {
            let folder = self.scope.system.locate(workspace)?;
            steps.extend(
                self.removal(format!("all that is in {}", folder.display()), survey.inside(&folder)?),
            );
        }
        for rule in self.scope.settings.caches.iter().filter(|_| !self.done.caches) {
            let folder = self.scope.system.locate(&rule.path)?;
            let entries = survey.inside(&folder)?;
            steps.extend(rule.expiry(tree::file_uses(&entries)?, host::now()).map(|expiry| Step::Expire {
                folder,
                entries,
                expiry,
            }));
        }
        for pattern in self.scope.settings.path_patterns() {
            for path in self.scope.system.expand(pattern)? {
                steps.extend(self.removal(path.to_string_lossy().into_owned(), survey.named(&path)?));
            }
        }
        // A group's packages go before its paths, which their removal scripts may need.
        let (packaged, plain): (Vec<_>, Vec<_>) =
            groups.iter().partition(|(_, group)| !group.packages.is_empty());
        for &(name, group) in plain {
            steps.extend(self.removal(name.into(), survey.group(group)?));
        }
        let (removal, held) = self.scope.plan_packages(&groups, &kept, &mut survey.notes)?;
        #[cfg(target_os = "linux")]
        let removal = removal.map(Step::Uninstall);
        steps.extend(removal);
        for &(name, group) in packaged.into_iter().filter(|(name, _)| !held.contains(name)) {
            steps.extend(self.removal(name.into(), survey.group(group)?));
        }
        if self.defers() && (leftovers || steps.iter().any(|step| matches!(step, Step::Remove { .. }))) {
            steps.push(Step::StartWorker);
        }

        if self.goal_reached()? {
            return Ok(Plan::nothing(format!("{} is free, which meets the goal", Size(self.free_now()?))));
        }
        let asked = !(self.scope.group_names().is_empty()
            && self.scope.settings.path_patterns().is_empty()
            && self.scope.settings.package_patterns().is_empty()
            && self.scope.settings.caches.is_empty());
        if !asked && self.workspace.is_none() {
            survey.notes.push(
                "this machine may outlive the job, so nothing goes unless named; see `buildprep free --list`"
                    .into(),
            );
        }
        survey.notes.extend(self.scope.unmatched(self.done.anything)?);
        survey.notes.dedup();
        Ok(Plan { steps, notes: survey.notes })
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        self.done.anything = true;
        let disk = host::disk_of(self.place_of(step))?;
        let counted = |work: &dyn Fn(&_) -> Result<()>| {
            progress::show(&step.to_string(), progress::Unit::Entries, work)
        };
        let result = match step {
            Step::Sweep => trash::sweep(&self.scope.system),
            Step::StartWorker => trash::start_worker(&self.scope.system),
            Step::Remove { entries, in_background, .. } => {
                // An earlier step may have taken some, or the folders that they were in.
                let left: Vec<_> =
                    entries.iter().filter(|entry| entry.symlink_metadata().is_ok()).cloned().collect();
                let left = if *in_background { trash::move_aside(&self.scope.system, left)? } else { left };
                if left.is_empty() {
                    return Ok(());
                }
                counted(&|done| tree::remove(&left, done))
            }
            Step::Expire { entries, expiry, .. } => {
                counted(&|done| tree::remove_unused(entries, expiry.cutoff, done))
            }
            #[cfg(target_os = "linux")]
            Step::Uninstall(_) => self.scope.uninstall(),
        };
        self.done.sweep |= matches!(step, Step::Sweep | Step::StartWorker);
        self.done.caches |= matches!(step, Step::Expire { .. });
        if !matches!(step, Step::StartWorker) {
            tree::settle(&disk);
            self.done.freed += host::space(self.place_of(step))?.free.saturating_sub(disk.free_bytes);
        }
        result
    }

    fn freed(&self) -> u64 {
        self.done.freed
    }

    fn goal_reached(&self) -> Result<bool> {
        self.scope.settings.goal().map_or(Ok(false), |goal| Ok(self.free_now()? >= goal))
    }

    fn verify(&self) -> Result<()> {
        self.check_goal(self.free_now()?)
    }

    fn forecast(&self, plan: &mut Plan<Step>) -> Result<Vec<Gain>> {
        let root_disk = host::disk_of(&self.scope.system.root)?;
        let (mut gains, mut free, mut counted) = (Vec::new(), root_disk.free_bytes, Vec::<PathBuf>::new());
        for step in &mut plan.steps {
            if self.scope.settings.goal().is_some_and(|goal| free >= goal) {
                break;
            }
            let disk = host::disk_of(self.place_of(step))?.mount;
            let bytes = match step {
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
                Step::Uninstall(removal) => removal.bytes,
            };
            free += if disk == root_disk.mount { bytes } else { 0 };
            gains.push(Gain { disk, bytes });
        }
        plan.steps.truncate(gains.len());
        self.check_goal(free).map(|()| gains)
    }
}

#[cfg(windows)]
impl Scope {
    fn plan_packages<'a>(
        &self,
        _: &[super::catalogue::Named<'a>],
        _: &[PathBuf],
        _: &mut Vec<String>,
    ) -> Result<(Option<Step>, Vec<&'a str>)> {
        if !self.settings.package_patterns().is_empty() {
            refuse!("--package removes dpkg packages, which exist only on Linux; leave it out on Windows");
        }
        Ok((None, Vec::new()))
    }
}
