//! Builds made of the programs in tests/support/stand_in, which says what they take and what they log.

use crate::sandbox::{BUILDPREP, Sandbox, eventually, ran};
use serde_json::Value;
use std::{
    env::consts::EXE_SUFFIX,
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

/// Room for one compile of 190 MiB at a time.
pub const TIGHT: &str = "--memory 350M --job-memory 200M --cpus 3";
pub const SOURCES: [&str; 3] = ["a.cu", "b.cu", "c.cu"];

pub fn with_jobs(jobs: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("jobs", jobs);
    for name in ["make", "cicc", "cl"] {
        install(&sandbox, name);
    }
    sandbox
}

pub fn install(sandbox: &Sandbox, name: &str) {
    let built = Path::new(BUILDPREP).with_file_name(format!("examples/stand-in{EXE_SUFFIX}"));
    assert!(built.exists(), "run all of `cargo test`, or `cargo build --examples` first");
    let named = sandbox.path(&format!("{name}{EXE_SUFFIX}"));
    // On Linux, another test's child could inherit a copy that is open for writing, and keep it from starting.
    if cfg!(windows) {
        fs::copy(built, named).unwrap();
    } else {
        ran(sandbox.program("cp").arg(built).arg(named)).ok();
    }
}

/// One job for each of `SOURCES`.
pub fn three(program: &str, trace: &str) -> String {
    SOURCES.map(|source| format!("{program} {source} {trace}\n")).concat()
}

/// Minutes of work that never looks like waiting.
pub fn endless() -> String {
    format!("5000 {}", "10 40 ".repeat(30))
}

pub fn make(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = sandbox.command(&format!("run --cuda 12.8 --report report.json {options} --"));
    command.arg(sandbox.path("make")).arg("jobs").env("MAX_JOBS", "4");
    command
}

pub fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("report.json")).unwrap()
}

pub fn log(sandbox: &Sandbox, source: &str) -> String {
    sandbox.read(&format!("{source}.log"))
}

pub fn is_done(sandbox: &Sandbox, source: &str) -> bool {
    log(sandbox, source).ends_with(" 0\n")
}

/// The most MiB that the compiles held together, by their own logs and not by buildprep's word.
pub fn peak(sandbox: &Sandbox) -> u64 {
    let mut changes = Vec::new();
    for (compile, source) in SOURCES.iter().enumerate() {
        for line in log(sandbox, source).lines() {
            let (time, mib) = line.split_once(' ').unwrap();
            changes.push((time.parse::<u64>().unwrap(), compile, mib.parse::<u64>().unwrap()));
        }
    }
    changes.sort_unstable();
    let mut sizes = [0; SOURCES.len()];
    let totals = changes.into_iter().map(|(_, compile, mib)| {
        sizes[compile] = mib;
        sizes.iter().sum()
    });
    totals.max().unwrap()
}

/// All that it starts shares its output, so that `outlast` can tell when they have gone.
pub fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).spawn().unwrap()
}

/// Waits for buildprep and for every process of its build, and returns its exit code.
pub fn outlast(buildprep: Child) -> Option<i32> {
    let reader = thread::spawn(|| buildprep.wait_with_output().unwrap().status.code());
    eventually(|| reader.is_finished());
    reader.join().unwrap()
}
