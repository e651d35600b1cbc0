//! What goes into a compile's key on Windows. Folders stay out, so that builds in different ones share objects.

use super::msvc;
use crate::{
    cache::{Ingredients, Key, Outline},
    compiler::{
        caching::compile::Compile,
        command_line::CommandLine,
        options::{DEPENDENCY_ROLES, Role},
    },
};
use anyhow::{Context, Result};

/// Variables that steer nvcc or its tools, beyond those that hold flags or say where headers are.
const VARIABLES: &[&str] =
    &["PTXAS_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "OPENCC_FLAGS", "INCLUDES", "SYSTEM_INCLUDES"];

/// The contents of every tool in nvcc's dry run, and each option that nvcc gives them, wherever it got that from.
pub fn digest_of_nvccs_tools(compile: &Compile, line: &CommandLine) -> Result<blake3::Hash> {
    let of_this_file =
        [Role::Threads, Role::IncludeFolder, Role::PreInclude, Role::NoEffectOnObject, Role::Language];
    let mut line = line.without(&[DEPENDENCY_ROLES, &of_this_file].concat());
    line.0.retain(|argument| !argument.name.is_empty());
    let mut nvcc = compile.program.command();
    nvcc.args(line.words()).args(["-dryrun", "file.cu"]);
    // With threads, nvcc's dry run looks for the output of commands that it never ran.
    for name in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"] {
        nvcc.env(
            name,
            CommandLine::of_variable(name).unwrap_or_default().without(&of_this_file).words().join(" "),
        );
    }
    let output =
        nvcc.output().ok().filter(|output| output.status.success()).context("nvcc's dry run fails")?;
    let mut tools = Ingredients::default();
    msvc::add_tools(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &mut tools)?;
    Ok(tools.digest())
}

/// The folders of headers are left out, since what they supplied is in `sources`.
pub fn of(compile: &Compile, tools: blake3::Hash, sources: blake3::Hash) -> (Key, Outline) {
    let variables =
        VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", std::env::var_os(name)?.display())));
    let flags: Vec<String> = compile.texts().map(String::from).chain(variables).collect();
    let [tools, sources] = [tools, sources].map(|digest| digest.to_string());
    let mut key = Ingredients::default();
    for part in [&tools, &sources, &compile.name].into_iter().chain(&flags) {
        key.add(part);
    }
    (key.digest(), Outline::new(tools, &flags, sources))
}
