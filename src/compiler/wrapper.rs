//! One call of nvcc through the wrapper.

use super::{
    admission, caching,
    call::{Call, Program, is_named},
    cmake_folders,
    command_line::CommandLine,
    config::WrapperConfig,
    connection::Connection,
    events::WrapperEvent,
    options::Role,
    protocol::Ticket,
    source_name::name_in_project,
};
use crate::{
    cache::{Bypass, BypassReason},
    cuda::{
        arch::{Arch, Variant},
        toolkit::Toolkit,
    },
    host::caller,
};
use std::{
    ffi::OsString,
    path::Path,
    process::{Command, ExitCode, ExitStatus},
};

/// An edited command has its options files written out, and may then be more than the system can start.
const LONGEST_COMMAND_BYTES: usize = if cfg!(windows) { 32_000 } else { 1_000_000 };

/// A call with its targets and threads as the run wants them.
pub struct Edited<'a> {
    pub call: Call<'a>,
    pub is_trimmed: bool,
    /// Its command line differs from the build's in any way.
    pub is_changed: bool,
}

impl Edited<'_> {
    /// Returns `None` if the caller is to run the build's own command.
    pub fn run(self) -> Option<ExitCode> {
        if let Some(source) = self.call.line.cuda_sources().next() {
            let Call { config, connection, line, targets, .. } = &self.call;
            let ticket = Ticket {
                is_kernel: line.makes_an_object(),
                archs: targets.iter().flat_map(|target| target.numbers()).collect(),
                threads: config.threads.min(targets.len() as u32),
                ..admission::ticket(name_in_project(source.as_ref()))
            };
            self.announce(
                source,
                WrapperEvent::Called {
                    source: source.into(),
                    name: ticket.name.clone(),
                    targets: targets.clone(),
                },
            );
            if let Some(status) = caching::compile(&self.call, &ticket) {
                return Some(status);
            }
            #[cfg(windows)]
            return Some(admission::run(connection, &ticket, || {
                super::windows::oom_retry::status(&self.call)
            }));
            #[cfg(target_os = "linux")]
            if admission::is_needed(config, &ticket) {
                return Some(admission::run(connection, &ticket, || self.call.command(line).status()));
            }
        }
        self.is_changed.then(|| hand_over(&mut self.call.command(&self.call.line)))
    }

    /// Tells `run` that it was `called`, and in a trimmed build what it will write. A container's guard is told too.
    pub fn announce(&self, source: &str, called: WrapperEvent) {
        let mut events = Vec::new();
        if self.call.config.trim.is_some() {
            events = self.call.results(source, self.is_trimmed);
        }
        events.push(called);
        #[cfg(target_os = "linux")]
        if let Some(notes) = std::env::var_os(crate::hook::variables::GUARD)
            && let Ok(mut file) = std::fs::File::options().append(true).open(notes)
        {
            for event in &events {
                let _ = super::protocol::send(&mut file, event);
            }
        }
        self.call.connection.note_all(events);
    }
}

/// `command` is nvcc's, after any launchers. Returns `None` if it has to stay as it is.
pub fn edit<'a>(
    connection: &'a Connection,
    config: &'a WrapperConfig,
    command: &[OsString],
) -> Option<Edited<'a>> {
    let (program, arguments) = split_after_nvcc(command)?;
    let Some(given) = CommandLine::parse(arguments) else {
        if config.cache.is_some() {
            let detail = "its command line is not understood".into();
            connection
                .note(WrapperEvent::Bypassed(Bypass { reason: BypassReason::UnsupportedCommand, detail }));
        }
        return None;
    };
    let here = std::env::current_dir().unwrap_or_default();
    if given.is_probe() {
        if let Some((lasting_folder, trim)) = config.lasting_folder.as_ref().zip(config.trim.as_ref()) {
            cmake_folders::note_probe(lasting_folder, &here, &trim.tag());
        }
        return None;
    }
    let (archs, has_threads) = abilities_of(program.compiler(), &given, config);
    let mut line = given.clone();
    let is_trimmed = config.trim.as_ref().is_some_and(|trim| {
        let folder_tag =
            config.lasting_folder.as_ref().and_then(|lasting| cmake_folders::first_list_tag(lasting, &here));
        trim.edit(&mut line, &archs, &folder_tag.unwrap_or_default())
    });
    let compiled = line.with_variables().filter(|whole| !whole.only_preprocesses());
    let targets = compiled.and_then(|whole| whole.targets(&archs)).unwrap_or_default();
    if has_threads {
        line.set_threads(config.threads, targets.len() > 1);
    }
    if line.words().iter().map(|word| word.len() + 3).sum::<usize>() > LONGEST_COMMAND_BYTES {
        return None;
    }
    Some(Edited {
        is_changed: line != given,
        is_trimmed,
        call: Call { config, connection, program, line, targets },
    })
}

/// Returns nvcc with its launchers, and its arguments.
pub fn split_after_nvcc(command: &[OsString]) -> Option<(Program, &[OsString])> {
    // nvcc may have been renamed, or be called through a link of any name. It cannot work without this file.
    let is_in_a_toolkit = |path: &OsString| {
        let real = Path::new(path).canonicalize().unwrap_or_default();
        real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"nvcc"))
            && real.with_file_name("nvcc.profile").is_file()
    };
    let mut programs = command.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let first = command.first()?;
    let at = if !is_named(first, "nvcc") && is_in_a_toolkit(first) {
        0
    } else {
        programs.position(|word| is_named(word, "nvcc"))?
    };
    let (words, arguments) = command.split_at(at + 1);
    Some((Program(words.to_vec()), arguments))
}

/// The architectures that this nvcc knows, and whether it has threads. Asking takes three calls, so it is done only where it matters.
fn abilities_of(nvcc: &Path, line: &CommandLine, config: &WrapperConfig) -> (Vec<Arch>, bool) {
    let names_all = line
        .with_variables()
        .is_some_and(|whole| whole.value(Role::Arch).is_some_and(|arch| arch.starts_with("all")));
    let wants_a_family =
        config.trim.iter().flat_map(|trim| &trim.wanted).any(|arch| arch.variant == Variant::Family);
    if (names_all || wants_a_family || config.threads > 1)
        && let Some(nvcc) = caller::which(&nvcc.to_string_lossy())
        && nvcc.canonicalize().ok() != config.nvcc.as_ref().and_then(|found| found.canonicalize().ok())
        && let Ok(toolkit) = Toolkit::ask(&nvcc)
    {
        return (toolkit.archs.clone(), toolkit.has_threads());
    }
    (config.toolkit_archs.clone(), config.toolkit_has_threads)
}

/// Replaces this process with the command. Windows has no exec, so there it runs the command and exits as it did.
pub fn hand_over(command: &mut Command) -> ExitCode {
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(command);
    #[cfg(windows)]
    let error = match command.status() {
        Ok(status) => return exit_like(status),
        Err(error) => error,
    };
    eprintln!("buildprep: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}

/// Ends as a child did, in the way that a shell would.
#[cfg(unix)]
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let by_signal = std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal);
    ExitCode::from(status.code().or(by_signal).unwrap_or(1) as u8)
}

/// An exit code has 32 bits here, which `ExitCode` cannot hold.
#[cfg(windows)]
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
