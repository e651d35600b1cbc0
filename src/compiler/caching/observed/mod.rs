//! Finds a compile in the cache by what the hook saw an earlier one read, and look for in vain.
//!
//! The key holds what is known before anything runs. An entry under that key has a manifest of all else, which
//! `observation` makes and `inputs` checks. Both name paths by their `folders`, so that another build folder can hit.

mod debug_paths;
mod folders;
mod inputs;
mod observation;
mod pinning;

use super::{
    compile::{Compile, Word},
    entries::{Entries, Judge, Missed},
    moves::Moves,
    private_run::PrivateRun,
};
use crate::{
    cache::{Bypass, BypassReason::*, Digests, Entry, Ingredients, Key, Manifest, Miss, Outline, Outputs},
    compiler::{config::WrapperConfig, connection::Connection},
    hook::{trace, variables},
    host::caller,
};
use anyhow::{Context, Result, anyhow};
use folders::Folders;
use std::{fs, path::PathBuf, process::Output};

const TRACE_FILE: &str = "trace";

pub struct Lookup<'a> {
    compile: &'a Compile,
    folders: Folders,
    digests: Digests,
    pub key: Key,
    pub outline: Outline,
}

impl<'a> Lookup<'a> {
    pub fn new(compile: &'a Compile, config: &WrapperConfig) -> Result<Self, Bypass> {
        let digests = Digests::open(config.lasting_folder.as_ref().unwrap_or(&config.scratch_folder));
        let folders = Folders::of(compile).map_err(|error| IoError.with(error))?;
        let (key, outline) =
            key_of(compile, &folders, &digests).map_err(|error| UnknownToolchain.with(error))?;
        Ok(Self { compile, folders, digests, key, outline })
    }

    pub fn find(&self, entries: &Entries) -> Result<Outputs, Missed> {
        let Entry { manifest, mut outputs } = entries.find(self.key, self)?;
        let moves = Moves::between(&manifest.folders, self.folders.paths());
        if !moves.is_needed() {
            return Ok(outputs);
        }
        debug_paths::relocate(&mut outputs.object, &moves);
        Ok(moves.in_messages_and_dependencies(outputs))
    }

    pub fn run(&self, private: &PrivateRun, _: &Connection) -> Result<Output> {
        let watcher = caller::path(variables::WATCHER).context("the build has unset the hook's variables")?;
        let trace = private.folder().join(TRACE_FILE);
        fs::File::create(&trace)?;
        let mut command = private.command(&self.compile.arguments);
        command.env("LD_PRELOAD", variables::preload_with(&watcher)).env(variables::TRACE, trace);
        command.args(self.compile.would_colour_its_messages().then_some("-fdiagnostics-color=always"));
        private.output_of(command.env("TMPDIR", private.folder()))
    }

    pub fn entry_of(&self, private: &PrivateRun, outputs: Outputs) -> Result<Entry, Bypass> {
        let trace = fs::read(private.folder().join(TRACE_FILE)).context("its trace could not be written");
        let trace = trace.map_err(|error| IoError.with(error))?;
        let records = trace::parse(&trace).map_err(|error| UnlistedHeaders.with(error))?;
        let observed =
            observation::of(&records, self.compile, private.folder(), &self.folders, &self.digests)?;
        let key_now = Folders::of(self.compile)
            .and_then(|folders| Ok(key_of(self.compile, &folders, &self.digests)?.0));
        if key_now.ok() != Some(self.key) {
            return Err(
                InputChanged.with(anyhow!("the source, the compiler or a folder changed while it compiled"))
            );
        }
        let pinned = pinning::folders_to_pin(self.compile, &observed, &outputs.object, self.folders.paths());
        Ok(Entry {
            manifest: Manifest { inputs: observed.inputs, folders: self.folders.paths().to_vec(), pinned },
            outputs,
        })
    }
}

impl Judge for Lookup<'_> {
    fn check(&self, manifest: &Manifest) -> Result<(), Miss> {
        inputs::check(manifest, &self.folders, &self.digests)
    }

    fn difference(&self, manifest: &Manifest) -> blake3::Hash {
        inputs::difference(manifest, &self.folders, &self.digests)
    }
}

fn key_of(compile: &Compile, folders: &Folders, digests: &Digests) -> Result<(Key, Outline)> {
    let program = &compile.program.0[0];
    let path = caller::which(&program.to_string_lossy()).context("the compiler cannot be found")?;
    let mut compiler = Ingredients::default();
    // clang acts on the name that it is called by.
    compiler.add(PathBuf::from(program).file_name().unwrap_or_default().as_encoded_bytes());
    compiler.add(digests.of(&path).context("the compiler cannot be read")?.as_bytes());
    let compiler = compiler.digest().to_string();
    let source = digests.of(&compile.source).context("the source cannot be read")?.to_string();

    let spelled = |word: &Word| match word {
        Word::Text(text) => Some(text.clone()),
        // A compiler passes over a folder that is not there. Some builds name one that differs for each Python.
        Word::Folder { path, .. } if folders::is_missing(path) => None,
        Word::Folder { flag, path } | Word::File { flag, path } => {
            Some(format!("{flag} {}", folders.shown(path)).trim().into())
        }
    };
    let mut flags: Vec<String> = compile.words.iter().filter_map(spelled).collect();
    flags.extend(folders.relations.clone());
    let preloads =
        variables::other_preloads().into_iter().filter(|path| !observation::is_a_common_tool(path));
    flags.extend(preloads.map(|path| format!("LD_PRELOAD {}", folders.shown(&path))));
    // A compiler finds its own headers and programs from where it is.
    flags.push(format!("(by {})", folders.shown(&path.canonicalize()?.to_string_lossy())));
    let mut key = Ingredients::default();
    // The names of a file's private kernels are made from its path, and must differ between two objects of one link.
    for part in [&compiler, &source, &compile.name].into_iter().chain(&flags) {
        key.add(part);
    }
    Ok((key.digest(), Outline::new(compiler, &flags, source)))
}
