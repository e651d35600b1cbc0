//! The files that `--report` names.

use crate::{failure::usage, host::files, report::Format};
use anyhow::{Context, Result};
use std::path::Path;

/// Fails if the report could not be written, so that the user learns it now and not after a build of hours.
pub fn check_writable(report: &Path) -> Result<()> {
    let folder = files::nearest_existing(report.parent().unwrap_or(report));
    if report.is_dir() || (!report.exists() && tempfile::tempfile_in(folder).is_err()) {
        usage!(
            "cannot write a report to {}; name a file in a folder that this user can write",
            report.display()
        );
    }
    Ok(())
}

/// The file's name chooses the format.
pub fn write(path: &Path, render: impl Fn(Format) -> Result<String>) -> Result<()> {
    let text = render(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => Format::Html,
        Some("md" | "markdown") => Format::Markdown,
        _ => Format::Json,
    })?;
    // Written in place, so that /dev/stdout and pipes work as well.
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
