//! `--arch` and its policies.

use super::support::*;
use crate::stand_in::report;
use serde_json::json;

#[test]
fn each_policy_gives_its_targets_and_the_report_has_them() {
    for (options, targets, built) in [
        ("--arch 8.6", "sm_80", json!(["8.0"])),
        ("--arch 'H100 T4'", "sm_75 sm_90", json!(["7.5", "9.0"])),
        ("--arch 8.0,12.0 --arch-policy force", "sm_80 sm_120", json!(["8.0", "12.0"])),
    ] {
        let sandbox = project(&["a"]);
        build(&sandbox, &format!("{options} --no-check"), &format!("nvcc {THREE_TARGETS} -c a.cu")).ok();
        assert_eq!((&*targets_of(&sandbox, "a.o"), &report(&sandbox)["built_archs"]), (targets, &built));
    }
}

#[test]
fn with_no_list_or_with_keep_nothing_is_trimmed() {
    for options in ["--cache kept", "--arch 8.0 --arch-policy keep --no-check"] {
        let sandbox = project(&["a"]);
        build(&sandbox, options, &format!("nvcc {THREE_TARGETS} -c a.cu")).ok();
        assert_eq!(targets_of(&sandbox, "a.o"), "sm_75 sm_80 sm_90");
    }
}

#[test]
fn a_build_that_compiles_nothing_for_a_wanted_gpu_fails() {
    let sandbox = project(&["a"]);
    build(&sandbox, "--arch 8.0", "nvcc -gencode arch=compute_90a,code=sm_90a -c a.cu")
        .exits(1, "will not run on 8.0");
    let report = report(&sandbox);
    assert_eq!(
        json!([report["status"], report["exit_code"], report["diagnosis"]["cause"]]),
        json!(["failure", 1, "wrong_targets"])
    );
}

#[test]
fn a_compilers_error_and_status_come_through() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#error no such kernel");
    for options in ["--arch 8.0", "--cache kept"] {
        build(&sandbox, options, &format!("nvcc {THREE_TARGETS} -c a.cu"))
            .exits(2, "a.cu: #error no such kernel");
    }
}
