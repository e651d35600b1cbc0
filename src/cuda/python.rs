//! The build's Python, and the torch in it.

use crate::{
    host::{caller, command},
    version::Version,
};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

/// Reads torch's version file without importing torch, which takes seconds. The working folder
/// is taken off the path so that a source checkout is not mistaken for an installed package.
const DESCRIBE: &str = "
import sys
sys.path = [p for p in sys.path if p]
import importlib.util, json, os
found = {}
spec = importlib.util.find_spec('torch')
if spec and spec.origin:
    with open(os.path.join(os.path.dirname(spec.origin), 'version.py')) as source:
        exec(source.read(), found)
print(json.dumps({'version': '%d.%d' % sys.version_info[:2], 'torch': found.get('__version__'), 'torch_cuda': found.get('cuda')}))
";

#[derive(Debug, Clone, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    pub version: Version,
    pub torch: Option<Version>,
    /// The CUDA that torch was built with; `None` in a CPU-only torch.
    pub torch_cuda: Option<Version>,
}

impl Python {
    /// The Python of `build`, where that names one or its pip; else the first on PATH.
    pub fn detect(build: &[OsString]) -> Option<Self> {
        let named = build.first().map(Path::new).and_then(|program| {
            let name = program.file_stem()?.to_str()?;
            let python = program.with_file_name(program.file_name()?.to_str()?.replacen("pip", "python", 1));
            (name.starts_with("python") || name.starts_with("pip")).then_some(python)
        });
        let named = named.and_then(|python| {
            if python.components().count() > 1 { Some(python) } else { caller::which(python.to_str()?) }
        });
        let program = named.or_else(|| caller::which("python")).or_else(|| caller::which("python3"))?;
        let output =
            command::capture(command::user(&program).args(["-c", DESCRIBE]), Some(Duration::from_secs(20)))
                .ok()?;
        Some(Self { program, ..serde_json::from_str(output.lines().last()?).ok()? })
    }

    /// Only torch's compiled part knows this, so it costs an import.
    pub fn cxx11_abi(&self) -> Result<bool> {
        let mut python = command::user(&self.program);
        python.args(["-c", "import torch; print(torch._C._GLIBCXX_USE_CXX11_ABI)"]);
        let output = command::capture(&mut python, Some(Duration::from_secs(300)))
            .context("cannot ask torch for its C++ ABI")?;
        Ok(output.trim_end().ends_with("True"))
    }
}
