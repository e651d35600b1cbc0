//! The wrapper in front of docker, podman and compose. It puts the build's mark on what they start.

mod compose;
mod line;
mod reach;

use super::{
    bundle,
    claim::{Folder, Terms},
    guard, install, mark,
};
use crate::{
    compiler::{Connection, exit_like, hand_over},
    hook::variables,
    host::caller,
};
use anyhow::{Context, Result, bail};
use line::{Action, Line};
use std::{
    ffi::{OsStr, OsString},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

/// EX_TEMPFAIL, as `run` has it.
const STOPPED: u8 = 75;

pub fn is_one(path: &OsStr) -> bool {
    let name = line::name_of(path.to_str().unwrap_or_default());
    name == "sudo" || line::PROGRAMS.contains(&name)
}

/// Why a build cannot reach the containers of `client`, with the remedy. `command` is the build's own.
pub fn obstacle(client: &str, command: &[String]) -> Option<String> {
    match (Line::parse(command.to_vec()), client) {
        (Some(line), _) => reach::obstacle(&line),
        (None, "podman") => None,
        (None, "cibuildwheel")
            if caller::var("CIBW_CONTAINER_ENGINE").is_some_and(|engine| engine.starts_with("podman")) =>
        {
            None
        }
        (None, "docker" | "docker-compose" | "cibuildwheel") => reach::of_docker(),
        (None, _) => Some(format!("the hook does not know {client}; put `buildprep run` where it compiles")),
    }
}

pub fn under_the_hook(path: &OsString, name: &OsString, arguments: &[OsString]) -> ExitCode {
    let given = [std::slice::from_ref(path), arguments].concat();
    let marked = caller::path(variables::CLAIM).and_then(|claim| marked(&Folder(claim), &given));
    let mut command = command_of(marked.as_ref().unwrap_or(&given));
    // Podman starts its helpers as copies of itself, under their names.
    hand_over(command.arg0(name).env(variables::SEEN, std::process::id().to_string()))
}

/// A job's step is no descendant of the run, so here the wrapper stays, to interrupt the client.
pub fn in_a_job(claim: &Path, given: &[OsString]) -> ExitCode {
    let claim = Folder(claim.into());
    // A `run` of the step's own has the hook mark it.
    let marked = caller::var(variables::CLAIM).is_none().then(|| marked(&claim, given)).flatten();
    let Some((marked, (connection, _))) =
        marked.and_then(|marked| Some((marked, Connection::open_at(claim.socket().to_str()?)?)))
    else {
        return hand_over(&mut command_of(given));
    };
    match guard::run_until_stopped(&mut command_of(&marked), &connection, true) {
        Ok(Some(status)) => exit_like(status),
        Ok(None) => {
            eprintln!(
                "buildprep: stopped for the job's deadline or shard; what was compiled is in the cache"
            );
            ExitCode::from(STOPPED)
        }
        Err(_) => hand_over(&mut command_of(given)),
    }
}

fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// `None` if the command stays as it is.
fn marked(claim: &Folder, given: &[OsString]) -> Option<Vec<OsString>> {
    let mut line =
        Line::parse(given.iter().map(|word| word.to_str().map(String::from)).collect::<Option<_>>()?)?;
    let terms = claim.terms()?;
    let changes_compiles = terms.trims() || terms.has_cache;
    let has_a_mark = line.words.iter().any(|word| {
        word.contains(&terms.token.after(""))
            || word.contains(&terms.token.address().to_string())
            || word.contains(&terms.token.folder_name())
    });
    // A mark costs a build its cached layers once, which only trimming or a cache is worth.
    if has_a_mark || (matches!(line.action, Action::Build | Action::Bake) && !changes_compiles) {
        return None;
    }
    match mark(&mut line, claim, &terms) {
        Ok(()) => Some(line.words.into_iter().map(Into::into).collect()),
        Err(error) => {
            if changes_compiles {
                eprintln!(
                    "buildprep: warning: what this container compiles is neither trimmed nor cached, since {}",
                    crate::text::printable(&format!("{error:#}"))
                );
            }
            None
        }
    }
}

fn mark(line: &mut Line, claim: &Folder, terms: &Terms) -> Result<()> {
    if let Some(obstacle) = reach::obstacle(line) {
        bail!(obstacle);
    }
    claim.fill_mount()?;
    claim.add_client(&line.to_the_daemon());
    let Terms { name, token, .. } = terms;
    let is_podman = line.program() == "podman";
    let takes_no_hosts = |word: &String| word.contains("container:");
    match line.action {
        // Podman writes a container's hosts only after runc has made it, and `commit` would keep a variable.
        Action::Container if is_podman => {
            line.insert_after_verb(format!("--volume=/dev/null:/dev/{}", token.after(name)))
        }
        Action::Container if !line.after_verb().iter().any(takes_no_hosts) => {
            line.insert_after_verb(format!("--add-host={}:127.0.0.1", token.after(name)))
        }
        Action::Container | Action::Exec => {
            line.insert_after_verb(format!("--env={}={}", mark::VARIABLE, token.after(name)))
        }
        Action::Build if is_podman => {
            if terms.trims() {
                eprintln!(
                    "buildprep: warning: `podman build` is not trimmed, since Podman would serve its layers to a build for other GPUs"
                );
            }
            line.insert_after_verb(format!("--volume=/dev/null:/dev/{}", token.after(mark::WHOLE)));
        }
        Action::Build => line.insert_after_verb(format!("--add-host={name}:{}", token.address())),
        Action::Bake => line.insert_after_verb(format!("--set=*.extra-hosts.{name}={}", token.address())),
        Action::Compose => compose::mark(line, terms, &claim.0)?,
    }
    if is_podman && line.action != Action::Exec {
        let runtime = podmans_runtime(line, claim, terms)?;
        line.words.insert(line.program_at + 1, format!("--runtime={}", runtime.display()));
    }
    Ok(())
}

/// Podman looks for no runtime on `PATH`, and remembers the one that a container had, so the script has to last.
fn podmans_runtime(line: &Line, claim: &Folder, terms: &Terms) -> Result<std::path::PathBuf> {
    if line::value_in(&line.words, "--runtime").is_some() {
        bail!("the command names a runtime of its own");
    }
    let name = ["crun", "runc"]
        .into_iter()
        .find(|name| caller::which(name).is_some())
        .context("neither crun nor runc is on PATH")?;
    let home = terms
        .lasting_folder
        .as_ref()
        .context("this user has no folder for caches; set XDG_CACHE_HOME")?
        .join("podman");
    if !bundle::is_current(&home) {
        bundle::write(&home)?;
    }
    bundle::write_program(
        &home.join(name),
        install::script(name, &home, claim.0.parent().unwrap_or(&claim.0))?,
    )?;
    Ok(home.join(name))
}
