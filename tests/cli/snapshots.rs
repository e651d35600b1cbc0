//! Whole output, compared with the files in tests/snapshots. `UPDATE_EXPECT=1 cargo test` writes them anew.

use crate::sandbox::{BUILDPREP, Sandbox, ran};
use expect_test::expect_file;

#[test]
fn the_help_of_every_command() {
    let sandbox = Sandbox::with(&[]);
    let mut commands = vec![String::new()];
    let mut all = String::new();
    while let Some(command) = commands.pop() {
        let help =
            ran(sandbox.program(BUILDPREP).args(command.split_whitespace()).arg("-h").env("COLUMNS", "100"))
                .ok()
                .out;
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names: Vec<&str> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
        let names = names.into_iter().filter(|name| !["", "help"].contains(name));
        commands.extend(names.rev().map(|name| format!("{command} {name}")));
        all += &format!("$ buildprep{command} -h\n{help}\n");
    }
    expect_file!["../snapshots/help.txt"].assert_eq(&all);
}

#[test]
fn dry_runs() {
    let sandbox = Sandbox::with(&["usr/share/dotnet/sdk", "data/old", "data/kept"]);
    let machine =
        "--dry-run --cuda 12.8 --torch 2.8 --cpus 1 --jobs 2 --memory 512M --job-memory 10M --no-check";
    let mut all = String::new();
    for line in [
        format!(
            "run {machine} --arch H100 --cache kept --shard 2/4 -- pip wheel --no-build-isolation mamba-ssm"
        ),
        format!("run {machine} --arch 8.0 --arch-policy force --no-govern -- make"),
        "free --dry-run --remove dotnet --path /data --keep /data/kept".into(),
        "maximize --dry-run --no-env --remove dotnet".into(),
    ] {
        let out = sandbox.run(&line).ok().out.replace(sandbox.root().to_str().unwrap(), "ROOT");
        let out = if line.starts_with("run") { out } else { without_sizes(&out) };
        all += &format!("$ buildprep {line}\n{out}\n");
    }
    expect_file!["../snapshots/dry-runs.txt"].assert_eq(&all);
}

/// Free space, and the size of a folder, differ from one disk to the next.
fn without_sizes(text: &str) -> String {
    let words: Vec<&str> = text.split_inclusive([' ', '(']).collect();
    let is_unit = |word: &str| {
        ["B", "KiB", "MiB", "GiB", "TiB"].contains(&word.split(|c: char| !c.is_alphabetic()).next().unwrap())
    };
    let mut masked = String::new();
    for (at, word) in words.iter().enumerate() {
        if is_unit(word) {
            masked += &format!("SIZE{}", word.trim_start_matches(char::is_alphabetic));
        } else if !words.get(at + 1).is_some_and(|next| is_unit(next)) {
            masked += word;
        }
    }
    masked
}
