//! `run`: picks the variables, hands off to the build, and writes its reports.

use super::support::{assignments, github, output, report_files};
use crate::{
    cache::Shard,
    failure::usage,
    govern::history::profile,
    host::{self, caller},
    node::{
        EnvSettings, Settings,
        variables::{self, Picked, Use},
    },
    report::{Cause, Progress, Report},
    run::{self, Build, Caching, End, Plan, deadline, reach},
    sizing::{self, ArchPolicy},
    text::{join, secrets},
    units::{Age, GIB, Size},
};
use anyhow::Result;
use clap::Args;
use std::{ffi::OsString, path::PathBuf, process::ExitCode};

const DEFAULT_CACHE_SIZE: u64 = 10 * GIB;
/// EX_TEMPFAIL of sysexits.h: try again later.
const UNFINISHED: u8 = 75;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub env: EnvSettings,
    /// Use the safe fixed job count, and pause nothing
    #[arg(long)]
    pub no_govern: bool,
    /// Lower the build's CPU and I/O priority
    #[arg(long)]
    pub nice: bool,
    /// Show how far the build is, and when it will end
    #[arg(long, value_name = "STYLE", default_value = "auto")]
    pub progress: Progress,
    /// Keep what is learned about each file in FILE [default: ~/.cache/buildprep/profile.json]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Keep each kernel's object in DIR, and never compile it again
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// Past this size, delete the objects that were used longest ago [default: 10G]
    #[arg(long, value_name = "SIZE")]
    pub cache_size: Option<Size>,
    /// End within this time, as in 5h30m, with all finished work in the cache. Exits 75 if work is left
    #[arg(long, value_name = "TIME")]
    pub deadline: Option<Age>,
    /// What the deadline counts from: now, job (the CI job's start), or a time [default: now]
    #[arg(long, value_name = "START", requires = "deadline")]
    pub deadline_from: Option<deadline::Start>,
    /// Compile only this share into the cache, as in 2/4 for the second of four
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Print the variables, the checks and the plan, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Run the whole command up to N more times if it runs out of memory
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retry_on_oom: u8,
    /// Write a report: a page for FILE.html, Markdown for FILE.md, else JSON. May be repeated
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// Add a label to the report. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// Add the size of this Docker image, after the build, to the report
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// The build, after --. It may begin with NAME=VALUE words, as in a shell
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("write it like framework=vllm")?;
    Ok((key.trim().into(), value.into()))
}

pub fn main(mut args: RunArgs, config: Settings) -> Result<ExitCode> {
    assignments::take(&mut args.command)?;
    let settings = Settings { env: args.env.clone(), ..Settings::default() }.over(config);
    let caching = caching(&args, &settings)?;
    args.report.iter().try_for_each(|path| report_files::check_writable(path))?;
    args.profile.iter().chain(&settings.run.profile).take(1).try_for_each(|path| profile::check(path))?;
    if cfg!(windows) && args.image.is_some() {
        usage!("--image works only on Linux; leave it out");
    }
    if args.dry_run {
        return dry_run(&args, settings, caching).map(|()| ExitCode::SUCCESS);
    }
    let (mut retries, mut least_compile_memory) = (args.retry_on_oom, 0);
    let (end, mut report) = loop {
        let (end, report) = attempt(&args, settings.clone(), caching.clone(), least_compile_memory)?;
        tracing::info!("{}", report.headline());
        for line in report.cache.iter().flat_map(|cache| cache.in_words()) {
            tracing::info!("{line}");
        }
        for advice in &report.advice {
            tracing::info!("{advice}");
        }
        let Some(diagnosis) = &report.diagnosis else { break (end, report) };
        // Print no diagnosis for a build that a signal ended for no known cause: whoever sent the signal knows why.
        if diagnosis.cause != Cause::Other || report.exit_code.is_some() {
            tracing::error!("{}", diagnosis.message);
        }
        if diagnosis.cause != Cause::OutOfMemory || retries == 0 {
            break (end, report);
        }
        retries -= 1;
        // The heaviest stage was cut short, so it needs more than it reached.
        let reached = report.heaviest_files.first().map_or(0, |heavy| heavy.peak_bytes);
        least_compile_memory = least_compile_memory.max(reached + reached / 4);
        tracing::info!("running the build again, with what was learned");
    };

    report.labels = args.label.into_iter().collect();
    report.image_size_bytes = args.image.as_deref().and_then(|name| {
        image_size(name).inspect_err(|error| tracing::warn!("cannot tell the size of {name}: {error:#}")).ok()
    });
    report.image = args.image;
    // The build's own status is what counts, whatever becomes of the reports.
    let written = args.report.iter().map(|path| report_files::write(path, |format| report.text(format)));
    let written = written.chain([github::add_summary(&report.markdown())]);
    for error in written.filter_map(Result::err) {
        tracing::warn!("{error:#}");
    }
    Ok(match end {
        End::Like(status) => run::exit_like(status),
        End::ShareDone => ExitCode::SUCCESS,
        End::WrongTargets => ExitCode::FAILURE,
        End::Unfinished => ExitCode::from(UNFINISHED),
    })
}

