//! Where the hook enters the wrapper: `buildprep __hook PATH ARGUMENT0 ARGUMENT..`, in the process that was to be PATH.

use super::{
    builders::Builder,
    caching,
    command_line::CommandLine,
    config::WrapperConfig,
    connection::Connection,
    events::{Unreached, WrapperEvent},
    protocol::Welcome,
    unattended,
    wrapper::{self, Edited, hand_over},
};
use crate::{
    hook::{self, WRAPPER_WORD, variables},
    host::{files, proc},
};
use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

/// `buildprep __command PROGRAM ARGUMENT..` only becomes the build's command. The hook, which is loaded here
/// and not in `run`, then sees that first program start as it does any other.
pub const COMMAND_WORD: &str = "__command";
const ELF_MARK: &[u8] = b"\x7fELF";

/// Programs that keep a compiler's output under a key that they make from its command line. A name
/// counts if it has one of these in it, as sccache and ccache-4.10 do.
const COMPILER_CACHES: &[&str] = &["ccache", "cachepot", "buildcache", "firebuild"];

/// It may run the builder itself, and then returns its status. The flag says that this is only nvcc.
type AroundBuilder = fn(&mut Command, bool) -> Option<ExitCode>;

/// Acts as the wrapper if that is how this process was called. It comes before all else, to be quick.
pub fn intercept(around_builder: AroundBuilder) -> Option<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    match words.as_slice() {
        [word] if word == WRAPPER_WORD => Some(ExitCode::from(u8::from(!hook::is_loaded()))),
        [word, program, arguments @ ..] if word == COMMAND_WORD => {
            Some(hand_over(Command::new(program).args(arguments)))
        }
        [word, path, name, arguments @ ..] if word == WRAPPER_WORD => {
            Some(stand_in_for(path, name, arguments, around_builder))
        }
        _ => None,
    }
}

fn stand_in_for(
    path: &OsString,
    name: &OsString,
    arguments: &[OsString],
    around_builder: AroundBuilder,
) -> ExitCode {
    // A bare name that was given to `execve` is a file in this folder, and must not be looked for on PATH.
    let path =
        if path.as_encoded_bytes().contains(&b'/') { path.clone() } else { Path::new(".").join(path).into() };
    let mut original = Command::new(&path);
    original.arg0(name);
    if let Some(builder) = Builder::at(path.as_ref()) {
        if let Some(status) = around_builder(Command::new(&path).arg0(name).args(arguments), false) {
            return status;
        }
        return builder
            .prepare(&mut original, arguments)
            .map_or_else(|| hand_over(&mut original), wrapper::exit_like);
    }
    original.args(arguments).env(variables::WRAPPED, "1");
    // clang acts on the name that it is called by, and the cache would call it by its path.
    if Path::new(name).file_name() != Path::new(&path).file_name() && caching::is_clang(&path) {
        return hand_over(&mut original);
    }
    let command = [&[path], arguments].concat();
    if wrapper::split_after_nvcc(&command).is_some()
        && let Some(status) = around_builder(Command::new(&command[0]).arg0(name).args(arguments), true)
    {
        return status;
    }
    let status = match Connection::open(variables::COMPILES) {
        Some((connection, welcome)) => {
            // nvcc exits 255 on Ctrl-C, and bash would go on as if a feature test had failed. This process dies of the signal.
            let stays = welcome.config.may_leave_compiles_out;
            compile(&command, connection, welcome)
                .or_else(|| stays.then(|| original.status().ok()).flatten().map(wrapper::exit_like))
        }
        None => unattended::run_in_a_slot(&mut original),
    };
    status.unwrap_or_else(|| hand_over(&mut original))
}

fn compile(command: &[OsString], connection: Connection, welcome: Welcome) -> Option<ExitCode> {
    if let Some(cache) = cache_above(welcome.config.run_pid) {
        note_unreached(&connection, command, cache);
        return None;
    }
    if wrapper::split_after_nvcc(command).is_none() {
        return caching::compile_for_the_host(&connection, &welcome.config, command);
    }
    let is_script = files::read_start(command[0].as_ref(), ELF_MARK.len())
        .is_ok_and(|start| start.as_deref() != Some(ELF_MARK));
    let config = WrapperConfig { cache: welcome.config.cache.filter(|_| !is_script), ..welcome.config };
    let edited = wrapper::edit(&connection, &config, command).map(|edited| Edited {
        is_trimmed: edited.is_trimmed || std::env::var_os(variables::TRIMMED).is_some(),
        ..edited
    });
    if is_script { Some(hand_over(&mut script(command, edited))) } else { edited?.run() }
}

/// A compiler cache that started this wrapper, and so has made its key from the command line as it is.
fn cache_above(run_pid: u32) -> Option<String> {
    proc::callers(run_pid)
        .filter_map(proc::program_name)
        .find(|name| COMPILER_CACHES.iter().any(|cache| name.contains(cache)))
}

/// A script may run nvcc out of the hook's reach, or keep its output by the command line, so it gets the trimmed one.
/// It may also add flags, so the nvcc that it starts is caught again, and only that call is cached.
fn script(command: &[OsString], edited: Option<Edited>) -> Command {
    let mut script = Command::new(&command[0]);
    script.env(variables::SEEN, std::process::id().to_string());
    if let Some(edited) = &edited
        && let Some(source) = edited.call.line.cuda_sources().next()
    {
        edited.announce(
            source,
            WrapperEvent::ScriptCalled { source: source.into(), targets: edited.call.targets.clone() },
        );
    }
    match edited.filter(|edited| edited.is_changed) {
        Some(edited) => {
            script.args(edited.call.line.words()).envs(edited.is_trimmed.then_some((variables::TRIMMED, "1")))
        }
        None => script.args(&command[1..]),
    };
    script
}

/// That cache would keep a trimmed object under the key of the whole command, so the compile is left alone.
fn note_unreached(connection: &Connection, command: &[OsString], cache: String) {
    if let Some(line) =
        wrapper::split_after_nvcc(command).and_then(|(_, arguments)| CommandLine::parse(arguments))
        && let Some(source) = line.cuda_sources().next()
        && !line.is_probe()
        && !line.only_preprocesses()
    {
        connection
            .note(WrapperEvent::Unreached { source: source.into(), why: Unreached::BehindACache(cache) });
    }
}
