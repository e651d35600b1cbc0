//! Decides, before the build starts, who will govern it and whether its job count may rely on that.

use super::os::Powers;
use crate::build_tools::clients::{self, Client};
use std::ffi::OsString;

pub struct Governance {
    pub powers: Powers,
    /// The daemon's client, such as `docker`, that the command or its script appears to call.
    pub client: Option<Client>,
    /// Why the job count must be one that is safe with no governor.
    pub reason_for_fixed_count: Option<String>,
}

impl Governance {
    pub fn decide(command: &[OsString], wants_governor: bool) -> Self {
        let powers = Powers::probe(wants_governor);
        let client = clients::called_by(command);
        let reason_for_fixed_count =
            if wants_governor { powers.why_ungoverned(client) } else { Some("--no-govern was given".into()) };
        Self { powers, client, reason_for_fixed_count }
    }
}
