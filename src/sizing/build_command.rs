//! What a build's command line says: what it builds, with which installer, and how.

use crate::{host::files, units::MIB};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

const MOST_REQUIREMENT_FILES: usize = 32;
/// The options of pip, uv and build whose value is the next word, and could pass for a package or a folder.
const WITH_VALUE: &[&str] = &[
    "-w",
    "--wheel-dir",
    "-o",
    "--outdir",
    "--out-dir",
    "-t",
    "--target",
    "--prefix",
    "--root",
    "--src",
    "-c",
    "--constraint",
    "-C",
    "--config-setting",
    "--config-settings",
    "--cache-dir",
    "--log",
    "--no-binary",
    "--only-binary",
    "--no-build-isolation-package",
    "--extra",
    "--group",
    "--global-option",
];
const OTHER_SOURCES: &[&str] = &["-f", "--find-links", "-i", "--index-url", "--extra-index-url", "--index"];
/// Programs that drive nvcc with no Python in between.
const NATIVE_BUILDERS: &[&str] = &["nvcc", "meson", "cargo"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Installer {
    Pip,
    /// `uv pip`, `uv build` and `python -m build`, which isolate a build unless told not to.
    Isolating,
    /// `uv add` and `uv sync`, which a project's own settings steer.
    UvProject,
}

#[derive(Debug, Clone, Default)]
pub struct BuildCommand {
    /// Every word, with a shell line taken apart. Empty where the command is not known.
    pub words: Vec<String>,
    pub working_folder: PathBuf,
    pub installer: Option<Installer>,
    /// The Python, or the pip, that the command names.
    pub python: Option<PathBuf>,
    /// Packages by name, URL or archive.
    pub requirements: Vec<String>,
    pub folders: Vec<PathBuf>,
    /// The command installs packages, as against making wheels of them.
    pub installs: bool,
    pub has_other_sources: bool,
    pub turns_isolation_off: bool,
    read_files: BTreeSet<PathBuf>,
}

impl BuildCommand {
    pub fn read(command: &[OsString], folder: &Path) -> Self {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let is_shell_line = |pair: &&[String]| pair[0].starts_with('-') && pair[0].ends_with('c');
        let is_shell = words.first().is_some_and(|program| stem(program).ends_with("sh"));
        let line = words.windows(2).find(is_shell_line).filter(|_| is_shell);
        let words = line.and_then(|pair| shlex::split(&pair[1].replace('\n', " ; "))).unwrap_or(words);
        let mut build = Self { words: words.clone(), working_folder: folder.into(), ..Self::default() };
        let ends_a_command =
            |word: &String| ["&&", "||", "|"].contains(&word.as_str()) || word.ends_with(';');
        for one in words.split_inclusive(ends_a_command) {
            let one = one.iter().map(|word| word.trim_end_matches([';', '&', '|']));
            build.read_one(&one.filter(|word| !word.is_empty()).collect::<Vec<_>>());
        }
        build
    }

    /// False for `pip install NAME`, which has nothing to do with the folder that it runs in.
    pub fn may_build_its_folder(&self) -> bool {
        self.requirements.is_empty() || self.words.iter().any(|word| ["&&", ";"].contains(&word.as_str()))
    }

    pub fn is_native(&self) -> bool {
        self.words.first().is_some_and(|program| NATIVE_BUILDERS.contains(&stem(program)))
    }

    /// The value of the last `NAME=value` or `-DNAME=value` among its words.
    pub fn assigned(&self, name: &str) -> Option<String> {
        self.words.iter().rev().find_map(|word| assigned(word, name))
    }

    fn read_one(&mut self, words: &[&str]) {
        if let ["cd", folder] = words {
            self.working_folder = self.working_folder.join(folder);
            return;
        }
        let names: Vec<&str> = words.iter().map(|word| stem(word)).collect();
        let python = names.iter().position(|name| name.starts_with("python") || is_pip(name));
        if !names.contains(&"uv") && self.installer.is_none() {
            self.python = python.map(|at| words[at].into()).or(self.python.take());
        }
        let verb = names.iter().position(|name| ["install", "wheel", "add", "sync", "build"].contains(name));
        let before = &names[..verb.unwrap_or(0)];
        let installer = match verb.map(|at| words[at]) {
            Some("add" | "sync") if before.contains(&"uv") && !before.contains(&"pip") => {
                Installer::UvProject
            }
            Some(_) if before.contains(&"uv") => Installer::Isolating,
            Some("build") if before.last() == Some(&"-m") => Installer::Isolating,
            Some("install" | "wheel") if before.iter().any(|name| is_pip(name)) => Installer::Pip,
            _ => {
                let folders = words.iter().skip(1).map(|word| self.working_folder.join(word));
                return self.folders.extend(folders.filter(|path| path.is_dir()).collect::<Vec<_>>());
            }
        };
        let (verb, named) = (before.len(), self.requirements.len() + self.folders.len());
        self.installer = Some(installer);
        self.installs = !matches!(words[verb], "wheel" | "build");
        self.read_arguments(&words[verb + 1..], &self.working_folder.clone());
        if named == self.requirements.len() + self.folders.len() {
            self.folders.push(self.working_folder.clone());
        }
    }

    /// A requirements file is named relative to `beside`, and a folder to the working folder.
    fn read_arguments(&mut self, words: &[&str], beside: &Path) {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let (option, attached) = match word.split_once('=') {
                Some((option, value)) if word.starts_with("--") => (option, Some(value)),
                _ if word.len() > 2 && word.starts_with("-r") => ("-r", Some(&word[2..])),
                _ => (word, None),
            };
            self.turns_isolation_off |= option.starts_with("--no-build-isolation")
                || ["--no-isolation", "--no-use-pep517"].contains(&option)
                || (option.starts_with('-')
                    && !option.starts_with("--")
                    && option.contains('n')
                    && option.len() < 5);
            self.has_other_sources |= OTHER_SOURCES.contains(&option);
            let mut value = || attached.or_else(|| words.next()).unwrap_or("");
            match option {
                "-r" | "--requirement" | "--requirements" => self.read_file(&beside.join(value())),
                "-p" | "--python" => self.python = Some(value().into()),
                "--editable" => self.note_requirement(value()),
                _ if WITH_VALUE.contains(&option) || OTHER_SOURCES.contains(&option) => _ = value(),
                _ if option.starts_with('-') => {}
                _ => self.note_requirement(word),
            }
        }
    }

    fn note_requirement(&mut self, word: &str) {
        let path = word.split('[').next().unwrap_or(word);
        let folder = self.working_folder.join(path);
        // To an installer a bare word is a package's name, even where a folder has it too.
        let is_a_path = path.contains(['/', '\\']) || path.starts_with('.');
        match folder.is_dir() && (is_a_path || (self.installer != Some(Installer::Pip) && !self.installs)) {
            true => self.folders.push(folder),
            false => self.requirements.push(word.into()),
        }
    }

    fn read_file(&mut self, path: &Path) {
        // A pipe, as in `-r <(..)` or `-r /dev/stdin`, can be read only once, so it is left for the installer.
        let path = path.canonicalize().ok().filter(|path| path.is_file());
        let Some(path) = path.filter(|_| self.read_files.len() < MOST_REQUIREMENT_FILES) else { return };
        if !self.read_files.insert(path.clone()) {
            return;
        }
        let text = files::read_text(&path, 4 * MIB).ok().flatten().unwrap_or_default();
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let line = line.split(" #").next().unwrap_or(line);
            if line.starts_with('-') {
                self.read_arguments(
                    &line.split_whitespace().collect::<Vec<_>>(),
                    path.parent().unwrap_or(&path),
                );
            } else if !line.is_empty() {
                self.note_requirement(line);
            }
        }
    }
}

/// The value in `NAME=value`, `-DNAME=value` or `-DNAME:TYPE=value`.
pub fn assigned(word: &str, name: &str) -> Option<String> {
    let (key, value) = word.split_once('=')?;
    (key.trim_start_matches("-D").split(':').next() == Some(name)).then(|| value.into())
}

fn stem(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

fn is_pip(name: &str) -> bool {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "pip"
}