fn caching(args: &RunArgs, settings: &Settings) -> Result<Option<Caching>> {
    let Some(folder) = args.cache.as_ref().or(settings.run.cache.as_ref()) else {
        let given = [
            ("--deadline", args.deadline.is_some()),
            ("--shard", args.shard.is_some()),
            ("--cache-size", args.cache_size.is_some()),
        ];
        return match given.iter().find(|(_, is_given)| *is_given) {
            Some((option, _)) => usage!("{option} needs a cache to keep the compiles in; add --cache DIR"),
            None => Ok(None),
        };
    };
    if folder.to_string_lossy().contains("://") {
        usage!("the cache is a folder, not a URL; name a folder, and let the CI system save and restore it");
    }
    // A config file and a CI input have no shell to expand the tilde.
    let in_home = folder.strip_prefix("~").ok().and_then(|rest| Some(caller::home()?.join(rest)));
    let start = args.deadline_from.unwrap_or(deadline::Start::Now);
    Ok(Some(Caching {
        folder: std::path::absolute(in_home.as_ref().unwrap_or(folder))?,
        size: args.cache_size.or(settings.run.cache_size).map_or(DEFAULT_CACHE_SIZE, |size| size.0),
        shard: args.shard,
        ends_at: args.deadline.map(|limit| deadline::end(start, limit.0)).transpose()?,
        has_named_profile: args.profile.is_some() || settings.run.profile.is_some(),
    }))
}

/// Looks at the machine afresh, since memory, swap and the governors on it can change between attempts.
fn prepare(
    args: &RunArgs,
    settings: &mut Settings,
    caching: &mut Option<Caching>,
) -> Result<(Plan, Picked, Option<u64>)> {
    let caps = [settings.env.memory.map(|size| size.0), sizing::memory_cap()?, host::slurm::memory()];
    let memory_cap = caps.into_iter().flatten().min();
    settings.env.memory =
        memory_cap.map(|cap| anyhow::Ok(Size(cap.min(host::memory()?.usable())))).transpose()?;
    let plan = Plan::make(&args.command, !args.no_govern);
    let mut picked = variables::pick(
        settings,
        Use::Run { command: &args.command, caches: caching.is_some() },
        plan.reason_for_fixed_count.is_none(),
    )?;
    if args.env.arch_policy == Some(ArchPolicy::Force) && picked.intent.trim.is_none() {
        usage!("--arch-policy force needs a list of GPUs to enforce; add one, as in --arch 8.0,9.0");
    }
    reach::settle(&plan, &options_for_the_wrapper(args), &mut picked.intent, caching)?;
    Ok((plan, picked, memory_cap))
}

