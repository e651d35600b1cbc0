//! Programs that have a daemon compile for them, such as Docker's client.

use super::shell;
use crate::host::{caller, files};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const LARGEST_SCRIPT_BYTES: u64 = 1 << 18;
const WINDOWS_SCRIPTS: &[&str] = &["bat", "cmd", "ps1", "sh"];
/// Words after which a shell still expects a command.
const PREFIXES: &[&str] =
    &["sudo", "exec", "env", "time", "nice", "xargs", "if", "then", "else", "do", "!", "{"];
const BUILDING_VERBS: &[&str] = &["run", "build", "buildx", "exec", "compose", "up", "test"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Client {
    pub name: &'static str,
    /// It asks for containers itself, and not through another client.
    pub runs_containers: bool,
    pub uses_docker: bool,
}

const CLIENTS: &[Client] = &[
    Client { name: "docker", runs_containers: true, uses_docker: true },
    Client { name: "docker-buildx", runs_containers: true, uses_docker: true },
    Client { name: "docker-compose", runs_containers: true, uses_docker: true },
    Client { name: "nerdctl", runs_containers: true, uses_docker: false },
    Client { name: "buildctl", runs_containers: true, uses_docker: false },
    Client { name: "podman", runs_containers: true, uses_docker: false },
    Client { name: "bazel", runs_containers: false, uses_docker: false },
    Client { name: "bazelisk", runs_containers: false, uses_docker: false },
    Client { name: "cibuildwheel", runs_containers: false, uses_docker: false },
    Client { name: "wsl", runs_containers: false, uses_docker: false },
];

/// `program` may be a path, and have Windows's extension and any case.
pub fn named(program: &str) -> Option<Client> {
    let name = program.rsplit(['/', '\\']).next()?.to_lowercase();
    CLIENTS.iter().copied().find(|client| client.name == name.trim_end_matches(".exe"))
}

/// The client that the command runs directly or through a script. This is a guess from the text, which is
/// needed because the job count is chosen before the build shows what it does.
pub fn called_by(command: &[OsString]) -> Option<Client> {
    let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let scripts = scripts_of(&words);
    if cfg!(windows) {
        return words.iter().chain(&scripts).find_map(|text| mentioned_in(text));
    }
    // cibuildwheel is also run through `python -m`, `pipx run` and `uvx`.
    let installs = words.get(1).is_some_and(|verb| verb == "install");
    let through_python = words.iter().take(3).find(|word| *word == "cibuildwheel" && !installs);
    let mut lines = scripts.iter().map(String::as_str).chain(shell::inline_scripts(&words));
    named(through_python.or(words.first())?)
        .or_else(|| called_in(&words))
        .or_else(|| lines.find_map(|line| called_in(&shell::words_of_script(line))))
}

/// The build may be a script, as in `./build.sh` or `bash build.sh`.
fn scripts_of(command: &[String]) -> Vec<String> {
    let read = |path: PathBuf| files::read_regular_text(&path, LARGEST_SCRIPT_BYTES).ok()?;
    let paths = command.iter().map(PathBuf::from);
    if !cfg!(windows) {
        return paths.take(2).filter_map(read).filter(|text| text.starts_with("#!")).collect();
    }
    let is_script = |path: &Path| {
        path.extension()
            .is_some_and(|end| WINDOWS_SCRIPTS.iter().any(|script| end.eq_ignore_ascii_case(script)))
    };
    let program = command.first().and_then(|name| caller::which(name));
    paths.skip(1).chain(program).filter(|path| is_script(path)).filter_map(read).collect()
}

fn called_in(words: &[String]) -> Option<Client> {
    shell::commands(words).into_iter().find_map(|command| {
        let is_prefix = |word: &&str| PREFIXES.contains(word) || word.starts_with('-') || word.contains('=');
        let mut words = command.into_iter().skip_while(is_prefix);
        let client = named(words.next()?)?;
        words.any(|word| BUILDING_VERBS.contains(&word)).then_some(client)
    })
}

/// cmd, PowerShell and bash each quote in their own way, so on Windows any mention counts as a call.
fn mentioned_in(text: &str) -> Option<Client> {
    text.split(|letter: char| letter.is_whitespace() || "\"'@&|;()".contains(letter)).find_map(named)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client_of(words: &[&str]) -> Option<&'static str> {
        called_by(&words.iter().map(Into::into).collect::<Vec<_>>()).map(|client| client.name)
    }

    #[cfg(unix)]
    #[test]
    fn a_call_counts_and_a_mention_does_not() {
        for calls in [
            "docker build .",
            "cd a && sudo -E A=1 /usr/bin/docker \\\n run x",
            "if true; then docker compose up; fi",
        ] {
            assert_eq!(client_of(&["sh", "-c", calls]), Some("docker"), "{calls}");
        }
        for mentions in [
            "echo \"try: docker run x\"",
            "# docker build .",
            "echo docker run",
            "docker --version",
            "make docker build",
        ] {
            assert_eq!(client_of(&["sh", "-c", mentions]), None, "{mentions}");
        }
    }

    #[cfg(windows)]
    #[test]
    fn a_client_is_found_in_the_command_and_in_its_script() {
        let folder = crate::testing::folder_with(&[("a.CMD", "@echo off\r\n@Bazel.exe build //:all\r\n")]);
        assert_eq!(client_of(&[r"C:\Program Files\Docker\docker.exe", "build", "."]), Some("docker"));
        assert_eq!(client_of(&["cmd", "/c", "cd a&&nerdctl build ."]), Some("nerdctl"));
        assert_eq!(client_of(&[folder.path().join("a.CMD").to_str().unwrap()]), Some("bazel"));
        assert_eq!(client_of(&["pip", "wheel", "docker-kernels"]), None);
    }
}
