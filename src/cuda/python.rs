//! The build's Python, and the torch in it.

use crate::{
    host::{caller, command, files},
    version::Version,
};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

/// Reads torch's version file without importing torch, which takes seconds. The working folder
/// is taken off the path so that a source checkout is not mistaken for an installed package.
const DESCRIBE: &str = "
import sys
sys.path = [p for p in sys.path if p]
import importlib.util, json, os, re
found = {}
spec = importlib.util.find_spec('torch')
if spec and spec.origin:
    with open(os.path.join(os.path.dirname(spec.origin), 'version.py')) as source:
        exec(source.read(), found)
pip = importlib.util.find_spec('pip')
pip = pip and pip.origin and re.search('__version__ = .([0-9.]+)', open(pip.origin).read())
sites = [p for p in sys.path if p.endswith(('site-packages', 'dist-packages'))]
print(json.dumps({'version': '%d.%d' % sys.version_info[:2], 'pip': pip.group(1) if pip else None, 'torch': found.get('__version__'), 'torch_cuda': found.get('cuda'), 'sites': sites}))
";

/// How a command comes by its Python.
#[derive(Debug, Clone, Default)]
pub enum Choice {
    #[default]
    FirstOnPath,
    /// A Python, or a pip, by its name or its path.
    Program(PathBuf),
    /// uv chooses, in this folder and by these arguments of `uv python find`.
    Uv { program: PathBuf, folder: PathBuf, arguments: Vec<String> },
}

#[derive(Debug, Clone, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    pub version: Version,
    pub pip: Option<Version>,
    pub torch: Option<Version>,
    /// The CUDA that torch was built with; `None` in a CPU-only torch.
    pub torch_cuda: Option<Version>,
    /// The folders that its packages are installed in.
    pub sites: Vec<PathBuf>,
}

impl Python {
    /// `None` if that Python is not there. Another one's torch would say nothing about the build.
    pub fn detect(choice: &Choice) -> Option<Self> {
        let program = Self::program_of(choice)?;
        let output = command::capture(command::user(&program).args(["-c", DESCRIBE]), PATIENCE).ok()?;
        Some(Self { program, ..serde_json::from_str(output.lines().last()?).ok()? })
    }

    pub fn program_of(choice: &Choice) -> Option<PathBuf> {
        match choice {
            Choice::FirstOnPath => caller::which("python").or_else(|| caller::which("python3")),
            Choice::Program(named) => interpreter_of(&located(named)?),
            Choice::Uv { program, folder, arguments } => {
                let mut uv = command::user(program);
                uv.args(["python", "find"]).args(arguments).current_dir(folder);
                Some(folder.join(command::capture(&mut uv, PATIENCE).ok()?.lines().last()?))
            }
        }
    }

    /// Whether torch was built with the C++11 ABI. Only its compiled part knows, so this has to import torch.
    pub fn cxx11_abi(&self) -> Result<bool> {
        let mut python = command::user(&self.program);
        python.args(["-c", "import torch; print(torch._C._GLIBCXX_USE_CXX11_ABI)"]);
        let output = command::capture(&mut python, Some(Duration::from_secs(300)))
            .context("cannot ask torch for its C++ ABI")?;
        Ok(output.trim_end().ends_with("True"))
    }
}

fn located(program: &Path) -> Option<PathBuf> {
    match program.components().count() {
        1 => caller::which(program.to_str()?.trim_end_matches(".exe")),
        _ => Some(program.to_owned()),
    }
}

/// The Python that `program` is, or that runs it if it is a pip.
fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let name = program.file_name()?.to_str()?;
    if program.is_dir() {
        return Some(program.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }));
    }
    if !name.starts_with("pip") {
        return Some(program.into());
    }
    // pyenv's pip is a shell script and Windows' is a program. Their Python is beside them, or a folder up.
    let name = name.replacen("pip", "python", 1);
    let near = program.ancestors().skip(1).take(2).map(|folder| folder.join(&name));
    named_in_script(program).into_iter().chain(near).find(|python| python.is_file())
}

/// pip names its Python in its first line, or after `exec` in the second if the path is long or has a space.
fn named_in_script(script: &Path) -> Option<PathBuf> {
    let start = files::read_start(script, 4096).ok()??;
    let start = String::from_utf8_lossy(&start);
    let mut lines = start.strip_prefix("#!")?.lines();
    let first = lines.next()?;
    let second = lines.next().and_then(|line| line.strip_prefix("'''exec'"));
    let is_python =
        |word: &PathBuf| word.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    located(&shlex::split(second.unwrap_or(first))?.into_iter().map(PathBuf::from).find(is_python)?)
}