/// The options that were given, of those that do nothing unless the wrapper reaches nvcc.
fn options_for_the_wrapper(args: &RunArgs) -> Vec<&'static str> {
    let options = [
        ("--cache", args.cache.is_some()),
        ("--shard", args.shard.is_some()),
        ("--deadline", args.deadline.is_some()),
        ("--arch-policy force", args.env.arch_policy == Some(ArchPolicy::Force)),
    ];
    options.into_iter().filter(|(_, is_given)| *is_given).map(|(option, _)| option).collect()
}

fn attempt(
    args: &RunArgs,
    mut settings: Settings,
    mut caching: Option<Caching>,
    least_compile_memory: u64,
) -> Result<(End, Report)> {
    settings.env.least_job_memory = Some(least_compile_memory);
    let (plan, picked, memory_cap) = prepare(args, &mut settings, &mut caching)?;
    let shown = variables::shown(&picked.variables);
    tracing::info!(
        "building {} in {}: {}",
        if picked.project == "unknown" { "an unknown project" } else { &picked.project },
        Size(picked.memory),
        join(shown.iter().map(|(name, value)| format!("{name}={value}")), " ")
    );
    picked.intent.in_words().inspect(|line| tracing::info!("{line}"));
    if let Some(reason) = &plan.reason_for_fixed_count {
        tracing::info!("using the safe fixed job count: {reason}");
    }
    let default_profile = lasting_folder().map(|folder| folder.join("profile.json"));
    let build = Build {
        command: args.command.clone(),
        variables: picked.variables,
        shown_variables: shown,
        project: picked.recipe,
        compile_memory: picked.compile_memory,
        memory_cap,
        cpus: settings.env.cpus.map(|cpus| cpus.get().into()),
        profile: args.profile.clone().or(settings.run.profile).or(default_profile),
        nice: args.nice || settings.run.nice,
        progress: args.progress,
        cache: None,
        ends_at: None,
    };
    let (end, mut report) = run::attempt(build, &plan, &picked.intent, caching.as_ref(), lasting_folder())?;
    report.project = picked.project;
    Ok((end, report))
}

fn dry_run(args: &RunArgs, mut settings: Settings, mut caching: Option<Caching>) -> Result<()> {
    let (plan, picked, _) = prepare(args, &mut settings, &mut caching)?;
    let words = secrets::blank_command(&args.command);
    let mut lines = vec![
        format!("would run: {}", shlex::try_join(words.iter().map(|word| &**word))?),
        format!("project: {}", picked.project),
    ];
    lines.extend(variables::shown(&picked.variables).iter().map(|(name, value)| format!("{name}={value}")));
    lines.push(match &plan.reason_for_fixed_count {
        Some(reason) => format!("would use the safe fixed job count: {reason}"),
        None => format!("would govern the compilers inside {}", Size(picked.memory)),
    });
    lines.extend(picked.intent.in_words());
    if let Some(Caching { folder, size, shard, ends_at, .. }) = &caching {
        lines.push(format!("would keep up to {} of objects in {}", Size(*size), folder.display()));
        lines.extend(shard.map(|shard| format!("would compile only shard {shard}")));
        lines.extend(ends_at.map(|end| format!("would stop at {}", humantime::format_rfc3339_seconds(end))));
    }
    lines.push("dry run: no check stops the build; nothing was run".into());
    lines.iter().try_for_each(|line| output::line(line))
}

/// Where the default profile, the wrapper's scripts and the records of trimmed objects are kept.
fn lasting_folder() -> Option<PathBuf> {
    // Under `sudo -E` the home is the caller's, where root should leave nothing.
    let for_another_user = host::is_root() && caller::var("SUDO_UID").is_some_and(|uid| uid != "0");
    let cache = caller::path("XDG_CACHE_HOME").or_else(|| Some(caller::home()?.join(".cache")));
    cache.filter(|_| !for_another_user).map(|cache| cache.join("buildprep"))
}

#[cfg(target_os = "linux")]
use crate::docker::image_size;

#[cfg(windows)]
fn image_size(_: &str) -> Result<u64> {
    anyhow::bail!("--image works only on Linux")
}
