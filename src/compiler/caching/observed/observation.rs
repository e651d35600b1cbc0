//! Turns the trace of a compile into its inputs, and makes sure that each is still what the compile saw.

use super::{
    folders::{self, Folders},
    inputs,
};
use crate::{
    cache::{Bypass, BypassReason::*, Digests, Input},
    compiler::caching::{compile::Compile, host_options, moves::mentions},
    hook::trace::{Kind, Record, Sighting},
    host::{self, caller},
};
use anyhow::anyhow;
use memchr::memmem;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io::Read,
    path::Path,
};

/// What these do cannot reach the object, except through files that others are then seen to read.
const BYSTANDERS: &[&str] = &["rm", "ln", "mv", "mkdir", "touch", "sleep"];
/// Which variables a script reads cannot be seen, so every one that it names counts.
const INTERPRETERS: &[&str] = &["sh", "dash", "bash", "zsh", "busybox", "python", "perl"];
const RESOLVERS: &[&str] = &["readlink", "realpath"];
/// Their versions do not change an object, and differ between machines that could share a cache.
const COMMON_TOOLS: &[&str] = &[
    "sh",
    "dash",
    "bash",
    "env",
    "ld-linux",
    "ld-musl",
    "libc",
    "libm",
    "libdl",
    "librt",
    "libpthread",
    "libgcc_s",
    "libstdc++",
    "libtinfo",
    "libz",
    "libzstd",
    "libfakeroot",
    "buildprep-hook",
];
/// NVIDIA's programs date their own temporary files. They get a source only once it has been preprocessed.
const READ_THE_CALENDAR_IN_VAIN: &[&str] = &["cicc", "cudafe++", "ptxas", "fatbinary"];
/// These are in the key already, say where programs, libraries or temporary files are, or change only how messages look.
const IGNORED_VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "LD_PRELOAD",
    "TMPDIR",
    "TMP",
    "TEMP",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "MAKEFLAGS",
    "TERM",
    "COLUMNS",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "CCACHE_DISABLE",
];
const HARMLESS_PLACES: &[&str] =
    &["/proc", "/sys", "/dev/null", "/dev/tty", "/dev/urandom", "/dev/random", "/dev/zero"];

pub struct Observed {
    pub inputs: Vec<Input>,
    /// The indexes of the folders that a source names, or out of which a link led to a header.
    pub fixed_folders: BTreeSet<usize>,
    /// It includes the headers of Python or torch.
    pub is_for_python: bool,
    /// A file of the build's own has `__FILE__` or the like.
    pub asks_for_a_file_name: bool,
}

struct Observer<'a> {
    compile: &'a Compile,
    private_folder: &'a Path,
    folders: &'a Folders,
    digests: &'a Digests,
    inputs: BTreeSet<Input>,
    fixed_folders: BTreeSet<usize>,
    /// Each file that has been taken in, as it was when it was hashed.
    checked: HashMap<&'a str, std::fs::Metadata>,
    missing: HashMap<&'a Path, bool>,
    /// The headers that have `#pragma once`, by their digests.
    once_only: HashMap<blake3::Hash, Vec<&'a str>>,
    asks_for_a_file_name: bool,
    has_a_precompiled_header: bool,
}

pub fn of(
    records: &[Record],
    compile: &Compile,
    private_folder: &Path,
    folders: &Folders,
    digests: &Digests,
) -> Result<Observed, Bypass> {
    check_that_all_was_seen(records, compile)?;
    let mut observer = Observer {
        compile,
        private_folder,
        folders,
        digests,
        inputs: BTreeSet::new(),
        fixed_folders: BTreeSet::new(),
        checked: HashMap::new(),
        missing: HashMap::new(),
        once_only: HashMap::new(),
        asks_for_a_file_name: false,
        has_a_precompiled_header: compile.arguments.iter().any(|word| word == "-include-pch")
            || records.iter().any(|record| {
                record.kind == Kind::Read && [".pch", ".gch"].iter().any(|end| record.text.ends_with(end))
            }),
    };
    let read: HashSet<_> = records
        .iter()
        .filter(|record| record.kind == Kind::Read)
        .map(|record| record.seen.identity)
        .collect();
    let mut programs = HashMap::new();
    for record in records {
        if record.kind == Kind::Started {
            programs.insert(record.pid, name_of(record.text.split('\0').next().unwrap_or_default()));
        }
        let program = programs.get(&record.pid).copied().unwrap_or_default();
        // A real folder may be where headers are then sought, and a script may do anything with a real path.
        let is_in_vain = record.kind == Kind::Resolved
            && !(read.contains(&record.seen.identity)
                || record.seen.is_folder()
                || RESOLVERS.contains(&program));
        if !is_one_of(program, BYSTANDERS) && !is_in_vain {
            observer.take(record, program)?;
        }
    }
    let is_for_python =
        observer.checked.keys().any(|path| path.ends_with("/Python.h") || path.contains("/c10/"));
    Ok(Observed {
        inputs: observer.inputs.into_iter().collect(),
        fixed_folders: observer.fixed_folders,
        is_for_python,
        asks_for_a_file_name: observer.asks_for_a_file_name,
    })
}

