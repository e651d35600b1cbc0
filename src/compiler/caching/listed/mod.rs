//! Finds a compile in the cache on Windows, where no hook can watch it. nvcc lists its headers each time, and all of them go into the key.

mod headers;
mod keys;
pub mod msvc;

use super::{compile::Compile, moves::Moves, private_run::PrivateRun};
use crate::{
    cache::{Bypass, BypassReason::*, Entry, Key, Manifest, Miss, Outline, Outputs, Store},
    compiler::{
        command_line::{Argument, CommandLine},
        config::WrapperConfig,
        connection::Connection,
        options::{DEPENDENCY_ROLES, Role},
        windows::oom_retry,
    },
};
use anyhow::{Context, Result, anyhow};
use headers::Headers;
use std::{process::Output, time::SystemTime};

pub struct Lookup<'a> {
    compile: &'a Compile,
    config: &'a WrapperConfig,
    line: CommandLine,
    headers: Headers,
    started: SystemTime,
    pub key: Key,
    pub outline: Outline,
}

impl<'a> Lookup<'a> {
    pub fn new(compile: &'a Compile, config: &'a WrapperConfig) -> Result<Self, Bypass> {
        let started = SystemTime::now();
        if compile.texts().any(|text| text.contains("__TIME") || text.contains("__DATE__")) {
            return Err(UncacheableSource.with(anyhow!("a flag uses __DATE__ or __TIME__")));
        }
        let line = CommandLine::parse(&compile.arguments.iter().map(Into::into).collect::<Vec<_>>())
            .expect("it was parsed before");
        let tools = keys::digest_of_tools(compile, &line).map_err(|error| UnknownToolchain.with(error))?;
        let listing = list_headers(compile, &line).map_err(|error| UnlistedHeaders.with(error))?;
        let headers = Headers::read(&listing, compile).map_err(|error| UncacheableSource.with(error))?;
        let (key, outline) = keys::of(compile, tools, &headers);
        Ok(Self { compile, config, line, headers, started, key, outline })
    }

    pub fn find(&self, store: &Store) -> Result<Outputs, Option<Miss>> {
        let Entry { manifest, outputs } = store.find(self.key, |_| Ok(()))?;
        let moves = Moves::between(&manifest.folders, &self.headers.paths());
        Ok(if moves.is_needed() { moves.in_messages_and_dependencies(outputs) } else { outputs })
    }

    pub fn run(&self, private: &PrivateRun, connection: &Connection) -> Result<Output> {
        Ok(oom_retry::output(self.config, connection, &self.line, |line| private.command(&line.words()))?)
    }

    pub fn entry_of(&self, _: &PrivateRun, outputs: Outputs) -> Result<Entry, Bypass> {
        let now = Self::new(self.compile, self.config)?;
        if now.key != self.key || now.headers.has_changed_since(self.started) {
            return Err(InputChanged.with(anyhow!("a source or header changed while it compiled")));
        }
        Ok(Entry { manifest: Manifest { folders: self.headers.paths(), ..Manifest::default() }, outputs })
    }
}

fn list_headers(compile: &Compile, line: &CommandLine) -> Result<Vec<u8>> {
    let mut line =
        line.without(&[DEPENDENCY_ROLES, &[Role::Compile, Role::DeviceCodeOnly, Role::Threads]].concat());
    for argument in
        line.0.iter_mut().filter(|argument| argument.is(Role::Relocatable) && argument.value.is_empty())
    {
        *argument = Argument::option("rdc", "true");
    }
    let output = compile.program.command().args(line.words()).arg("-M").output();
    Ok(output.ok().filter(|output| output.status.success()).context("nvcc cannot list its headers")?.stdout)
}
