//! One call of the wrapper: `buildprep __nvcc TAG [LAUNCHER..] NVCC ARGUMENT..`.

use super::{
    caching,
    command_line::CommandLine,
    config::{self, WrapperConfig},
    installers,
    journal::{self, Output, WrapperEvent},
    ninja_shim,
    targets::Target,
    wrapper_env::{self, CMAKE_TAG_PREFIX},
};
use crate::host::files;
use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

pub(super) const NVCC_WORD: &str = "__nvcc";
pub(super) const NINJA_WORD: &str = "__ninja";

/// An edited command has its options files written out, and may then be more than the system can start.
const LONGEST_COMMAND_BYTES: usize = if cfg!(windows) { 32_000 } else { 1_000_000 };

/// A compile that the wrapper understands.
pub(super) struct Call<'a> {
    pub config: &'a WrapperConfig,
    /// Where the config and the journal are.
    pub folder: &'a Path,
    /// nvcc, after any launchers such as ccache.
    pub program: Vec<OsString>,
    pub line: CommandLine,
    pub targets: Vec<Target>,
}

/// Acts as the wrapper if that is how this process was called. It comes before all else, to be quick.
pub fn intercept() -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let words = match cfg!(windows).then(super::ninja_shim_windows::leading_words).flatten() {
        Some(leading) if words.first().is_none_or(|word| word != NVCC_WORD) => {
            [&leading[..], &words].concat()
        }
        _ => words,
    };
    let [word, tag, command @ ..] = words.as_slice() else { return None };
    if (word != NVCC_WORD && word != NINJA_WORD) || command.is_empty() {
        return None;
    }
    let folder = std::env::var_os(config::VARIABLE).map(PathBuf::from);
    let Some((config, folder)) = folder.and_then(|folder| Some((WrapperConfig::read(&folder)?, folder)))
    else {
        return Some(hand_over(Command::new(&command[0]).args(&command[1..])));
    };
    Some(if word == NINJA_WORD {
        hand_over(&mut ninja_shim::command(&config, command))
    } else {
        wrap(&config, &folder, tag, command)
    })
}

fn wrap(config: &WrapperConfig, folder: &Path, tag: &OsStr, command: &[OsString]) -> ExitCode {
    let untouched = || hand_over(&mut start(config, command));
    let mut programs = command.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let Some(at) = programs.position(|word| is_named(word, "nvcc")) else { return untouched() };
    let (program, arguments) = command.split_at(at + 1);
    let Some(given) = CommandLine::parse(arguments) else {
        if config.cache.is_some() {
            journal::write(folder, WrapperEvent::Bypassed("its command line is not understood".into()));
        }
        return untouched();
    };
    if given.is_probe() {
        return untouched();
    }
    let mut line = given.clone();
    let tag = tag.to_string_lossy();
    let folder_tag = tag.trim_start_matches(CMAKE_TAG_PREFIX);
    // A device link that the wrapper does not reach names every target, and needs each in every object.
    let is_linked_unwrapped = tag.starts_with(CMAKE_TAG_PREFIX)
        && line.with_variables().is_some_and(|whole| whole.is_relocatable())
        && !wrapper_env::is_script(program[at].as_ref());
    let trim = config.trim.as_ref().filter(|_| !is_linked_unwrapped);
    let is_trimmed = trim.is_some_and(|trim| trim.edit(&mut line, &config.toolkit_archs, folder_tag));
    let targets =
        line.with_variables().and_then(|whole| whole.targets(&config.toolkit_archs)).unwrap_or_default();
    if let Some(threads) = config.threads {
        line.set_threads(threads, targets.len() > 1);
    }
    if line.words().iter().map(|word| word.len() + 3).sum::<usize>() > LONGEST_COMMAND_BYTES {
        return untouched();
    }
    let mut call = Call { config, folder, program: program.to_vec(), line, targets };
    let source = call.line.cuda_sources().next().map(str::to_owned);
    if let Some(source) = source {
        if config.trim.is_some() {
            call.note_results(&source, is_trimmed);
        }
        call.note(WrapperEvent::Called { source, targets: call.targets.clone() });
        if let Some(status) = caching::compile(&mut call) {
            return status;
        }
        #[cfg(windows)]
        if let Some(status) = super::oom_retry::compile(&call) {
            return status;
        }
    }
    if call.line == given { untouched() } else { hand_over(&mut call.command(&call.line)) }
}

pub(super) fn is_named(program: &OsStr, name: &str) -> bool {
    Path::new(program).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name))
}

/// Makes a command for `words`, with the config variable and the shims' folder taken out of its
/// environment. Nothing that it starts can then be wrapped a second time, through PATH or a launcher.
fn start(config: &WrapperConfig, words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove(config::VARIABLE);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| Some(folder) != config.shims.as_ref());
    command.envs(config.shims.as_ref().and(std::env::join_paths(others).ok()).map(|path| ("PATH", path)));
    command
}

impl Call<'_> {
    pub fn command(&self, line: &CommandLine) -> Command {
        let mut command = start(self.config, &self.program);
        command.args(line.words());
        command
    }

    /// Tells `run` where this compile's code will end up, so that no other build takes it for its own.
    fn note_results(&self, source: &str, is_trimmed: bool) {
        let here = std::env::current_dir().unwrap_or_default();
        let source = here.join(source);
        for output in self.line.outputs() {
            // A build spells one file in several ways.
            let Some(path) = files::in_real_folder(&here.join(output)) else { continue };
            self.note(WrapperEvent::Writes(Output { path, source: source.clone(), is_trimmed }));
        }
        for cache in installers::caches_in_use() {
            self.note(WrapperEvent::InstallerCache(cache));
        }
    }

    pub fn note(&self, what: WrapperEvent) {
        journal::write(self.folder, what);
    }
}

/// Replaces this process with the command. Windows has no exec, so there it runs the command and exits as it did.
fn hand_over(command: &mut Command) -> ExitCode {
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(command);
    #[cfg(windows)]
    let error = match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    };
    eprintln!("buildprep: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(127)
}
