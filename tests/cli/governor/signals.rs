//! Signals to buildprep, and what others do to the stages.

use super::support::*;
use crate::sandbox::{BUILDPREP, Sandbox, eventually, ran};
use nix::sys::signal::Signal;
use std::{os::unix::process::ExitStatusExt, process::Stdio};

#[test]
fn nothing_stays_paused_however_buildprep_ends_and_no_stranger_is_touched() {
    for ending in [Signal::SIGKILL, Signal::SIGTERM] {
        with_and_without_ptrace(|sandbox, run| {
            let mut stranger =
                sandbox.program("./cicc").args("x.cu -o x.log 100000 10".split(' ')).spawn().unwrap();
            let mut governor =
                run("--cpus 1", &three("20 10 until-go")).stderr(Stdio::null()).spawn().unwrap();
            eventually(|| paused(sandbox) == 2);
            assert!(matches!(state(&stranger.id().to_string()), Some('R' | 'S' | 'D')));
            signal(&governor, ending);
            assert_eq!(governor.wait().unwrap().signal(), Some(ending as i32));
            sandbox.write("go", "");
            eventually(|| states(sandbox).is_empty());
            stranger.kill().and_then(|()| stranger.wait()).unwrap();
        });
    }
}

#[test]
fn signals_reach_the_build_and_its_status_comes_back() {
    let sandbox = Sandbox::with(&[]);
    let script = "trap 'exit 42' TERM; touch ready; while :; do sleep 0.05; done";
    let mut governor = run(&sandbox, "", script).spawn().unwrap();
    eventually(|| sandbox.has("ready"));
    signal(&governor, Signal::SIGTERM);
    assert_eq!(governor.wait().unwrap().code(), Some(42));
    assert_eq!(run(&sandbox, "", "kill -USR1 $$").status().unwrap().signal(), Some(Signal::SIGUSR1 as i32));
}

#[test]
fn the_build_gets_stdin_its_signal_mask_and_with_nice_a_lower_priority() {
    let sandbox = Sandbox::with(&[]);
    let script = r#"echo piped | "$0" run -q --cuda 12.8 --nice -- sh -c 'cat; nice; exec grep SigBlk /proc/self/status'"#;
    let out = ran(sandbox.program("sh").args(["-c", script, BUILDPREP])).ok().out;
    let [piped, nice, mask] = out.lines().collect::<Vec<_>>()[..] else { panic!("{out}") };
    assert_eq!((piped, mask), ("piped", "SigBlk:\t0000000000000000"));
    assert!(nice.parse::<i32>().unwrap() >= 10);
}

#[test]
fn a_paused_stage_stays_paused_when_continued_and_stays_stopped_when_stopped_and_dies_when_told() {
    with_and_without_ptrace(|sandbox, run| {
        let script =
            format!("for f in a b c; do ./cicc $f.cu -o $f.log {} & echo $! >>pids; done; wait", endless());
        let mut governor = start(&mut run("--cpus 1", &script));
        eventually(|| paused(sandbox) == 2);
        let (waiting, running): (Vec<_>, Vec<_>) = pids(sandbox).into_iter().partition(|pid| is_paused(pid));
        signal_pid(&waiting[0], Signal::SIGCONT);
        eventually(|| paused(sandbox) == 2);

        signal_pid(&waiting[1], Signal::SIGTERM);
        eventually(|| state(&waiting[1]).is_none());

        signal_pid(&waiting[0], Signal::SIGSTOP);
        signal_pid(&running[0], Signal::SIGKILL);
        eventually(|| state(&running[0]).is_none());
        // Its turn comes now, and a governor that ignored the stop would have it running by then.
        await_ticks(sandbox, 4);
        eventually(|| state(&waiting[0]) == Some('T'));
        signal_pid(&waiting[0], Signal::SIGKILL);
        assert!(governor.wait().unwrap().success());
    });
}

#[test]
fn a_cancel_ends_jobs_in_groups_of_their_own_and_those_that_ignore_it() {
    let sandbox = with_compiler();
    let stage = format!("./cicc a.cu -o log {}", endless());
    let script = format!(
        "setsid {stage} & echo $! >>pids; setsid {stage} & echo $! >>pids; (trap '' TERM; exec {stage}) & echo $! >>pids; wait"
    );
    let mut governor = run(&sandbox, "--cpus 1", &script).spawn().unwrap();
    eventually(|| paused(&sandbox) == 2);
    signal(&governor, Signal::SIGTERM);
    assert_eq!(governor.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    assert_eq!(states(&sandbox), []);
    assert_eq!(
        (&report(&sandbox)["status"], report(&sandbox)["diagnosis"].is_null()),
        (&"cancelled".into(), true)
    );
}

#[test]
fn a_signal_reaches_the_command_once_whether_it_is_sent_to_run_or_to_the_group() {
    for to_the_group in [true, false] {
        let sandbox = Sandbox::with(&[]);
        let script =
            "trap 'echo >>count' TERM; trap exit USR1; touch ready; while :; do read -t 0.005 <>fifo; done";
        ran(sandbox.program("mkfifo").arg("fifo")).ok();
        let mut governor = run(&sandbox, "", script).spawn().unwrap();
        eventually(|| sandbox.has("ready"));
        signal_pid(&format!("{}{}", if to_the_group { "-" } else { "" }, governor.id()), Signal::SIGTERM);
        eventually(|| sandbox.has("count"));
        // By its third tick from now, the governor has passed on whatever it was going to.
        await_ticks(&sandbox, 3);
        signal(&governor, Signal::SIGUSR1);
        governor.wait().unwrap();
        assert_eq!(sandbox.read("count"), "\n");
    }
}

#[test]
fn under_nohup_a_hang_up_is_no_cancel() {
    let sandbox = Sandbox::with(&[]);
    install(&sandbox, "cicc");
    let line = "run -q --cuda 12.8 --report report.json -- sh -c".split(' ');
    let script = "kill -HUP $PPID; ./cicc a.cu -o log 3t 2";
    ran(observe(&sandbox, &mut sandbox.program("nohup")).arg(BUILDPREP).args(line).arg(script)).ok();
    assert_eq!(report(&sandbox)["status"], "success");
}
