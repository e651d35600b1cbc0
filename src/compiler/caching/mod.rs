//! One compile through the cache: look it up, or run it and store what it gave.

mod cacheable;
mod headers;
mod keys;
mod msvc;
#[cfg(all(test, unix))]
mod tests;
mod toolchain;

pub use keys::name_in_project;

use super::{
    admission,
    command_line::{Argument, CommandLine},
    journal::WrapperEvent,
    options::Role,
    wrapper::{Call, is_named},
    wrapper_env::COMPILER_CACHES,
};
use crate::{
    cache::{Entry, Key, Store},
    host::files,
};
use anyhow::{Context, Result, bail};
use cacheable::Compile;
use headers::Headers;
use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, ExitCode, Output, Stdio},
    time::{Instant, SystemTime},
};

const DEPENDENCY_ROLES: &[Role] =
    &[Role::Dependencies, Role::OwnDependencies, Role::DependencyFile, Role::DependencyFormat];

/// Runs the compile through the cache. Returns `None` if the caller still has to run it in the ordinary way.
pub fn compile(call: &mut Call) -> Option<ExitCode> {
    let store = Store::at(call.config.cache.as_ref()?);
    let given_program = call.program.clone();
    // Skip ccache and sccache: their answer may be stale, and must not get into buildprep's cache.
    call.program.retain(|word| !COMPILER_CACHES.iter().any(|name| is_named(word, name)));
    let done =
        through(&store, call).inspect_err(|reason| call.note(WrapperEvent::Bypassed(format!("{reason:#}"))));
    call.program = given_program;
    done.ok()
}

fn through(store: &Store, call: &Call) -> Result<ExitCode> {
    let compile = Compile::of(&call.line)?;
    let name = name_in_project(&compile.source);
    let is_ours =
        |shard| admission::is_ours(shard, &call.config.timings, &compile.source, &name, &compile.output);
    if !call.config.shard.is_none_or(is_ours) {
        call.note(WrapperEvent::OtherShards);
        return leave_out(call, &compile);
    }
    let base_digest = keys::base_digest(call, &compile, &name)?;
    // Where this source was never compiled in this way, no list of headers can lead to an entry.
    // The compile itself then lists them, which saves preprocessing twice.
    let mut known = None;
    if store.has_any(&base_digest) || compile.omits_system_headers {
        let listing = list_dependencies(call, &compile, "M")?;
        let headers = Headers::read(&listing, &compile)?;
        let key = keys::full(base_digest, &compile, &headers);
        if let Some(entry) = store.get(&key) {
            serve(call, &compile, &entry, &headers, listing)?;
            call.note(WrapperEvent::Hit);
            return Ok(ExitCode::SUCCESS);
        }
        known = Some(key);
    }
    if !admission::admit(call, &compile.source) {
        return leave_out(call, &compile);
    }

    let scratch =
        tempfile::NamedTempFile::new_in(call.folder).context("the temporary folder cannot be written")?;
    let started_at = scratch.as_file().metadata()?.modified()?;
    let mut line = call.line.clone();
    let listing_file = match &compile.dependency_file {
        Some(file) => file.as_path(),
        None => {
            line.0.push(flag("MD"));
            line.0.push(Argument::option("MF", &scratch.path().to_string_lossy()));
            scratch.path()
        }
    };
    let started = Instant::now();
    #[cfg(windows)]
    crate::host::job::start_counting_cpu_time();
    #[cfg(unix)]
    let output = run(call, &line);
    #[cfg(windows)]
    let output = super::oom_retry::output(call, &line, |line| command(call, line));
    let output = output.context("nvcc cannot be started")?;
    show(&output.stdout, &output.stderr);
    if !output.status.success() {
        call.note(WrapperEvent::Failed);
        return Ok(exit_like(output.status));
    }
    call.note(WrapperEvent::Finished { seconds: work_seconds().unwrap_or(started.elapsed().as_secs_f64()) });
    match entry_of(call, &compile, listing_file, started_at, output) {
        Ok((entry, headers)) => {
            call.note(WrapperEvent::Missed);
            let key = keys::full(base_digest, &compile, &headers);
            if let Err(error) =
                store_if_unchanged(store, &key, known, &entry, || keys::base_digest(call, &compile, &name))
            {
                call.note(WrapperEvent::NotStored(format!("{error:#}")));
            }
        }
        Err(reason) => call.note(WrapperEvent::Bypassed(format!("{reason:#}"))),
    }
    Ok(ExitCode::SUCCESS)
}

