//! Whether the containers of one call can be reached, and if not, what to do about it.

use super::line::{Action, Line, value_in};
use crate::{
    containers::install::{self, HOME_IN_A_BUILDER},
    docker,
    hook::variables,
    host::caller,
};
use std::{
    io::Write,
    process::{Command, Stdio},
};

const RUN_INSIDE: &str = "put `buildprep run` inside the container";
const RUNTIMES_OVER_RUNC: [&str; 3] = ["runc", "io.containerd.runc.v2", "nvidia"];

/// Runs a client for its answer, unmarked.
pub fn ask(words: &[String], more: &[&str], input: &str) -> Option<String> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(more).env_remove(variables::CLAIM);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let _ = child.stdin.take()?.write_all(input.as_bytes());
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

pub fn of_docker() -> Option<String> {
    if !docker::shares_this_kernel() {
        Some(format!("Docker's daemon is on another machine or in a virtual one; {RUN_INSIDE}"))
    } else {
        (!install::is_installed()).then(|| {
            "runc has no wrapper on this machine; run `buildprep govern start --containers` first".into()
        })
    }
}

pub fn obstacle(line: &Line) -> Option<String> {
    let named = |flags: &[&str]| flags.iter().find_map(|flag| value_in(line.before_verb(), flag));
    if named(&["-H", "--host", "-c", "--context", "--url", "--connection"])
        .is_some_and(|place| place != "default" && !place.starts_with("unix://"))
        || line.before_verb().iter().any(|word| word == "--remote")
    {
        return Some(format!("the command names another daemon; {RUN_INSIDE}"));
    }
    if line.program() == "podman" {
        return caller::var("CONTAINER_HOST")
            .map(|_| format!("CONTAINER_HOST names another machine's Podman; {RUN_INSIDE}"));
    }
    of_docker().or_else(|| match line.action {
        Action::Container => {
            let runtime = value_in(line.after_verb(), "--runtime")
                .filter(|runtime| !RUNTIMES_OVER_RUNC.contains(runtime))?;
            Some(format!("the runtime {runtime} does not go through runc; {RUN_INSIDE}"))
        }
        Action::Build => of_the_builder(line),
        Action::Bake => of_the_builder(line).or_else(|| of_bake(line)),
        Action::Exec | Action::Compose => None,
    })
}

fn of_the_builder(line: &Line) -> Option<String> {
    let named =
        value_in(&line.words, "--builder").map(String::from).or_else(|| caller::var("BUILDX_BUILDER"));
    // `docker build` uses the daemon's own BuildKit, whichever builder is selected.
    if named.is_none() && line.action == Action::Build && line.words[line.group_at] != "buildx" {
        return None;
    }
    let daemon = line.to_the_daemon();
    let described =
        ask(&daemon, &["buildx", "inspect"].into_iter().chain(named.as_deref()).collect::<Vec<_>>(), "")?;
    let values =
        |key: &'static str| described.lines().filter_map(move |line| Some(line.strip_prefix(key)?.trim()));
    let builder = values("Name:").next()?;
    match values("Driver:").next()? {
        "docker" => None,
        "docker-container" => {
            let running =
                values("Name:").skip(1).zip(values("Status:")).filter(|(_, status)| *status == "running");
            let lacks_it = |node: &str| {
                ask(
                    &daemon,
                    &["exec", &format!("buildx_buildkit_{node}"), "test", "-d", HOME_IN_A_BUILDER],
                    "",
                )
                .is_none()
            };
            running.into_iter().any(|(node, _)| lacks_it(node)).then(|| {
                format!("the builder {builder} was started before runc had its wrapper; run `docker buildx stop {builder}`, and it starts anew with its cache")
            })
        }
        driver => {
            Some(format!("the builder {builder} has the driver {driver}, and runs elsewhere; {RUN_INSIDE}"))
        }
    }
}

fn of_bake(line: &Line) -> Option<String> {
    let trial = ["buildx", "bake", "--print", "--file=-", "--set=*.extra-hosts.trial=127.0.0.1"];
    ask(&line.to_the_daemon(), &trial, r#"{"target": {"default": {}}}"#)
        .is_none()
        .then(|| "this buildx's bake takes no extra hosts; upgrade buildx".into())
}
