//! The wrapper on Windows, which cannot preload a hook. `way_in` has each build system call it instead, as
//! `buildprep __nvcc TAG [LAUNCHER..] COMPILER ARGUMENT..`.

mod ninja;
mod ninja_copy;
pub(super) mod oom_retry;
mod way_in;

pub use way_in::{command_through_the_wrapper, variables};

use super::{
    caching,
    call::{COORDINATOR_VARIABLE, is_named},
    command_line::CommandLine,
    connection::Connection,
    wrapper::{self, hand_over},
};
use crate::host::caller;
use std::{
    ffi::OsString,
    process::{Command, ExitCode},
};
use way_in::{CMAKE_TAG_PREFIX, NVCC_WORD, TORCH_TAG_PREFIX};

/// Acts as the wrapper if that is how this process was called. It comes before all else, to be quick.
pub fn intercept() -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    match words.as_slice() {
        [word, tag, command @ ..] if word == NVCC_WORD && !command.is_empty() => {
            let tag = tag.to_string_lossy();
            let command =
                if tag.starts_with(TORCH_TAG_PREFIX) { with_torchs_nvcc(command) } else { command.to_vec() };
            let as_it_is =
                || hand_over(Command::new(&command[0]).args(&command[1..]).env_remove(COORDINATOR_VARIABLE));
            Some(compile(&tag, &command).unwrap_or_else(as_it_is))
        }
        arguments => Some(ninja::run(&ninja_copy::real_ninja()?, arguments)),
    }
}

fn compile(tag: &str, command: &[OsString]) -> Option<ExitCode> {
    let (connection, mut welcome) = Connection::open(COORDINATOR_VARIABLE)?;
    if is_named(&command[0], "cl") {
        return caching::compile_for_the_host(&connection, &welcome.config, command);
    }
    // CMake has no launcher for a device link, which then names every target and needs each in every object.
    let line =
        CommandLine::parse(wrapper::split_after_nvcc(command)?.1).and_then(|line| line.with_variables());
    if tag.starts_with(CMAKE_TAG_PREFIX) && line.is_some_and(|line| line.is_relocatable()) {
        welcome.config.trim = None;
    }
    wrapper::edit(&connection, &welcome.config, command)?.run()
}

/// The command names the nvcc that `run` found. If the build has chosen a toolkit since, torch would have used that one.
fn with_torchs_nvcc(command: &[OsString]) -> Vec<OsString> {
    let home = caller::path("CUDA_HOME").or_else(|| caller::path("CUDA_PATH"));
    let chosen = home.map(|home| home.join("bin").join("nvcc.exe")).filter(|nvcc| nvcc.is_file());
    [&[chosen.map_or(command[0].clone(), Into::into)], &command[1..]].concat()
}