fn store_if_unchanged(
    store: &Store,
    key: &Key,
    before: Option<Key>,
    entry: &Entry,
    base_digest_now: impl Fn() -> Result<blake3::Hash>,
) -> Result<()> {
    if before.is_some_and(|before| before != *key) || base_digest_now()? != key.base_digest {
        bail!("a file or a tool changed while it compiled");
    }
    store.put(key, entry)
}

fn entry_of(
    call: &Call,
    compile: &Compile,
    listing_file: &Path,
    started: SystemTime,
    output: Output,
) -> Result<(Entry, Headers)> {
    let listing = if compile.omits_system_headers {
        list_dependencies(call, compile, "M")?
    } else {
        fs::read(listing_file).context("nvcc wrote no list of headers")?
    };
    let headers = Headers::read(&listing, compile)?;
    if headers.has_changed_since(started) {
        bail!("a source or header changed while it compiled");
    }
    let object = fs::read(&compile.output).context("nvcc wrote no object")?;
    Ok((Entry::new(object, output.stdout, output.stderr, &headers.paths()), headers))
}

fn serve(
    call: &Call,
    compile: &Compile,
    entry: &Entry,
    headers: &Headers,
    mut listing: Vec<u8>,
) -> Result<()> {
    if compile.omits_system_headers {
        listing = list_dependencies(call, compile, "MM")?;
    }
    if let Some(file) = &compile.dependency_file {
        fs::write(file, listing).context("the dependency file cannot be written")?;
    }
    crate::cache::write_whole(&compile.output, &entry.object).context("the object cannot be written")?;
    let [stdout, stderr] = entry.messages_for(&headers.paths());
    show(&stdout, &stderr);
    Ok(())
}

/// Succeeds and leaves no object, so that the build goes on to the other files and no link can pass.
fn leave_out(call: &Call, compile: &Compile) -> Result<ExitCode> {
    files::remove_if_present(&compile.output)?;
    call.note(WrapperEvent::LeftOut(std::path::absolute(&compile.output)?));
    // Linking `*.o` would succeed with an object absent. The glob does match a dangling symlink, which
    // the linker cannot open, while make and ninja still take the object for absent.
    #[cfg(unix)]
    let _ = std::os::unix::fs::symlink(cacheable::LEFT_OUT, &compile.output);
    Ok(ExitCode::SUCCESS)
}

/// What the compile's own dependency file would hold. `mode` is M, or MM to leave out system headers.
fn list_dependencies(call: &Call, compile: &Compile, mode: &str) -> Result<Vec<u8>> {
    let others = [
        Role::Compile,
        Role::Output,
        Role::Threads,
        Role::Dependencies,
        Role::OwnDependencies,
        Role::DependencyFile,
    ];
    let mut line = call.line.without(&others);
    for argument in
        line.0.iter_mut().filter(|argument| argument.is(Role::Relocatable) && argument.value.is_empty())
    {
        *argument = Argument::option("rdc", "true");
    }
    line.0.push(flag(mode));
    if !line.all(Role::DependencyFormat).any(|argument| !argument.value.is_empty()) {
        line.0.push(Argument::option("MT", &compile.output.to_string_lossy()));
    }
    let output = run(call, &line).ok().filter(|output| output.status.success());
    Ok(output.context("nvcc cannot list its headers")?.stdout)
}

fn flag(name: &str) -> Argument {
    Argument { words: vec![format!("-{name}")], ..Argument::option(name, "") }
}

fn command(call: &Call, line: &CommandLine) -> Command {
    let mut command = call.command(line);
    // ccache may also go by the name of nvcc or gcc.
    command.env("CCACHE_DISABLE", "1").stdin(Stdio::null());
    command
}

fn run(call: &Call, line: &CommandLine) -> std::io::Result<Output> {
    command(call, line).output()
}

fn show(stdout: &[u8], stderr: &[u8]) {
    let _ = std::io::stdout().write_all(stdout).and_then(|()| std::io::stdout().flush());
    let _ = std::io::stderr().write_all(stderr);
}

fn exit_like(status: std::process::ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

/// The CPU time of this process's children, which leaves out the time that they waited for their turn.
fn work_seconds() -> Option<f64> {
    #[cfg(unix)]
    {
        use nix::sys::{resource, time::TimeValLike};
        let usage = resource::getrusage(resource::UsageWho::RUSAGE_CHILDREN).ok()?;
        Some((usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3)
    }
    #[cfg(windows)]
    crate::host::job::counted_cpu_seconds()
}
