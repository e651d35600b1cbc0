//! How one attempt at a build ended.

use super::os;
use crate::report::{Report, Status};
use std::process::{ExitCode, ExitStatus};

/// EX_TEMPFAIL of sysexits.h: try again later.
const UNFINISHED: u8 = 75;

pub struct RunOutcome {
    pub(super) command_status: ExitStatus,
    pub report: Report,
}

impl RunOutcome {
    /// If a signal ended the command, this ends the process by the same one.
    pub fn exit(self) -> ExitCode {
        match self.report.status {
            Status::Succeeded | Status::Failed | Status::Cancelled => os::exit_like(self.command_status),
            Status::ShareDone => ExitCode::SUCCESS,
            Status::WrongTargets => ExitCode::FAILURE,
            Status::Unfinished => ExitCode::from(UNFINISHED),
        }
    }
}
