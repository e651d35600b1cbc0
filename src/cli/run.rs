//! `run`: picks the variables, hands off to the build, and writes its reports.

use super::support::github;
use crate::{
    failure::usage,
    govern::{
        self, Build, Reach,
        report::{Cause, Report},
    },
    host::{self, caller, files},
    node::{EnvSettings, Settings, variables},
    sizing,
    text::join,
    units::Size,
};
use anyhow::{Context, Result};
use clap::Args;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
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
    /// Keep learned peaks in FILE [default: ~/.cache/buildprep/profile.json]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Run the whole command up to N more times if it runs out of memory
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retry_on_oom: u8,
    /// Write a report: a page if FILE ends in .html, else JSON. May be repeated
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
    args.report.iter().try_for_each(|path| check_writable(path))?;
    let mut settings = Settings { env: args.env, ..Settings::default() }.over(config);
    let memory_cap = settings.env.memory.map(|size| size.0).into_iter().chain(sizing::memory_cap()?).min();
    settings.env.memory =
        memory_cap.map(|cap| anyhow::Ok(Size(cap.min(host::memory()?.usable())))).transpose()?;

    let reach =
        if args.no_govern { Reach::None("--no-govern was given".into()) } else { Reach::of(&args.command) };
    let picked = variables::pick(&settings, &args.command, !matches!(reach, Reach::None(_)))?;
    let shown = picked.variables.iter().filter(|(name, _)| !name.starts_with("BUILDPREP_"));
    tracing::info!(
        "building {} in {}: {}",
        picked.project,
        Size(picked.memory),
        join(shown.map(|(name, value)| format!("{name}={value}")), " ")
    );
    match &reach {
        Reach::None(reason) => tracing::info!("using the safe fixed job count: {reason}"),
        #[cfg(target_os = "linux")]
        Reach::PauseOnly => tracing::warn!(
            "ptrace is forbidden here, so no compile can be redone; each is taken to need at least {}",
            Size(picked.compile_memory)
        ),
        #[cfg(target_os = "linux")]
        Reach::Full => {}
    }
    let build = Build {
        command: args.command,
        variables: picked.variables,
        project: picked.project,
        compile_memory: picked.compile_memory,
        memory_cap,
        profile: args.profile.or(settings.run.profile.clone()).or_else(default_profile),
        nice: args.nice || settings.run.nice,
    };

    let mut retries = args.retry_on_oom;
    let (status, mut report) = loop {
        let (status, report) = govern::run(&build, &reach)?;
        tracing::info!("{}", report.headline());
        let Some(diagnosis) = &report.diagnosis else { break (status, report) };
        // Whoever interrupted the build knows why it ended.
        if diagnosis.cause != Cause::Other || status.code().is_some() {
            tracing::error!("{}", diagnosis.message);
        }
        if diagnosis.cause != Cause::OutOfMemory || retries == 0 {
            break (status, report);
        }
        retries -= 1;
        tracing::info!("running the build again, with what was learned");
    };

    report.labels = args.label.into_iter().collect();
    report.image_size_bytes = args.image.as_deref().and_then(|name| {
        image_size(name).inspect_err(|error| tracing::warn!("cannot tell the size of {name}: {error:#}")).ok()
    });
    report.image = args.image;
    // The build's own status is what counts, whatever becomes of the reports.
    let written = args
        .report
        .iter()
        .map(|path| write_report(path, &report))
        .chain([github::add_summary(&report.markdown())]);
    written.filter_map(Result::err).for_each(|error| tracing::warn!("{error:#}"));
    Ok(govern::exit_like(status))
}

fn default_profile() -> Option<PathBuf> {
    // Under `sudo -E` the home is the caller's, where root should leave nothing.
    let for_another_user = host::is_root() && caller::var("SUDO_UID").is_some_and(|uid| uid != "0");
    let cache = caller::path("XDG_CACHE_HOME").or_else(|| Some(caller::home()?.join(".cache")));
    cache.filter(|_| !for_another_user).map(|cache| cache.join("buildprep/profile.json"))
}

/// Found out now, rather than after a build of hours.
fn check_writable(report: &Path) -> Result<()> {
    let folder = files::nearest_existing(report.parent().unwrap_or(report));
    if report.is_dir() || (!report.exists() && tempfile::tempfile_in(folder).is_err()) {
        usage!(
            "cannot write a report to {}; name a file in a folder that this user can write",
            report.display()
        );
    }
    Ok(())
}

fn write_report(path: &Path, report: &Report) -> Result<()> {
    let is_page = path
        .extension()
        .is_some_and(|extension| ["html", "htm"].iter().any(|page| extension.eq_ignore_ascii_case(page)));
    let text = if is_page { report.html() } else { serde_json::to_string_pretty(report)? + "\n" };
    // Written in place, so that /dev/stdout and pipes work as well.
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(target_os = "linux")]
use crate::docker::image_size;

#[cfg(windows)]
fn image_size(_: &str) -> Result<u64> {
    anyhow::bail!("--image works only on Linux")
}
