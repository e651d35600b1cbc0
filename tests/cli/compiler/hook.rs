//! The hook catches nvcc however it is started, and is never worse than no hook.

use super::support::*;
use crate::{
    sandbox::{BUILDPREP, Sandbox, eventually, ran},
    stand_in::{install, make, observe, outlast, report, snapshots, start, three_jobs, with_jobs},
};

const WHOLE: &str = "sm_75 sm_80 sm_90";
const FOR_AN_A100: &str = "--arch 8.0 --no-check";

fn with_launchers() -> Sandbox {
    let sandbox = project(&["a"]);
    for name in ["launcher", "sccache"] {
        sandbox.compile("launcher.c", name, &["-static"]);
    }
    sandbox
}

fn targets_after(sandbox: &Sandbox, nvcc: &str) -> String {
    build(sandbox, FOR_AN_A100, &format!("rm -f a.o; {nvcc} {THREE_TARGETS} -c a.cu")).ok();
    targets_of(sandbox, "a.o")
}

#[test]
fn nvcc_is_caught_by_any_path_script_link_or_launcher() {
    let sandbox = with_launchers();
    sandbox.write("script/nvcc", "#!/bin/sh\nexec \"$CUDA_HOME/bin/nvcc\" \"$@\"\n");
    for nvcc in [
        "nvcc",
        "cuda/../cuda/bin/nvcc",
        "chmod +x script/nvcc; script/nvcc",
        "ln -s cuda/bin/nvcc nvcc; env PATH= nvcc",
        "./launcher cuda/bin/nvcc",
        "echo | xargs timeout 60 nvcc",
        "LD_PRELOAD=libm.so.6 nvcc",
    ] {
        assert_eq!(targets_after(&sandbox, nvcc), "sm_80", "{nvcc}");
    }
}

#[test]
fn a_static_cache_makes_its_key_from_the_command_that_really_runs() {
    let sandbox = with_launchers();
    assert_eq!(targets_after(&sandbox, "./sccache cuda/bin/nvcc"), "sm_80");
    assert_eq!(targets_after(&sandbox, "cp sccache ccache-4.10; ./ccache-4.10 cuda/bin/nvcc"), "sm_80");
    assert!(!sandbox.read("keys").contains("sm_90"));

    // Nothing sees this cache start, so its key is of the whole list, and the object must be too.
    assert_eq!(targets_after(&sandbox, "./launcher sccache cuda/bin/nvcc"), WHOLE);
    let advice = report(&sandbox)["advice"].to_string();
    assert!(
        advice.contains("1 compile (a.cu)") && advice.contains("sccache had already made its key"),
        "{advice}"
    );
}

#[test]
fn a_script_named_nvcc_gets_the_trimmed_command_and_what_it_adds_is_trimmed_and_cached() {
    let sandbox = project(&["a"]);
    sandbox.write("nvcc", "#!/bin/sh\necho \"$@\" >keys\nexec cuda/bin/nvcc $MORE \"$@\"\n");
    for (more, hits) in [("", 0), ("-gencode=arch=compute_86,code=sm_86", 1)] {
        let script = format!("chmod +x nvcc; MORE={more} ./nvcc {THREE_TARGETS} -c a.cu");
        build(&sandbox, &format!("{FOR_AN_A100} --cache kept"), &script).ok();
        assert_eq!((&*targets_of(&sandbox, "a.o"), cached(&sandbox, "hits")), ("sm_80", hits));
        assert!(!sandbox.read("keys").contains("sm_90"));
        // A plain build must not take it for a whole one.
        let dated = |name| sandbox.path(name).metadata().unwrap().modified().unwrap();
        assert!(dated("a.o") < dated("a.cu"));
    }
}

#[test]
fn the_builds_first_program_is_caught_too() {
    let sandbox = with_launchers();
    let line = format!("run --cuda 12.8 {FOR_AN_A100} -- ./sccache cuda/bin/nvcc {THREE_TARGETS} -c a.cu");
    sandbox.run(&line).ok();
    assert_eq!(targets_of(&sandbox, "a.o"), "sm_80");
}

#[test]
fn a_compile_in_a_cleared_environment_is_named_with_the_reason() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#pragma await go");
    let script = format!("env -i cuda/bin/nvcc {THREE_TARGETS} -c a.cu");
    let mut command = command(&sandbox, FOR_AN_A100, &script);
    let run = start(observe(&sandbox, &mut command));
    eventually(|| sandbox.has("compiles.log"));
    crate::stand_in::await_ticks(&sandbox, 3);
    sandbox.write("go", "");
    assert_eq!((outlast(run), &*targets_of(&sandbox, "a.o")), (Some(0), WHOLE));
    let advice = report(&sandbox)["advice"].to_string();
    assert!(advice.contains("1 compile (a.cu)") && advice.contains("cleared LD_PRELOAD"), "{advice}");
}

#[test]
fn the_build_keeps_its_path_its_tools_and_its_own_preload() {
    let sandbox = project(&[]);
    let mut command =
        command(&sandbox, "--arch 8.0 --no-check --cache kept", "env; grep -c libm.so /proc/self/maps");
    let out = ran(command.env("LD_PRELOAD", "libm.so.6").env("NVCC", "my nvcc")).ok().out;
    let lines: Vec<_> = out.lines().collect();
    let path = format!("PATH={}:/usr/bin:/bin", sandbox.path("cuda/bin").display());
    assert!(lines.contains(&&*path) && lines.contains(&"NVCC=my nvcc"), "{out}");
    assert!(
        out.contains("LD_PRELOAD=libm.so.6:") && !out.contains("PYTORCH_NVCC") && !out.contains("LAUNCHER"),
        "{out}"
    );
}

