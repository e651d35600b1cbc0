//! One compile through the cache: look it up, or run it and store what it gave.
//!
//! `nvcc` and `host` turn a command line into a `Compile`. A `Lookup` then knows what that depends on: on Linux from
//! what the hook `observed`, and on Windows from the `preprocessed` source.

mod compile;
mod entries;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod host_options;
mod moves;
mod nvcc;
#[cfg(target_os = "linux")]
mod observed;
#[cfg(windows)]
mod preprocessed;
mod private_run;

#[cfg(target_os = "linux")]
use observed::Lookup;
#[cfg(windows)]
use preprocessed::{Lookup, cl as host};

use super::{
    admission::{self, Admitted},
    call::Call,
    config::WrapperConfig,
    connection::Connection,
    events::WrapperEvent,
    protocol::Ticket,
    wrapper::exit_like,
};
use crate::{
    cache::{Bypass, BypassReason::*, Outputs},
    host::files,
};
use anyhow::{Context, Result};
use compile::{Compile, TARGET_PLACEHOLDER};
use entries::{Entries, Missed};
use private_run::PrivateRun;
use std::{ffi::OsString, fs, io::Write, process::ExitCode};

struct Caching<'a> {
    config: &'a WrapperConfig,
    connection: &'a Connection,
    entries: Entries<'a>,
    compile: Compile,
    ticket: Ticket,
}

/// Runs nvcc's compile through the cache. Returns `None` if the caller still has to run it in the ordinary way.
pub fn compile(call: &Call, ticket: &Ticket) -> Option<ExitCode> {
    let entries = Entries::open(call.config, call.connection)?;
    let done = nvcc::compile_of(call).map_err(|error| UnsupportedCommand.with(error)).and_then(|compile| {
        Caching { config: call.config, connection: call.connection, entries, compile, ticket: ticket.clone() }
            .run()
    });
    done.inspect_err(|bypass| call.connection.note(WrapperEvent::Bypassed(bypass.clone()))).ok()
}

/// The same for gcc, clang or cl.
pub fn compile_for_the_host(
    connection: &Connection,
    config: &WrapperConfig,
    command: &[OsString],
) -> Option<ExitCode> {
    let entries = Entries::open(config, connection)?;
    let compile = host::compile_of(command).transpose()?;
    let done = compile.map_err(|error| UnsupportedCommand.with(error)).and_then(|compile| {
        let ticket = admission::ticket(compile.name.clone());
        Caching { config, connection, entries, compile, ticket }.run()
    });
    done.inspect_err(|bypass| connection.note(WrapperEvent::Bypassed(bypass.clone()))).ok().or_else(|| {
        let ticket = admission::ticket("a host file".into());
        let mut compiler = super::call::Program(command.to_vec()).command();
        admission::is_needed(config, &ticket)
            .then(|| admission::run(connection, &ticket, || compiler.status()))
    })
}

impl Caching<'_> {
    /// An error means that the compile has not been run.
    fn run(&self) -> Result<ExitCode, Bypass> {
        let mut lookup = Lookup::new(&self.compile, self.config)?;
        let mut last_name = None;
        loop {
            let missed = match lookup.find(&self.entries) {
                Ok(outputs) => {
                    self.put_in_place(&outputs).map_err(|error| IoError.with(error))?;
                    self.connection.note(WrapperEvent::Hit);
                    return Ok(ExitCode::SUCCESS);
                }
                Err(missed) => missed,
            };
            // The same name twice means that what is stored under it does not serve.
            let variant = Some(missed.name.variant)
                .filter(|_| last_name.replace(missed.name.clone()).as_ref() != Some(&missed.name));
            let ticket = Ticket { key: Some(lookup.key.to_string()), variant, ..self.ticket.clone() };
            if let Some(admitted) = admission::wait(self.connection, &ticket) {
                return self.compile_and_store(&lookup, missed, admitted);
            }
            lookup = Lookup::new(&self.compile, self.config)?;
        }
    }

    fn compile_and_store(
        &self,
        lookup: &Lookup,
        missed: Missed,
        admitted: Admitted,
    ) -> Result<ExitCode, Bypass> {
        let private = PrivateRun::prepare(&self.compile, self.config).map_err(|error| IoError.with(error))?;
        let ran = lookup
            .run(&private, self.connection)
            .context("the compiler cannot be started")
            .map_err(|error| IoError.with(error))?;
        let status = ran.status;
        if status.success() {
            let mut outputs = private.outputs(ran)?;
            self.put_in_place(&outputs).map_err(|error| IoError.with(error))?;
            if self.compile.would_colour_its_messages() {
                outputs.stderr =
                    console::strip_ansi_codes(&String::from_utf8_lossy(&outputs.stderr)).as_bytes().into();
            }
            self.store(lookup, &private, outputs, missed);
        } else {
            show(&ran.stdout, &ran.stderr);
            // clang removes the last object when it fails, and the others leave it.
            if is_clang(&self.compile.program.0[0]) {
                let _ = fs::remove_file(&self.compile.output);
            }
        }
        admitted.end(status);
        drop(private);
        Ok(exit_like(status))
    }

    fn store(&self, lookup: &Lookup, private: &PrivateRun, outputs: Outputs, missed: Missed) {
        let entry = match lookup.entry_of(private, outputs) {
            Ok(entry) => entry,
            Err(bypass) => return self.connection.note(WrapperEvent::Bypassed(bypass)),
        };
        let earlier = self.entries.swap_outline(&self.compile.name, &lookup.outline);
        let stored = self.entries.put(lookup.key, &entry, missed.name);
        self.connection.note(WrapperEvent::Missed(
            missed.miss.unwrap_or_else(|| lookup.outline.miss_after(earlier.as_ref())),
        ));
        if let Err(error) = stored {
            self.connection.note(WrapperEvent::NotStored(format!("{error:#}")));
        }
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
}

pub fn is_clang(program: &OsString) -> bool {
    let real = fs::canonicalize(program).unwrap_or_default();
    real.file_name().is_some_and(|name| name.to_string_lossy().contains("clang"))
}

fn show(stdout: &[u8], stderr: &[u8]) {
    let _ = std::io::stdout().write_all(stdout).and_then(|()| std::io::stdout().flush());
    let _ = std::io::stderr().write_all(stderr);
}
