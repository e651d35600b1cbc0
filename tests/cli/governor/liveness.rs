//! Builds that end without a governor must end with one.

use super::support::*;
use crate::sandbox::{eventually, ran};
use std::process::Command;

fn ends_well(command: &mut Command) {
    assert_eq!(outlast(start(command)), Some(0));
}

#[test]
fn a_stage_that_waits_for_a_paused_ones_lock_lets_it_run() {
    with_and_without_ptrace(|sandbox, run| {
        // The second is stopped and continued so that it surely has the lock before it is paused.
        let script = "./cicc first.cu -o first 1t 30 until-go lock 70 & first=$!
            until [ -s first ]; do sleep 0.02; done; kill -STOP $first
            ./cicc second.cu -o second 1t lock 10 12 14 16 18 20 &
            until grep -qs ^second sizes; do sleep 0.02; done; touch go; kill -CONT $first; wait";
        ends_well(&mut run("--memory 2G --cpus 1", script));
        assert_eq!([sandbox.read("first"), sandbox.read("second")], ["start\ndone\n"; 2]);
    });
}

#[test]
fn a_shell_with_job_control_does_not_take_a_pause_for_an_exit() {
    with_and_without_ptrace(|sandbox, run| {
        let script = "set -m; sh -c './cicc a.cu -o a.log 1t 10 20 30 40 50 60 70 80; :' &
            until grep -qs ' 20' sizes; do sleep 0.02; done; ./cicc b.cu -o b.log 1t 10 20 30";
        ends_well(&mut run("--cpus 1", &format!("{script}; test $? = 0")));
        assert_eq!(sandbox.read("b.log"), "start\ndone\n");
    });
}

#[test]
fn a_build_outlives_the_shell_that_disowned_it() {
    let sandbox = with_compiler();
    sandbox.write("build", three("20 10 until-go") + "; touch done");
    let login = format!(
        "set -m; {} run -q --cuda 12.8 --cpus 1 -- bash build >/dev/null 2>&1 & disown
         until [ -s pids ] && grep -qs '^State:.[tT]' $(sed 's|.*|/proc/&/status|' pids); do sleep 0.02; done",
        crate::sandbox::BUILDPREP
    );
    ran(sandbox.program("setsid").args(["--wait", "bash", "-c", &login])).ok();
    sandbox.write("go", "");
    eventually(|| sandbox.has("done"));
}
