//! Runs a compile with its outputs in a folder of its own, so that what is stored can be no other build's.

use super::compile::{Compile, TARGET_PLACEHOLDER};
use crate::host::caller;
use crate::{
    cache::{Bypass, BypassReason, Outputs},
    compiler::config::WrapperConfig,
};
use anyhow::{Context, Result, anyhow};
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};
use tempfile::TempDir;

pub struct PrivateRun<'a> {
    compile: &'a Compile,
    folder: TempDir,
}

impl<'a> PrivateRun<'a> {
    pub fn prepare(compile: &'a Compile, config: &WrapperConfig) -> Result<Self> {
        // The run's own folder is cleared even after a kill. The build may have chosen a roomier disk, though.
        let temporary = std::path::absolute(caller::temp_folder())?;
        let parent =
            if config.scratch_folder.starts_with(&temporary) { &config.scratch_folder } else { &temporary };
        let folder = tempfile::tempdir_in(parent).context("the temporary folder cannot be written")?;
        fs::create_dir(folder.path().join("out"))?;
        Ok(Self { compile, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn object(&self) -> PathBuf {
        self.folder().join("out").join(self.compile.output.file_name().unwrap_or_default())
    }

    fn dependency_file(&self) -> PathBuf {
        self.folder().join("dependencies")
    }

    pub fn command(&self, arguments: &[String]) -> Command {
        let mut command = self.compile.program.command();
        command.args(arguments);
        if cfg!(windows) && !self.compile.is_cuda {
            command.arg(format!("/Fo{}", self.object().display()));
        } else {
            command.arg("-o").arg(self.object());
        }
        if self.compile.dependencies.is_some() {
            command.args(["-MT", TARGET_PLACEHOLDER, "-MF"]).arg(self.dependency_file());
        }
        // ccache may go by the name of nvcc or gcc, and its answer may be stale.
        command.env("CCACHE_DISABLE", "1");
        command
    }

    /// Its messages go to files, since a pipe would stay open for as long as any daemon that it has started.
    #[cfg(target_os = "linux")]
    pub fn output_of(&self, command: &mut Command) -> Result<Output> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.folder().join(name));
        let append = |path| fs::File::options().create(true).append(true).open(path);
        let status = command.stdout(append(&stdout)?).stderr(append(&stderr)?).status()?;
        Ok(Output { status, stdout: fs::read(stdout)?, stderr: fs::read(stderr)? })
    }

    /// Fails if the compile has to be run again in its own place.
    pub fn outputs(&self, ran: Output) -> Result<Outputs, Bypass> {
        let beside = fs::read_dir(self.folder().join("out")).into_iter().flatten().flatten();
        if let Some(other) = beside.map(|entry| entry.path()).find(|path| *path != self.object()) {
            let ending = other.extension().unwrap_or_default().display();
            return Err(BypassReason::UnsupportedCommand
                .with(anyhow!("it writes a .{ending} file beside its object")));
        }
        let read = |path: PathBuf| {
            fs::read(path)
                .context("the compiler did not write where it was told to")
                .map_err(|error| BypassReason::IoError.with(error))
        };
        let dependencies =
            if self.compile.dependencies.is_some() { read(self.dependency_file())? } else { Vec::new() };
        Ok(Outputs { object: read(self.object())?, stdout: ran.stdout, stderr: ran.stderr, dependencies })
    }
}
