//! Reads what a ninja file will compile. torch, CMake and meson put every compile in `build.ninja` itself.

use crate::{host::files, units::MIB};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const LARGEST_FILE: u64 = 256 * MIB;
/// On Windows, the wrapper's copy of `build.ninja`, which has the same steps.
pub const WRAPPED_FILE: &str = "build.buildprep.ninja";
/// ninja's flags that take the next word as their value.
const TAKE_A_VALUE: &[&str] = &["-C", "-f", "-j", "-k", "-l", "-d", "-w"];

/// One `build` statement. Relative paths start at the file's folder.
#[derive(Debug, PartialEq)]
pub struct Step {
    pub output: PathBuf,
    pub rule: String,
    /// The first input, which for a compile is the source.
    pub input: PathBuf,
}

pub struct Manifest {
    pub steps: Vec<Step>,
    /// It limits some steps to a job count of their own.
    pub has_pools: bool,
}

/// ninja's arguments.
#[derive(Debug, Default)]
pub struct CommandLine {
    pub folder: PathBuf,
    /// The words that name the folder and the file.
    pub place: Vec<OsString>,
    pub targets: Vec<OsString>,
}

impl Step {
    pub fn is_kernel(&self) -> bool {
        let rule = self.rule.to_lowercase();
        self.input.extension().is_some_and(|end| end == "cu")
            || (rule.starts_with("cuda_") && rule.contains("compile"))
    }
}

impl Manifest {
    /// `None` if the folder has no `build.ninja` to read.
    pub fn read(folder: &Path) -> Option<Self> {
        let text = files::read_text(&folder.join("build.ninja"), LARGEST_FILE).ok()??;
        let mut pools = text.lines().filter_map(|line| line.trim_start().strip_prefix("pool = "));
        Some(Self { has_pools: pools.any(|pool| pool.trim() != "console"), steps: parse(&text) })
    }
}

/// Where the ninja that runs in `folder` keeps its log.
pub fn log_folder(folder: &Path) -> PathBuf {
    let text = files::read_text(&folder.join("build.ninja"), LARGEST_FILE).ok().flatten().unwrap_or_default();
    let named =
        text.lines().rev().find_map(|line| line.strip_prefix("builddir")?.trim_start().strip_prefix('='));
    folder.join(named.unwrap_or_default().trim())
}

impl CommandLine {
    /// `None` if it reads another file than `build.ninja`.
    pub fn parse(arguments: &[OsString]) -> Option<Self> {
        let mut line = Self { folder: ".".into(), ..Self::default() };
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let Some(flag) = TAKE_A_VALUE.iter().find(|flag| text.starts_with(**flag)) else {
                line.targets.extend((!text.starts_with('-')).then(|| word.clone()));
                continue;
            };
            let value: OsString =
                if text == *flag { words.next()?.clone() } else { text[flag.len()..].into() };
            match *flag {
                "-C" => line.folder = value.clone().into(),
                "-f" if value == "build.ninja" || value == WRAPPED_FILE => {}
                "-f" => return None,
                _ => continue,
            }
            line.place.extend([flag.into(), value]);
        }
        Some(line)
    }
}

/// Whether ninja's whole command line names targets. `None` if it reads another file than `build.ninja`.
pub fn has_targets(command: &[OsString]) -> Option<bool> {
    // A script's interpreter comes before its name.
    let name_at = command.iter().take(2).position(|word| Path::new(word).ends_with("ninja")).unwrap_or(0);
    let targets = CommandLine::parse(command.get(name_at + 1..)?)?.targets;
    Some(targets.iter().any(|target| target != "all" && target != "install"))
}

fn parse(text: &str) -> Vec<Step> {
    let text = text.replace("$\r\n", "").replace("$\n", "");
    let statements = text.lines().filter_map(|line| line.strip_prefix("build "));
    let step = |statement| {
        let [outputs, rest] = words(statement);
        let mut rest = rest.into_iter();
        let output = outputs.into_iter().next()?.into();
        let rule = rest.next()?;
        let input = rest.next().filter(|word| rule != "phony" && !word.starts_with('|'))?.into();
        Some(Step { output, rule, input })
    };
    statements.filter_map(step).collect()
}

/// The words before the colon, and those after it. `$` makes the next character plain.
fn words(statement: &str) -> [Vec<String>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    let mut side = 0;
    let mut word = String::new();
    let mut characters = statement.chars().chain([' ']);
    while let Some(character) = characters.next() {
        match character {
            '$' => word.extend(characters.next()),
            ' ' | ':' => {
                sides[side].extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                side |= usize::from(character == ':');
            }
            _ => word.push(character),
        }
    }
    sides
}

#[cfg(test)]
#[test]
fn reads_escapes_and_continued_lines_and_skips_aliases() {
    let text = "rule cuda\n  command = $nvcc\nbuild my$ dir/a.o | a.d: cuda $\n   C$:/a.cu || order\r\nbuild all: phony a.o\nbuild stamp: touch | a.o\n";
    assert_eq!(
        parse(text),
        [Step { output: "my dir/a.o".into(), rule: "cuda".into(), input: "C:/a.cu".into() }]
    );
}

#[cfg(test)]
#[test]
fn only_a_word_that_is_no_flags_value_is_a_target() {
    let read = |line: &str| has_targets(&line.split(' ').map(Into::into).collect::<Vec<_>>());
    for whole in ["ninja -v -j 6", "ninja -C build install", "sh ./ninja", "ninja -f build.buildprep.ninja"] {
        assert_eq!(read(whole), Some(false), "{whole}");
    }
    assert_eq!((read("ninja -j6 _C _moe_C"), read("ninja -f other.ninja")), (Some(true), None));
}
