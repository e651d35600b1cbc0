//! Takes the hook into the containers that a build starts, with no edit to their images or commands.
//!
//! `run` opens a `claim`: a folder with the coordinator's socket and a `bundle` of this program. The build's `client`,
//! such as docker, puts a `mark` on each container. The wrapper around `runc`, which `install` puts in place, finds the
//! mark and mounts that claim. Inside, a `guard` stands around the outermost builder. `job` holds a claim for a CI job's later steps.

mod bundle;
mod claim;
mod client;
mod guard;
mod install;
pub mod job;
mod mark;
mod runc;
mod running;
mod spec;

pub use claim::{Claim, Wishes};
pub use client::obstacle;
pub use guard::around_builder;
pub use install::RuncWrapper;

use crate::hook::WRAPPER_WORD;
use std::{ffi::OsString, process::ExitCode};

/// Acts as one of this module's helpers if that is how this process was called.
pub fn intercept() -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    match words.as_slice() {
        [word, claims, arguments @ ..] if word == runc::WORD => {
            Some(runc::prepare(claims.as_ref(), arguments))
        }
        [word, path, name, arguments @ ..] if word == WRAPPER_WORD && client::is_one(path) => {
            Some(client::under_the_hook(path, name, arguments))
        }
        [word, claim, command @ ..] if word == job::CLIENT_WORD && !command.is_empty() => {
            Some(client::in_a_job(claim.as_ref(), command))
        }
        [word, folder] if word == job::HOLD_WORD => Some(job::hold(folder.as_ref())),
        _ => None,
    }
}