/// A static program, or one with a cleared environment, starts and leaves no note.
fn check_that_all_was_seen(records: &[Record], compile: &Compile) -> Result<(), Bypass> {
    let texts = |kind| records.iter().filter(move |record| record.kind == kind).map(|record| record.text);
    let mut started: Vec<&str> = texts(Kind::Started).filter_map(|text| text.split('\0').nth(1)).collect();
    for path in texts(Kind::Starts) {
        let Some(at) = started.iter().position(|seen| *seen == path) else {
            return Err(UnknownToolchain.with(anyhow!(
                "{} is static or has no hook, so what it reads cannot be seen",
                name_of(path)
            )));
        };
        started.swap_remove(at);
    }
    if !texts(Kind::Read).any(|path| Path::new(path).file_name() == compile.source.file_name()) {
        return Err(UnknownToolchain.with(anyhow!("the compiler was not seen to read its source")));
    }
    Ok(())
}

impl<'a> Observer<'a> {
    fn take(&mut self, record: &Record<'a>, program: &str) -> Result<(), Bypass> {
        let Record { text, seen, .. } = *record;
        let path = Path::new(text);
        let is_script = is_one_of(program, INTERPRETERS);
        match record.kind {
            Kind::Started => {
                if let Some(word) = text.split('\0').find(|word| host_options::is_for_this_machine(word)) {
                    return Err(
                        UnsupportedCommand.with(anyhow!("it has {word:.40}, which depends on the machine"))
                    );
                }
            }
            Kind::Variable => self.add_variable(text),
            Kind::Calendar if is_one_of(program, READ_THE_CALENDAR_IN_VAIN) => {}
            Kind::Calendar if is_script => {
                return Err(UnknownToolchain.with(anyhow!("{program} runs in it, and reads the calendar")));
            }
            Kind::Calendar => {
                return Err(UncacheableSource.with(anyhow!(
                    "{} uses __DATE__, __TIME__ or __TIMESTAMP__",
                    name_of(&self.compile.name)
                )));
            }
            _ if path.starts_with(self.private_folder)
                || (HARMLESS_PLACES.iter().any(|place| path.starts_with(place))
                    && !names_a_descriptor(record)) => {}
            Kind::Starts | Kind::Tool if is_a_common_tool(text) || is_one_of(name_of(text), BYSTANDERS) => {}
            Kind::Starts => self.add_program(text)?,
            Kind::Tool => self.add_library(text, seen)?,
            Kind::Read if seen.is_file() => self.add_file(text, seen, is_script)?,
            Kind::Resolved if seen.is_file() => self.add_link(text, seen)?,
            Kind::Resolved if seen.is_folder() => self.add_real_path(text)?,
            Kind::Read | Kind::Resolved if !seen.is_folder() => {
                return Err(UncacheableSource.with(anyhow!("it reads {text:.80}, which is no plain file")));
            }
            // clang refuses a precompiled header whose sources have changed, and only looks at those.
            // A script's test of a file may be of its size.
            Kind::Found
                if seen.is_file()
                    && (self.has_a_precompiled_header || (is_script && !host::is_program(path))) =>
            {
                self.add_file(text, seen, false)?
            }
            Kind::Read | Kind::Resolved | Kind::Found => self.add_presence(text, seen),
            Kind::Listed => {
                _ = self
                    .inputs
                    .insert(Input::Listing(self.folders.place_of(text), inputs::digest_of_listing(path)))
            }
            Kind::Absent => self.add_absence(Path::new(record.text)),
            // A script's own log is nothing that a later build needs.
            Kind::Written if is_script => {}
            Kind::Written => {
                return Err(UnsupportedCommand.with(anyhow!("it also writes {:.80}", name_of(text))));
            }
            Kind::Unknown => {
                return Err(
                    UnlistedHeaders.with(anyhow!("{program} opens files in a way that cannot be followed"))
                );
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, name: &str) {
        if !name.is_empty()
            && !name.contains('=')
            && !IGNORED_VARIABLES.contains(&name)
            && !name.starts_with("BUILDPREP_")
        {
            self.inputs.insert(Input::Variable(name.into(), inputs::digest_of_variable(name)));
            // Nearly every folder is under HOME, and a script that names it seldom takes headers from there.
            for path in folders::paths_in(&caller::var(name).filter(|_| name != "HOME").unwrap_or_default()) {
                let around = self
                    .folders
                    .paths()
                    .iter()
                    .enumerate()
                    .filter(|(_, folder)| folders::overlaps(folder, &path));
                self.fixed_folders.extend(around.map(|(at, _)| at));
            }
        }
    }

    fn add_program(&mut self, path: &'a str) -> Result<(), Bypass> {
        let name = name_of(path);
        let is_from_path = caller::which(name).is_some_and(|found| found == Path::new(path));
        if let Some(place) = inputs::program_on_path(name, self.folders).filter(|_| is_from_path) {
            self.inputs.insert(Input::Program(name.into(), place));
        }
        self.add_tool(path, None)
    }

    /// A program's own executable comes here too.
    fn add_library(&mut self, path: &str, seen: Sighting) -> Result<(), Bypass> {
        let name = name_of(path);
        if name.contains(".so") {
            self.inputs.insert(Input::Library(name.into(), inputs::library_on_path(name, self.folders)));
        }
        self.add_tool(path, Some(seen))
    }

    fn add_tool(&mut self, path: &str, seen: Option<Sighting>) -> Result<(), Bypass> {
        let digest = self.digests.of(path.as_ref()).map_err(|_| changed(path))?;
        if !seen.is_none_or(|seen| Path::new(path).metadata().is_ok_and(|now| seen.is_still(&now))) {
            return Err(changed(path));
        }
        self.inputs.insert(Input::Tool(self.folders.place_of(path), digest.to_string()));
        Ok(())
    }

    fn add_file(&mut self, path: &'a str, seen: Sighting, is_script: bool) -> Result<(), Bypass> {
        if !self.checked.contains_key(path) {
            let mut bytes = Vec::new();
            let read = File::open(path)
                .and_then(|mut file| file.read_to_end(&mut bytes).and_then(|_| file.metadata()));
            let about = read.ok().filter(|about| seen.is_still(about)).ok_or_else(|| changed(path))?;
            if memmem::find(&bytes, b"pragma GCC dependency").is_some() && str::from_utf8(&bytes).is_ok() {
                return Err(UncacheableSource.with(anyhow!("{} compares the times of files", name_of(path))));
            }
            let digest = blake3::hash(&bytes);
            self.digests.remember(&about, digest);
            self.inputs.insert(Input::File(self.folders.place_of(path), digest.to_string()));
            self.checked.insert(path, about);
            // A copy of a project may include a file by the original's path.
            let named = self
                .folders
                .paths()
                .iter()
                .enumerate()
                .filter(|(_, folder)| mentions(&bytes, folder).next().is_some());
            self.fixed_folders.extend(named.map(|(at, _)| at));
            self.asks_for_a_file_name |=
                self.folders.place_of(path).0.is_some() && asks_for_a_file_name(&bytes);
            if memmem::find(&bytes, b"pragma once").is_some() {
                self.add_twins_of(path, digest);
            }
            if is_script {
                self.add_script(path, &String::from_utf8_lossy(&bytes))?;
            }
        }
        if seen.is_still(&self.checked[path]) { Ok(()) } else { Err(changed(path)) }
    }

    fn add_twins_of(&mut self, path: &'a str, digest: blake3::Hash) {
        let twins = self.once_only.entry(digest).or_default();
        for twin in twins.iter() {
            let likeness = inputs::likeness_of(twin.as_ref(), path.as_ref()).unwrap_or_default();
            self.inputs.insert(Input::Twins(
                self.folders.place_of(twin),
                self.folders.place_of(path),
                likeness,
            ));
        }
        twins.push(path);
    }

    /// A script can tell where it is and where it runs without opening any file.
    fn add_script(&mut self, path: &str, script: &str) -> Result<(), Bypass> {
        if script.contains("${!") {
            return Err(
                UnknownToolchain.with(anyhow!("{} reads variables whose names it computes", name_of(path)))
            );
        }
        if ["PWD", "pwd", "cwd"].iter().any(|word| script.contains(word)) {
            self.fixed_folders.extend(self.folders.working_index());
        }
        self.add_variables_named_in(script);
        self.add_real_path(path)
    }

    fn add_real_path(&mut self, path: &str) -> Result<(), Bypass> {
        let real = inputs::real_place_of(path.as_ref(), self.folders).ok_or_else(|| changed(path))?;
        self.inputs.insert(Input::Link(self.folders.place_of(path), real));
        Ok(())
    }

    fn add_variables_named_in(&mut self, script: &str) {
        let is_in_a_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let after_dollars = script
            .split('$')
            .skip(1)
            .filter_map(|rest| rest.trim_start_matches('{').split(|letter| !is_in_a_name(letter)).next());
        let in_capitals = script
            .split(|letter| !is_in_a_name(letter))
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_lowercase()));
        for name in after_dollars
            .chain(in_capitals)
            .filter(|name| !name.starts_with(|letter: char| letter.is_ascii_digit()))
        {
            self.add_variable(name);
        }
    }

