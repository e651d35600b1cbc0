//! Settings and a command become a `RunPlan`. Nothing changes a plan once it is made, and `--dry-run` prints it.

use super::{
    caching::{Caching, lasting_folder},
    governance::Governance,
    intent::Intent,
    options::RunOptions,
    profiles::{self, ProfilePlan},
    reach,
};
use crate::{
    compiler::JobCount,
    failure::{refuse, usage},
    govern::history::profile_file,
    host::{self, files, secrets},
    node::{
        Settings,
        variables::{self, Pairs, Use},
    },
    report::{Progress, Subject},
    sizing::{self, ArchPolicy},
    text::{self, join},
    units::Size,
};
use anyhow::Result;
use std::{ffi::OsString, path::PathBuf, time::SystemTime};

pub struct RunPlan {
    pub(super) command: Vec<OsString>,
    pub(super) variables: Pairs,
    /// The variables among those that the hook raises.
    pub(super) job_counts: Vec<JobCount>,
    /// The projects that were recognised, in words.
    pub(super) project: Option<String>,
    pub(super) intent: Intent,
    pub(super) governance: Governance,
    /// The memory that the job count was picked for.
    pub(super) memory_bytes: u64,
    /// The lowest of the limits that the user and the scheduler gave.
    pub(super) memory_cap_bytes: Option<u64>,
    /// What a compile is taken to need until more is known.
    pub(super) compile_memory_bytes: u64,
    pub(super) cpus: Option<u32>,
    pub(super) caching: Option<Caching>,
    pub(super) profile: ProfilePlan,
    /// Where the default profile, the hook and the records of trimmed objects are kept.
    pub(super) lasting_folder: Option<PathBuf>,
    pub(super) nice: bool,
    pub(super) progress: Progress,
    pub(super) labels: Pairs,
    pub(super) image: Option<String>,
}

impl RunPlan {
    pub fn new(options: &RunOptions, settings: &Settings) -> Result<Self> {
        if cfg!(windows) && options.image.is_some() {
            usage!("--image works only on Linux; leave it out");
        }
        Self::with(options, settings, options.caching(settings)?, 0)
    }

    /// The plan for another attempt, after a compile was cut short at that size. It has the same deadline, and looks
    /// at the machine afresh, since memory, swap and the governors on it can change.
    pub(super) fn after_running_out(
        &self,
        options: &RunOptions,
        settings: &Settings,
        reached_bytes: u64,
    ) -> Result<Self> {
        let needed_bytes = self.compile_memory_bytes.max(reached_bytes + reached_bytes / 4);
        Self::with(options, settings, self.caching.clone(), needed_bytes)
    }

    fn with(
        options: &RunOptions,
        settings: &Settings,
        caching: Option<Caching>,
        least_compile_bytes: u64,
    ) -> Result<Self> {
        let named_profile = options.profile.clone().or(settings.run.profile.clone());
        if let Some(path) = &named_profile {
            profile_file::check(path)?;
        }
        let caps = [settings.env.memory.map(|size| size.0), sizing::memory_cap()?, host::slurm::memory()];
        let memory_cap_bytes = caps.into_iter().flatten().min();
        let governance = Governance::decide(&options.command, !options.no_govern, memory_cap_bytes);
        let user = Use::Run {
            command: &options.command,
            caches: caching.is_some(),
            memory_cap_bytes,
            least_compile_bytes,
            is_governed: governance.reason_for_fixed_count.is_none(),
        };
        let picked = variables::pick(settings, user)?;
        let intent = Intent::of(&picked, settings);
        if options.env.arch_policy == Some(ArchPolicy::Force) && intent.trim.is_none() {
            usage!("--arch-policy force needs a list of GPUs to enforce; add one, as in --arch 8.0,9.0");
        }
        let (intent, caching) = reach::limit(governance.client, &options.for_the_wrapper(), intent, caching)?;
        let lasting_folder = lasting_folder();
        let (recipe, build) = (&picked.recognised.projects[0], &picked.facts.build);
        let stated_name = build.stated_name();
        if let Some(Caching { folder, .. }) = &caching
            && !files::nearest_existing(&std::path::absolute(folder)?).is_dir()
        {
            refuse!("cannot use {} as the cache: a file is in the way; name a folder", folder.display());
        }
        Ok(Self {
            command: options.command.clone(),
            variables: picked.variables(),
            job_counts: picked.sizing.variables.iter().filter_map(job_count_in).collect(),
            project: picked.recognised.label(),
            intent,
            governance,
            memory_bytes: picked.facts.memory,
            memory_cap_bytes,
            compile_memory_bytes: picked.sizing.compile_memory,
            cpus: settings.env.cpus.map(|cpus| cpus.get().into()),
            caching,
            profile: ProfilePlan {
                is_named: named_profile.is_some(),
                file: named_profile.or(lasting_folder.as_ref().map(|folder| folder.join("profile.json"))),
                project: profiles::name_of(
                    recipe,
                    &stated_name.clone().unwrap_or_else(|| build.folder_name()),
                ),
                project_in_cache: profiles::name_of(recipe, &stated_name.unwrap_or_default()),
            },
            lasting_folder,
            nice: options.nice.unwrap_or(settings.run.nice),
            progress: options.progress,
            labels: options.label.clone(),
            image: options.image.clone(),
        })
    }

