//! Finds a compile in the cache on Windows, where no hook can watch it. Each lookup preprocesses the source, and the
//! result goes into the key.

pub mod cl;
mod keys;
pub mod msvc;
mod text;

use super::{
    compile::Compile,
    entries::{Entries, Judge, Missed},
    moves::Moves,
    private_run::PrivateRun,
};
use crate::{
    cache::{Bypass, BypassReason::*, Entry, Key, Manifest, Miss, Outline, Outputs},
    compiler::{
        command_line::CommandLine, config::WrapperConfig, connection::Connection, windows::oom_retry,
    },
};
use anyhow::{Result, anyhow};
use std::{collections::HashSet, process::Output, time::SystemTime};
use text::{Preprocessed, Sources};

pub struct Lookup<'a> {
    compile: &'a Compile,
    config: &'a WrapperConfig,
    /// `None` for a compile of cl.
    nvcc_line: Option<CommandLine>,
    sources: Sources,
    preprocessors_messages: Vec<u8>,
    started: SystemTime,
    pub key: Key,
    pub outline: Outline,
}

impl<'a> Lookup<'a> {
    pub fn new(compile: &'a Compile, config: &'a WrapperConfig) -> Result<Self, Bypass> {
        let started = SystemTime::now();
        if compile.texts().any(|text| text.contains("__TIME")) {
            return Err(UncacheableSource.with(anyhow!("a flag uses __TIME__")));
        }
        let words: Vec<_> = compile.arguments.iter().map(Into::into).collect();
        let nvcc_line = compile.is_cuda.then(|| CommandLine::parse(&words).expect("it was parsed before"));
        let (tools, preprocessed) = match &nvcc_line {
            Some(line) => (keys::digest_of_nvccs_tools(compile, line), Preprocessed::by_nvcc(compile, line)),
            None => (msvc::digest_of_cl(compile.program.compiler()), Preprocessed::by_cl(compile)),
        };
        let tools = tools.map_err(|error| UnknownToolchain.with(error))?;
        let preprocessed = preprocessed.map_err(|error| UnlistedHeaders.with(error))?;
        let sources = preprocessed.sources(compile).map_err(|error| UncacheableSource.with(error))?;
        let (key, outline) = keys::of(compile, tools, sources.digest);
        let preprocessors_messages = preprocessed.messages;
        Ok(Self { compile, config, nvcc_line, sources, preprocessors_messages, started, key, outline })
    }

    pub fn find(&self, entries: &Entries) -> Result<Outputs, Missed> {
        let Entry { manifest, outputs } = entries.find(self.key, self)?;
        // nvcc's dependency file has forward slashes.
        let both_ways = |paths: &[String]| -> Vec<String> {
            paths.iter().flat_map(|path| [path.clone(), path.replace('\\', "/")]).collect()
        };
        let moves = Moves::between(&both_ways(&manifest.folders), &both_ways(&self.sources.paths));
        let mut outputs =
            if moves.is_needed() { moves.in_messages_and_dependencies(outputs) } else { outputs };
        // ninja learns of a source's headers from these lines, so they must be this build's own.
        outputs.stdout.splice(0..0, self.preprocessors_messages.clone());
        Ok(outputs)
    }

    pub fn run(&self, private: &PrivateRun, connection: &Connection) -> Result<Output> {
        Ok(match &self.nvcc_line {
            Some(line) => {
                oom_retry::output(self.config, connection, line, |line| private.command(&line.words()))?
            }
            None => private.command(&self.compile.arguments).output()?,
        })
    }

    pub fn entry_of(&self, _: &PrivateRun, mut outputs: Outputs) -> Result<Entry, Bypass> {
        let now = Self::new(self.compile, self.config)?;
        if now.key != self.key || now.sources.last_change >= self.started {
            return Err(InputChanged.with(anyhow!("a source or header changed while it compiled")));
        }
        let said_anew: HashSet<&[u8]> = lines(&self.preprocessors_messages).collect();
        outputs.stdout =
            lines(&outputs.stdout).filter(|line| !said_anew.contains(line)).flatten().copied().collect();
        Ok(Entry {
            manifest: Manifest { folders: self.sources.paths.clone(), ..Manifest::default() },
            outputs,
        })
    }
}

/// Here all of a compile's inputs are in its key.
impl Judge for Lookup<'_> {
    fn check(&self, _: &Manifest) -> Result<(), Miss> {
        Ok(())
    }

    fn difference(&self, _: &Manifest) -> blake3::Hash {
        self.key
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}
