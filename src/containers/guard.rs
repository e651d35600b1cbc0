//! Does for a command what `run` cannot do from outside: interrupts it when the build is stopped, and keeps a later
//! build from taking its trimmed objects for whole ones.

use crate::{
    compiler::{Connection, events::WrapperEvent, exit_like},
    govern::os::linux::{Wakeups, half_written::HalfWritten, interrupt},
    hook::variables,
    host::sys,
    results::{BuildFolders, Compiles, Found},
    sizing::BuildCommand,
};
use anyhow::Result;
use nix::{
    sys::signal::{Signal::*, kill},
    unistd::Pid,
};
use std::{
    io::IsTerminal,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
    path::Path,
    process::{Command, ExitCode, ExitStatus},
    thread,
    time::{Duration, Instant, SystemTime},
};

const GRACE: Duration = Duration::from_secs(2);
/// A step may ignore a builder's failure, and would then be cached. So a stopped builder waits this long to be killed.
const WAIT_FOR_THE_END: Duration = Duration::from_secs(30);
const INTERRUPTED: u8 = 130;

/// Runs the command. Returns `None` if the coordinator has stopped the build meanwhile.
pub fn run_until_stopped(
    command: &mut Command,
    connection: &Connection,
    is_a_client: bool,
) -> Result<Option<ExitStatus>> {
    sys::restore_default_action(SIGCHLD);
    let wakeups = Wakeups::on([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD].into_iter().collect())?;
    sys::before_build(command, wakeups.earlier_mask, false);
    sys::let_be_interrupted(command);
    let child = command.spawn()?.id() as i32;
    let mut news = connection.ask_to_be_told_of_a_stop(is_a_client);
    let mut half_written = HalfWritten::default();
    let mut stopped_at = None;
    loop {
        for signal in wakeups.wait(0.2, &[], news)?.iter().filter(|signal| *signal != SIGCHLD) {
            // A terminal sends these two to the child as well.
            if !(std::io::stdin().is_terminal() && [SIGINT, SIGQUIT].contains(&signal)) {
                let _ = kill(Pid::from_raw(child), signal);
            }
        }
        if news.is_some()
            && let Some(is_stopped) = connection.has_stopped()
        {
            news = None;
            if is_stopped {
                interrupt::interrupt(&mut half_written, &[]);
                stopped_at = Some(Instant::now());
            }
        }
        let ended = Wakeups::reap().filter(|(pid, status)| *pid == child && !status.stopped()).last();
        match (ended, stopped_at) {
            (Some((_, status)), None) => return Ok(Some(ExitStatus::from_raw(status.as_raw()))),
            (None, Some(at)) if at.elapsed() > GRACE => _ = kill(Pid::from_raw(child), SIGKILL),
            (None, _) => {}
            (Some(_), Some(_)) => {
                half_written.remove();
                return Ok(None);
            }
        }
    }
}

/// Returns `None` if this is not the outermost builder in a claimed container, or there is nothing to guard.
/// An nvcc with no builder above it stands for one.
pub fn around_builder(builder: &mut Command, is_one_compile: bool) -> Option<ExitCode> {
    if !variables::is_in_a_claimed_container() || std::env::var_os(variables::GUARD).is_some() {
        return None;
    }
    let (connection, welcome) = Connection::open(variables::BUILDERS)?;
    let list = welcome.config.trim.map(|trim| trim.tag());
    if list.is_none() && (is_one_compile || welcome.config.cache.is_none()) {
        return None;
    }
    let notes = tempfile::NamedTempFile::new_in(variables::SCRATCH).ok()?;
    let records = Path::new(variables::SCRATCH).join(nix::unistd::geteuid().to_string());
    let started = SystemTime::now() - Duration::from_secs(1);
    let places = Vec::from_iter((!is_one_compile).then(|| "/".into()));
    let mut folders = BuildFolders::open(Some(&records), list.as_deref(), &places);
    let ended = run_until_stopped(builder.env(variables::GUARD, notes.path()), &connection, false).ok()?;

    let compiles = compiles_that_last(notes.path());
    for output in compiles.outputs.values() {
        folders.add(output.clone());
    }
    let found = if compiles.outputs.is_empty() || is_one_compile {
        Found::default()
    } else {
        Found::after(&BuildCommand::read(&["make".into()], ".".as_ref()), &compiles, started)
    };
    folders.close(&compiles, &found.new_binaries);
    drop(connection);
    Some(ended.map_or_else(
        || {
            thread::sleep(WAIT_FOR_THE_END);
            ExitCode::from(INTERRUPTED)
        },
        exit_like,
    ))
}

/// What a step writes to its own root is in a layer with the mark in its key, which stays as it would be without buildprep.
fn compiles_that_last(notes: &Path) -> Compiles {
    let device = |path: &Path| Some(path.metadata().ok()?.dev());
    let is_a_step = std::env::var_os(variables::STEP).is_some();
    let mut compiles = Compiles::default();
    for line in std::fs::read_to_string(notes).unwrap_or_default().lines() {
        match serde_json::from_str(line) {
            Ok(WrapperEvent::Called { targets, .. }) => {
                compiles.add(targets.iter().map(|target| target.code.arch().capability))
            }
            Ok(WrapperEvent::Writes(output))
                if !is_a_step || output.path.parent().and_then(device) != device("/".as_ref()) =>
            {
                compiles.outputs.insert(output.path.clone(), output);
            }
            _ => {}
        }
    }
    compiles
}
