//! `docker release`: ends the claim that `maximize` has on a job's containers.

use super::support::{output, report_files};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct ReleaseArgs {
    /// Write the report on those containers' compiles, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub fn main(args: &ReleaseArgs) -> Result<()> {
    args.report.as_deref().map(report_files::check_writable).transpose()?;
    #[cfg(target_os = "linux")]
    if let Some((log, report)) = crate::containers::job::end()? {
        output::raw(&log)?;
        if let Some(path) = &args.report {
            fs_err::write(path, fs_err::read(report)?)?;
        }
        return Ok(());
    }
    output::line("nothing to do")
}
