//! Man pages and completions, made from the definition of the command line.

use super::support::output;
use anyhow::{Context, Result};
use clap::Command;
use std::path::Path;

pub fn completions(mut definition: Command, shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition, "buildprep", &mut script);
    output::raw(&String::from_utf8_lossy(&script))
}

pub fn man_pages(definition: Command, folder: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(definition, folder));
    written.with_context(|| format!("cannot write man pages to {}", folder.display()))
}
