//! Runs the same command again through sudo, for the changes alone.
//!
//! The first process stays behind as the user. It hands over the config and a few variables on
//! stdin, takes the outcome back as JSON, and does the printing and exporting itself.

use super::outcome::Outcome;
use crate::{
    host::{caller, command},
    node::config::Source,
};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::{
    io::{IsTerminal, Read, Write},
    process::Stdio,
};

/// All of the caller's environment that root needs. None of it chooses a program to run.
const PASSED: &[&str] = &[
    "PATH",
    "HOME",
    "CI",
    "RUNNER_ENVIRONMENT",
    "GITHUB_WORKSPACE",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "BUILDX_CONFIG",
];

/// Printed first, to tell a sudo that said no from a run that died.
const STARTED: &str = "buildprep-elevated\n";

#[derive(Serialize, Deserialize)]
struct Handover {
    environment: Vec<(String, String)>,
    config: Source,
}

/// Runs this command again as root, and returns its outcome. Returns `None` if sudo is missing or refuses.
pub fn through_sudo(config: &Source) -> Result<Option<Outcome>> {
    let Ok(found) = command::system("sudo") else { return Ok(None) };
    // sudo needs the real environment for its prompt, and cleans it itself.
    let mut sudo = std::process::Command::new(found.get_program());
    if !std::io::stderr().is_terminal() {
        sudo.arg("--non-interactive");
    }
    // Name buildprep by its full path, since sudo's own PATH has no virtual environment in it.
    sudo.arg("--").arg(std::env::current_exe()?).arg("--elevated").args(std::env::args_os().skip(1));
    let mut child = sudo.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run sudo")?;
    let environment = PASSED.iter().filter_map(|name| Some((name.to_string(), caller::var(name)?))).collect();
    let handover = serde_json::to_vec(&Handover { environment, config: config.clone() })?;
    // A failed write is ignored: if sudo refuses, nothing reads the handover.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&handover));
    let output = child.wait_with_output()?;
    let Some((_, outcome)) = str::from_utf8(&output.stdout)?.split_once(STARTED) else { return Ok(None) };
    match serde_json::from_str(outcome) {
        Ok(outcome) => Ok(Some(outcome)),
        Err(_) => {
            bail!("the run as root ended early ({}); run the same command again to finish it", output.status)
        }
    }
}

/// Runs in the process that sudo started: takes on the caller's variables from stdin, and returns the config.
pub fn receive() -> Result<Source> {
    super::output::raw(STARTED)?;
    let handover: Handover = serde_json::from_reader(std::io::stdin().lock().take(16 << 20))
        .context("--elevated is for buildprep's own use")?;
    caller::adopt(
        handover.environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
    );
    Ok(handover.config)
}
