//! Which compiles the cache can take. Each refusal is a reason in the report.

use super::msvc;
use crate::compiler::{
    command_line::{Argument, CommandLine},
    options::{DEPENDENCY_ROLES, Role},
};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

/// The target of the dangling symlink that replaces an object which was left for another run.
pub const LEFT_OUT: &str = "left-out-by-buildprep/for-a-deadline-or-a-shard";

/// Prefixes of host options that read a file which no dependency list names, write an extra file, or
/// depend on the machine.
const UNSAFE_FOR_HOST: &[&str] = &[
    "-fprofile",
    "-ftest-coverage",
    "-fcoverage",
    "-fauto-profile",
    "-fbranch-probabilities",
    "-fplugin",
    "-fpass-plugin",
    "-fdump",
    "-fstack-usage",
    "-fopt-info",
    "-fsave-optimization",
    "-fcallgraph",
    "-ftime-",
    "-fmodule",
    "-fpch",
    "-fsanitize-ignorelist",
    "-fsanitize-blacklist",
    "-fdiagnostics-format",
    "-fdiagnostics-add-output",
    "-frecord",
    "-gsplit-dwarf",
    "-Wa,",
    "-Wp,-M",
    "-Wp,@",
];
const SAFE_FOR_HOST: &[&str] = &[
    "-f",
    "-W",
    "-w",
    "-O",
    "-m",
    "-D",
    "-U",
    "-I",
    "-L",
    "-l",
    "-g",
    "-std",
    "-pthread",
    "-pipe",
    "-pedantic",
    "-isystem",
    "--param",
    "--sysroot",
    "-rdynamic",
    "-shared",
    "-nostdinc",
];
const UNSAFE_FOR_TOOLS: &[&str] =
    &["-o", "--output", "--options-file", "--keep", "--time", "--fdevice-time", "--gen_", "--apply"];

pub struct Compile {
    /// The command line, including the flags from NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS.
    pub line: CommandLine,
    pub source: PathBuf,
    pub output: PathBuf,
    pub dependency_file: Option<PathBuf>,
    pub omits_system_headers: bool,
    /// The object holds the paths of its folder and its files, for a debugger.
    pub records_paths: bool,
}

impl Compile {
    pub fn of(given: &CommandLine) -> Result<Self> {
        let line =
            given.with_variables().context("NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS is not understood")?;
        let inputs = line.inputs().count();
        let sources = given.cuda_sources().count();
        if !given.makes_an_object() || (inputs, sources) != (1, 1) {
            bail!("it does not make one object of one source");
        }
        let source = PathBuf::from(line.inputs().collect::<String>());
        let output = line.outputs().pop().context("it writes no object")?;
        if output.read_link().is_ok_and(|to| to == Path::new(LEFT_OUT)) {
            std::fs::remove_file(&output)?;
        }
        let is_odd = |path: &Path| path.symlink_metadata().is_ok_and(|found| !found.is_file());
        if !source.is_file() || is_odd(&output) {
            bail!("its source or its output is no plain file");
        }
        if cfg!(windows) {
            msvc::check_surroundings(line.has(Role::Debug))?;
        }
        line.0.iter().try_for_each(check)?;
        let files = [DEPENDENCY_ROLES, &[Role::Output]].concat();
        if files.iter().any(|role| line.all(*role).count() != given.all(*role).count()) {
            bail!("a variable names its outputs");
        }
        let omits_system_headers = line.has(Role::OwnDependencies);
        let dependency_file = line.value(Role::DependencyFile).map(PathBuf::from);
        let dependency_file = match line.has(Role::Dependencies) || omits_system_headers {
            true => Some(dependency_file.unwrap_or_else(|| output.with_extension("d"))),
            false if DEPENDENCY_ROLES.iter().any(|role| line.has(*role)) => {
                bail!("it has -MF, -MT or -MP without -MD")
            }
            false => None,
        };
        if dependency_file.as_deref().is_some_and(is_odd) {
            bail!("its dependency file is no plain file");
        }
        let asks_for_debug =
            |word: &str| (word.starts_with("-g") && word != "-g0") || word.starts_with("-fsanitize");
        let records_paths = line.has(Role::Debug) || line.0.iter().flat_map(for_host).any(asks_for_debug);
        Ok(Self { line, source, output, dependency_file, omits_system_headers, records_paths })
    }
}

fn forwarded(argument: &Argument) -> impl Iterator<Item = &str> {
    // A comma parts one option from the next, except inside gcc's own -Wa,x and -Wp,x, where it is escaped.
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
    let starts_with_any = |word: &str, starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
    let names_a_file =
        |word: &str| word.starts_with('@') || word.split('=').any(|part| Path::new(part).is_file());
    if argument.is(Role::Uncacheable) {
        bail!("it has the option {}", argument.words[0].split('=').next().unwrap_or(""));
    }
    if argument.value == "native" && argument.is(Role::Arch) {
        bail!("its target is native, which depends on the machine");
    }
    for word in for_host(argument) {
        let is_listed = if cfg!(windows) {
            msvc::is_safe(word)
        } else {
            !word.starts_with('-') || starts_with_any(word, SAFE_FOR_HOST)
        };
        let is_unsafe = starts_with_any(word, UNSAFE_FOR_HOST)
            || word.ends_with("=native")
            || word.trim_end_matches('\\') == "-Wa";
        if !is_listed || is_unsafe || (names_a_file(word) && !word.starts_with("-D")) {
            bail!("it has the host compiler's option {:.40}", word.split('=').next().unwrap_or(""));
        }
    }
    let is_unsafe = |word: &&str| {
        *word != "-opt-level" && (starts_with_any(word, UNSAFE_FOR_TOOLS) || names_a_file(word))
    };
    match forwarded(argument).filter(|_| argument.is(Role::ForTool)).find(is_unsafe) {
        Some(word) => bail!("it has the option {} {word:.40}", argument.name),
        None => Ok(()),
    }
}
