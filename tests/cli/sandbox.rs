//! A temporary folder, and ways to run buildprep inside it.

use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub const BUILDPREP: &str = env!("CARGO_BIN_EXE_buildprep");

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Sandbox {
    /// Each of `files` holds its own name.
    pub fn with(files: &[&str]) -> Self {
        let sandbox = Self(tempfile::Builder::new().prefix("buildprep").tempdir().unwrap());
        for name in files {
            sandbox.write(name, name);
        }
        sandbox.write("config.toml", "");
        sandbox
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// A program that sees none of this machine's CI variables, GPUs or Docker.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let is_needed = |name: &str| ["PATH", "SYSTEMROOT"].contains(&name) || name.starts_with("WINE");
        command.env_clear().envs(std::env::vars().filter(|(name, _)| is_needed(&name.to_uppercase())));
        command.env("XDG_CACHE_HOME", self.path("cache")).env("CUDA_VISIBLE_DEVICES", "");
        command.env("DOCKER_HOST", format!("unix://{}", self.path("docker.sock").display()));
        command.current_dir(self.root());
        command
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = self.program(BUILDPREP);
        command.arg("--config").arg(self.path("config.toml")).args(&words);
        if ["free", "maximize", "wait", "status"].contains(&words[0].as_str()) {
            command.arg("--root").arg(self.root());
        }
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        ran(&mut self.command(line))
    }

    /// Builds one of the C files in tests/support.
    #[cfg(target_os = "linux")]
    pub fn compile(&self, source: &str, output: &str, flags: &[&str]) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support").join(source);
        ran(self.program("cc").args(flags).arg(source).args(["-o", output])).ok();
    }
}

pub fn ran(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32, part: &str) -> Self {
        let said = format!("{}{}", self.out, self.err);
        assert!(self.code == Some(code), "exited {:?}, not {code}: {said}", self.code);
        assert!(said.contains(part), "expected {part:?} in: {said}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, "")
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came true");
        thread::sleep(Duration::from_millis(10));
    }
}
