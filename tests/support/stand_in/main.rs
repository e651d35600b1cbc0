//! A build tool and its compilers, for tests and benchmarks that run on Windows too.
//! A copy acts as the program that it is named after.

mod make;
mod msvc;
mod stage;

use anyhow::{Context, Result};
use std::{env, process::ExitCode};

fn main() -> Result<ExitCode> {
    let (program, arguments) = (env::current_exe()?, env::args().skip(1).collect::<Vec<_>>());
    match program.file_stem().and_then(|name| name.to_str()).context("it has no name")? {
        "make" => make::main(&arguments),
        "cl" if arguments.iter().any(|word| word.starts_with(['-', '@'])) => msvc::main(&arguments),
        _ => stage::main(&arguments),
    }
}
