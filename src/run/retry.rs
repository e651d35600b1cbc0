//! Runs the build, and runs it again for as long as `--retry-on-oom` allows.

use super::{execute::execute, options::RunOptions, outcome::RunOutcome, plan::RunPlan};
use crate::{
    node::Settings,
    report::{Cause, Report},
};
use anyhow::Result;

const MOST_CACHE_REASONS: usize = 3;

pub fn execute_with_retries(
    mut plan: RunPlan,
    options: &RunOptions,
    settings: &Settings,
) -> Result<RunOutcome> {
    let mut retries = options.retry_on_oom;
    loop {
        for line in plan.opening_lines() {
            tracing::info!("{line}");
        }
        let outcome = execute(&plan)?;
        let report = &outcome.report;
        log_closing_lines(report);
        if retries == 0
            || report.diagnosis.as_ref().is_none_or(|diagnosis| diagnosis.cause != Cause::OutOfMemory)
        {
            return Ok(outcome);
        }
        retries -= 1;
        tracing::info!("running the build again, with what was learned");
        let reached_bytes = report.heaviest_files.first().map_or(0, |heavy| heavy.peak_bytes);
        plan = plan.after_running_out(options, settings, reached_bytes)?;
    }
}

fn log_closing_lines(report: &Report) {
    tracing::info!("{}", report.headline());
    for line in report
        .cache
        .iter()
        .flat_map(|cache| cache.in_words(MOST_CACHE_REASONS))
        .chain(report.advice.iter().cloned())
    {
        tracing::info!("{line}");
    }
    // Whoever ended the build by a signal knows why, so then only a known cause is worth printing.
    if let Some(diagnosis) = &report.diagnosis
        && (diagnosis.cause != Cause::Other || report.exit_code.is_some())
    {
        tracing::error!("{}", diagnosis.message);
    }
}
