//! One call of the wrapper: `buildprep __nvcc TAG [LAUNCHER..] NVCC ARGUMENT..`.

use super::{
    caching,
    call::{Call, NINJA_WORD, NVCC_WORD, is_named, start},
    command_line::CommandLine,
    config::{self, WrapperConfig},
    journal::{self, WrapperEvent},
    ninja_shim,
    wrapper_env::{self, CMAKE_TAG_PREFIX},
};
use crate::cache::{Bypass, BypassReason};
use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

/// An edited command has its options files written out, and may then be more than the system can start.
const LONGEST_COMMAND_BYTES: usize = if cfg!(windows) { 32_000 } else { 1_000_000 };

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
            let bypass = Bypass {
                reason: BypassReason::UnsupportedCommand,
                detail: "its command line is not understood".into(),
            };
            journal::write(folder, WrapperEvent::Bypassed(bypass));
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
