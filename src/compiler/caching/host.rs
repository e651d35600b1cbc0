//! Turns a call of gcc or clang into a `Compile`.

use super::{
    compile::{Compile, Dependencies, Word},
    host_options,
};
use crate::{
    build_tools::response_file::{self, Quoting},
    compiler::{CommandLine, call::Program, source_name::name_in_project},
    text::join,
};
use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const SOURCES: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "cp", "C"];
const FOLDER_FLAGS: &[&str] = &["-I", "-isystem", "-iquote", "-idirafter"];
const FILE_FLAGS: &[&str] = &["-include-pch", "-include", "-imacros"];
const OUTPUT_FLAGS: &[&str] = &["-o", "-MF", "-MT", "-MQ"];
/// Their value may be a word of its own. That of any other option counts as a second input, and the call is left alone.
const OTHER_FLAGS_WITH_A_VALUE: &[&str] = &[
    "-x",
    "-D",
    "-U",
    "-L",
    "-l",
    "-B",
    "-isysroot",
    "--sysroot",
    "--param",
    "-target",
    "-Xclang",
    "-mllvm",
    "-Xassembler",
    "-Xlinker",
    "-wrapper",
    "-iprefix",
    "-z",
    "--std",
    "--include",
];
/// With one of these, `-c` makes no object.
const OTHER_MODES: &[&str] = &["-E", "-S", "-M", "-MM", "-fsyntax-only", "-###", "-v", "--version", "--help"];

/// A flag with its value, or with no flag an input.
struct Argument {
    flag: String,
    value: String,
    words: Vec<String>,
}

/// `None` for a call that is no compile of one C or C++ file of the project.
pub fn compile_of(command: &[OsString]) -> Result<Option<Compile>> {
    let is_text = command.iter().all(|word| word.to_str().is_some());
    ensure!(is_text || command.iter().all(|word| word != "-c"), "it names a file that is not UTF-8");
    let Some(all) = expanded(&command[1..]).and_then(parse) else { return Ok(None) };
    let values = |flag: &'static str| {
        all.iter().filter(move |argument| argument.flag == flag).map(|argument| argument.value.as_str())
    };
    let has = |flag| values(flag).next().is_some();
    let is_a_source = |path: &&str| {
        Path::new(path).extension().is_some_and(|end| SOURCES.iter().any(|known| end == *known))
    };
    let inputs: Vec<&str> = values("").collect();
    let Some(source) = inputs.iter().copied().find(is_a_source).or(inputs.first().copied()) else {
        return Ok(None);
    };
    let output = values("-o").next_back().map(PathBuf::from);
    let output = output
        .unwrap_or_else(|| Path::new(Path::new(source).file_name().unwrap_or_default()).with_extension("o"));
    let is_c = match values("-x").next_back() {
        Some(language) => ["c", "c++"].contains(&language),
        None => is_a_source(&source),
    };
    let is_probe = [source, &output.to_string_lossy()]
        .iter()
        .any(|path| CommandLine::is_probe_file(path) || path.starts_with("/dev/") || *path == "-");
    if !is_c || is_probe || !has("-c") || OTHER_MODES.iter().any(|mode| has(mode)) {
        return Ok(None);
    }

    let kept: Vec<&Argument> =
        all.iter().filter(|argument| !OUTPUT_FLAGS.contains(&argument.flag.as_str())).collect();
    let arguments: Vec<String> = kept.iter().flat_map(|argument| argument.words.clone()).collect();
    arguments.iter().try_for_each(|word| host_options::check(word))?;
    ensure!(inputs.len() == 1, "it does not make one file of one source");
    ensure!(has("-o") || !has("-emit-llvm"), "it has -emit-llvm and names no output");
    let dependencies = if has("-MD") || has("-MMD") {
        // gcc puts all unquoted targets first.
        let mut targets: Vec<String> =
            values("-MT").map(String::from).chain(values("-MQ").map(quoted_for_make)).collect();
        if targets.is_empty() {
            targets.push(quoted_for_make(
                output.to_str().context("its output's name is not UTF-8")?.trim_start_matches("./"),
            ));
        }
        let file = values("-MF").next_back().map_or(output.with_extension("d"), PathBuf::from);
        Some(Dependencies { file, target: join(targets, " ") })
    } else {
        ensure!(!["-MF", "-MT", "-MQ"].into_iter().any(has), "it has -MF, -MT or -MQ without -MD");
        None
    };
    let compile = Compile {
        program: Program(command[..1].to_vec()),
        hides_debug_paths: host_options::hide_debug_paths(
            &arguments.iter().map(String::as_str).collect::<Vec<_>>(),
        ),
        arguments,
        words: kept.into_iter().map(word_of).collect(),
        name: name_in_project(source.as_ref()),
        source: source.into(),
        output,
        dependencies,
        is_cuda: false,
    };
    compile.with_own_entry(false)?.with_plain_files().map(Some)
}

