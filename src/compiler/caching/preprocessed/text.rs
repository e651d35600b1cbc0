//! A compile's preprocessed source, and the files that went into it.

use crate::{
    cache::Ingredients,
    compiler::{
        caching::compile::Compile,
        command_line::{Argument, CommandLine},
        options::{DEPENDENCY_ROLES, Role},
    },
};
use anyhow::{Context, Result, bail};
use memchr::memmem;
use std::{
    collections::HashMap,
    fs,
    path::Path,
    process::{Command, Output},
    time::{Duration, SystemTime},
};

/// A file that uses one of these gives another object each time, or reads and writes files of its own.
const UNCACHEABLE: &[&str] = &["__TIME__", "__TIMESTAMP__", "#import"];
/// Some filesystems keep only every second second.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct Preprocessed {
    /// One for the host, and with nvcc one for each architecture.
    passes: Vec<Vec<u8>>,
    /// What cl printed meanwhile: the source's name, warnings, and the lines of `/showIncludes`.
    pub messages: Vec<u8>,
}

pub struct Sources {
    pub digest: blake3::Hash,
    pub paths: Vec<String>,
    pub last_change: SystemTime,
}

impl Preprocessed {
    /// `-E` takes only one architecture. `-M` preprocesses for each, and `--keep` leaves the results.
    pub fn by_nvcc(compile: &Compile, line: &CommandLine) -> Result<Self> {
        let mut line =
            line.without(&[DEPENDENCY_ROLES, &[Role::Compile, Role::DeviceCodeOnly, Role::Threads]].concat());
        for argument in
            line.0.iter_mut().filter(|argument| argument.is(Role::Relocatable) && argument.value.is_empty())
        {
            *argument = Argument::option("rdc", "true");
        }
        let folder = tempfile::tempdir()?;
        output_of(
            compile
                .program
                .command()
                .args(line.words())
                .args(["-M", "--keep", "--keep-dir"])
                .arg(folder.path()),
        )?;
        let mut files: Vec<_> = folder.path().read_dir()?.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "ii"));
        files.sort();
        if files.is_empty() {
            bail!("nvcc kept no preprocessed source");
        }
        Ok(Self { passes: files.iter().map(fs::read).collect::<Result<_, _>>()?, messages: Vec::new() })
    }

    pub fn by_cl(compile: &Compile) -> Result<Self> {
        let output = output_of(compile.program.command().args(&compile.arguments).arg("/E"))?;
        Ok(Self { passes: vec![output.stdout], messages: output.stderr })
    }

    /// Each path counts only by its place in the order of inclusion, so that builds in other folders share objects.
    pub fn sources(&self, compile: &Compile) -> Result<Sources> {
        let lines = || self.passes.iter().flat_map(|text| text.split(|byte| *byte == b'\n'));
        let mut numbers = HashMap::<&[u8], usize>::new();
        let mut paths = Vec::new();
        for spelling in lines().filter_map(marked_path) {
            numbers.entry(spelling).or_insert_with(|| {
                paths.push(String::from_utf8_lossy(spelling).replace(r"\\", r"\"));
                paths.len()
            });
        }
        // A program may open files by `__FILE__`. In a kernel or a Python extension it is only for messages.
        let paths_may_differ = compile.is_cuda || paths.iter().any(|path| path.ends_with("Python.h"));
        let mut digest = Ingredients::default();
        for line in lines() {
            let has_paths_to_hide = paths_may_differ || marked_path(line).is_some();
            for part in line.split(|byte| *byte == b'"') {
                match numbers.get(part).filter(|_| has_paths_to_hide) {
                    Some(number) => digest.add(format!("\0{number}")),
                    None => digest.add(part),
                }
            }
            digest.add("\n");
        }
        let mut last_change = SystemTime::UNIX_EPOCH;
        for path in paths.iter().map(Path::new) {
            let name = path.file_name().unwrap_or_default();
            digest.add(name.as_encoded_bytes());
            // A generated source may name a file that is not there, as a parser names its grammar.
            let Ok(bytes) = fs::read(path) else { continue };
            if let Some(word) = UNCACHEABLE.iter().find(|word| uses(&bytes, word)) {
                bail!("{} uses {word}", name.display());
            }
            digest.add(blake3::hash(&bytes).as_bytes());
            last_change = last_change.max(path.metadata()?.modified()? + CLOCK_STEP);
        }
        Ok(Sources { digest: digest.digest(), paths, last_change })
    }
}

fn output_of(command: &mut Command) -> Result<Output> {
    command
        .output()
        .ok()
        .filter(|output| output.status.success())
        .context("its source cannot be preprocessed")
}

/// The path in a line such as `#line 1 "C:\\a.h"`, as it is spelled there.
fn marked_path(line: &[u8]) -> Option<&[u8]> {
    line.trim_ascii_start().strip_prefix(b"#line ")?.split(|byte| *byte == b'"').nth(1)
}

/// Whether `word` stands alone, on a line that is not plainly a comment.
fn uses(text: &[u8], word: &str) -> bool {
    let continues =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    memmem::find_iter(text, word).any(|at| {
        let line = text[..at].rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_start();
        !line.starts_with(b"//") && !continues(text.get(at + word.len()))
    })
}

#[cfg(test)]
#[test]
fn finds_the_paths_of_line_marks_and_the_words_that_cannot_be_cached() {
    assert_eq!(marked_path(br#"  #line 3 "C:\\my a.h""#), Some(&br"C:\\my a.h"[..]));
    assert_eq!([marked_path(b"#line 3"), marked_path(br#"puts("a.h");"#)], [None; 2]);
    assert!(uses(b"f(__TIME__); // x", "__TIME__") && !uses(b" // __TIME__\n__TIME__S", "__TIME__"));
}
