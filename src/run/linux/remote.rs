//! Builds that hand their compiling to a daemon, such as Docker's.

use crate::{daemon::State, govern::os::linux::CONTAINER_CLIENTS, host::files};
use std::{ffi::OsString, path::Path};

const OTHER_CLIENTS: &[&str] = &["bazel", "bazelisk", "cibuildwheel"];
/// Words after which a shell still expects a command.
const PREFIXES: &[&str] =
    &["sudo", "exec", "env", "time", "nice", "xargs", "if", "then", "else", "do", "!", "{"];
const BUILDING_VERBS: &[&str] = &["run", "build", "buildx", "exec", "compose", "up", "test"];

pub fn client_named(program: &str) -> Option<&'static str> {
    CONTAINER_CLIENTS.iter().chain(OTHER_CLIENTS).copied().find(|client| *client == program)
}

/// Why no governor can reach the compiles that `client` hands to its daemon, or `None` if one can.
pub fn why_ungoverned(client: &str) -> Option<String> {
    if client.starts_with("docker") && !crate::docker::shares_this_kernel() {
        return Some(format!(
            "{client} compiles on another machine or in a virtual one; govern the build there"
        ));
    }
    match State::read() {
        Some(state) if state.covers_every_container() => None,
        Some(_) => Some(format!(
            "{client} may compile where the node's governor does not reach; see `buildprep govern status`"
        )),
        None => Some(format!(
            "{client} compiles out of this command's reach; run `buildprep govern start` first, and it is governed too"
        )),
    }
}

/// The daemon's client, such as `docker`, that the command runs directly or through a script. This is a guess from the
/// text, which is needed because the job count is chosen before the build shows what it does.
pub fn called_by(command: &[OsString]) -> Option<&'static str> {
    let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    // The build may be a script, as in `./build.sh`, `bash build.sh` or `sh -c LINE`.
    let files = command.iter().take(2).map(Path::new).filter(|path| path.is_file());
    let scripts =
        files.filter_map(|path| files::read_text(path, 1 << 18).ok()?).filter(|text| text.starts_with("#!"));
    let inline = words.windows(2).filter(|pair| pair[0].starts_with('-') && pair[0].ends_with('c'));
    // cibuildwheel is also run through `python -m`, `pipx run` and `uvx`.
    let through_python = words
        .iter()
        .take(3)
        .find(|word| *word == "cibuildwheel" && words[1..].first().is_none_or(|verb| verb != "install"));
    let is_client = client_named(through_python.unwrap_or(&words[0]).rsplit('/').next()?);
    is_client.or_else(|| called_in(&words)).or_else(|| {
        scripts.chain(inline.map(|pair| pair[1].clone())).find_map(|text| called_by_script(&text))
    })
}

fn called_by_script(script: &str) -> Option<&'static str> {
    let lines = script.replace("\\\n", " ");
    lines.lines().filter_map(shlex::split).find_map(|words| {
        let ends_a_command =
            |word: &String| ["&&", "||", "|", "&"].contains(&word.as_str()) || word.ends_with(';');
        words.split_inclusive(ends_a_command).find_map(called_in)
    })
}

fn called_in(words: &[String]) -> Option<&'static str> {
    let mut words = words
        .iter()
        .skip_while(|word| PREFIXES.contains(&word.as_str()) || word.starts_with('-') || word.contains('='));
    let client = client_named(words.next()?.rsplit('/').next()?)?;
    words.any(|word| BUILDING_VERBS.contains(&word.as_str())).then_some(client)
}

#[cfg(test)]
#[test]
fn a_call_counts_and_a_mention_does_not() {
    for calls in [
        "docker build .",
        "cd a && sudo -E A=1 /usr/bin/docker \\\n run x",
        "if true; then docker compose up; fi",
    ] {
        assert_eq!(called_by_script(calls), Some("docker"), "{calls}");
    }
    for mentions in [
        "echo \"try: docker run x\"",
        "# docker build .",
        "echo docker run",
        "docker --version",
        "make docker build",
    ] {
        assert_eq!(called_by_script(mentions), None, "{mentions}");
    }
}
