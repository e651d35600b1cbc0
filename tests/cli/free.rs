use crate::sandbox::{Sandbox, ran};
use std::{
    fs::{self, File, FileTimes},
    time::{Duration, SystemTime},
};

const ANDROID: &str = if cfg!(windows) { "Android/sdk/tool" } else { "usr/local/lib/android/sdk/tool" };
const HASKELL: &str = if cfg!(windows) { "ghcup/bin/ghc" } else { "usr/local/.ghcup/bin/ghc" };
const TOOLS: &str = if cfg!(windows) { "hostedtoolcache/windows" } else { "opt/hostedtoolcache" };

#[test]
fn default_groups_go_only_on_a_disposable_runner() {
    let python = format!("{TOOLS}/Python/3.12/python");
    let sandbox = Sandbox::with(&[ANDROID, HASKELL, &python]);
    ran(sandbox.command("free").env("RUNNER_ENVIRONMENT", "self-hosted")).exits(0, "may outlive the job");
    sandbox.run("free --remove default").exits(3, "--disposable");
    sandbox.run("free --disposable --dry-run").exits(0, "would remove android");
    assert!(sandbox.has(ANDROID));

    let hosted =
        || ran(sandbox.command("free --json --keep Haskell").env("RUNNER_ENVIRONMENT", "github-hosted"));
    assert_eq!(hosted().json()["changed"], true);
    assert_eq!([ANDROID, HASKELL, &python].map(|file| sandbox.has(file)), [false, true, true]);
    assert_eq!(hosted().json()["changed"], false);
}

#[test]
fn the_list_gives_sizes_and_what_breaks() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write(ANDROID, vec![1; 3 << 20]);
    let list = sandbox.run("free --list").ok().out;
    let line = list.lines().find(|line| line.starts_with("android")).unwrap();
    assert!(line.contains("3 MiB") && line.ends_with("Android and NDK builds"), "{line}");
    sandbox.run("free --remove andriod").exits(2, "android");
}

#[test]
fn a_keep_inside_a_doomed_tree_wins() {
    let sandbox = Sandbox::with(&["data/a/b/kept/file", "data/a/b/other", "data/c"]);
    sandbox.run("free --path /data --keep /data/a/b/kept").ok();
    assert_eq!(
        ["data/a/b/kept/file", "data/a/b/other", "data/c"].map(|file| sandbox.has(file)),
        [true, false, false]
    );
}

/// nanvix 2367: a later step's node went with the tool cache.
#[test]
fn the_version_on_path_is_spared() {
    let [used, unused] = ["20", "18"].map(|version| format!("{TOOLS}/node/{version}/bin/node"));
    let sandbox = Sandbox::with(&[&used, &unused]);
    let folder = sandbox.path(&used).parent().unwrap().to_owned();
    ran(sandbox.command("free --remove tool-cache").env("PATH", folder)).exits(0, "it is on PATH");
    assert_eq!((sandbox.has(&used), sandbox.has(&unused)), (true, false));
}

#[test]
fn the_root_system_folders_and_homes_are_refused_before_anything_goes() {
    let guarded = match cfg!(windows) {
        true => ["/", "/windows/System32", "/Users/ci", "/Program Files", "/data/.."],
        false => ["/", "/usr/bin", "/home/ci", "/usr", "/data/.."],
    };
    let sandbox = Sandbox::with(&["data/file"]);
    for path in guarded {
        sandbox.run(&format!("free --path /data --path '{path}'")).exits(3, "cannot delete");
    }
    sandbox.run("free --path ''").exits(2, "");
    sandbox.run("maximize --swap 1G").exits(2, "--root confines only");
    assert!(sandbox.has("data/file"));
}

#[test]
fn read_only_files_and_long_paths_go() {
    let deep = format!("data/{}file", "a-long-folder-name/".repeat(30));
    let sandbox = Sandbox::with(&[&deep, "data/locked/file", "data/ünï code"]);
    for name in ["data/locked/file", "data/locked"] {
        let mut permissions = sandbox.path(name).metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(sandbox.path(name), permissions).unwrap();
    }
    sandbox.run("free --path /data").ok();
    assert!(!sandbox.has("data"));
}

#[test]
fn a_cache_rule_takes_old_files_and_a_config_group_extends_the_catalogue() {
    let sandbox = Sandbox::with(&["ccache/a/old", "ccache/a/new", "sdk/file"]);
    let long_ago = SystemTime::now() - Duration::from_secs(30 * 86_400);
    let old = File::options().write(true).open(sandbox.path("ccache/a/old")).unwrap();
    old.set_times(FileTimes::new().set_accessed(long_ago).set_modified(long_ago)).unwrap();
    drop(old);
    sandbox.write(
        "config.toml",
        "[[free.caches]]\npath = '/ccache'\nolder_than = '14d'\n[groups.sdk]\npaths = ['/sdk']\nbreaks = 'x'",
    );
    sandbox.run("free --remove sdk").ok();
    assert_eq!(["ccache/a/old", "ccache/a/new", "sdk"].map(|file| sandbox.has(file)), [false, true, false]);
}

#[test]
fn maximize_exports_variables_outputs_and_a_summary_in_which_text_stays_text() {
    let sandbox = Sandbox::with(&["data/[x](y) ##[error]`z`"]);
    let mut command =
        sandbox.command("maximize --path '/data/*' --cuda 12.8 --arch 8.0 --cpus 4 --memory 16G");
    for name in ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        command.env(name, sandbox.path(name));
    }
    assert!(!ran(&mut command).ok().err.contains("##[error]"));
    assert!(sandbox.read("GITHUB_ENV").contains("MAX_JOBS=4\n"));
    assert!(sandbox.read("GITHUB_OUTPUT").contains("freed_bytes="));
    assert!(sandbox.read("GITHUB_STEP_SUMMARY").contains(r"\[x\](y)"));
}

#[test]
fn a_conflict_between_the_tools_is_found_before_anything_goes() {
    let sandbox = Sandbox::with(&["data/file"]);
    sandbox.run("maximize --path /data --cuda 12.4 --arch 12.0").exits(3, "cannot build 12.0");
    assert!(sandbox.has("data/file"));
}

#[test]
fn a_path_that_matches_nothing_is_pointed_out_and_a_keep_may_be_copied_from_a_plan() {
    let sandbox = Sandbox::with(&["data/file", "data/other"]);
    sandbox.run("free --path /dta --keep /kpt").exits(0, "no /dta to remove").exits(0, "no /kpt to keep");
    let out = ran(sandbox.command("free --path /data").arg("--keep").arg(sandbox.path("data/file"))).ok().out;
    assert!(sandbox.has("data/file") && !sandbox.has("data/other") && !out.contains("there is no"), "{out}");
}
