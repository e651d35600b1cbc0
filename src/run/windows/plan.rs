//! Decides, before the build starts, who will govern it and whether its job count may rely on that.

use crate::host::{caller, files, processes};
use std::{ffi::OsString, path::Path};

/// Holds the process number of the `run` that governs, for any `run` inside its build.
pub(super) const GOVERNOR_VARIABLE: &str = "BUILDPREP_GOVERNOR";
/// Programs that have a daemon compile for them.
const CLIENTS: &[&str] = &["docker", "podman", "wsl", "bazel", "bazelisk"];
/// Compile servers that a build uses if they are already running, out of the governor's reach. A server
/// that the build starts itself is in the build's job object, and is governed.
const SERVERS: &[&str] = &["sccache", "msbuild"];
const SCRIPTS: &[&str] = &["bat", "cmd", "ps1", "sh"];

pub struct Plan {
    pub(super) governs: bool,
    /// An outer `run` governs this build, and enforces only its own limits, not the inner `run`'s.
    pub(super) is_governed_from_above: bool,
    /// The daemon's client, such as `docker`, that the command or its script appears to call.
    pub(in crate::run) remote_builder: Option<&'static str>,
    /// Why the job count must be one that is safe with no governor.
    pub reason_for_fixed_count: Option<String>,
}

impl Plan {
    pub fn make(command: &[OsString], wants_governor: bool) -> Self {
        let outer = caller::var(GOVERNOR_VARIABLE).and_then(|pid| pid.parse().ok());
        let is_governed_from_above = outer.and_then(processes::start_time).is_some();
        let remote_builder = client_called_by(command);
        let reason_for_fixed_count = if !wants_governor {
            Some("--no-govern was given".into())
        } else if is_governed_from_above {
            Some("an outer `buildprep run` governs this build, and knows only its own limits".into())
        } else if let Some(client) = remote_builder {
            Some(format!("{client} compiles out of this command's reach; govern the build there"))
        } else {
            let server =
                processes::running_programs().into_iter().find(|name| SERVERS.contains(&name.as_str()));
            server.map(|server| {
                format!("{server} is already running, and would compile out of this command's reach; stop it first")
            })
        };
        Self {
            governs: wants_governor && !is_governed_from_above,
            is_governed_from_above,
            remote_builder,
            reason_for_fixed_count,
        }
    }
}

/// cmd, PowerShell and bash each quote in their own way, so any mention counts as a call.
fn client_called_by(command: &[OsString]) -> Option<&'static str> {
    let program = crate::host::program_named(command.first()?, caller::var_os("PATH"));
    let is_script = |path: &&Path| {
        path.extension().is_some_and(|end| SCRIPTS.iter().any(|script| end.eq_ignore_ascii_case(script)))
    };
    let named = command[1..].iter().map(Path::new).chain([program.as_path()]);
    let scripts = named.filter(is_script).filter_map(|path| files::read_text(path, 1 << 18).ok()?);
    let mut texts = command.iter().map(|word| word.to_string_lossy().into_owned()).chain(scripts);
    texts.find_map(|text| {
        let words = text.split(|letter: char| letter.is_whitespace() || "\"'@&|;()".contains(letter));
        let mut names = words.map(|word| processes::plain_name(word.as_ref()));
        names.find_map(|name| CLIENTS.iter().copied().find(|client| *client == name))
    })
}

#[cfg(test)]
#[test]
fn a_daemons_client_is_found_in_the_command_and_in_its_script() {
    let folder = crate::testing::folder_with(&[("a.CMD", "@echo off\r\n@Bazel.exe build //:all\r\n")]);
    let script = folder.path().join("a.CMD");
    let client = |words: &[&str]| client_called_by(&words.iter().map(Into::into).collect::<Vec<_>>());
    assert_eq!(client(&[r"C:\Program Files\Docker\docker.exe", "build", "."]), Some("docker"));
    assert_eq!(client(&["cmd", "/c", "cd a&&docker build ."]), Some("docker"));
    assert_eq!(client(&[script.to_str().unwrap()]), Some("bazel"));
    assert_eq!(client(&["pip", "wheel", "docker-kernels"]), None);
}
