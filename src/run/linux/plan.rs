//! Decides, before the build starts, who will govern it and whether its job count may rely on that.

use super::remote;
use crate::{
    daemon::State,
    govern::os::linux::{Capabilities, witness},
};
use std::ffi::OsString;

pub struct Plan {
    /// What this `run` may do to stages itself.
    pub(super) capabilities: Capabilities,
    /// An outer `run` governs this build, and enforces the inner `run`'s limits as well as its own.
    pub(super) is_governed_from_above: bool,
    /// The node's governor is up, and reaches into containers.
    pub(super) node_is_governed: bool,
    /// The daemon's client, such as `docker`, that the command or its script appears to call.
    pub(in crate::run) remote_builder: Option<&'static str>,
    /// Why the job count must be one that is safe with no governor.
    pub reason_for_fixed_count: Option<String>,
}

impl Plan {
    pub fn make(command: &[OsString], wants_governor: bool) -> Self {
        let is_governed_from_above = witness::is_governed_from_above();
        let capabilities = match wants_governor {
            false => Err("--no-govern was given".to_owned()),
            true if is_governed_from_above => Ok(Capabilities::default()),
            true => Capabilities::probe(true)
                .map_err(|error| format!("this kernel cannot pause processes safely ({error})")),
        };
        if capabilities
            .as_ref()
            .is_ok_and(|capabilities| capabilities.allows.pause && !capabilities.allows.redo)
        {
            tracing::warn!(
                "ptrace is forbidden here, so no compile can be redone, and more memory is kept in reserve"
            );
        }
        let (node_is_governed, remote_builder) =
            (State::read().is_some_and(|state| state.covers_every_container()), remote::called_by(command));
        Self {
            reason_for_fixed_count: capabilities
                .clone()
                .err()
                .or_else(|| remote_builder.and_then(remote::why_ungoverned)),
            capabilities: capabilities.unwrap_or_default(),
            is_governed_from_above,
            node_is_governed,
            remote_builder,
        }
    }
}
