//! `run -- NAME=VALUE command`, as a shell or `env` would take it.

use crate::{failure::usage, host::caller, sizing::Name};
use anyhow::Result;
use std::ffi::OsString;

/// Takes the leading `NAME=VALUE` words off the command. They become the user's own variables, which
/// are checked and kept.
pub fn take(command: &mut Vec<OsString>) -> Result<()> {
    let assignment = |word: &OsString| {
        let (name, value) = word.to_str()?.split_once('=')?;
        Name::try_from(name.to_owned()).ok().map(|name| (name.0, OsString::from(value)))
    };
    let after_env = usize::from(command[0] == "env");
    let assignments: Vec<_> = command[after_env..].iter().map_while(assignment).collect();
    for (name, value) in assignments.iter() {
        caller::set(name, value);
    }
    command.drain(after_env..after_env + assignments.len());
    if command.is_empty() {
        usage!(
            "there is no command after the variables; write it like `buildprep run -- MAX_JOBS=4 pip wheel .`"
        );
    }
    if after_env == 1 && command.get(1).is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-")) {
        command.remove(0);
    }
    Ok(())
}
