//! What a build's command line says: what it builds, with which installer, and how.

use super::project_name;
use crate::{
    build_tools::{clients, shell},
    cuda::python,
    host::{caller, files},
    units::MIB,
};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

const MOST_REQUIREMENT_FILES: usize = 32;
/// The options of pip, uv and build that say where wheels or installed packages go.
const OUTPUT_OPTIONS: &[&str] =
    &["-w", "--wheel-dir", "-o", "--outdir", "--out-dir", "-t", "--target", "--prefix", "--root"];
/// Their other options whose value is the next word, and could pass for a package or a folder.
const WITH_VALUE: &[&str] = &[
    "--src",
    "--project",
    "--directory",
    "-c",
    "--constraint",
    "-C",
    "--config-setting",
    "--config-settings",
    "--cache-dir",
    "--log",
    "--no-build-isolation-package",
    "--reinstall-package",
    "--extra",
    "--group",
    "--global-option",
    "--trusted-host",
    "--timeout",
    "--retries",
    "--progress-bar",
];
const OTHER_SOURCES: &[&str] = &["-f", "--find-links", "-i", "--index-url", "--extra-index-url", "--index"];
const REINSTALLING: &[&str] = &[
    "-U",
    "--upgrade",
    "--force-reinstall",
    "--reinstall",
    "--reinstall-package",
    "-I",
    "--ignore-installed",
];
/// Programs that drive nvcc with no Python in between.
const NATIVE_BUILDERS: &[&str] = &["nvcc", "meson", "cargo"];
/// Programs that bring a build folder up to date, and the options that name it.
const INCREMENTAL_BUILDERS: &[&str] = &["make", "gmake", "ninja"];
const FOLDER_OPTIONS: &[&str] = &["-C", "--directory", "--build", "--install"];
/// CMake and meson are such programs with one of these, and otherwise only configure a folder.
const BUILDING_VERBS: &[&str] = &["--build", "--install", "compile", "install"];
/// A command that ends with one of these targets leaves the libraries in its folder alone.
const OTHER_TARGETS: &[&str] = &["clean", "distclean", "help", "doc", "docs", "lint", "format"];
/// Programs after which, or under which, a command has another environment than the one that can be seen now.
const ENVIRONMENT_SWITCHERS: &[&str] =
    &["source", ".", "export", "conda", "mamba", "micromamba", "poetry", "pdm", "pixi", "hatch", "module"];
/// Ways to give CMake or meson a compiler that are not followed here.
const TOOLCHAIN_SETTINGS: &[&str] = &[
    "--preset",
    "--toolchain",
    "CMAKE_TOOLCHAIN_FILE",
    "cmake.define.CMAKE_CUDA_",
    "--native-file",
    "--cross-file",
];
/// A folder with one of these keeps the compiler that it was configured with.
const CONFIGURED_MARKS: &[&str] = &["CMakeCache.txt", "meson-private"];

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
    pub python: python::Choice,
    /// Packages by name, URL or archive.
    pub requirements: Vec<String>,
    /// Those of `requirements` that are on the command line, and not in a file.
    pub named: Vec<String>,
    pub folders: Vec<PathBuf>,
    /// Where the installer is to put wheels or packages.
    pub output_folders: Vec<PathBuf>,
    /// The folders that make, ninja, CMake or meson are to bring up to date.
    pub build_folders: Vec<PathBuf>,
    /// The command installs packages, as against making wheels of them.
    pub installs: bool,
    pub makes_wheels: bool,
    pub reinstalls: bool,
    /// It asks for all that its environment holds, as `uv sync` does.
    pub syncs: bool,
    pub skips_dependencies: bool,
    /// It does more than call an installer.
    pub has_other_commands: bool,
    /// It may use other tools than those that can be found now, as in a container, or when one step changes what a later one finds.
    pub changes_tools: bool,
    pub has_other_sources: bool,
    pub turns_isolation_off: bool,
    /// The packages that may not be built, and that must be. `:all:` stands for all.
    pub only_binary: Vec<String>,
    pub no_binary: Vec<String>,
    read_files: BTreeSet<PathBuf>,
}

impl BuildCommand {
    pub fn read(command: &[OsString], folder: &Path) -> Self {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let words = shell::words_of(&words);
        let mut build = Self { words: words.clone(), working_folder: folder.into(), ..Self::default() };
        for command in shell::commands(&words) {
            build.read_one(&command);
        }
        let names_tools = |word: &String| TOOLCHAIN_SETTINGS.iter().any(|setting| word.contains(setting));
        let is_configured = |folder: &PathBuf| CONFIGURED_MARKS.iter().any(|mark| folder.join(mark).exists());
        build.changes_tools |= words.iter().any(names_tools) || build.build_folders.iter().any(is_configured);
        build.changes_tools |= clients::called_by(command).is_some();
        build
    }

    /// False for `pip install NAME`, which has nothing to do with the folder that it runs in.
    pub fn may_build_its_folder(&self) -> bool {
        self.requirements.is_empty() || self.words.iter().any(|word| ["&&", ";"].contains(&word.as_str()))
    }