    /// The dependency file has the real path. If that is outside the link's folder, it cannot follow a move.
    fn add_link(&mut self, path: &'a str, seen: Sighting) -> Result<(), Bypass> {
        let real = inputs::real_place_of(path.as_ref(), self.folders).ok_or_else(|| changed(path))?;
        let place = self.folders.place_of(path);
        if real.0 != place.0 {
            self.fixed_folders.extend(place.0);
        }
        // nvcc asks for the real path of a relative source too, and writes the relative one.
        if Path::new(path) != self.compile.source {
            self.inputs.insert(Input::Link(place, real));
        }
        self.add_file(path, seen, false)
    }

    /// Programs look at the folders above their own, which says nothing of the compile.
    fn add_presence(&mut self, path: &str, seen: Sighting) {
        let mut own = self.folders.paths().iter().map(Path::new).chain([self.private_folder]);
        if !own.any(|folder| folder.starts_with(path)) {
            self.inputs.insert(Input::Present(self.folders.place_of(path), seen.is_folder()));
        }
        if seen.is_file() && !self.checked.contains_key(path) {
            self.inputs.insert(Input::Runnable(self.folders.place_of(path), host::is_program(path.as_ref())));
        }
    }

    /// Most headers are sought in folders that lack even their first part. That one absence stands for them all.
    fn add_absence(&mut self, mut path: &'a Path) {
        while let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty())
            && *self.missing.entry(parent).or_insert_with(|| !parent.exists())
        {
            path = parent;
        }
        self.inputs.insert(Input::Absent(self.folders.place_of(&path.to_string_lossy())));
    }
}

pub fn is_a_common_tool(path: &str) -> bool {
    is_one_of(name_of(path), COMMON_TOOLS)
}

pub fn asks_for_a_file_name(text: &[u8]) -> bool {
    ["__FILE__", "__BASE_FILE__", "__builtin_FILE", "source_location"]
        .iter()
        .any(|word| memmem::find(text, word.as_bytes()).is_some())
}

/// As /proc/self/fd/0 does.
fn names_a_descriptor(record: &Record) -> bool {
    record.kind == Kind::Read && record.text.contains("/fd/")
}

fn changed(path: &str) -> Bypass {
    InputChanged.with(anyhow!("{} changed while it compiled", name_of(path)))
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A version or an ending after the name is ignored, as in python3.12 and libc.so.6.
fn is_one_of(name: &str, names: &[&str]) -> bool {
    let rests = names.iter().filter_map(|known| name.strip_prefix(known));
    rests
        .into_iter()
        .any(|rest| !rest.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_'))
}
