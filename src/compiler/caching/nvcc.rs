//! Turns a call of nvcc into a `Compile`, if the cache can take it. Each refusal is a detail in the report.

use super::compile::{Compile, Dependencies, Word};
#[cfg(target_os = "linux")]
use super::host_options;
#[cfg(windows)]
use super::preprocessed::msvc as host_options;
use crate::compiler::{
    call::Call,
    command_line::{Argument, CommandLine},
    options::{DEPENDENCY_ROLES, Role},
    source_name::name_in_project,
};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;

/// Options of ptxas and the other tools that have them write a further file.
const UNSAFE_FOR_TOOLS: &[&str] = &["-o", "--output", "--keep", "--time", "--fdevice-time", "--gen_"];

pub fn compile_of(call: &Call) -> Result<Compile> {
    let given = &call.line;
    let line = given.with_variables().context("NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS is not understood")?;
    let products = usize::from(given.makes_an_object()) + line.all(Role::DeviceCodeOnly).count();
    let counts = [products, line.inputs().count(), given.cuda_sources().count()];
    ensure!(counts == [1; 3], "it does not make one file of one source");
    line.0.iter().try_for_each(check)?;
    #[cfg(windows)]
    host_options::check_surroundings(line.has(Role::Debug))?;
    let naming_files = [DEPENDENCY_ROLES, &[Role::Output]].concat();
    let is_given = |role: &Role| line.all(*role).count() == given.all(*role).count();
    ensure!(naming_files.iter().all(is_given), "a variable names its outputs");

    let source = PathBuf::from(line.inputs().collect::<String>());
    let output = line.outputs().pop().context("it writes nothing")?;
    let is_target = |argument: &Argument| argument.is(Role::DependencyFormat) && !argument.value.is_empty();
    let dependencies = if line.has(Role::Dependencies) || line.has(Role::OwnDependencies) {
        let named =
            line.0.iter().rfind(|argument| is_target(argument)).map(|argument| argument.value.clone());
        let has_a_target = named.is_some() || line.has(Role::Output) || given.makes_an_object();
        ensure!(has_a_target, "it has -MD and names no output");
        Some(Dependencies {
            file: line.value(Role::DependencyFile).map_or(output.with_extension("d"), PathBuf::from),
            target: named.unwrap_or(output.to_string_lossy().replace(' ', "\\ ")),
        })
    } else {
        ensure!(!DEPENDENCY_ROLES.iter().any(|role| line.has(*role)), "it has -MF, -MT or -MP without -MD");
        None
    };
    let without_outputs = |line: &CommandLine| {
        let mut rest = line.without(&[Role::Output, Role::DependencyFile]);
        rest.0.retain(|argument| !is_target(argument));
        rest
    };
    let words: Vec<Word> = without_outputs(&line).0.iter().flat_map(words_of).collect();
    let debugs_the_device = line.all(Role::Debug).any(|argument| !["g", "debug"].contains(&&*argument.name));
    let mut for_the_host: Vec<&str> = line.0.iter().flat_map(for_host).collect();
    for_the_host.extend(line.has(Role::Debug).then_some("-g"));
    let compile = Compile {
        program: call.program.without_caches(),
        arguments: without_outputs(given).words(),
        words,
        name: name_in_project(&source),
        source,
        output,
        dependencies,
        is_cuda: true,
        hides_debug_paths: debugs_the_device || host_options::hide_debug_paths(&for_the_host),
    };
    compile.with_own_entry(line.is_relocatable())?.with_plain_files()
}

fn words_of(argument: &Argument) -> Vec<Word> {
    let flag = if argument.name.is_empty() { String::new() } else { format!("-{}", argument.name) };
    let paths = argument.value.split(',').map(String::from);
    match argument.role {
        Some(Role::Threads | Role::NoEffectOnObject) => Vec::new(),
        Some(Role::IncludeFolder) => paths.map(|path| Word::Folder { flag: flag.clone(), path }).collect(),
        Some(Role::PreInclude | Role::HostCompiler) => {
            paths.map(|path| Word::File { flag: flag.clone(), path }).collect()
        }
        None if flag.is_empty() => vec![Word::File { flag, path: argument.value.clone() }],
        None => vec![Word::Text(argument.words.join(" "))],
        Some(_) => vec![Word::Text(format!("{flag} {}", argument.value).trim_end().into())],
    }
}

fn forwarded(argument: &Argument) -> impl Iterator<Item = &str> {
    argument.value.split([' ', '"', '\'', ',']).filter(|word| !word.is_empty())
}

/// The words of `argument` that reach the host compiler. An option that nvcc does not know counts,
/// since nvcc either forwards it there or fails.
fn for_host(argument: &Argument) -> Vec<&str> {
    match argument.role {
        Some(Role::ForHost) => forwarded(argument).collect(),
        None if !argument.name.is_empty() => vec![&argument.words[0]],
        _ => Vec::new(),
    }
}

fn check(argument: &Argument) -> Result<()> {
    if argument.is(Role::Uncacheable) {
        bail!("it has the option {}", argument.words[0].split('=').next().unwrap_or(""));
    }
    if argument.value == "native" && argument.is(Role::Arch) {
        bail!("its target is native, which depends on the machine");
    }
    for_host(argument).into_iter().try_for_each(host_options::check)?;
    let is_unsafe = |word: &&str| {
        // On Windows nothing sees a tool read a file.
        let names_a_file =
            cfg!(windows) && word.split(['=', '@']).any(|part| std::path::Path::new(part).is_file());
        names_a_file
            || (*word != "-opt-level" && UNSAFE_FOR_TOOLS.iter().any(|start| word.starts_with(start)))
    };
    match forwarded(argument).filter(|_| argument.is(Role::ForTool)).find(is_unsafe) {
        Some(word) => bail!("it has the option {} {word:.40}", argument.name),
        None => Ok(()),
    }
}
