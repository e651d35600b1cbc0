//! The build's Python, and the torch in it.

use crate::{
    host::{caller, command},
    version::Version,
};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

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
print(json.dumps({'version': '%d.%d' % sys.version_info[:2], 'pip': pip.group(1) if pip else None, 'torch': found.get('__version__'), 'torch_cuda': found.get('cuda')}))
";

#[derive(Debug, Clone, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    pub version: Version,
    pub pip: Option<Version>,
    pub torch: Option<Version>,
    /// The CUDA that torch was built with; `None` in a CPU-only torch.
    pub torch_cuda: Option<Version>,
}

impl Python {
    /// Describes the Python that `named` is, or that it belongs to if it is a pip. Else the first Python on PATH.
    pub fn detect(named: Option<&Path>) -> Option<Self> {
        let found = |program: &Path| match program.components().count() {
            1 => caller::which(program.to_str()?),
            _ => Some(program.to_owned()),
        };
        // pip's own folder comes first, since PATH may lead to one Python's pip and to another Python.
        let named = named.and_then(found).and_then(|program| {
            let name = program.file_name()?.to_str()?.replacen("pip", "python", 1);
            Some(program.with_file_name(name)).filter(|python| python.exists())
        });
        let program = named.or_else(|| caller::which("python")).or_else(|| caller::which("python3"))?;
        let output =
            command::capture(command::user(&program).args(["-c", DESCRIBE]), Some(Duration::from_secs(20)))
                .ok()?;
        Some(Self { program, ..serde_json::from_str(output.lines().last()?).ok()? })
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
