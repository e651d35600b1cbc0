//! `run`: picks the variables, hands off to the build, and writes its reports.

use super::support::{github, report_files};
use crate::{
    build::{self, Build, Plan},
    host::{self, caller},
    node::{EnvSettings, Settings, variables},
    report::{Cause, Progress, Report},
    sizing,
    text::join,
    units::Size,
};
use anyhow::Result;
use clap::Args;
use std::{
    ffi::OsString,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
};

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
    /// The build, after --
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

pub fn main(args: RunArgs, config: Settings) -> Result<ExitCode> {
    args.report.iter().try_for_each(|path| report_files::check_writable(path))?;
    let settings = Settings { env: args.env.clone(), ..Settings::default() }.over(config);
    let (mut retries, mut least_compile_memory) = (args.retry_on_oom, 0);
    let (status, mut report) = loop {
        let (status, report) = attempt(&args, settings.clone(), least_compile_memory)?;
        tracing::info!("{}", report.headline());
        report.advice.iter().for_each(|advice| tracing::info!("{advice}"));
        let Some(diagnosis) = &report.diagnosis else { break (status, report) };
        // Whoever killed the build knows why it ended.
        if diagnosis.cause != Cause::Other || status.code().is_some() {
            tracing::error!("{}", diagnosis.message);
        }
        if diagnosis.cause != Cause::OutOfMemory || retries == 0 {
            break (status, report);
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
    written.filter_map(Result::err).for_each(|error| tracing::warn!("{error:#}"));
    Ok(build::exit_like(status))
}

/// Each attempt looks at the machine afresh, since memory, swap and the governors on it can change.
fn attempt(
    args: &RunArgs,
    mut settings: Settings,
    least_compile_memory: u64,
) -> Result<(ExitStatus, Report)> {
    let memory_cap = settings.env.memory.map(|size| size.0).into_iter().chain(sizing::memory_cap()?).min();
    settings.env.memory =
        memory_cap.map(|cap| anyhow::Ok(Size(cap.min(host::memory()?.usable())))).transpose()?;
    settings.env.least_job_memory = Some(least_compile_memory);
    let plan = Plan::make(&args.command, !args.no_govern);
    let picked = variables::pick(&settings, &args.command, plan.reason_for_fixed_count.is_none())?;
    let shown = variables::shown(&picked.variables);
    tracing::info!(
        "building {} in {}: {}",
        picked.project,
        Size(picked.memory),
        join(shown.iter().map(|(name, value)| format!("{name}={value}")), " ")
    );
    if let Some(reason) = &plan.reason_for_fixed_count {
        tracing::info!("using the safe fixed job count: {reason}");
    }
    let build = Build {
        command: args.command.clone(),
        variables: picked.variables,
        shown_variables: shown,
        project: picked.project,
        compile_memory: picked.compile_memory,
        memory_cap,
        cpus: settings.env.cpus.map(|cpus| cpus.get().into()),
        profile: args.profile.clone().or(settings.run.profile).or_else(default_profile),
        nice: args.nice || settings.run.nice,
        progress: args.progress,
        cache: None,
        ends_at: None,
    };
    build::run(&build, &plan, &mut Nobody)
}

struct Nobody;

impl build::Onlooker for Nobody {
    fn event(&mut self, _: &crate::govern::events::Event) {}
    fn nvcc_started(&mut self, _: &[OsString]) {}
}

fn default_profile() -> Option<PathBuf> {
    // Under `sudo -E` the home is the caller's, where root should leave nothing.
    let for_another_user = host::is_root() && caller::var("SUDO_UID").is_some_and(|uid| uid != "0");
    let cache = caller::path("XDG_CACHE_HOME").or_else(|| Some(caller::home()?.join(".cache")));
    cache.filter(|_| !for_another_user).map(|cache| cache.join("buildprep/profile.json"))
}

#[cfg(target_os = "linux")]
use crate::docker::image_size;

#[cfg(windows)]
fn image_size(_: &str) -> Result<u64> {
    anyhow::bail!("--image works only on Linux")
}
