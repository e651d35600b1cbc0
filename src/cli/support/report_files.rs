//! The files that `--report` names.

use crate::{failure::usage, host::files, report::Format};
use anyhow::{Context, Result};
use std::{fs::File, io::Write, path::Path};

/// Fails if the report could not be written, so that the user learns it now and not after a build of hours.
pub fn check_writable(report: &Path) -> Result<()> {
    let folder = files::nearest_existing(report.parent().unwrap_or(report));
    if report.is_dir() || (!report.exists() && tempfile::tempfile_in(folder).is_err()) {
        usage!(
            "cannot write a report to {}; name a file in a folder that this user can write",
            report.display()
        );
    }
    if !is_a_stream(report) && !is_report_or_nothing(report)? {
        usage!(
            "cannot write a report to {}: something other than a buildprep report is there; move it away, or name another file",
            report.display()
        );
    }
    Ok(())
}

/// `/dev/stdout` may lead to a log file, which is added to and never replaced.
fn is_a_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc")
        || path.parent() == Some(Path::new("/dev"))
        || path.metadata().is_ok_and(|about| !about.is_file())
}

fn is_report_or_nothing(path: &Path) -> Result<bool> {
    let start = files::read_start(path, 4096)?.unwrap_or_default();
    Ok(start.trim_ascii().is_empty() || Format::begins(&String::from_utf8_lossy(&start)))
}

/// The file's name chooses the format.
pub fn write(path: &Path, render: impl Fn(Format) -> Result<String>) -> Result<()> {
    let text = render(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => Format::Html,
        Some("md" | "markdown") => Format::Markdown,
        _ => Format::Json,
    })?;
    // The build itself may have written a file of that name.
    check_writable(path)?;
    // Written in place, so that /dev/stdout and pipes work as well.
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let is_a_stream = is_a_stream(path);
    folder
        .and_then(|()| {
            File::options().create(true).write(true).append(is_a_stream).truncate(!is_a_stream).open(path)
        })
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
