//! Starts the governor again when it crashes, as systemd does for the service. Jobs have been given counts
//! that are safe only while it runs.

use super::{process_id::ProcessId, state::State};
use crate::{govern::os::linux::Wakeups, host::processes};
use anyhow::{Context, Result, ensure};
use nix::{
    sys::{
        prctl,
        signal::{Signal::*, kill},
    },
    unistd::Pid,
};
use std::{
    ffi::{CStr, OsString},
    os::unix::process::parent_id,
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

const NAME: &CStr = c"bp-supervisor";
const RESTART_DELAY: Duration = Duration::from_millis(200);
const LONGEST_SLEEP_SECONDS: f64 = 60.0;

/// Runs buildprep with `arguments` until it ends cleanly, or this process is told to stop.
pub fn supervise(arguments: &[OsString]) -> Result<()> {
    prctl::set_name(NAME)?;
    let wakeups = Wakeups::on([SIGTERM, SIGINT, SIGHUP, SIGCHLD].into_iter().collect())?;
    let _ = std::fs::write("/proc/self/oom_score_adj", "-900");
    loop {
        let mut governor = Command::new(processes::own_program())
            .args(arguments)
            .spawn()
            .context("cannot start the governor")?;
        let mut is_stopping = false;
        let status: ExitStatus = loop {
            if wakeups.wait(LONGEST_SLEEP_SECONDS, &[], None)?.iter().any(|signal| signal != SIGCHLD) {
                is_stopping = true;
                // It has not been reaped, so the number is still its own.
                let _ = kill(Pid::from_raw(governor.id() as i32), SIGTERM);
            }
            if let Some(status) = governor.try_wait()? {
                break status;
            }
        };
        if is_stopping || status.success() {
            return Ok(());
        }
        // While this process lives the governor counts as running, so one that cannot start is given up.
        ensure!(
            State::read().is_some_and(|state| state.pid == governor.id()),
            "it did not come up ({status})"
        );
        tracing::warn!("the governor ended ({status}); starting it again");
        thread::sleep(RESTART_DELAY);
    }
}

/// The supervisor that started this process, if one did.
pub fn above() -> Option<ProcessId> {
    let name = std::fs::read(format!("/proc/{}/comm", parent_id())).ok()?;
    (name.trim_ascii_end() == NAME.to_bytes()).then(|| ProcessId::of(parent_id()))?
}
