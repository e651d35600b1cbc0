//! The exit status for each kind of failure.

use crate::{failure::Failure, run::NotStarted};

pub fn code_for(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::Usage(_)) => 2,
        Some(Failure::Refused(_) | Failure::Shortage { .. }) => 3,
        None => error.downcast_ref().map_or(1, NotStarted::exit_code),
    }
}