#[test]
fn what_would_copy_the_hook_or_miss_its_file_does_not_get_it() {
    let sandbox = project(&[]);
    let script = "cp /usr/bin/env srun; ./srun | grep ^LD_PRELOAD; ldd /bin/sh | grep buildprep; rm -r cache/buildprep/hooks; env | grep ^LD_PRELOAD; :";
    let ran = build(&sandbox, "-q", script).ok();
    assert_eq!((&*ran.out, ran.err.contains("ld.so")), ("", false), "{}", ran.err);
}

#[test]
fn the_hook_goes_elsewhere_when_its_folder_cannot_be_named() {
    let sandbox = project(&["a"]);
    let script = format!("nvcc {THREE_TARGETS} -c a.cu");
    let temporary = sandbox.path(&"long ".repeat(30));
    std::fs::create_dir(&temporary).unwrap();
    let mut command = command(&sandbox, FOR_AN_A100, &script);
    ran(command.env("XDG_CACHE_HOME", sandbox.path("my: cache")).env("TMPDIR", temporary)).ok();
    assert_eq!(targets_of(&sandbox, "a.o"), "sm_80");
}

/// A build that saves its variables, and then waits for the file `go` before it compiles.
fn waiting_build(sandbox: &Sandbox, before: &str) -> std::process::Child {
    let later = format!(
        "export -p >saved; mv saved variables; until [ -e go ]; do sleep 0.02; done; nvcc {THREE_TARGETS} -c a.cu 2>said; touch done"
    );
    let run = start(&mut command(sandbox, FOR_AN_A100, &format!("{before} sh -c '{later}'")));
    eventually(|| sandbox.has("variables"));
    run
}

fn compiles_whole_and_in_silence(sandbox: &Sandbox) {
    sandbox.write("go", "");
    eventually(|| sandbox.has("done"));
    assert_eq!((&*targets_of(sandbox, "a.o"), &*sandbox.read("said")), (WHOLE, ""));
}

#[test]
fn a_daemon_that_outlives_the_run_compiles_as_it_would_have() {
    let sandbox = project(&["a"]);
    assert!(waiting_build(&sandbox, "setsid -f").wait().unwrap().success());
    compiles_whole_and_in_silence(&sandbox);
}

#[test]
fn so_does_a_build_whose_coordinator_was_killed() {
    let sandbox = project(&["a"]);
    let mut run = waiting_build(&sandbox, "");
    run.kill().unwrap();
    run.wait().unwrap();
    compiles_whole_and_in_silence(&sandbox);
}

#[test]
fn a_process_outside_the_build_gets_nothing_from_its_variables() {
    let sandbox = project(&["a", "b"]);
    let run = waiting_build(&sandbox, "");
    ran(sandbox.program("sh").args(["-c", &format!(". ./variables; nvcc {THREE_TARGETS} -c b.cu")])).ok();
    sandbox.write("go", "");
    outlast(run);
    assert_eq!([targets_of(&sandbox, "a.o"), targets_of(&sandbox, "b.o")], ["sm_80", WHOLE]);
}

#[test]
fn an_inner_run_with_nothing_to_trim_leaves_that_to_the_outer() {
    let sandbox = project(&["a"]);
    assert_eq!(targets_after(&sandbox, &format!("{BUILDPREP} run --no-check -- nvcc")), "sm_80");
}

#[test]
fn a_stage_that_has_to_wait_has_not_begun() {
    let sandbox = with_jobs(&three_jobs("cicc", "20 100 until-go"));
    let run = start(&mut make(&sandbox, "--cpus 1 --job-memory 200M"));
    let is_paused = |stage: &&serde_json::Value| stage["state"] == "Paused";
    eventually(|| {
        snapshots(&sandbox).last().is_some_and(|stages| stages.iter().filter(is_paused).count() == 2)
    });
    let begun = ["a", "b", "c"].map(|source| sandbox.has(&format!("{source}.log")));
    sandbox.write("go", "");
    assert_eq!(outlast(run), Some(0));
    assert!(begun.iter().filter(|has| **has).count() <= 1, "{begun:?}");
}

#[test]
fn a_compiler_is_known_by_its_executable() {
    let sandbox = project(&[]);
    for name in ["clang-18", "x86_64-conda-linux-gnu-ld"] {
        install(&sandbox, name);
    }
    let script =
        "ln -s clang-18 c++; ./c++ a.cpp -o a.log 3t 10; ./x86_64-conda-linux-gnu-ld b.o -o b.log 3t 10";
    ran(observe(&sandbox, &mut command(&sandbox, "", script))).ok();
    let report = report(&sandbox);
    let mut stages: Vec<_> = report["heaviest_files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["stage"].as_str().unwrap())
        .collect();
    stages.sort_unstable();
    assert_eq!(stages, ["clang-18", "x86_64-conda-linux-gnu-ld"]);
}

#[test]
fn a_program_that_starts_itself_anew_through_proc_is_still_itself() {
    let sandbox = project(&[]);
    sandbox.write(
        "again.c",
        r#"#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    if (count > 1) return puts(words[0]) < 0;
    return execl("/proc/self/exe", "helper", "again", (char *)0);
}"#,
    );
    assert_eq!(build(&sandbox, "--cache kept", "cc again.c -o ninja && ./ninja").ok().out, "helper\n");
}
