//! The examples at the end of each command's help.

use clap::Command;

/// Each line begins with the command whose help shows it.
const EXAMPLES: &[(&str, &str)] = &[
    ("maximize --dry-run", "See what would happen here"),
    ("maximize --swap 32G --arch 9.0", "Prepare a runner for one architecture"),
    ("free --list", "See what could go, and what that would break"),
    ("free --remove android,dotnet", "Remove two groups"),
    ("free --path /opt/old --dry-run", "See what removing a folder would free"),
    ("wait --free 30G", "Go on as soon as 30 GiB is free"),
    ("swap 32G", "Have 32 GiB of swap in all"),
    ("swap 0", "Remove the swap that buildprep added"),
    ("pool /build --dry-run", "See how large a pool at /build would be"),
    ("docker move auto", "Move it to the disk with the most room"),
    ("docker prune --dry-run", "See what would go"),
    ("docker prune --all --keep 'deps:*'", "Remove tagged images too, except some"),
    ("docker trim-cache /cache --max-size 20G", "Keep the newest 20 GiB"),
    ("undo --dry-run", "See what would be put back"),
    ("probe --require gpu --require memory=32G", "Fail unless this machine has both"),
    ("env --arch 9.0 --explain", "See how each value is picked"),
    ("run -- pip install --no-build-isolation .", "Build the project in this folder"),
    ("run --report build.html -- make", "Build, and write a page about it"),
    ("check dist/kernels.whl", "See which GPUs it runs on"),
    ("check dist/*.whl --arch A100,H100", "Fail unless each runs on both"),
    ("cache status kernels", "See its size, and why the last build missed"),
    ("cache trim kernels --older-than 30d", "Delete what no build has used for a month"),
    ("govern start --except 'system.slice/db*'", "Govern all but one service"),
    ("govern stop --report build.html", "Stop, and write a page about the builds"),
    ("metrics --output /var/lib/node_exporter/buildprep.prom", "Leave them for node_exporter"),
    ("completions bash", "Print bash's, for ~/.bashrc to source"),
];

pub fn add_to(definition: Command) -> Command {
    definition.mut_subcommands(|command| with_examples(command, ""))
}

fn with_examples(command: Command, above: &str) -> Command {
    let name = format!("{above}{} ", command.get_name());
    if command.has_subcommands() {
        return command.mut_subcommands(|inner| with_examples(inner, &name));
    }
    let own = EXAMPLES.iter().filter(|(line, _)| line.starts_with(&name));
    let text: String = own.map(|(line, purpose)| format!("\n  {purpose}:\n    buildprep {line}")).collect();
    if text.is_empty() || command.get_after_help().is_some() {
        command
    } else {
        command.after_help(format!("Examples:{text}"))
    }
}
