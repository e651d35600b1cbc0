//! What root asks of the running governor. It is a file, so it outlasts a crash of the governor.

use super::{
    process_id::ProcessId,
    state::{self, State},
};
use crate::{host::files, units::MIB};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const FILE: &str = "govern-request.json";

/// The governor answers each new request by writing its reports, and then putting `number` in its state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// The governor's `State::leader`. A request that was left for an earlier one is ignored.
    addressee: ProcessId,
    pub number: u64,
    /// Stop once nothing relies on the governor.
    pub stop: bool,
    /// This request asks for a report, and only repeats the rest from the one before.
    pub is_for_a_report: bool,
    /// The CI jobs that have asked it to stop, and so no longer count.
    pub released_by: Vec<ProcessId>,
}

impl Request {
    /// The latest request to this governor. With none, it is number 0 and asks for nothing.
    pub fn read(governor: &State) -> Self {
        let text = files::read_text(&state::runtime_file(FILE), MIB).ok().flatten().unwrap_or_default();
        let request = serde_json::from_str::<Self>(&text).ok();
        let addressee = governor.leader();
        request
            .filter(|request| request.addressee == addressee)
            .unwrap_or(Self { addressee, ..Self::default() })
    }

    /// Sends the latest request again, with a change, and returns its number. Hold the machine's lock meanwhile.
    pub fn send(governor: &State, change: impl FnOnce(&mut Self)) -> Result<u64> {
        let mut request = Self::read(governor);
        request.number += 1;
        request.is_for_a_report = false;
        request.released_by.retain(ProcessId::is_alive);
        change(&mut request);
        files::write_atomically(&state::runtime_file(FILE), &serde_json::to_string(&request)?)?;
        Ok(request.number)
    }
}