    /// What the project that it builds calls itself, as far as that can be told.
    pub fn stated_name(&self) -> Option<String> {
        match self.requirements.first() {
            Some(requirement) if self.folders.is_empty() => Some(project_name::of_requirement(requirement)),
            _ => self.places().iter().find_map(|folder| project_name::stated_in(folder)),
        }
    }

    /// For a project that states no name.
    pub fn folder_name(&self) -> String {
        project_name::of_folder(&self.places()[0])
    }

    /// The folders that it runs in or names.
    pub fn places(&self) -> Vec<PathBuf> {
        self.folders.iter().chain(&self.build_folders).chain([&self.working_folder]).cloned().collect()
    }

    /// Whether all that it builds stays on this machine.
    pub fn only_installs(&self) -> bool {
        self.installs && !self.makes_wheels && !self.has_other_commands
    }

    pub fn is_native(&self) -> bool {
        self.words.first().is_some_and(|program| NATIVE_BUILDERS.contains(&stem(program)))
    }

    pub fn runs_python(&self) -> bool {
        !matches!(self.python, python::Choice::FirstOnPath)
    }

    /// The value of the last `NAME=value` or `-DNAME=value` among its words.
    pub fn assigned(&self, name: &str) -> Option<String> {
        self.words.iter().rev().find_map(|word| assigned(word, name))
    }

    fn read_one(&mut self, words: &[&str]) {
        let names: Vec<&str> = words.iter().map(|word| stem(word)).collect();
        match words {
            [] => return,
            ["cd", folder] => return self.working_folder.push(folder),
            _ => self.changes_tools |= ENVIRONMENT_SWITCHERS.contains(&names[0]),
        }
        let verb = names.iter().position(|name| ["install", "wheel", "add", "sync", "build"].contains(name));
        let before = &names[..verb.unwrap_or(0)];
        let installer = match verb.map(|at| words[at]) {
            Some("add" | "sync") if before.contains(&"uv") && !before.contains(&"pip") => {
                Installer::UvProject
            }
            Some(_) if before.contains(&"uv") && !before.contains(&"run") => Installer::Isolating,
            Some("build") if before.last() == Some(&"-m") => Installer::Isolating,
            Some("install" | "wheel") if before.iter().any(|name| is_pip(name)) => Installer::Pip,
            _ => return self.read_other(words, &names),
        };
        let verb = before.len();
        let named = self.requirements.len() + self.folders.len();
        self.changes_tools |= self.installs || installer == Installer::UvProject;
        self.installer = Some(installer);
        self.installs = !matches!(words[verb], "wheel" | "build");
        self.makes_wheels |= !self.installs;
        self.syncs |= matches!(words[verb], "add" | "sync");
        let outer_folder = self.working_folder.clone();
        self.working_folder.extend(option_value(words, "--directory"));
        self.choose_python(words, &names);

        let outputs = self.output_folders.len();
        let folders = self.folders.len();
        self.read_arguments(&words[verb + 1..], None);
        if named == self.requirements.len() + self.folders.len() {
            let project = option_value(words, "--project").map(|project| self.working_folder.join(project));
            self.folders.push(project.unwrap_or(self.working_folder.clone()));
        }
        if outputs == self.output_folders.len() {
            match words[verb] {
                "wheel" => self.output_folders.push(self.working_folder.clone()),
                "build" => self
                    .output_folders
                    .extend(self.folders[folders..].iter().map(|folder| folder.join("dist"))),
                _ => {}
            }
        }
        self.working_folder = outer_folder;
    }

    fn read_other(&mut self, words: &[&str], names: &[&str]) {
        if self.installer.is_none() {
            self.choose_python(words, names);
        }
        let runs_setup = names.contains(&"setup.py");
        self.makes_wheels |= runs_setup && words.contains(&"bdist_wheel");
        if runs_setup && words.iter().any(|word| ["install", "develop"].contains(word)) {
            self.installs = true;
        } else {
            self.has_other_commands = true;
        }
        let paths = words.iter().skip(1).map(|word| self.working_folder.join(word));
        self.folders.extend(paths.filter(|path| path.is_dir()).collect::<Vec<_>>());
        let is_builder = |(at, name): (usize, &&str)| match *name {
            "cmake" | "meson" => words[at..].iter().any(|word| BUILDING_VERBS.contains(word)),
            name => INCREMENTAL_BUILDERS.contains(&name),
        };
        let builds = names.iter().enumerate().any(is_builder)
            && !words.last().is_some_and(|word| OTHER_TARGETS.contains(word));
        if builds || (runs_setup && words.contains(&"build_ext")) {
            let named = words.windows(2).find(|pair| FOLDER_OPTIONS.contains(&pair[0]));
            let named = named.map(|pair| self.working_folder.join(pair[1])).filter(|folder| folder.is_dir());
            self.build_folders.push(named.unwrap_or(self.working_folder.clone()));
        }
    }

