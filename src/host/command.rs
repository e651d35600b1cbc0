//! The one way that buildprep runs a helper program.

use super::caller;
use anyhow::{Context, Result, bail};
use std::{
    ffi::OsStr,
    io::Read,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

const MOST_OUTPUT: u64 = 16 << 20;

/// /usr/local is left out: hosted runners let anyone write there.
#[cfg(target_os = "linux")]
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, thiserror::Error)]
#[error("{program} gave no answer in {} s", limit.as_secs_f32())]
pub struct TimedOut {
    program: String,
    limit: Duration,
}

/// A system tool, found and run without anything from the caller's environment.
#[cfg(target_os = "linux")]
pub fn system(name: &str) -> Result<Command> {
    let mut places = std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name));
    let Some(path) = places.find(|path| super::is_program(path)) else {
        crate::failure::refuse!("cannot find {name} in {SYSTEM_PATH}; install the package that provides it");
    };
    let mut command = Command::new(path);
    command.env_clear().env("PATH", SYSTEM_PATH).env("LC_ALL", "C");
    Ok(command)
}

/// Runs a system tool to its end, however long that takes: half a change is worse than a wait.
#[cfg(target_os = "linux")]
pub fn run_system<A: AsRef<OsStr>>(name: &str, arguments: impl IntoIterator<Item = A>) -> Result<String> {
    capture(system(name)?.args(arguments), None)
}

/// One of the caller's own programs, in the caller's environment.
pub fn user(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if let Some(environment) = caller::recovered() {
        assert!(!super::is_root(), "root must not run programs from a sudo caller's environment");
        command.env_clear().envs(environment);
    }
    command
}

/// The standard output of a command that must succeed.
pub fn capture(command: &mut Command, limit: Option<Duration>) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    // The standard library's own `Debug` would print the environment, secrets and all.
    tracing::debug!("running {program} {:?}", command.get_args().collect::<Vec<_>>());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let output = drain(child.stdout.take());
    let errors = drain(child.stderr.take());

    let started = Instant::now();
    let left = || limit.map_or(Duration::MAX, |limit| limit.saturating_sub(started.elapsed()));
    let texts = output.recv_timeout(left()).and_then(|out| Ok((out, errors.recv_timeout(left())?)));
    let status = loop {
        match child.try_wait()? {
            None if !left().is_zero() => {
                thread::sleep(Duration::from_micros(200).max(started.elapsed() / 50))
            }
            status => break status,
        }
    };
    let (Ok((output, errors)), Some(status)) = (texts, status) else {
        // No wait follows: a process stuck in a driver outlives even SIGKILL.
        let _ = child.kill();
        return Err(TimedOut { program, limit: limit.unwrap_or_default() }.into());
    };
    if !status.success() {
        bail!("{program} failed ({status}): {}", errors.trim());
    }
    Ok(output)
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            let _ = pipe.take(MOST_OUTPUT).read_to_end(&mut bytes);
        }
        let _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
    });
    receiver
}
