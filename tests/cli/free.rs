use crate::sandbox::{Sandbox, ran};
use std::{
    fs::{self, File, FileTimes},
    io::Write,
    thread,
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

/// In the report below, a later step's node went with the tool cache.
/// <https://github.com/nanvix/nanvix/pull/2367>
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
    let guarded = if cfg!(windows) {
        ["/", "/windows/System32", "/Users/ci", "/Program Files", "/data/.."]
    } else {
        ["/", "/usr/bin", "/home/ci", "/usr", "/data/.."]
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

#[test]
fn a_goal_that_is_met_spares_the_groups_and_nothing_else() {
    let files = [ANDROID, "ws/stale", "named/file", "configured/file", "ccache/big"];
    for command in ["free", "maximize --no-env"] {
        let sandbox = Sandbox::with(&files);
        sandbox.write(
            "config.toml",
            "[free]\nfree = '1K'\nremove = ['android']\npaths = ['/configured']\n\
             [[free.caches]]\npath = '/ccache'\nolder_than = '0'",
        );
        sandbox.run(&format!("{command} --workspace=/ws")).exits(0, "meets the goal");
        sandbox.run(&format!("{command} --path /named")).ok();
        assert_eq!(files.map(|file| sandbox.has(file)), [true, false, false, false, false], "{command}");
    }
}

#[test]
fn a_dry_run_shows_the_whole_plan_with_each_refusal_in_its_place() {
    let sandbox = Sandbox::with(&["first/file", "last/file"]);
    let line = "maximize --dry-run --path /first --path / --path /last --path /data/.. --swap 900T";
    let out = sandbox.run(line).exits(3, "error: cannot delete").out;
    let starts: Vec<_> =
        out.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        starts[..5],
        ["would remove", "free: refused:", "would remove", "free: refused:", "swap: refused:"],
        "{out}"
    );
    sandbox
        .run("maximize --dry-run --path /first --cuda 12.4 --arch 12.0")
        .exits(3, "would remove")
        .exits(3, "cannot build");
}

/// GitHub's image links /usr/bin/go into the tool cache.
#[cfg(unix)]
#[test]
fn a_version_that_a_program_on_path_links_to_is_spared_and_other_broken_links_are_named() {
    let [linked, other] = ["1.24", "1.23"].map(|version| format!("{TOOLS}/go/{version}/x64/bin/go"));
    let sandbox = Sandbox::with(&[&linked, &other, "usr/share/swift/bin/swift", "usr/bin/sh"]);
    std::os::unix::fs::symlink(format!("/{linked}"), sandbox.path("usr/bin/go")).unwrap();
    std::os::unix::fs::symlink("../share/swift/bin/swift", sandbox.path("usr/bin/swift")).unwrap();
    ran(sandbox.command("free --remove tool-cache,swift").env("PATH", "/usr/bin"))
        .exits(0, "usr/bin/go links to it")
        .exits(0, "lose their target: swift\n");
    assert_eq!([&linked, &other, "usr/share/swift"].map(|file| sandbox.has(file)), [true, false, false]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_container_on_a_hosted_runner_is_not_disposable_unless_it_says_so() {
    let sandbox = Sandbox::with(&[]);
    let in_container = |line: &str| {
        let mut command = sandbox.program(crate::sandbox::BUILDPREP);
        command.env("RUNNER_ENVIRONMENT", "github-hosted").env("KUBERNETES_SERVICE_HOST", "cluster");
        ran(command.args(["--config", "config.toml"]).args(line.split(' ')))
    };
    in_container("free --dry-run").exits(0, "not the runner's own, so nothing goes unless named");
    in_container("free --dry-run --remove default").exits(3, "--disposable");
    assert_eq!(in_container("probe --json").json()["host"]["disposable"], false);
}

#[cfg(target_os = "linux")]
#[test]
fn named_packages_go_whatever_the_goal_and_before_any_group() {
    let sandbox = Sandbox::with(&[ANDROID]);
    let stanza = |name| format!("Package: {name}\nStatus: install ok installed\nArchitecture: all\n\n");
    sandbox.write("var/lib/dpkg/status", stanza("named") + &stanza("php"));
    let steps = |flags: &str| {
        let out = sandbox.run(&format!("free --dry-run --package named {flags}")).out;
        out.lines().filter(|line| line.starts_with("would")).map(str::to_owned).collect::<Vec<_>>()
    };
    let [named, php] = ["named", "php"].map(|name| format!("would uninstall 1 package, 0 B ({name})"));
    assert_eq!(steps("--remove android,php --free 1K"), [named.as_str()]);
    assert_eq!(steps("--remove android --free 900T")[0], named);
    let all = steps("--remove android,php --free 900T");
    assert!(all[0] == named && all[1].contains("android") && all[2] == php, "{all:?}");
}

/// On a compressing filesystem, zeros would take no space.
fn incompressible(bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    blake3::Hasher::new().finalize_xof().fill(&mut data);
    data
}

#[test]
fn freed_bytes_are_those_removed_while_something_else_fills_the_disk() {
    const MIB: u64 = 1 << 20;
    for line in ["free --path /data --json", "free --path /data --json --background"] {
        let sandbox = Sandbox::with(&[]);
        for number in 0..3 {
            sandbox.write(&format!("data/{number}"), incompressible(MIB as usize));
        }
        // These take no space, and make the deletion last long enough for the writes to meet it.
        for number in 0..2000 {
            sandbox.write(&format!("data/empty{number}"), "");
        }
        let (mut log, chunk) = (File::create(sandbox.path("log")).unwrap(), incompressible(1 << 18));
        let freed: u64 = thread::scope(|scope| {
            let freed_by = |line| sandbox.run(line).json()["freed_bytes"].as_u64().unwrap();
            let deletion = scope.spawn(move || freed_by(line) + freed_by("wait --json"));
            for _ in (0..800).take_while(|_| !deletion.is_finished()) {
                log.write_all(&chunk).unwrap();
                thread::sleep(Duration::from_millis(1));
            }
            deletion.join().unwrap()
        });
        assert!((3 * MIB..3 * MIB + MIB / 4).contains(&freed), "{line}: {freed}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_keeps_another_name_frees_nothing() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("data/file", incompressible(1 << 20));
    fs::hard_link(sandbox.path("data/file"), sandbox.path("data/second")).unwrap();
    fs::hard_link(sandbox.path("data/file"), sandbox.path("kept")).unwrap();
    let freed =
        |path: &str| sandbox.run(&format!("free --json --path {path}")).json()["freed_bytes"].as_u64();
    assert!(freed("/data").unwrap() < 1 << 18);
    assert!(freed("/kept").unwrap() >= 1 << 20);
}

#[cfg(unix)]
#[test]
fn a_keep_holds_when_it_is_spelled_through_a_link() {
    let sandbox = Sandbox::with(&["data/file", "data/other", "elsewhere/file"]);
    let links = Sandbox::with(&[]);
    std::os::unix::fs::symlink(sandbox.root(), links.path("root")).unwrap();
    std::os::unix::fs::symlink("data", sandbox.path("alias")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", sandbox.path("data/link")).unwrap();
    ran(sandbox
        .command("free --path /data --keep /alias/link")
        .arg("--keep")
        .arg(links.path("root/data/file")))
    .ok();
    assert_eq!(["data/file", "data/link", "data/other"].map(|name| sandbox.has(name)), [true, true, false]);
}

#[cfg(unix)]
#[test]
fn a_keep_follows_absolute_links_inside_the_root_and_keeps_each_of_them() {
    let sandbox = Sandbox::with(&["data/26/lib/file", "data/26/other", "data/25/file"]);
    std::os::unix::fs::symlink("/data/latest", sandbox.path("ndk")).unwrap();
    std::os::unix::fs::symlink("/data/26", sandbox.path("data/latest")).unwrap();
    sandbox.run("free --path /data --keep /ndk/lib").ok();
    let names = ["data/latest", "data/26/lib/file", "data/26/other", "data/25"];
    assert_eq!(names.map(|name| sandbox.has(name)), [true, true, false, false]);
}

#[test]
fn a_keep_may_have_a_pattern_in_any_part() {
    let files = ["data/a/lib/x.a", "data/b/lib/y.a", "data/b/lib/y.o", "data/b/other", "data/file"];
    let sandbox = Sandbox::with(&files);
    sandbox.run("free --path /data --keep '/data/*/lib/*.a'").ok();
    assert_eq!(files.map(|name| sandbox.has(name)), [true, true, false, false, false]);
}