    fn choose_python(&mut self, words: &[&str], names: &[&str]) {
        let is_uv = names.contains(&"uv");
        let asked = option_value(words, "--python").or(option_value(words, "-p").filter(|_| is_uv));
        let in_variable = caller::var(if is_uv { "UV_PYTHON" } else { "PIP_PYTHON" });
        let asked = asked.or(in_variable.as_deref());
        // A bare name is looked up on PATH, and any other path starts at the folder that the command runs in.
        let program = |word: &str| {
            if word.contains(['/', '\\']) || self.working_folder.join(word).is_dir() {
                self.working_folder.join(word)
            } else {
                PathBuf::from(word)
            }
        };
        if let Some(at) = names.iter().position(|name| *name == "uv") {
            let environment = self.environment_of_uv_project(words);
            let asked = environment.as_deref().or(asked);
            let arguments = asked.into_iter().chain(words.iter().copied().filter(|word| *word == "--system"));
            self.python = python::Choice::Uv {
                program: if at > 0 && words[at - 1] == "-m" { "uv".into() } else { program(words[at]) },
                folder: self.working_folder.clone(),
                arguments: arguments.map(str::to_owned).collect(),
            };
        } else if let Some(at) = names.iter().position(|name| is_program_of(name, "python") || is_pip(name)) {
            let uses_pip = names.iter().any(|name| is_pip(name));
            self.python = python::Choice::Program(program(asked.filter(|_| uses_pip).unwrap_or(words[at])));
        }
    }

    /// `uv sync` and `uv add` use the project's own environment, whichever one is active. A workspace has it at its top.
    fn environment_of_uv_project(&self, words: &[&str]) -> Option<String> {
        if self.installer != Some(Installer::UvProject) || words.contains(&"--active") {
            return None;
        }
        let project =
            self.working_folder.join(option_value(words, "--project").unwrap_or(".")).canonicalize().ok()?;
        let name = caller::var("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into());
        let with_projects = project.ancestors().filter(|folder| folder.join("pyproject.toml").exists());
        let environment = with_projects.map(|folder| folder.join(&name)).find(|folder| folder.is_dir())?;
        environment.into_os_string().into_string().ok()
    }

    /// `file` is the requirements file that the words are from. Another such file is named relative to it.
    fn read_arguments(&mut self, words: &[&str], file: Option<&Path>) {
        let beside = file.and_then(Path::parent).unwrap_or(&self.working_folder).to_owned();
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
            self.skips_dependencies |= option == "--no-deps";
            self.reinstalls |= REINSTALLING.contains(&option);
            // To `python -m build`, -w is short for --wheel.
            let is_output = OUTPUT_OPTIONS.contains(&option)
                && (option != "-w" || self.installer == Some(Installer::Pip));
            let mut value = || attached.or_else(|| words.next()).unwrap_or("");
            match option {
                "-r" | "--requirement" | "--requirements" => self.read_file(&beside.join(value())),
                "-p" | "--python" => _ = value(),
                "--editable" => self.note_requirement(value(), file.is_none()),
                "--only-binary" => self.only_binary.extend(value().split(',').map(str::to_owned)),
                "--no-build" => self.only_binary.push(":all:".into()),
                "--no-binary" => self.no_binary.extend(value().split(',').map(str::to_owned)),
                _ if is_output => self.output_folders.push(self.working_folder.join(value())),
                _ if WITH_VALUE.contains(&option) || OTHER_SOURCES.contains(&option) => _ = value(),
                _ if option.starts_with('-') => {}
                _ => self.note_requirement(word, file.is_none()),
            }
        }
    }

    fn note_requirement(&mut self, word: &str, is_on_command_line: bool) {
        let path = word.split('[').next().unwrap_or(word);
        let folder = self.working_folder.join(path);
        // To an installer a bare word is a package's name, even where a folder has it too.
        let is_a_path = path.contains(['/', '\\']) || path.starts_with('.');
        if folder.is_dir() && (is_a_path || (self.installer != Some(Installer::Pip) && !self.installs)) {
            return self.folders.push(folder);
        }
        self.requirements.push(word.into());
        if is_on_command_line {
            self.named.push(word.into());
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
                self.read_arguments(&line.split_whitespace().collect::<Vec<_>>(), Some(&path));
            } else if !line.is_empty() {
                self.note_requirement(line, false);
            }
        }
    }
}

/// The value in `NAME=value`, `-DNAME=value` or `-DNAME:TYPE=value`.
pub fn assigned(word: &str, name: &str) -> Option<String> {
    let (key, value) = word.split_once('=')?;
    (key.trim_start_matches("-D").split(':').next() == Some(name)).then(|| value.into())
}

/// The value in `OPTION VALUE` or `OPTION=VALUE`.
fn option_value<'w>(words: &[&'w str], option: &str) -> Option<&'w str> {
    words.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(option)? {
        "" => words.get(at + 1).copied(),
        attached => attached.strip_prefix('='),
    })
}

fn stem(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

fn is_pip(name: &str) -> bool {
    is_program_of(name, "pip")
}

/// Whether `name` is `program` with or without a version, as in `python3.13t`.
fn is_program_of(name: &str, program: &str) -> bool {
    name.strip_prefix(program)
        .is_some_and(|version| version.is_empty() || version.starts_with(|c: char| c.is_ascii_digit()))
}
