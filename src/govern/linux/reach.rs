//! Finds out, before the build starts, how much of it can be governed here.

use super::{inject, pause::Handle};
use crate::host::{caller, files, processes};
use anyhow::{Result, ensure};
use std::{
    ffi::OsString,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

/// Programs that hand the work to a daemon.
pub const REMOTE_BUILDERS: &[&str] =
    &["docker", "docker-buildx", "docker-compose", "nerdctl", "buildctl", "bazel", "bazelisk"];

#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Full,
    /// ptrace is forbidden, so a compile cannot be started again.
    PauseOnly,
    /// The build is only watched, for this reason.
    None(String),
}

impl Reach {
    pub fn of(command: &[OsString]) -> Self {
        match outside_reach(command) {
            Some(reason) => Self::None(reason),
            None => rehearse().unwrap_or_else(|error| {
                Self::None(format!("this kernel cannot pause processes safely ({error})"))
            }),
        }
    }
}

fn outside_reach(command: &[OsString]) -> Option<String> {
    let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    // The build may be a script, as in `./build.sh` or `bash build.sh`.
    let scripts = command
        .iter()
        .take(2)
        .map(Path::new)
        .filter(|path| path.is_file())
        .filter_map(|path| files::read_text(path, 1 << 18).ok()?);
    let scripts: Vec<String> = scripts.filter(|text| text.starts_with("#!")).collect();
    let lines =
        scripts.iter().flat_map(|script| script.lines()).filter(|line| !line.trim_start().starts_with('#'));
    let text = lines.map(str::to_owned).chain([words.join(" ")]).collect::<Vec<_>>().join("\n");
    let calls = |builder: &&&str| {
        let named = Path::new(&words[0]).file_name().is_some_and(|name| name == **builder);
        named
            || ["run", "build", "exec", "compose"]
                .iter()
                .any(|verb| text.contains(&format!("{builder} {verb}")))
    };
    if let Some(builder) = REMOTE_BUILDERS.iter().find(calls) {
        return Some(format!(
            "{builder} compiles in its daemon, out of reach; to govern the build, put `buildprep run` inside it"
        ));
    }
    let may_use_sccache = caller::which("sccache").is_some()
        || text.contains("sccache")
        || caller::variables().iter().any(|(name, value)| {
            (name.ends_with("LAUNCHER") || ["CC", "CXX", "PYTORCH_NVCC"].contains(&name.as_str()))
                && value.contains("sccache")
        });
    let is_server =
        |process: procfs::process::Process| processes::name(&process) == "sccache" && process.exe().is_ok();
    (may_use_sccache && caller::var("SCCACHE_CLIENT_SIDE").is_none() && processes::others().any(is_server))
        .then(|| "an sccache server is already up and would compile out of reach; to govern the build, run `sccache --stop-server` first".into())
}

/// What the rehearsal's process does: it says that it is up, and waits.
pub fn idle() -> Result<()> {
    use std::io::{Read, Write};
    std::io::stderr().write_all(b".")?;
    Ok(std::io::stdin().read(&mut [0]).map(drop)?)
}

/// Tries each emergency measure on a process of our own, so that none fails when it is needed.
fn rehearse() -> Result<Reach> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg("idle")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let reach = rehearse_on(&mut child);
    let _ = child.kill();
    let _ = child.wait();
    reach
}

fn rehearse_on(child: &mut Child) -> Result<Reach> {
    std::io::Read::read_exact(child.stderr.as_mut().expect("it is piped"), &mut [0])?;
    let process = procfs::process::Process::new(child.id() as i32)?;
    let becomes = |stopped: bool| {
        let is_so = || process.stat().is_ok_and(|stat| (stat.state == 'T') == stopped);
        (0..2000).any(|_| is_so() || (thread::sleep(Duration::from_millis(1)), false).1)
    };
    let mut handle = Handle::open(process.pid)?;
    handle.pause()?;
    ensure!(becomes(true), "SIGSTOP has no effect");
    let restarted = inject::restart(process.pid)
        .inspect_err(|error| tracing::debug!("cannot restart processes: {error:#}"));
    ensure!(becomes(true), "a restarted process does not stay paused");
    drop(handle);
    ensure!(becomes(false), "a paused process would stay so if buildprep were killed");
    Ok(if restarted.is_ok() { Reach::Full } else { Reach::PauseOnly })
}