/// A file of arguments that names another is left for the compiler to read.
fn expanded(words: &[OsString]) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for word in words {
        match word.to_str()?.strip_prefix('@') {
            Some(file) => all.extend(response_file::read(file.as_ref(), Quoting::Gnu)?),
            None => all.push(word.to_str()?.to_owned()),
        }
    }
    all.iter().all(|word| !word.starts_with('@')).then_some(all)
}

fn parse(words: Vec<String>) -> Option<Vec<Argument>> {
    let mut arguments = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let mut known =
            [FOLDER_FLAGS, FILE_FLAGS, OUTPUT_FLAGS, OTHER_FLAGS_WITH_A_VALUE].into_iter().flatten();
        arguments.push(match known.find_map(|flag| Some((*flag, word.strip_prefix(flag)?))) {
            Some((flag, "")) => {
                let value = words.next()?;
                Argument { flag: flag.into(), value: value.clone(), words: vec![word, value] }
            }
            Some((flag, value)) => Argument { flag: flag.into(), value: value.into(), words: vec![word] },
            None if word.starts_with('-') && word != "-" => {
                Argument { flag: word.clone(), value: String::new(), words: vec![word] }
            }
            None => Argument { flag: String::new(), value: word.clone(), words: vec![word] },
        });
    }
    Some(arguments)
}

fn word_of(argument: &Argument) -> Word {
    let flag = argument.flag.clone();
    let path = argument.value.clone();
    if FOLDER_FLAGS.contains(&flag.as_str()) {
        Word::Folder { flag, path }
    } else if flag.is_empty() || FILE_FLAGS.contains(&flag.as_str()) {
        Word::File { flag, path }
    } else {
        Word::Text(flag + &path)
    }
}

fn quoted_for_make(target: &str) -> String {
    target.replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `SOURCE` stands for a file that exists.
    fn read(line: &str) -> Result<Option<Compile>> {
        let folder = crate::testing::folder_with(&[("a.cpp", "")]);
        let source = folder.path().join("a.cpp").display().to_string();
        compile_of(&line.split(' ').map(|word| word.replace("SOURCE", &source).into()).collect::<Vec<_>>())
    }

    #[test]
    fn outputs_are_taken_off_the_command_line_and_the_rest_stays_in_its_order() {
        let compile = read("g++ -MD -MQ a$.o -MFdeps -I inc -D A=-o -oout.o -c SOURCE -O2").unwrap().unwrap();
        assert_eq!(compile.arguments[..6], ["-MD", "-I", "inc", "-D", "A=-o", "-c"]);
        assert_eq!((compile.output.to_str(), compile.arguments.len()), (Some("out.o"), 8));
        assert_eq!(compile.dependencies, Some(Dependencies { file: "deps".into(), target: "a$$.o".into() }));
        assert_eq!(compile.words[1], Word::Folder { flag: "-I".into(), path: "inc".into() });
    }

    #[test]
    fn what_is_no_compile_of_one_file_is_left_alone_and_what_writes_more_is_refused() {
        for other in [
            "SOURCE",
            "-c -E SOURCE",
            "-c -x c++-header SOURCE",
            "-c SOURCE -o /dev/null",
            "-c conftest.c",
            "-c SOURCE -o",
        ] {
            assert!(read(&format!("g++ {other}")).unwrap().is_none(), "{other}");
        }
        for flag in [
            "--coverage",
            "-march=native",
            "-gsplit-dwarf",
            "-Wp,-MD,a.d",
            "-fmodules-ts",
            "-MF x",
            "SOURCE",
            "-o SOURCE",
            "-emit-llvm",
        ] {
            assert!(read(&format!("g++ -c SOURCE {flag}")).is_err(), "{flag}");
        }
        assert!(read("g++ -c SOURCE -Wa,--noexecstack").unwrap().is_some());
    }
}
