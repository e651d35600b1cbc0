//! The safe job count is exported, and only a builder that the governor holds gets more.

use crate::sandbox::{Sandbox, ran};
use std::process::Command;

/// One job is safe here, and the governor can hold two.
const MACHINE: &str = "--for torch --cuda 12.8 --arch 8.0 --arch-policy keep --no-check --cpus 2 --memory 800M --job-memory 500M";

fn with_builders() -> Sandbox {
    let sandbox = Sandbox::with(&["bin/none"]);
    sandbox.compile("builder.c", "bin/make", &[]);
    ran(sandbox
        .program("sh")
        .args(["-c", "for name in ninja cmake python3; do cp bin/make bin/$name; done"]))
    .ok();
    sandbox
}

fn run(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    let mut command = sandbox.command(&format!("run {options} -- sh -c"));
    command.arg(format!("PATH=bin:$PATH; {script}"));
    command
}

fn printed(sandbox: &Sandbox, script: &str) -> String {
    ran(&mut run(sandbox, MACHINE, script)).ok().out.trim().into()
}

#[test]
fn a_builder_gets_the_raised_count_and_what_it_starts_the_safe_one() {
    let sandbox = with_builders();
    for (builder, sees) in [
        ("make -j$MAX_JOBS all", "-j2 all with 1"),
        ("ninja -j \"${MAX_JOBS}\"", "-j 2 with 1"),
        ("cmake --build . --parallel $CMAKE_BUILD_PARALLEL_LEVEL", "--build . --parallel 2 with 1"),
        ("timeout 60 make -j$MAX_JOBS", "-j2 with 1"),
        ("cmake --build .", "--build . with 2"),
        ("python3 setup.py build", "setup.py build with 2"),
    ] {
        let script = format!("STEP='echo $MAX_JOBS; env | grep ^BUILDPREP_HOOK_SAFE; :' {builder}");
        assert_eq!(printed(&sandbox, &script), format!("{sees}\n1"));
    }
    assert_eq!(
        printed(&sandbox, "SYSTEM_STEP='echo $MAX_JOBS' python3 setup.py build"),
        "setup.py build with 2\n1"
    );
}

#[test]
fn nothing_else_gets_it() {
    let sandbox = with_builders();
    for (script, sees) in [
        ("echo $MAX_JOBS", "1"),
        ("python3 ci.py setup.py", "ci.py setup.py with 1"),
        ("cmake -B out", "-B out with 1"),
        ("make image", "image with 1"),
    ] {
        assert_eq!(printed(&sandbox, script), sees);
    }
}

#[test]
fn a_count_that_the_user_chose_stays_even_if_it_equals_the_safe_one() {
    let sandbox = with_builders();
    sandbox.write("settings", "export MAX_JOBS=1");
    sandbox.write("build.sh", ". ./settings; exec python3 setup.py");
    for (script, sees) in [
        ("sh build.sh", "setup.py with 1"),
        ("make -j1", "-j1 with 1"),
        ("jobs=1; ninja -j$jobs", "-j1 with 1"),
        ("MAX_JOBS=1 python3 setup.py", "setup.py with 1"),
        ("export MAX_JOBS=$((2 + 3)); make -j$MAX_JOBS", "-j5 with 5"),
    ] {
        assert_eq!(printed(&sandbox, script), sees);
    }
    for options in [format!("{MACHINE} -j 1"), format!("{MACHINE} --no-govern")] {
        assert_eq!(ran(&mut run(&sandbox, &options, "python3 setup.py")).ok().out, "setup.py with 1\n");
    }
    assert_eq!(
        ran(run(&sandbox, MACHINE, "python3 setup.py").env("MAX_JOBS", "1")).ok().out,
        "setup.py with 1\n"
    );
}

#[test]
fn a_builder_that_outlives_the_run_gets_the_safe_count() {
    let sandbox = with_builders();
    printed(&sandbox, "export -p >variables");
    assert_eq!(
        ran(sandbox.program("sh").args(["-c", ". ./variables; python3 setup.py"])).ok().out,
        "setup.py with 1\n"
    );
}

#[test]
fn a_pod_that_shows_no_limit_keeps_the_safe_count_until_it_is_told_one() {
    let sandbox = with_builders();
    let shows_a_limit = !sandbox.run("probe --json").json()["memory"]["limit_bytes"].is_null();
    let says_so = |options: &str| {
        let ran = ran(run(&sandbox, options, "true").env("KUBERNETES_SERVICE_HOST", "x")).ok();
        ran.err.contains("using the safe fixed job count: this container may have a memory limit")
    };
    assert_eq!([says_so("--no-check"), says_so(MACHINE)], [!shows_a_limit, false]);
}

#[test]
fn a_make_with_no_j_is_pointed_out_once_and_stays_serial() {
    let sandbox = with_builders();
    let serial = ran(&mut run(&sandbox, MACHINE, "make; make all")).ok();
    assert_eq!((&*serial.out, serial.err.matches("give it -j2").count()), ("with 1\nall with 1\n", 1));
    assert!(!ran(&mut run(&sandbox, MACHINE, "make -sj3; make clean")).ok().err.contains("no -j"));
}
