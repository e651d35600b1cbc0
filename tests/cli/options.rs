//! No option is ignored in silence. Every run here is a dry run.

use crate::sandbox::{Ran, Sandbox};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy)]
enum Effect {
    /// It changes the plan, whatever else is given.
    Always,
    /// It shapes that resource, which one of those flags must ask for.
    Shapes(&'static str, &'static [&'static str]),
    /// Whether it matters depends on the machine, and without one of those flags it cannot. The guest tests its effect.
    MayMatter(&'static [&'static str]),
    /// It goes into the build variables, which has a test of its own below.
    Variables,
    /// It says how to run, or what this machine is, and asks for nothing. That has a test of its own too.
    Mode,
}
use Effect::*;

const SWAP: &[&str] = &["--swap"];
const POOL: &[&str] = &["--pool"];
const PRUNE: &[&str] = &[
    "--docker-prune",
    "--docker-containers",
    "--docker-dangling",
    "--docker-all",
    "--docker-volumes",
    "--docker-builders",
    "--older-than",
    "--docker-free",
];

const OPTIONS: &[(&str, &str, Effect)] = &[
    ("--remove", "vcpkg", Always),
    ("--keep", "/data/kept", Always),
    ("--path", "/other", Always),
    ("--package", "tool", Always),
    ("--free", "900T", Always),
    ("--background", "", Always),
    ("--workspace", "/workspace", Always),
    ("--swap", "64M", Always),
    ("--swap-path", "/var/tmp", Shapes("swap", SWAP)),
    ("--replace", "", MayMatter(SWAP)),
    ("--floor", "900T", Shapes("swap", SWAP)),
    ("--zram", "", Shapes("swap", SWAP)),
    ("--in-container", "", MayMatter(SWAP)),
    ("--max", "1G", Shapes("swap", SWAP)),
    ("--persist", "", Shapes("swap", SWAP)),
    ("--pool", "/srv/pooled", Always),
    ("--reserve", "900T", Shapes("pool", POOL)),
    ("--reserve-other", "900T", Shapes("pool", POOL)),
    ("--owner", "root", Shapes("pool", POOL)),
    ("--pool-image", "/pool.img", Shapes("pool", POOL)),
    ("--docker-to", "auto", Always),
    ("--stop-containers", "", MayMatter(&["--docker-to", "--pool"])),
    ("--docker-prune", "", Shapes("docker prune", PRUNE)),
    ("--docker-containers", "", Shapes("docker prune", PRUNE)),
    ("--docker-dangling", "", Shapes("docker prune", PRUNE)),
    ("--docker-all", "", Shapes("docker prune", PRUNE)),
    ("--docker-volumes", "", Shapes("docker prune", PRUNE)),
    ("--docker-builders", "", Shapes("docker prune", PRUNE)),
    ("--docker-keep", "deps", Shapes("docker prune", PRUNE)),
    ("--older-than", "1h", Shapes("docker prune", PRUNE)),
    ("--docker-free", "1G", Shapes("docker prune", PRUNE)),
    ("--govern", "", Always),
    ("--for", "cmake", Variables),
    ("--arch", "9.0", Variables),
    ("--arch-policy", "fit", Variables),
    ("--cuda", "12.8", Variables),
    ("--torch", "2.8", Variables),
    ("--memory", "8G", Variables),
    ("--cpus", "3", Variables),
    ("--jobs", "3", Variables),
    ("--job-memory", "1G", Variables),
    ("--matrix", "", Variables),
    ("--no-check", "", Variables),
    ("--explain", "", Variables),
    ("--before-docker", "", Mode),
    ("--disposable", "", Mode),
];
/// Given to every run here, or of no concern to the plan.
const FIXED: &[&str] =
    &["--root", "--no-env", "--dry-run", "--json", "--config", "--quiet", "--verbose", "--help"];
/// The guest tests these, since they act on containers.
const FOR_CONTAINERS: &[&str] =
    &["--containers", "--cache", "--cache-read-only", "--deadline", "--deadline-from", "--shard"];

fn sandbox() -> Sandbox {
    let sandbox =
        Sandbox::with(&["usr/local/share/vcpkg/tool", "data/kept", "data/doomed", "other", "workspace/file"]);
    sandbox
        .write("var/lib/dpkg/status", "Package: tool\nStatus: install ok installed\nArchitecture: all\n\n");
    sandbox
}

fn dry_run(sandbox: &Sandbox, options: &[(&str, &str, Effect)]) -> Ran {
    let words: Vec<_> = options.iter().map(|(flag, value, _)| format!("{flag} {value}")).collect();
    sandbox.run(&format!("maximize --dry-run --json --no-env --path /data {}", words.join(" ")))
}

fn resources(ran: &Ran) -> Vec<Value> {
    let outcome: Value = serde_json::from_str(&ran.out).unwrap_or_default();
    outcome["resources"].as_array().cloned().unwrap_or_default()
}

/// Without its figures, since free space changes from one run to the next.
fn told(ran: &Ran) -> String {
    format!("{:?}{}", resources(ran), ran.err).replace(|c: char| c.is_ascii_digit() || c == '.', "")
}

fn is_named_as_unused(ran: &Ran, flag: &str) -> bool {
    let mut unused = ran.err.lines().filter_map(|line| line.split_once(" no effect"));
    unused.any(|(flags, _)| flags.split([' ', ',']).any(|word| word == flag))
}

#[test]
fn the_table_has_every_option_of_maximize() {
    let help = sandbox().run("maximize --help").ok().out;
    let headings = help.lines().filter(|line| line.starts_with("      --") || line.starts_with("  -"));
    let flags: Vec<_> =
        headings.filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--"))).collect();
    assert!(flags.len() >= OPTIONS.len());
    for flag in flags {
        assert!(
            FIXED.contains(&flag)
                || FOR_CONTAINERS.contains(&flag)
                || OPTIONS.iter().any(|option| option.0 == flag),
            "add {flag} to OPTIONS"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 3, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_option_changes_the_plan_or_is_reported(others in prop::sample::subsequence(OPTIONS, 0..7)) {
        let sandbox = sandbox();
        let without = dry_run(&sandbox, &others);
        prop_assume!(without.code != Some(2));
        for &option in OPTIONS.iter().filter(|option| others.iter().all(|other| other.0 != option.0)) {
            let given = [others.as_slice(), &[option]].concat();
            let has_any = |flags: &[&str]| given.iter().any(|other| flags.contains(&other.0));
            if matches!(option.2, Mode) || matches!(option.2, MayMatter(flags) if has_any(flags)) {
                continue;
            }
            let with = dry_run(&sandbox, &given);
            let says_why_it_does_nothing = |name: &str| {
                resources(&with).iter().any(|resource| {
                    resource["resource"] == name
                        && resource["steps"][0].is_null()
                        && !(resource["notes"][0].is_null() && resource["refusals"][0].is_null())
                })
            };
            let is_reported = with.code == Some(2) || is_named_as_unused(&with, option.0);
            let holds = match option.2 {
                Always => told(&with) != told(&without),
                Shapes(name, flags) if has_any(flags) => told(&with) != told(&without) || says_why_it_does_nothing(name),
                Shapes(..) | MayMatter(_) | Variables => is_reported,
                Mode => unreachable!(),
            };
            prop_assert!(holds, "{} was ignored: {}{}", option.0, with.out, with.err);
        }
    }
}

#[test]
fn every_option_for_the_variables_changes_what_is_picked_or_said() {
    let sandbox = sandbox();
    // Each differs from the table's value.
    let usual = [
        ("--for", "flash-attn"),
        ("--arch", "8.0"),
        ("--cuda", "12.6"),
        ("--torch", "2.6"),
        ("--memory", "64G"),
        ("--cpus", "8"),
    ];
    let picked = |options: &[(&str, &str)]| {
        let words: Vec<String> = options.iter().map(|(flag, value)| format!("{flag} {value}")).collect();
        let ran = sandbox.run(&format!("maximize --dry-run --json {}", words.join(" ")));
        assert_ne!(ran.code, Some(2), "{}", ran.err);
        let outcome: Value = serde_json::from_str(&ran.out).unwrap_or_default();
        (ran.code, outcome["variables"].clone(), ran.err)
    };
    for &(flag, value, _) in OPTIONS.iter().filter(|option| matches!(option.2, Variables)) {
        let circumstances: &[(&str, &str)] = match flag {
            "--cuda" => &[("--arch", "12.0")],
            "--torch" => &[("--for", "torch"), ("--arch", "10.3"), ("--cuda", "12.9")],
            "--no-check" => &[("--cuda", "13.0"), ("--torch", "2.6.0+cu126")],
            "--arch-policy" => &[("--for", "torch"), ("--arch", "8.0,8.6,8.9"), ("--memory", "5G")],
            "--job-memory" => &[("--memory", "16G")],
            _ => &[],
        };
        let with = |more: &[(&str, &str)]| {
            let options: BTreeMap<&str, &str> =
                usual.iter().chain(circumstances).chain(more).copied().collect();
            picked(&Vec::from_iter(options))
        };
        assert_ne!(with(&[(flag, value)]), with(&[]), "{flag} was ignored");
    }
}

#[test]
fn the_options_that_say_how_to_run_change_the_plan() {
    let sandbox = Sandbox::with(&["usr/share/dotnet/sdk"]);
    let planned =
        |options: &str| told(&sandbox.run(&format!("maximize --dry-run --json --no-env {options}")));
    assert!(planned("--disposable").contains("dotnet") && !planned("").contains("dotnet"));
    sandbox.write("config.toml", "[docker.prune]");
    assert!(planned("").contains("docker prune") && !planned("--before-docker").contains("docker prune"));
}

#[test]
fn what_to_keep_starts_no_prune() {
    for line in ["--docker-keep deps", "--docker-all=false"] {
        let ran = sandbox()
            .run(&format!("maximize --dry-run --json --no-env {line}"))
            .exits(0, "add --docker-prune");
        assert!(resources(&ran).iter().all(|resource| resource["resource"] != "docker prune"), "{line}");
    }
}

#[test]
fn the_config_and_the_other_commands_are_warned_of_too() {
    let sandbox = sandbox();
    sandbox.run("free --list --remove android").exits(0, "--remove has no effect with --list");
    sandbox.run("free --dry-run --background --free 1K").exits(0, "--background has no effect with --free");
    assert!(is_named_as_unused(&sandbox.run("swap 0 --dry-run --zram --floor 1G"), "--floor"));
    sandbox.write("config.toml", "[swap]\nzram = true\n[pool]\nreserve = '1G'");
    sandbox
        .run("maximize --dry-run --no-env")
        .exits(0, "[swap] zram has no effect without a size; add --swap")
        .exits(0, "[pool] reserve has no effect without a pool; add --pool");
}

#[test]
fn maximize_takes_dockers_options_only_under_dockers_name() {
    for flag in ["--all", "--volumes"] {
        sandbox().run(&format!("maximize --dry-run --no-env {flag}")).exits(2, "unexpected argument");
    }
}

#[test]
fn the_timer_prunes_docker_only_if_the_config_has_the_table() {
    let unit = include_str!("../../systemd/buildprep-prune.service");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStopPost=buildprep ")).unwrap();
    let sandbox = sandbox();
    let planned = |config: &str| {
        sandbox.write(
            "config.toml",
            format!("{config}\n[[docker.caches]]\npath = {:?}", sandbox.path("buildx")),
        );
        let ran = sandbox.run(&format!("{line} --dry-run --json")).ok();
        resources(&ran).iter().map(|resource| resource["resource"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(planned(""), ["docker trim-cache"]);
    assert_eq!(planned("[docker.prune]"), ["docker prune", "docker trim-cache"]);
}
