//! Shards and deadlines, which leave a part of the build for another run.

use super::support::*;
use crate::{sandbox::ran, stand_in::report};

const SOURCES: [&str; 5] = ["a", "b", "c", "d", "e"];

#[test]
fn shards_compile_each_file_once_and_a_last_build_compiles_none() {
    let sandbox = project(&SOURCES);
    build(&sandbox, "--cache kept --shard 1/2", &library_of(&SOURCES)).exits(0, "shard 1/2 is done");
    assert!(!sandbox.has("all") && report(&sandbox)["status"] == "success");
    let mut compiled = take_compiled(&sandbox);
    assert_eq!(compiled.len() as u64 + cached(&sandbox, "left"), 5);
    build(&sandbox, "--cache kept --shard 2/2", &library_of(&SOURCES)).ok();
    compiled.extend(take_compiled(&sandbox));
    compiled.sort();
    assert_eq!(compiled, SOURCES);
    build(&sandbox, "--cache kept", &library_of(&SOURCES)).ok();
    assert_eq!((take_compiled(&sandbox), cached(&sandbox, "hits")), (vec![], 5));
    assert_eq!(sandbox.read("all"), SOURCES.map(|name| format!("sm_80\n\n{name}\n")).concat());
}

#[test]
fn an_error_in_a_shards_own_file_fails_the_shard() {
    let sandbox = project(&[]);
    for name in SOURCES {
        sandbox.write(&format!("{name}.cu"), "#error");
    }
    build(&sandbox, "--cache kept --shard 1/2", &library_of(&SOURCES)).exits(2, "#error");
}

#[test]
fn a_deadline_stops_a_compile_that_never_ends_and_the_same_command_carries_on() {
    let sandbox = project(&["a"]);
    sandbox.write("b.cu", "#pragma await go");
    build(&sandbox, "--cache kept", &library_of(&["a"])).ok();
    build(&sandbox, "--cache kept --deadline 1s", &library_of(&["a", "b"])).exits(75, "the deadline came");
    assert_eq!(report(&sandbox)["status"], "unfinished");
    assert!(!sandbox.has("b.o"));
    sandbox.write("go", "");
    take_compiled(&sandbox);
    build(&sandbox, "--cache kept --deadline 1h", &library_of(&["a", "b"])).ok();
    assert!(sandbox.has("all") && take_compiled(&sandbox) == ["b"]);
}

#[test]
fn a_file_that_is_known_to_take_too_long_never_starts_and_its_namesake_in_another_project_does() {
    let sandbox = project(&["a", "b"]);
    sandbox.write(
        "profile.json",
        r#"{"version":3,"projects":{"cmake: slow":{"cicc":{"b 80":[100,50,1000,7200000,0]}}}}"#,
    );
    for (name, status, compiled) in [("slow", 75, &["a"][..]), ("quick", 0, &["a", "b"])] {
        sandbox.write("CMakeLists.txt", format!("project({name})"));
        let options = format!("--cache {name} --profile profile.json --deadline 1h");
        ran(&mut command(&sandbox, &options, &library_of(&["a", "b"]))).exits(status, "");
        assert_eq!(take_compiled(&sandbox), compiled);
    }
}

#[test]
fn a_files_timing_counts_for_other_targets_too_and_a_wait_is_explained() {
    let sandbox = project(&["a", "b"]);
    sandbox.write("CMakeLists.txt", "project(slow)");
    sandbox.write(
        "profile.json",
        r#"{"version":3,"projects":{"cmake: slow":{"cicc":{"b 52":[100,50,1000,7200000,0]}}}}"#,
    );
    build(&sandbox, "-v --cache kept --profile profile.json --deadline 1h", &library_of(&["a", "b"]))
        .exits(75, "b.cu waits, since its 7200 s of work would not end before the deadline");
    assert_eq!(take_compiled(&sandbox), ["a"]);
}

#[test]
fn a_deadline_gives_bash_no_answer_and_removes_only_what_was_being_written() {
    let sandbox = project(&[]);
    sandbox.write("probe.cu", "#pragma await go");
    sandbox.write(
        "configure",
        "touch -d yesterday old.a; exec 3>libx.so.1 4<>old.a; nvcc -c probe.cu -o conftest.o; echo $? >answer",
    );
    build(&sandbox, "--cache kept --deadline 2s", "bash configure").exits(75, "the deadline came");
    assert_eq!(["answer", "libx.so.1", "old.a"].map(|name| sandbox.has(name)), [false, false, true]);
}

#[test]
fn a_shard_keeps_its_share_in_a_cache_that_is_too_small() {
    let sandbox = project(&SOURCES);
    build(&sandbox, "--cache kept --cache-size 1B --shard 1/2", &library_of(&SOURCES))
        .exits(0, "raise --cache-size");
    let stored = take_compiled(&sandbox).len() as u64;
    build(&sandbox, "--cache kept", &library_of(&SOURCES)).ok();
    assert_eq!(cached(&sandbox, "hits"), stored);
}

#[test]
fn a_product_from_before_the_run_is_outdated_and_not_removed() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#pragma await go");
    sandbox.write("mine.whl", "old ");
    build(&sandbox, "--cache kept --deadline 2s", "exec 3>>mine.whl; printf new >&3; nvcc -c a.cu; :")
        .exits(75, "");
    let modified = |name| sandbox.path(name).metadata().unwrap().modified().unwrap();
    assert!(sandbox.read("mine.whl") == "old new" && modified("mine.whl") < modified("a.cu"));
}

#[test]
fn a_compile_that_the_command_left_in_the_background_is_waited_for() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#pragma await go");
    let script = "timeout 30 nvcc -c a.cu >log 2>&1 & until [ -s compiles.log ]; do sleep 0.05; done";
    build(&sandbox, "--cache kept --deadline 3s", script).exits(75, "the deadline came");
}

#[test]
fn a_shard_keeps_no_compile_waiting_that_has_a_time_limit() {
    let sandbox = project(&SOURCES);
    let script = library_of(&SOURCES).replace("nvcc", "timeout 60 nvcc");
    build(&sandbox, "--cache kept --shard 1/2", &script).ok();
    assert_eq!(take_compiled(&sandbox), SOURCES);
}
