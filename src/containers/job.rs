//! Holds a claim for the later steps of a CI job: a `run` in the background whose command only waits, and a script
//! named docker for those steps' `PATH`, since they have no hook.

use super::bundle;
use crate::{
    daemon,
    failure::refuse,
    hook::variables,
    host::{self, caller, files, processes, sys},
};
use anyhow::{Context, Result, bail};
use std::{
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    thread,
    time::{Duration, Instant},
};

pub(super) const HOLD_WORD: &str = "__hold";
pub(super) const CLIENT_WORD: &str = "__client";
const POLL: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// The background run's log is locked for as long as it lasts.
const LOG: &str = "log";
const END: &str = "end";
const READY: &str = "ready";
const PROGRAMS: &str = "bin";

fn folder() -> PathBuf {
    let parent = caller::path("RUNNER_TEMP").unwrap_or_else(std::env::temp_dir);
    parent.join(format!("buildprep-job-{}", nix::unistd::geteuid()))
}

/// Starts `run` with these options. Returns the folder to put first on `PATH`.
pub fn start(options: &[OsString]) -> Result<PathBuf> {
    let folder = folder();
    let _ = host::make_private_folder(&folder);
    if !host::is_private_folder(&folder) {
        refuse!("{} is another user's; remove it, or set TMPDIR", folder.display());
    }
    end()?;
    for name in [END, READY] {
        files::remove_if_present(&folder.join(name))?;
    }
    let log = fs_err::File::create(folder.join(LOG))?.into_file();
    log.lock()?;
    let mut run = Command::new(processes::own_program());
    run.args(["run", "--no-check", "--progress=none", "--report"])
        .arg(folder.join("report.json"))
        .args(options);
    run.arg("--").arg(processes::own_program()).arg(HOLD_WORD).arg(&folder);
    // The step that starts it has files of its own, which the runner reads when that step ends.
    run.env_remove("GITHUB_STEP_SUMMARY").env(daemon::jobs::VARIABLE, daemon::jobs::own_in_words());
    sys::detached(run.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log));
    let mut child = run.spawn().context("cannot start `buildprep run` for the later steps")?;
    while !folder.join(READY).exists() {
        if child.try_wait()?.is_some() {
            bail!(
                "cannot reach the later steps' containers: {}",
                fs::read_to_string(folder.join(LOG))?.trim().replace("buildprep: error: ", "")
            );
        }
        thread::sleep(POLL);
    }
    Ok(folder.join(PROGRAMS))
}

/// Ends the claim. Returns the log of its run and the path of its report, if there was one.
pub fn end() -> Result<Option<(String, PathBuf)>> {
    let folder = folder();
    let Some(log) = File::open(folder.join(LOG)).ok().filter(|_| host::is_private_folder(&folder)) else {
        return Ok(None);
    };
    fs_err::write(folder.join(END), "")?;
    let started = Instant::now();
    while log.try_lock().is_err() {
        if started.elapsed() > LONGEST_WAIT {
            bail!(
                "the run for this job's containers has not ended in {} s; see {}",
                LONGEST_WAIT.as_secs(),
                folder.join(LOG).display()
            );
        }
        thread::sleep(POLL);
    }
    let text = std::io::read_to_string(log)?;
    fs_err::remove_file(folder.join(LOG))?;
    Ok(Some((text, folder.join("report.json"))))
}

/// The command of the background run.
pub(super) fn hold(folder: &Path) -> ExitCode {
    if let Err(error) = write_script(folder) {
        eprintln!("buildprep: error: {error:#}");
        return ExitCode::FAILURE;
    }
    while folder.is_dir() && !folder.join(END).exists() && daemon::jobs::is_named_one_alive() {
        thread::sleep(10 * POLL);
    }
    ExitCode::SUCCESS
}

fn write_script(folder: &Path) -> Result<()> {
    let claim = caller::path(variables::CLAIM).context("runc has no wrapper; add --containers")?;
    let programs = folder.join(PROGRAMS);
    let elsewhere = std::env::join_paths(caller::search_path().into_iter().filter(|path| *path != programs))?;
    let docker = caller::which_in("docker", Some(elsewhere)).context("there is no docker on PATH")?;
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let (own, claim, docker) = (quoted(&processes::own_program())?, quoted(&claim)?, quoted(&docker)?);
    bundle::make_folder(&programs, 0o755)?;
    let script = format!(
        "#!/bin/sh\n[ ! -x {own} ] || exec {own} {CLIENT_WORD} {claim} {docker} \"$@\"\nexec {docker} \"$@\"\n"
    );
    bundle::write_program(&programs.join("docker"), script)?;
    Ok(fs_err::write(folder.join(READY), "")?)
}
