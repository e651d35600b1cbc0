//! The programs that a compile will run, as nvcc itself names them in a dry run.

use super::msvc;
use crate::{
    cache::Ingredients,
    compiler::{
        call::Call,
        command_line::Argument,
        options::{DEPENDENCY_ROLES, Role},
    },
};
use anyhow::{Context, Result};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::{Command, Output},
};

/// Adds the contents of every tool, and each option that nvcc gives them, wherever it got that from.
pub fn add(call: &Call, key: &mut Ingredients) -> Result<()> {
    let output = dry_run(call)?;
    if cfg!(windows) {
        return msvc::add_tools(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), key);
    }
    let tools = add_options(&String::from_utf8_lossy(&output.stderr), key)?;
    // Sorted by content, since the same toolkit may be anywhere.
    let contents = tools.iter().map(|tool| Ok(*Ingredients::of_file(tool)?.as_bytes()));
    for content in contents.collect::<Result<BTreeSet<_>>>().context("a tool of nvcc's cannot be read")? {
        key.add(content);
    }
    Ok(())
}

fn dry_run(call: &Call) -> Result<Output> {
    let of_this_file = [
        Role::Output,
        Role::Threads,
        Role::IncludeFolder,
        Role::PreInclude,
        Role::NoEffectOnObject,
        Role::Language,
    ];
    let mut line = call.line.without(&[DEPENDENCY_ROLES, &of_this_file].concat());
    line.0.retain(|argument| !argument.name.is_empty());
    line.0
        .extend([Argument::flag("dryrun"), Argument { words: vec!["file.cu".into()], ..Argument::flag("") }]);
    let mut nvcc = call.uncached_command(&line);
    // With threads, nvcc's dry run looks for the output of commands that it never ran.
    for name in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"] {
        let flags =
            crate::compiler::CommandLine::of_variable(name).unwrap_or_default().without(&of_this_file);
        nvcc.env(name, flags.words().join(" "));
    }
    nvcc.output().ok().filter(|output| output.status.success()).context("nvcc's dry run fails")
}

/// Adds the options in a dry run, and returns its programs.
fn add_options(dry_run: &str, key: &mut Ingredients) -> Result<BTreeSet<PathBuf>> {
    let mut settings = BTreeMap::new();
    let mut tools = BTreeSet::new();
    let mut host = None;
    for step in dry_run.lines().filter_map(|line| line.strip_prefix("#$ ")) {
        if let Some((name, value)) = step.split_once('=').filter(|(name, _)| !name.contains([' ', '"'])) {
            settings.insert(name, value.trim());
            continue;
        }
        let words = shlex::split(step)
            .filter(|words| !words.is_empty())
            .context("nvcc's dry run is not understood")?;
        if words[0] == "rm" {
            continue;
        }
        for word in words[1..].iter().filter(|word| !word.contains('/') && !word.contains("tmpxft")) {
            key.add(word);
        }
        let tool = locate(&words[0], &settings).context("a tool of nvcc's cannot be found")?;
        if words.iter().any(|word| word == "-E") {
            host = Some(tool.clone());
        }
        tools.insert(tool);
    }
    let setting = |name| settings.get(name).map(Path::new).context("nvcc's dry run names no toolkit");
    let host = host.context("nvcc's dry run names no host compiler")?;
    let ask = |question: &str| -> Result<String> {
        let output = Command::new(&host).arg(question).env("LC_ALL", "C").output()?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    };
    key.add(ask("--version")?);
    // gcc runs these two as separate programs. clang has neither.
    for part in ["cc1plus", "as"] {
        tools.extend(locate(&ask(&format!("-print-prog-name={part}"))?, &settings));
    }
    tools.extend(
        ["nvcc", "nvcc.profile"]
            .map(|name| setting("_HERE_").map(|here| here.join(name)))
            .into_iter()
            .flatten(),
    );
    tools.extend(setting("NVVMIR_LIBRARY_DIR")?.read_dir()?.flatten().map(|entry| entry.path()));
    Ok(tools)
}

fn locate(name: &str, settings: &BTreeMap<&str, &str>) -> Option<PathBuf> {
    let name = name.replace("$CICC_PATH", settings.get("CICC_PATH").unwrap_or(&""));
    let folders = std::env::split_paths(settings.get("PATH").unwrap_or(&"")).filter(|_| !name.contains('/'));
    let places =
        folders.map(|folder| folder.join(&name)).chain(name.contains('/').then(|| name.clone().into()));
    places.into_iter().find(|path: &PathBuf| crate::host::is_program(path))
}
