//! `run`: makes the plan, prints it or carries it out, and writes the reports.

use super::support::{assignments, github, output, report_files};
use crate::{
    node::Settings,
    report::Report,
    run::{self, RunOptions, RunPlan},
};
use anyhow::Result;
use std::{path::PathBuf, process::ExitCode};

pub fn main(mut options: RunOptions, config: Settings) -> Result<ExitCode> {
    assignments::take(&mut options.command)?;
    let settings = Settings { env: options.env.clone(), ..Settings::default() }.over(config);
    for path in &options.report {
        report_files::check_writable(path)?;
    }
    let plan = RunPlan::new(&options, &settings)?;
    if options.dry_run {
        for line in plan.lines()? {
            output::line(&line)?;
        }
        output::line("dry run: no check stops the build; nothing was run")?;
        return Ok(ExitCode::SUCCESS);
    }
    let outcome = run::execute_with_retries(plan, &options, &settings).inspect_err(|_| {
        // An earlier run's report must not pass for this one's.
        for path in options.report.iter().filter(|path| path.is_file()) {
            let _ = std::fs::write(path, "");
        }
    })?;
    write_reports(&outcome.report, &options.report);
    Ok(outcome.exit())
}

/// The build's own status is what counts, whatever becomes of the reports.
fn write_reports(report: &Report, paths: &[PathBuf]) {
    for path in paths {
        if let Err(error) = report_files::write(path, |format| report.text(format)) {
            tracing::warn!("{error:#}");
        }
    }
    if let Err(error) = github::add_summary(&report.markdown()) {
        tracing::warn!("{error:#}");
    }
}
