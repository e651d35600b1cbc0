//! What goes into a compile's key on Windows. Folders stay out, so that builds in different ones share objects.

use super::{headers::Headers, msvc};
use crate::{
    cache::{Ingredients, Key, Outline},
    compiler::{
        caching::compile::{Compile, Word},
        command_line::CommandLine,
        options::{DEPENDENCY_ROLES, Role},
    },
};
use anyhow::{Context, Result};
use std::path::Path;

/// Variables that steer nvcc or its tools, beyond those that hold flags or say where headers are.
const VARIABLES: &[&str] =
    &["PTXAS_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "OPENCC_FLAGS", "INCLUDES", "SYSTEM_INCLUDES"];

/// The contents of every tool in nvcc's dry run, and each option that nvcc gives them, wherever it got that from.
pub fn digest_of_tools(compile: &Compile, line: &CommandLine) -> Result<blake3::Hash> {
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

pub fn of(compile: &Compile, tools: blake3::Hash, headers: &Headers) -> (Key, Outline) {
    let mut flags = Vec::new();
    for word in &compile.words {
        match word {
            Word::Text(text) => flags.push(text.clone()),
            Word::File { flag, path } => {
                flags.push(format!("{flag} {}", Path::new(path).file_name().unwrap_or_default().display()))
            }
            // Two listed files can share a name, and then the order of the folders decides which one an #include means.
            // A folder that supplies no header, as Python's does not for most kernels, stays out of the key.
            Word::Folder { flag, path } => {
                let mut inside = headers
                    .0
                    .iter()
                    .skip(1)
                    .enumerate()
                    .filter(|(_, header)| msvc::lies_in(&header.path, path.as_ref()));
                flags.extend(inside.next().map(|(first, _)| {
                    format!("{flag} (for {} headers from the {first}th)", inside.count() + 1)
                }));
            }
        }
    }
    flags.extend(
        VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", std::env::var_os(name)?.display()))),
    );
    let mut sources = Ingredients::default();
    for header in &headers.0 {
        sources.add(header.path.file_name().unwrap_or_default().as_encoded_bytes());
        sources.add(header.content.as_bytes());
        sources.add(&header.answers);
    }
    let [tools, sources] = [tools, sources.digest()].map(|digest| digest.to_string());
    let mut key = Ingredients::default();
    for part in [&tools, &sources, &compile.name].into_iter().chain(&flags) {
        key.add(part);
    }
    (key.digest(), Outline::new(tools, &flags, sources))
}
