//! One compile through the cache: look it up, or run it and store what it gave.

mod cacheable;
mod headers;
mod keys;
mod msvc;
#[cfg(all(test, unix))]
mod tests;
mod toolchain;

use super::{
    admission,
    call::Call,
    command_line::{Argument, CommandLine},
    events::WrapperEvent,
    options::Role,
    source_name::name_in_project,
};
use crate::{
    cache::{Bypass, BypassReason::*, Entry, Key, Store},
    host::files,
};
use anyhow::{Context, Result, anyhow, bail};
use cacheable::Compile;
use headers::Headers;
use std::{
    fs,
    io::Write,
    process::{ExitCode, Output},
    time::{Instant, SystemTime},
};

/// Runs the compile through the cache. Returns `None` if the caller still has to run it in the ordinary way.
pub fn compile(call: &mut Call) -> Option<ExitCode> {
    let store = Store::at(call.config.cache.as_ref()?);
    let given_program = call.program.clone();
    // Skip ccache and sccache: their answer may be stale, and must not get into buildprep's cache.
    call.program = given_program.without_caches();
    let done = through(&store, call).inspect_err(|bypass| call.note(WrapperEvent::Bypassed(bypass.clone())));
    call.program = given_program;
    done.ok()
}

fn through(store: &Store, call: &Call) -> Result<ExitCode, Bypass> {
    let compile = Compile::of(&call.line).map_err(|error| UnsupportedCommand.with(error))?;
    let name = name_in_project(&compile.source);
    let is_ours =
        |shard| admission::is_ours(shard, &call.config.timings, &compile.source, &name, &compile.output);
    if !call.config.shard.is_none_or(is_ours) {
        call.note(WrapperEvent::OtherShards);
        return leave_out(call, &compile).map_err(|error| IoError.with(error));
    }
    let base_digest =
        keys::base_digest(call, &compile, &name).map_err(|error| UnknownToolchain.with(error))?;
    // Where this source was never compiled in this way, no list of headers can lead to an entry.
    // The compile itself then lists them, which saves preprocessing twice.
    let mut key_before = None;
    if store.has_any(&base_digest) || compile.omits_system_headers {
        let listing = list_dependencies(call, &compile, "M").map_err(|error| UnlistedHeaders.with(error))?;
        let headers = Headers::read(&listing, &compile).map_err(|error| UncacheableSource.with(error))?;
        let key = keys::full(base_digest, &compile, &headers);
        if let Some(entry) = store.get(&key) {
            serve(call, &compile, &entry, &headers, listing).map_err(|error| IoError.with(error))?;
            call.note(WrapperEvent::Hit);
            return Ok(ExitCode::SUCCESS);
        }
        key_before = Some(key);
    }
    if !admission::admit(call, &compile.source) {
        return leave_out(call, &compile).map_err(|error| IoError.with(error));
    }
    let compiled = run_compile(call, &compile).map_err(|error| IoError.with(error))?;
    if !compiled.output.status.success() {
        return Ok(exit_like(compiled.output.status));
    }
    match entry_of(call, &compile, compiled) {
        Ok((entry, headers)) => {
            call.note(WrapperEvent::Missed);
            let key = keys::full(base_digest, &compile, &headers);
            let digest_now = || keys::base_digest(call, &compile, &name);
            if let Err(error) = store_if_unchanged(store, &key, key_before, &entry, digest_now) {
                call.note(WrapperEvent::NotStored(format!("{error:#}")));
            }
        }
        Err(bypass) => call.note(WrapperEvent::Bypassed(bypass)),
    }
    Ok(ExitCode::SUCCESS)
}

struct Compiled {
    output: Output,
    /// By the clock that dates files.
    started: SystemTime,
    /// The list of headers that the compile wrote.
    listing: std::io::Result<Vec<u8>>,
}

fn run_compile(call: &Call, compile: &Compile) -> Result<Compiled> {
    let scratch = tempfile::NamedTempFile::new_in(&call.config.scratch_folder)
        .context("the temporary folder cannot be written")?;
    let started = scratch.as_file().metadata()?.modified()?;
    let mut line = call.line.clone();
    if compile.dependency_file.is_none() {
        line.0.extend([Argument::flag("MD"), Argument::option("MF", &scratch.path().to_string_lossy())]);
    }
    let clock = Instant::now();
    #[cfg(windows)]
    crate::host::job::start_counting_cpu_time();
    #[cfg(unix)]
    let output = run(call, &line);
    #[cfg(windows)]
    let output = super::windows::oom_retry::output(call, &line, |line| call.uncached_command(line));
    let output = output.context("nvcc cannot be started")?;
    show(&output.stdout, &output.stderr);
    call.note(if output.status.success() {
        WrapperEvent::Finished { seconds: work_seconds().unwrap_or(clock.elapsed().as_secs_f64()) }
    } else {
        WrapperEvent::Failed
    });
    let listing = fs::read(compile.dependency_file.as_deref().unwrap_or(scratch.path()));
    Ok(Compiled { output, started, listing })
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

fn entry_of(call: &Call, compile: &Compile, compiled: Compiled) -> Result<(Entry, Headers), Bypass> {
    let listing = if compile.omits_system_headers {
        list_dependencies(call, compile, "M")
    } else {
        compiled.listing.context("nvcc wrote no list of headers")
    };
    let listing = listing.map_err(|error| UnlistedHeaders.with(error))?;
    let headers = Headers::read(&listing, compile).map_err(|error| UncacheableSource.with(error))?;
    if headers.has_changed_since(compiled.started) {
        return Err(InputChanged.with(anyhow!("a source or header changed while it compiled")));
    }
    let object =
        fs::read(&compile.output).context("nvcc wrote no object").map_err(|error| IoError.with(error))?;
    Ok((Entry::new(object, compiled.output.stdout, compiled.output.stderr, &headers.paths()), headers))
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
    files::write_for(files::Readers::ByUmask, &compile.output, &entry.object)
        .context("the object cannot be written")?;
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
    line.0.push(Argument::flag(mode));
    if !line.all(Role::DependencyFormat).any(|argument| !argument.value.is_empty()) {
        line.0.push(Argument::option("MT", &compile.output.to_string_lossy()));
    }
    let output = run(call, &line).ok().filter(|output| output.status.success());
    Ok(output.context("nvcc cannot list its headers")?.stdout)
}

fn run(call: &Call, line: &CommandLine) -> std::io::Result<Output> {
    call.uncached_command(line).output()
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
