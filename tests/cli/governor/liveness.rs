//! Builds that end without a governor must end with one.

use super::support::*;
use crate::sandbox::{Sandbox, eventually, ran};
use std::process::Command;

/// The limit only keeps a broken test from hanging.
fn ends_well(command: &mut Command) {
    let mut governor = command.spawn().unwrap();
    eventually(|| governor.try_wait().unwrap().is_some());
    assert!(governor.wait().unwrap().success());
}

#[test]
fn linkers_that_wait_for_their_own_lto_children_end() {
    let sandbox = Sandbox::with(&[]);
    let function = |n| {
        format!(
            "int f{n}(int *a) {{ int s = 0; for (int i = 0; i < *a; i++) s += a[i] % (i + {n}); return s; }}\n"
        )
    };
    sandbox.write("a.c", (1..60).map(function).collect::<String>() + "int main(void) { return 0; }");
    let script = "gcc -O3 -flto -c a.c && for n in 1 2 3 4; do gcc -O3 -flto -rdynamic a.o -o p$n & done; wait; ./p1 && ./p4";
    ends_well(&mut run(&sandbox, "--memory 2500M --cpus 1", script));
}

#[test]
fn a_stage_that_waits_for_a_paused_ones_lock_lets_it_run() {
    with_and_without_ptrace(|sandbox, run| {
        // The second is stopped and continued so that it surely has the lock before it is paused.
        let script = "./cicc first.cu -o first 400 30 40 50 60 70 lock 70 & first=$!
            until [ -s first ]; do sleep 0.02; done; kill -STOP $first
            ./cicc second.cu -o second 400 lock 10 12 14 16 18 20 22 24 &
            until [ -e lock ]; do sleep 0.02; done; kill -CONT $first; wait";
        ends_well(&mut run("--memory 2G --cpus 1", script));
        assert_eq!([sandbox.read("first"), sandbox.read("second")], ["start\ndone\n"; 2]);
    });
}

#[test]
fn a_shell_with_job_control_does_not_take_a_pause_for_an_exit() {
    with_and_without_ptrace(|sandbox, run| {
        let script = "set -m; sh -c './cicc a.cu -o a.log 300 10 20 30 40 50; :' & sleep 0.3; ./cicc b.cu -o b.log 300 10 20 30";
        ends_well(&mut run("--cpus 1", &format!("{script}; test $? = 0")));
        assert_eq!(sandbox.read("b.log"), "start\ndone\n");
    });
}

#[test]
fn a_build_outlives_the_shell_that_disowned_it() {
    let sandbox = with_compiler();
    sandbox.write("build", three("300 10 20 30 40") + "; touch done");
    let login = format!(
        "set -m; {} run -q --cuda 12.8 --cpus 1 -- bash build >/dev/null 2>&1 & disown
         until [ -s pids ] && grep -qs '^State:.[tT]' $(sed 's|.*|/proc/&/status|' pids); do sleep 0.02; done",
        crate::sandbox::BUILDPREP
    );
    ran(sandbox.program("setsid").args(["--wait", "bash", "-c", &login])).ok();
    eventually(|| sandbox.has("done"));
}

#[test]
fn compiles_that_outlive_the_command_are_governed_to_their_end() {
    let sandbox = with_compiler();
    let script = "for f in a b c; do ./cicc $f.cu -o $f.log 200 50 100 150 190 & done; sleep 0.3";
    ends_well(&mut run(&sandbox, TIGHT, script));
    assert!(["a.log", "b.log", "c.log"].iter().all(|log| sandbox.read(log).ends_with("done\n")));
    assert!(mib(&report(&sandbox), "peak_memory_bytes") <= 300);
}
