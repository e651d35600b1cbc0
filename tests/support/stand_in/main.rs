//! Stands in for compilers and a build tool, in tests and benchmarks. A copy acts as the program that it is named after.
//!
//! It needs only the standard library, so that `rustc` alone can build it for a guest or a container.

mod make;
mod memory;
mod msvc;
mod nvcc;
mod pacing;
mod stage;

use std::{env, path::PathBuf, process::ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<ExitCode> {
    let mut words = env::args();
    let program = PathBuf::from(words.next().ok_or("it has no name")?);
    let arguments: Vec<String> = words.collect();
    match program.file_stem().and_then(|name| name.to_str()) {
        Some("make") => make::main(&arguments),
        Some("nvcc") => nvcc::main(&arguments),
        Some("cl")
            if arguments
                .first()
                .is_some_and(|word| word.starts_with(['-', '/', '@']) && !word.ends_with(".cu")) =>
        {
            msvc::main(&arguments)
        }
        _ => stage::main(&arguments),
    }
}
