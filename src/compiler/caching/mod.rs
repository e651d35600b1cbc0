//! One compile through the cache: look it up, or run it and store what it gave.
//!
//! `nvcc` and `host` turn a command line into a `Compile`. A `Lookup` then knows what that depends on: on Linux from
//! what the hook `observed`, and on Windows from the headers that nvcc `listed`.

mod compile;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod host_options;
#[cfg(windows)]
mod listed;
mod moves;
mod nvcc;
#[cfg(target_os = "linux")]
mod observed;
mod private_run;

#[cfg(windows)]
use listed::Lookup;
#[cfg(target_os = "linux")]
use observed::Lookup;

use super::{admission, call::Call, config::WrapperConfig, connection::Connection, events::WrapperEvent};
use crate::{
    cache::{Bypass, BypassReason::*, Miss, Outputs, Store},
    host::files,
};
use anyhow::{Context, Result};
use compile::{Compile, TARGET_PLACEHOLDER};
use private_run::PrivateRun;
use std::{
    fs,
    io::Write,
    process::{ExitCode, ExitStatus},
};

struct Caching<'a> {
    config: &'a WrapperConfig,
    connection: &'a Connection,
    store: Store,
    compile: Compile,
    /// `None` for a compile that neither a shard nor a deadline may leave out.
    kernel: Option<&'a Call<'a>>,
}

/// Runs nvcc's compile through the cache. Returns `None` if the caller still has to run it in the ordinary way.
pub fn compile(call: &Call) -> Option<ExitCode> {
    let store = Store::at(call.config.cache.as_ref()?);
    let kernel = Some(call).filter(|_| call.line.makes_an_object());
    let done = nvcc::compile_of(call).map_err(|error| UnsupportedCommand.with(error)).and_then(|compile| {
        Caching { config: call.config, connection: call.connection, store, compile, kernel }.run()
    });
    done.inspect_err(|bypass| call.note(WrapperEvent::Bypassed(bypass.clone()))).ok()
}

/// The same for gcc or clang.
#[cfg(target_os = "linux")]
pub fn compile_for_the_host(
    connection: &Connection,
    config: &WrapperConfig,
    command: &[std::ffi::OsString],
) -> Option<ExitCode> {
    let store = Store::at(config.cache.as_ref()?);
    let compile = host::compile_of(command).transpose()?;
    connection.note(WrapperEvent::HostCalled);
    let done = compile
        .map_err(|error| UnsupportedCommand.with(error))
        .and_then(|compile| Caching { config, connection, store, compile, kernel: None }.run());
    done.inspect_err(|bypass| connection.note(WrapperEvent::Bypassed(bypass.clone()))).ok()
}

impl Caching<'_> {
    /// An error means that the compile has not been run.
    fn run(&self) -> Result<ExitCode, Bypass> {
        let Self { config, compile, .. } = self;
        let is_ours = |shard| {
            admission::is_ours(shard, &config.timings, &compile.source, &compile.name, &compile.output)
        };
        if self.kernel.is_some() && !config.shard.is_none_or(is_ours) {
            self.connection.note(WrapperEvent::OtherShards);
            return self.leave_out().map_err(|error| IoError.with(error));
        }
        let lookup = Lookup::new(compile, config)?;
        let miss = match lookup.find(&self.store) {
            Ok(outputs) => {
                self.put_in_place(&outputs).map_err(|error| IoError.with(error))?;
                self.connection.note(WrapperEvent::Hit);
                return Ok(ExitCode::SUCCESS);
            }
            Err(miss) => miss,
        };
        if self.kernel.is_some_and(|call| !admission::admit(call, &compile.source)) {
            return self.leave_out().map_err(|error| IoError.with(error));
        }
        self.compile_and_store(&lookup, miss)
    }

    fn compile_and_store(&self, lookup: &Lookup, miss: Option<Miss>) -> Result<ExitCode, Bypass> {
        let private = PrivateRun::prepare(&self.compile, self.config).map_err(|error| IoError.with(error))?;
        let ran = lookup
            .run(&private, self.connection)
            .context("the compiler cannot be started")
            .map_err(|error| IoError.with(error))?;
        if !ran.status.success() {
            show(&ran.stdout, &ran.stderr);
            // A script's test of what the compiler can do is meant to fail at times.
            if self.kernel.is_some() || !self.compile.source.starts_with(std::env::temp_dir()) {
                self.connection.note(WrapperEvent::Failed);
            }
            return Ok(exit_like(ran.status));
        }
        if self.kernel.is_some() {
            self.connection.note(WrapperEvent::Finished { seconds: private.work_secs() });
        }
        let outputs = private.outputs(ran)?;
        self.put_in_place(&outputs).map_err(|error| IoError.with(error))?;
        match lookup.entry_of(&private, outputs) {
            Ok(entry) => {
                let name = &self.compile.name;
                let miss =
                    miss.unwrap_or_else(|| lookup.outline.miss_after(self.store.outline_of(name).as_ref()));
                self.connection.note(WrapperEvent::Missed(miss));
                let stored = self
                    .store
                    .put(lookup.key, &entry)
                    .and_then(|()| self.store.put_outline(name, &lookup.outline));
                if let Err(error) = stored {
                    self.connection.note(WrapperEvent::NotStored(format!("{error:#}")));
                }
            }
            Err(bypass) => self.connection.note(WrapperEvent::Bypassed(bypass)),
        }
        Ok(ExitCode::SUCCESS)
    }

    fn put_in_place(&self, outputs: &Outputs) -> Result<()> {
        let output = &self.compile.output;
        // A compiler does not make the folder of its output, and fails with its own message.
        anyhow::ensure!(
            files::in_real_folder(&std::path::absolute(output)?).is_some(),
            "its output's folder is missing"
        );
        if let Some(dependencies) = &self.compile.dependencies {
            let text = String::from_utf8_lossy(&outputs.dependencies).replacen(
                TARGET_PLACEHOLDER,
                &dependencies.target,
                1,
            );
            fs::write(&dependencies.file, text).context("the dependency file cannot be written")?;
        }
        files::write_for(files::Readers::ByUmask, output, &outputs.object)
            .context("the object cannot be written")?;
        show(&outputs.stdout, &outputs.stderr);
        Ok(())
    }

    /// Succeeds and leaves no object, so that the build goes on to the other files and no link can pass.
    fn leave_out(&self) -> Result<ExitCode> {
        let output = &self.compile.output;
        files::remove_if_present(output)?;
        self.connection.note(WrapperEvent::LeftOut(std::path::absolute(output)?));
        // Linking `*.o` would succeed with an object absent. The glob does match a dangling symlink, which
        // the linker cannot open, while make and ninja still take the object for absent.
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink(compile::LEFT_OUT, output);
        Ok(ExitCode::SUCCESS)
    }
}

fn show(stdout: &[u8], stderr: &[u8]) {
    let _ = std::io::stdout().write_all(stdout).and_then(|()| std::io::stdout().flush());
    let _ = std::io::stderr().write_all(stderr);
}

fn exit_like(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}