    pub(super) fn ends_at(&self) -> Option<SystemTime> {
        self.caching.as_ref()?.ends_at
    }

    pub(super) fn shard(&self) -> Option<crate::cache::Shard> {
        self.caching.as_ref()?.shard
    }

    pub(super) fn may_leave_compiles_out(&self) -> bool {
        self.caching.as_ref().is_some_and(|caching| caching.shard.is_some() || caching.ends_at.is_some())
    }

    /// What a remote store knows this build by. Those of one matrix differ in their lists or toolkits.
    pub(super) fn name_in_remote(&self) -> String {
        format!(
            "{} {:?} {}",
            self.profile.project_in_cache.own,
            self.intent.list_tag(),
            join(self.intent.toolkit_archs(), " ")
        )
    }

    pub(super) fn subject(&self) -> Subject {
        Subject {
            is_the_node: false,
            command: secrets::blank_command(&self.command),
            project: self.project.clone().unwrap_or("unknown".into()),
            variables: variables::shown(&self.variables).into_iter().collect(),
            labels: self.labels.iter().cloned().collect(),
            image: self.image.clone(),
        }
    }

    fn assignments(&self) -> impl Iterator<Item = String> {
        variables::shown(&self.variables).into_iter().map(|(name, value)| format!("{name}={value}"))
    }

    fn raise_in_words(&self) -> Option<String> {
        let count = self.job_counts.first()?;
        Some(format!(
            "builders that the governor holds get {} in place of {}",
            text::count(count.raised, "job"),
            count.safe
        ))
    }

    /// What the log says before the build starts.
    pub(super) fn opening_lines(&self) -> Vec<String> {
        let project = self.project.as_deref().unwrap_or("an unknown project");
        let mut lines = vec![format!(
            "building {project} in {}: {}",
            Size(self.memory_bytes),
            join(self.assignments(), " ")
        )];
        lines.extend(self.raise_in_words());
        lines.extend(self.intent.in_words());
        if let Some(reason) = &self.governance.reason_for_fixed_count {
            lines.push(format!("using the safe fixed job count: {reason}"));
        }
        lines
    }

    /// What `--dry-run` prints.
    pub fn lines(&self) -> Result<Vec<String>> {
        let Subject { command, project, .. } = self.subject();
        let mut lines = vec![
            format!("would run: {}", shlex::try_join(command.iter().map(String::as_str))?),
            format!("project: {project}"),
        ];
        lines.extend(self.assignments());
        lines.push(match &self.governance.reason_for_fixed_count {
            Some(reason) => format!("would use the safe fixed job count: {reason}"),
            None => format!("would govern the compilers inside {}", Size(self.memory_bytes)),
        });
        lines.extend(self.raise_in_words());
        lines.extend(self.intent.in_words());
        lines.extend(self.caching.iter().flat_map(Caching::in_words));
        Ok(lines)
    }
}

fn job_count_in(variable: &sizing::Variable) -> Option<JobCount> {
    Some(JobCount {
        variable: variable.name.clone(),
        safe: variable.value.parse().ok()?,
        raised: variable.raised?,
    })
}
