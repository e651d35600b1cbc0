//! What the governor says of its decisions: in the log, in a recording and in the status.

use super::{namespace::in_a_namespace, support::*};
use crate::sandbox::{Sandbox, eventually, ran};
use std::{
    io::{self, Read},
    process::Command,
};

/// Three compiles on one CPU.
fn verbose_run(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.command("run -v --cuda 12.8 --cpus 1 --job-memory 50M -- bash -c");
    // They work until the recording shows that two of them are paused.
    let release = "until grep -qs Paused.*Paused recordings/*; do sleep 0.02; done && touch go &";
    observe(sandbox, &mut command).arg(format!("{script} {release} {}", three("1t 10 until-go")));
    command
}

#[test]
fn verbose_says_why_a_stage_was_paused_and_a_recording_has_its_snapshots() {
    let sandbox = with_compiler();
    let log = ran(&mut verbose_run(&sandbox, "")).ok().err;
    let paused = log.lines().find(|line| line.contains(" s, pause cicc of ")).expect(&log);
    assert!(paused.contains("stages ahead of it have the 1 CPU"), "{paused}");
    assert!(log.contains(" s, run cicc of "), "{log}");

    let file = sandbox.path("recordings").read_dir().unwrap().next().unwrap().unwrap().path();
    let recording = std::fs::read_to_string(file).unwrap();
    assert!(recording.starts_with("{\"Start\"") && recording.contains("\"state\":\"Paused\""), "{recording}");
}

#[test]
fn the_nodes_status_says_why_a_stage_waits() {
    in_a_namespace(
        r#"
        buildprep govern start --job-memory 50M
        ./cicc stopped.cu -o log "${endless[@]}" &
        eventually status_has '  runs'
        kill -STOP $!
        eventually status_has 'stopped  somebody else has stopped it'
        for file in $(seq "$(($(nproc --all) + 1))"); do ./cicc "$file.cu" -o log "${endless[@]}" & done
        eventually status_has 'stages ahead of it have the'
        "#,
    );
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_stage_and_loses_no_line() {
    let sandbox = with_compiler();
    let (mut reader, writer) = io::pipe().unwrap();
    // dd fills the pipe, and fails at the first write that would block.
    let fill = "dd if=/dev/zero of=/proc/$$/fd/2 bs=1 oflag=nonblock 2>/dev/null; exec 2>&-;";
    let mut governor = verbose_run(&sandbox, fill).stderr(writer).spawn().unwrap();
    eventually(|| ["a.log", "b.log", "c.log"].iter().all(|log| sandbox.read(log).ends_with("done\n")));
    let mut log = String::new();
    reader.read_to_string(&mut log).unwrap();
    assert!(
        governor.wait().unwrap().success() && log.contains(" s, pause cicc of "),
        "{}",
        log.replace('\0', "")
    );
}
