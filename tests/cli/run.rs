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

#[test]
fn a_dry_run_shows_the_plan_with_the_commands_own_variables_and_runs_nothing() {
    let sandbox = Sandbox::with(&[]);
    let plan = sandbox.run(
        "run --dry-run --cuda 12.8 --arch H100 --cache kept --shard 2/4 -- MAX_JOBS=3 pip wheel mamba-ssm",
    );
    for line in ["would run: pip wheel", "project: mamba-ssm", "MAX_JOBS=3", "targets for 9.0", "shard 2/4"] {
        assert!(plan.out.contains(line), "{line}: {}{}", plan.out, plan.err);
    }
    assert!(!sandbox.has("kept"));
    sandbox.run("run --dry-run --cuda 12.8 -- make").exits(0, "project: unknown");
}

#[test]
fn a_deadline_or_a_shard_that_cannot_work_is_an_error() {
    let sandbox = Sandbox::with(&["file"]);
    for (options, status, remedy) in [
        ("--deadline 5h30m", 2, "add --cache DIR"),
        ("--shard 1/2", 2, "add --cache DIR"),
        ("--cache c --shard 0/4", 2, "1/4 to 4/4"),
        ("--cache c --shard 5/4", 2, "1/4 to 4/4"),
        ("--cache c --deadline 5", 2, "did you mean 5h"),
        ("--cache c --deadline 1h --deadline-from job", 2, "date +%s"),
        ("--cache file", 3, "name a folder"),
    ] {
        assert_eq!(run(&sandbox, options, "--version").exits(status, remedy).out, "");
    }
}

#[test]
fn an_isolated_build_that_needs_the_installed_torch_is_refused() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("setup.py", "import torch\n");
    let dry_run = |command: &str| sandbox.run(&format!("run --dry-run --cuda 12.8 -- {command}"));
    dry_run("pip install flash-attn").exits(3, "add --no-build-isolation");
    dry_run("uv pip install -e .").exits(3, "add --no-build-isolation");
    dry_run("python -m build").exits(3, "add --no-isolation");
    dry_run("python -m build -wn").ok();
    dry_run("pip install --no-build-isolation flash-attn .").ok();
    sandbox.write("pyproject.toml", "[build-system]\nrequires = ['torch']");
    dry_run("pip wheel .").ok();
}

#[test]
fn no_report_summary_or_log_holds_a_secret_from_the_command() {
    let sandbox = Sandbox::with(&[]);
    let reports = "--report r.json --report r.html --report r.md --explain";
    let line = format!("run --cuda 12.8 --arch 9.0 --for llama-cpp-python {reports}");
    for ending in ["--", "--dry-run --"] {
        let mut command = sandbox.command(&format!("{line} {ending} CMAKE_ARGS=-DINDEX=sesame-1"));
        command.args([
            BUILDPREP,
            "--help",
            "-i",
            "https://ci:sesame-2@index.invalid",
            "A=sesame-3",
            "x/sesame-4",
        ]);
        command.env("INDEX_TOKEN", "sesame-4").env("GITHUB_STEP_SUMMARY", sandbox.path("summary"));
        let Ran { out, err, .. } = ran(&mut command).exits(0, "CMAKE_ARGS=-DINDEX=***");
        for text in ["r.json", "r.html", "r.md", "summary"]
            .map(|name| sandbox.read(name))
            .iter()
            .chain([&(out + &err)])
        {
            assert!(!text.is_empty() && !text.contains("sesame"), "{text}");
        }
    }
    assert!(sandbox.read("r.json").contains("https://***@index.invalid"));
    assert!(!sandbox.run("run --cuda 12.8 -- 'pip install -i https://sesame@x'").err.contains("sesame"));
}

#[test]
fn a_report_or_a_profile_replaces_only_its_own_kind_of_file() {
    let sandbox = Sandbox::with(&["README.md", "index.html", "trace.json"]);
    for _ in 0..2 {
        run(&sandbox, "--report r.md --report r.html --report r.json", "--version").ok();
    }
    for file in ["README.md", "index.html", "trace.json"] {
        run(&sandbox, &format!("--report {file}"), "--version").exits(2, "other than a buildprep report");
        run(&sandbox, &format!("--profile {file}"), "--version").exits(2, "other than a buildprep profile");
        assert_eq!(sandbox.read(file), file);
    }
}

#[test]
fn an_option_that_cannot_take_effect_is_refused_at_the_start() {
    let sandbox = Sandbox::with(&[]);
    let dry_run = |rest: &str| sandbox.run(&format!("run --dry-run --cuda 12.8 {rest}"));
    dry_run("--cache c --shard 1/4 -- docker --context elsewhere build .")
        .exits(3, "--cache and --shard cannot take effect");
    dry_run("--arch 9.0 --arch-policy force -- docker --context elsewhere build .")
        .exits(3, "force cannot take effect");
    dry_run("--arch-policy force -- make").exits(2, "needs a list of GPUs");
    dry_run("--cache ftp://host -- make").exits(2, "cannot be at a ftp:// URL");
    dry_run("--cache c --cache-read-only -- make").exits(2, "needs a cache at a URL");
    assert!(
        !dry_run("--arch 9.0 -- docker --context elsewhere build .")
            .exits(0, "no target is trimmed")
            .out
            .contains("keeps only")
    );
}
