//! Answers a command line that does not parse with the one that was probably meant.
//!
//! A guess is only ever shown. Acting on `free --keep a b` as if `b` were a group to remove
//! would delete what the user meant to keep.

use crate::{host::caller, units::Size};
use clap::Command;

/// How a line begins, and what it should begin with instead.
const OTHER_WORDS: &[(&[&str], &str)] = &[
    (&["clean", "cleanup", "remove", "delete"], "free --list"),
    (&["free --all", "free all"], "free --remove default"),
    (&["prepare", "setup"], "maximize"),
    (&["info", "doctor", "check"], "probe"),
    (&["version"], "--version"),
    (&["build", "exec", "govern --", "govern run", "--"], "run --"),
    (&["swap off", "swapoff", "undo swap"], "swap 0"),
    (&["docker system prune", "docker clean", "docker image prune", "docker builder prune"], "docker prune"),
    (&["docker prune -af", "docker prune -fa"], "docker prune --all"),
    (&["completion"], "completions"),
    (&["reset", "restore"], "undo"),
];
/// Flags that skip a prompt in other tools. No buildprep command prompts, so a guess leaves them out.
const CONFIRMATIONS: &[&str] = &["-f", "--force", "-y", "--yes"];

/// Returns a line that parses and was probably meant, if there is one. `typed` is the words after the program's name.
pub fn meant(definition: &Command, typed: &[String]) -> Option<String> {
    let is_global = |at: &usize| {
        let is_flag = ["-q", "--quiet", "-v", "--verbose", "--config"].contains(&typed[*at].as_str());
        is_flag || typed[*at].starts_with("--config=") || (*at > 0 && typed[at - 1] == "--config")
    };
    let (globals, words) = typed.split_at((0..typed.len()).take_while(is_global).count());
    let line = |guess: Vec<&str>| {
        let line: Vec<&str> =
            ["buildprep"].into_iter().chain(globals.iter().map(String::as_str)).chain(guess).collect();
        let parses =
            definition.clone().try_get_matches_from(&line).map_or_else(|error| !error.use_stderr(), |_| true);
        parses.then(|| shlex::try_join(line).ok())?
    };
    guesses(definition, &words.iter().map(String::as_str).collect::<Vec<_>>()).into_iter().find_map(line)
}

/// The lines that `words` may have meant, with the likeliest first.
fn guesses<'a>(definition: &'a Command, words: &[&'a str]) -> Vec<Vec<&'a str>> {
    let Some((&first, rest)) = words.split_first() else { return Vec::new() };
    let mut guesses = Vec::new();
    for (beginnings, right) in OTHER_WORDS {
        for wrong in *beginnings {
            let Some(rest) = words.strip_prefix(wrong.split(' ').collect::<Vec<_>>().as_slice()) else {
                continue;
            };
            guesses.push(
                right.split(' ').chain(rest.iter().copied().skip_while(|word| *word == "--")).collect(),
            );
        }
    }
    let parents = definition
        .get_subcommands()
        .filter(|parent| first != "help" && parent.find_subcommand(first).is_some());
    if definition.find_subcommand(first).is_none() {
        guesses.extend(parents.map(|parent| [&[parent.get_name()], words].concat()));
        if caller::which(first).is_some() || first.contains('/') {
            guesses.push([&["run", "--"], words].concat());
        }
    }
    let bare = rest.iter().take_while(|word| !word.starts_with('-')).count();
    let flagged =
        rest[..bare].iter().map(|word| Some([flag_for(first, word)?, *word])).collect::<Option<Vec<_>>>();
    guesses.extend(flagged.map(|flagged| [&[first], flagged.as_flattened(), &rest[bare..]].concat()));
    guesses.push(words.to_vec());
    for guess in guesses.iter_mut().filter(|guess| guess[0] != "run") {
        guess.retain(|word| !CONFIRMATIONS.contains(word));
    }
    guesses
}

/// The flag that was probably meant for a value that came straight after the command, with no flag.
fn flag_for(command: &str, value: &str) -> Option<&'static str> {
    let is_size = value.parse::<Size>().is_ok();
    match command {
        "free" | "maximize" | "wait" if is_size => Some("--free"),
        "free" | "maximize" if value.contains(['/', '\\']) => Some("--path"),
        "free" | "maximize" => Some("--remove"),
        "probe" => Some("--require"),
        "metrics" => Some("--output"),
        _ => None,
    }
}
