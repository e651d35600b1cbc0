//! `govern`: the governor for every compiler on this machine, in any container.

use super::support::{
    github,
    invocation::{Global, Invocation, Mode},
    outcome::Outcome,
    output, report_files, sudo,
};
use crate::{
    converge::Convergence,
    daemon::{self, GovernSettings, State},
    node::{Node, Settings, config::Source},
    report::Format,
    units::Size,
};
use anyhow::{Context, Result};
use clap::Subcommand;
use std::{path::PathBuf, process::ExitCode};

const NO_REPORT: &str = "there is no report: the node's governor was not running, or was killed; `buildprep govern start` starts it";

#[derive(Subcommand)]
pub enum Govern {
    /// Start it in the background
    Start {
        #[command(flatten)]
        govern: GovernSettings,
        #[command(flatten)]
        mode: Mode,
    },
    /// Stop it, as soon as no other job or build relies on it
    Stop {
        /// Stop it now, and let every compile go on at once
        #[arg(long)]
        force: bool,
        /// Write its report: a page for FILE.html, Markdown for FILE.md, else JSON. May be repeated
        #[arg(long, value_name = "FILE")]
        report: Vec<PathBuf>,
        #[command(flatten)]
        mode: Mode,
    },
    /// Write its report so far, and leave it running
    Report {
        /// A page for FILE.html, Markdown for FILE.md, else JSON
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        mode: Mode,
    },
    /// List each build: how far it is, its budget, and what runs and waits
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run it in the foreground, as a service does
    Serve {
        #[command(flatten)]
        govern: GovernSettings,
        /// This machine ends with the job, as a GitHub-hosted runner does
        #[arg(long)]
        disposable: bool,
    },
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Supervise { arguments: Vec<std::ffi::OsString> },
}

pub fn main(command: Govern, global: &Global) -> Result<ExitCode> {
    match command {
        Govern::Start { govern, mode } => {
            let govern = GovernSettings { start: Some(true), outlasts_job: Some(true), ..govern };
            let flags = Settings { govern, ..Settings::default() };
            Invocation::new("govern start", flags, mode, global)?.run(Node::add_governor)
        }
        Govern::Stop { force, report, mode } => {
            stop(force, &report, Invocation::new("govern stop", Settings::default(), mode, global)?)
        }
        Govern::Report { files, mode } => {
            report(&files, Invocation::new("govern report", Settings::default(), mode, global)?)
        }
        #[cfg(target_os = "linux")]
        Govern::Supervise { arguments } => daemon::supervise(&arguments).map(|()| ExitCode::SUCCESS),
        Govern::Status { json } => status(json).map(|()| ExitCode::SUCCESS),
        Govern::Serve { govern, disposable } => {
            let flags = Settings { govern, disposable: disposable.then_some(true), ..Settings::default() };
            let config = Source::read(global.config.as_deref())?.parse()?;
            Node::new(flags.over(config))?.serve_as_governor().map(|()| ExitCode::SUCCESS)
        }
    }
}

fn stop(force: bool, reports: &[PathBuf], invocation: Invocation) -> Result<ExitCode> {
    let was_running = State::read().is_some();
    let mut resources = Convergence::default();
    if force {
        invocation.node.add_governors_end(&mut resources);
    } else {
        #[cfg(target_os = "linux")]
        resources.add(daemon::Governor::new(daemon::Goal::Released));
    }
    check_writable(reports, &invocation)?;
    let mut outcome = invocation.carry_out(resources, invocation.begin()?)?;
    invocation.record(&outcome);
    as_the_caller(&invocation, &mut outcome, || hand_over_reports(reports, was_running));
    invocation.print(&outcome)
}

fn report(reports: &[PathBuf], invocation: Invocation) -> Result<ExitCode> {
    #[cfg_attr(windows, allow(unused_mut))]
    let mut resources = Convergence::default();
    #[cfg(target_os = "linux")]
    resources.add(daemon::Governor::new(daemon::Goal::Reported));
    check_writable(reports, &invocation)?;
    let mut outcome = invocation.carry_out(resources, invocation.begin()?)?;
    as_the_caller(&invocation, &mut outcome, || copy_reports(reports));
    invocation.print(&outcome)
}

fn check_writable(reports: &[PathBuf], invocation: &Invocation) -> Result<()> {
    if invocation.is_elevated {
        return Ok(());
    }
    reports.iter().try_for_each(|path| report_files::check_writable(path))
}

/// The reports' paths are the caller's, so root does not write them.
fn as_the_caller(invocation: &Invocation, outcome: &mut Outcome, write: impl FnOnce() -> Result<()>) {
    if !invocation.is_elevated && !invocation.mode.dry_run && outcome.error.is_none() {
        outcome.fail_with(sudo::leave_root().and_then(|()| write()));
    }
}

fn hand_over_reports(reports: &[PathBuf], was_running: bool) -> Result<()> {
    let Some(summary) = daemon::last_report(Format::Markdown)? else {
        if !reports.is_empty() {
            tracing::warn!("{NO_REPORT}");
        }
        return Ok(());
    };
    copy_reports(reports)?;
    if was_running { github::add_summary(&summary) } else { Ok(()) }
}

fn copy_reports(reports: &[PathBuf]) -> Result<()> {
    for path in reports {
        report_files::write(path, |format| daemon::last_report(format)?.context(NO_REPORT))?;
    }
    Ok(())
}

fn status(json: bool) -> Result<()> {
    let state = State::read();
    #[cfg(target_os = "linux")]
    let state = state.map(State::with_real_names);
    if json {
        #[derive(serde::Serialize)]
        struct Status {
            schema: u32,
            running: bool,
            #[serde(flatten)]
            state: State,
        }
        return output::json(&Status {
            schema: 1,
            running: state.is_some(),
            state: state.unwrap_or_default(),
        });
    }
    let Some(state) = state else {
        return output::line("the node's governor is not running; `buildprep govern start` starts it");
    };
    output::line(&format!("the node's governor is {state}"))?;
    state.limits.iter().chain(&state.notes).try_for_each(|note| output::line(&format!("note: {note}")))?;
    if let Some(stop) = &state.pending_stop {
        output::line(&format!("note: {stop}"))?;
    }
    for build in &state.builds {
        output::line(&build.to_string())?;
        let stages = [("runs", &build.running), ("waits", &build.waiting)].into_iter();
        let rows = stages.flat_map(|(verb, stages)| {
            stages.iter().map(move |stage| {
                [
                    format!("  {verb}"),
                    stage.stage.clone(),
                    Size(stage.memory_bytes).to_string(),
                    stage.file.clone(),
                    stage.reason.clone(),
                ]
            })
        });
        output::table(&rows.collect::<Vec<_>>())?;
    }
    Ok(())
}
