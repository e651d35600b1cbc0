//! Turns a call of MSVC's cl into a `Compile`.

use super::msvc;
use crate::{
    build_tools::response_file::{self, Quoting},
    compiler::{
        CommandLine,
        caching::compile::{Compile, Word},
        call::Program,
        source_name::name_in_project,
    },
};
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// What these bring in is in the preprocessed source.
const FOR_THE_PREPROCESSOR: &[&str] = &["I", "external:I", "FI"];
/// Their value may be a word of its own.
const TAKE_A_VALUE: &[&str] = &["I", "external:I", "FI", "D", "U", "Tp", "Tc", "Fo:"];
/// Beside the options that are safe under nvcc too.
const SAFE_ALONE: &[&str] = &["c", "showIncludes", "TC", "GL"];

/// `None` for a call that is no compile of one file of the project.
pub fn compile_of(command: &[OsString]) -> Result<Option<Compile>> {
    let Some(arguments) = joined(&command[1..]) else { return Ok(None) };
    let after =
        |flag: &'static str| arguments.iter().filter_map(move |word| option(word)?.strip_prefix(flag));
    let plain = arguments.iter().map(String::as_str).filter(|word| option(word).is_none());
    let [source] = plain.chain(after("Tp")).chain(after("Tc")).collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    if !after("c").any(str::is_empty) || CommandLine::is_probe_file(source) {
        return Ok(None);
    }
    msvc::check_surroundings(false)?;
    let own_name =
        Path::new(Path::new(source).file_name().context("it names no source")?).with_extension("obj");
    let output = match after("Fo").next_back().map(|path| path.trim_start_matches(':')) {
        Some(folder) if folder.ends_with(['/', '\\']) => Path::new(folder).join(own_name),
        Some(file) if Path::new(file).extension().is_none() => Path::new(file).with_extension("obj"),
        Some(file) => file.into(),
        None => own_name,
    };
    let mut words = Vec::new();
    for (word, name) in arguments.iter().filter_map(|word| Some((word, option(word)?))) {
        if name.starts_with("Tp") || name.starts_with("Tc") {
            words.push(Word::Text(name[..2].into()));
        // CMake always names a file for debug information, which cl writes only with options that are not safe.
        } else if !FOR_THE_PREPROCESSOR.iter().chain(&["Fo", "Fd"]).any(|flag| name.starts_with(flag)) {
            if !SAFE_ALONE.contains(&name) {
                msvc::check(word)?;
            }
            words.push(Word::Text(name.into()));
        }
    }
    let is_for_link_time = after("GL").any(str::is_empty);
    let source = PathBuf::from(source);
    let compile = Compile {
        program: Program(command[..1].to_vec()),
        arguments: arguments
            .into_iter()
            .filter(|word| option(word).is_none_or(|name| !name.starts_with("Fo")))
            .collect(),
        words,
        name: name_in_project(&source),
        source,
        output,
        dependencies: None,
        is_cuda: false,
        hides_debug_paths: false,
    };
    compile.with_own_entry(is_for_link_time)?.with_plain_files().map(Some)
}

fn option(word: &str) -> Option<&str> {
    word.strip_prefix(['/', '-'])
}

/// The words with response files read, and each option in one word with its value.
fn joined(words: &[OsString]) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for word in words {
        match word.to_str()?.strip_prefix('@') {
            Some(file) => {
                all.extend(response_file::read(file.as_ref(), Quoting::Msvc).filter(|_| is_plain(file))?)
            }
            None => all.push(word.to_str()?.to_owned()),
        }
    }
    let mut words = all.into_iter();
    let mut joined = Vec::new();
    while let Some(word) = words.next() {
        let takes_the_next = option(&word).is_some_and(|name| TAKE_A_VALUE.contains(&name));
        joined.push(if takes_the_next { word + &words.next()? } else { word });
    }
    Some(joined)
}

/// Whether a response file has no escaped quote, which `response_file` would read in another way than cl.
fn is_plain(file: &str) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| !text.contains("\\\"") && !text.contains("\"\""))
}
