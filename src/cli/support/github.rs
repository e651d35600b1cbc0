//! The files through which a step talks to GitHub Actions. Call these only as the calling user.

use super::formats::Format;
use crate::host::caller;
use anyhow::{Context, Result};
use std::{fs::File, io::Write};

pub fn export(variables: &[(String, String)]) -> Result<()> {
    append("GITHUB_ENV", &Format::Github.write(variables)?)
}

pub fn set_outputs(outputs: &[(String, String)]) -> Result<()> {
    append("GITHUB_OUTPUT", &Format::Github.write(outputs)?)
}

pub fn add_path(folder: &std::path::Path) -> Result<()> {
    if caller::path("GITHUB_PATH").is_none() {
        tracing::info!(
            "put {} first on the later steps' PATH, and end the job with `buildprep docker release`",
            folder.display()
        );
    }
    append("GITHUB_PATH", &format!("{}\n", folder.display()))
}

pub fn add_summary(markdown: &str) -> Result<()> {
    append("GITHUB_STEP_SUMMARY", &format!("\n{markdown}\n"))
}

/// Does nothing outside GitHub Actions.
fn append(variable: &str, text: &str) -> Result<()> {
    let Some(path) = caller::path(variable).filter(|_| !text.is_empty()) else { return Ok(()) };
    let written = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write to {variable}, {}", path.display()))
}
