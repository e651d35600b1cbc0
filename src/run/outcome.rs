//! How one attempt at a build ended.

use super::os::{self, ending::GRACE};
use crate::{
    host::log::NonBlocking,
    report::{Report, Status},
};
use std::process::{ExitCode, ExitStatus};

/// EX_TEMPFAIL of sysexits.h: try again later.
const UNFINISHED: u8 = 75;

pub struct RunOutcome {
    pub(super) command_status: ExitStatus,
    pub report: Report,
    pub(super) log: NonBlocking,
}

impl RunOutcome {
    /// If a signal ended the command, this ends the process by the same one.
    pub fn exit(self) -> ExitCode {
        if matches!(self.report.status, Status::Cancelled | Status::Unfinished) {
            self.log.abandon_after(GRACE);
        } else {
            drop(self.log);
        }
        match self.report.status {
            // The compiles that the command left were cut short, or it hid that it was.
            Status::Cancelled if self.command_status.success() => ExitCode::FAILURE,
            Status::Succeeded | Status::Failed | Status::Cancelled => os::exit_like(self.command_status),
            Status::ShareDone => ExitCode::SUCCESS,
            Status::WrongTargets => ExitCode::FAILURE,
            Status::Unfinished => ExitCode::from(UNFINISHED),
        }
    }
}
