//! The wrapper in ninja's place, for builds that name their own nvcc in a ninja file, as flash-attention 3 does.

use super::{call::NVCC_WORD, config::WrapperConfig, wrapper_env};
use crate::{build_tools::ninja::WRAPPED_FILE, host::files, units::MIB};
use std::{ffi::OsString, path::Path, process::Command};

pub fn command(config: &WrapperConfig, words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    let arguments = &words[1..];
    let has =
        |start: &str| arguments.iter().any(|word| word.as_encoded_bytes().starts_with(start.as_bytes()));
    if !has("--version") && !has("-t") {
        // Keep going after a link fails for a left-out object, since other libraries' kernels are still to compile.
        if config.may_leave_compiles_out() && !has("-k") {
            command.args(["-k", "0"]);
        }
        if !has("-C") && !has("-f") && write_copy(config).is_some() {
            command.args(["-f", WRAPPED_FILE]);
        }
    }
    command.args(arguments);
    command
}

fn write_copy(config: &WrapperConfig) -> Option<()> {
    let text = files::read_text(Path::new("build.ninja"), 16 * MIB).ok()??;
    let copy = with_launcher(&text, &wrapper_env::launcher_for_ninja(&config.tag())?);
    let there = files::read_text(Path::new(WRAPPED_FILE), 32 * MIB).ok()?;
    let is_foreign = there.is_some_and(|there| !there.is_empty() && !there.contains(NVCC_WORD));
    (copy != text && !is_foreign).then(|| std::fs::write(WRAPPED_FILE, copy).ok())?
}

fn with_launcher(text: &str, launcher: &str) -> String {
    let rewritten = |line: &str| match line.split_once(" = ") {
        Some((name @ ("nvcc" | "nvcc_from_env"), nvcc)) if !nvcc.contains(NVCC_WORD) => {
            format!("{name} = {launcher} {nvcc}")
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(rewritten).collect()
}
