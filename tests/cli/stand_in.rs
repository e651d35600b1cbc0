//! Builds made of the programs in tests/support/stand_in, which says what they take and what they log.

use crate::sandbox::{Sandbox, eventually};
use serde_json::Value;
use std::{
    collections::HashMap,
    env::consts::EXE_SUFFIX,
    fs::{self, File},
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard},
    thread,
};

/// Room for one compile of `HUMP` at a time.
pub const TIGHT: &str = "--memory 350M --job-memory 200M --cpus 3";
pub const HUMP: &str = "3t 50 100 150 190 190 30";
pub const SOURCES: [&str; 3] = ["a", "b", "c"];

/// Tests that hold hundreds of MiB take turns, so that they fit on any machine.
pub fn heavy_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn install(sandbox: &Sandbox, name: &str) {
    let built = env!("CARGO_BIN_EXE_stand-in");
    let named = sandbox.path(&format!("{name}{EXE_SUFFIX}"));
    // On Linux, another test's child could inherit a copy that is open for writing, and keep it from starting.
    if cfg!(windows) {
        fs::copy(built, named).unwrap();
    } else {
        crate::sandbox::ran(sandbox.program("cp").arg(built).arg(named)).ok();
    }
}

/// Has stages log their sizes, and lets them go by the governor's ticks.
pub fn observe<'a>(sandbox: &Sandbox, command: &'a mut Command) -> &'a mut Command {
    let clock = sandbox.path("recordings");
    command
        .env("BUILDPREP_RECORD", &clock)
        .env("STAND_IN_CLOCK", clock)
        .env("STAND_IN_SIZES", sandbox.path("sizes"))
}

pub fn with_jobs(jobs: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("jobs", jobs);
    for name in ["make", "cicc", "cl"] {
        install(&sandbox, name);
    }
    sandbox
}

/// One job for each of `SOURCES`.
pub fn three_jobs(program: &str, trace: &str) -> String {
    SOURCES.map(|source| format!("{program} {source}.cu -o {source}.log {trace}\n")).concat()
}

/// Minutes of work that never looks like waiting.
pub fn endless() -> String {
    format!("5000 {}", "10 40 ".repeat(30))
}

pub fn make(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = sandbox.command(&format!("run -q --cuda 12.8 --report report.json {options} --"));
    observe(sandbox, &mut command).arg(sandbox.path("make")).arg("jobs").env("MAX_JOBS", "4");
    command
}

/// A stage stops at its `lock` step for as long as this is kept.
pub fn hold_lock(sandbox: &Sandbox) -> File {
    let lock = File::create(sandbox.path("lock")).unwrap();
    lock.lock().unwrap();
    lock
}

pub fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("report.json")).unwrap()
}

pub fn has_started(sandbox: &Sandbox, source: &str) -> bool {
    sandbox.has(&format!("{source}.log"))
}

pub fn is_done(sandbox: &Sandbox, source: &str) -> bool {
    sandbox.read(&format!("{source}.log")).ends_with("done\n")
}

/// Each move of a stage so far, in order: its source and its new size in MiB.
pub fn moves(sandbox: &Sandbox) -> Vec<(String, u64)> {
    let log = sandbox.read("sizes");
    let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
    lines.map(|(source, mib)| (source.into(), mib.parse().unwrap())).collect()
}

/// The most MiB that the stages held together, by their own log and not by buildprep's word alone.
///
/// A stage that is redone cannot log when it lost its memory. From its last move on, only the snapshots count it.
pub fn peak_mib(sandbox: &Sandbox) -> u64 {
    let moves = moves(sandbox);
    let first_from = |start: usize, source: &String| moves[start..].iter().find(|(other, _)| other == source);
    let mut sizes = HashMap::new();
    let (mut peak, mut was_any_redone) = (0, false);
    for (at, (source, mib)) in moves.iter().enumerate() {
        sizes.insert(source, *mib);
        peak = peak.max(sizes.values().sum());
        let first = first_from(0, source);
        if first_from(at + 1, source) == first && first != moves.get(at) {
            was_any_redone = true;
            sizes.remove(source);
        }
    }
    let held_mib = |stages: &Vec<Value>| {
        stages.iter().map(|stage| stage["resident_bytes"].as_u64().unwrap()).sum::<u64>() >> 20
    };
    snapshots(sandbox).iter().filter(|_| was_any_redone).map(held_mib).fold(peak, u64::max)
}

/// The stages in each snapshot that the governor has taken so far.
pub fn snapshots(sandbox: &Sandbox) -> Vec<Vec<Value>> {
    let files = sandbox.path("recordings").read_dir().into_iter().flatten();
    let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries.filter_map(|entry| entry["Snapshot"]["stages"].as_array().cloned()).collect()
}

/// Waits until the governor has ticked that many more times, and so has had its chance to act.
pub fn await_ticks(sandbox: &Sandbox, ticks: usize) {
    let before = snapshots(sandbox).len();
    eventually(|| snapshots(sandbox).len() >= before + ticks);
}

pub fn await_stages_seen(sandbox: &Sandbox, stages: usize) {
    eventually(|| snapshots(sandbox).last().is_some_and(|seen| seen.len() == stages));
}

/// All that it starts shares its output, so that `outlast` can tell when they have gone.
pub fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

/// Waits for buildprep and for every process of its build, and returns its exit code.
pub fn outlast(buildprep: Child) -> Option<i32> {
    let reader = thread::spawn(|| buildprep.wait_with_output().unwrap().status.code());
    eventually(|| reader.is_finished());
    reader.join().unwrap()
}
