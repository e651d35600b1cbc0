//! How one attempt at a build ended.

use super::os::{self, ending::GRACE};
use crate::{
    host::log::NonBlocking,
    report::{Report, Status},
};
use std::process::{ExitCode, ExitStatus};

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
        match self.report.exit_code.filter(|code| Some(*code) != self.command_status.code()) {
            Some(code) => ExitCode::from(u8::try_from(code).unwrap_or(1)),
            None => os::exit_like(self.command_status),
        }
    }
}
