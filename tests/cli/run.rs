//! The hand-off, with buildprep itself as the build, since it is on every platform.

use crate::sandbox::{BUILDPREP, Ran, Sandbox, ran};
use serde_json::{Value, json};

fn run(sandbox: &Sandbox, options: &str, build: &str) -> Ran {
    let mut command = sandbox.command(&format!("run --cuda 12.8 --arch 9.0 {options} --"));
    ran(command.arg(BUILDPREP).args(build.split(' ')).env("GITHUB_STEP_SUMMARY", sandbox.path("summary")))
}

#[test]
fn the_builds_status_and_output_come_through_and_it_is_reported() {
    let sandbox = Sandbox::with(&[]);
    assert!(run(&sandbox, "", "--version").ok().out.starts_with("buildprep 0"));
    let options = "--report out/r.json --report r.html --report r.md --label 'note=<script>|x'";
    run(&sandbox, options, "no-such-command").exits(2, "and there was room on");

    let report: Value = serde_json::from_str(&sandbox.read("out/r.json")).unwrap();
    assert_eq!(
        json!([report["status"], report["exit_code"], report["labels"]]),
        json!(["failure", 2, {"note": "<script>|x"}])
    );
    assert_eq!(report["variables"]["TORCH_CUDA_ARCH_LIST"], "9.0");
    let page = sandbox.read("r.html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("http"));
    assert!(sandbox.read("summary").contains(r"\<script\>\|x"));
    assert!(sandbox.read("r.md").starts_with("### buildprep run: failure"));
}

#[test]
fn what_cannot_work_fails_before_the_build() {
    let sandbox = Sandbox::with(&["folder/file"]);
    assert_eq!(run(&sandbox, "--report folder", "--version").exits(2, "cannot write a report").out, "");
    sandbox.run("run --cuda 12.8 -- no-such-program").exits(127, "cannot run no-such-program");
}
