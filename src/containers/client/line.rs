//! The command line of docker, podman or compose, perhaps behind sudo.

use std::path::Path;

pub const PROGRAMS: [&str; 3] = ["docker", "podman", "docker-compose"];
const GROUPS: [&str; 5] = ["container", "image", "builder", "buildx", "compose"];
/// The options that come before a verb and take the next word.
const TAKE_A_VALUE: &[&str] = &[
    "--config",
    "-c",
    "--context",
    "-H",
    "--host",
    "-l",
    "--log-level",
    "--tlscacert",
    "--tlscert",
    "--tlskey",
    "--builder",
    "-f",
    "--file",
    "-p",
    "--project-name",
    "--profile",
    "--env-file",
    "--project-directory",
    "--ansi",
    "--progress",
    "--parallel",
    "--root",
    "--runroot",
    "--runtime",
    "--storage-driver",
    "--storage-opt",
    "--cgroup-manager",
    "--connection",
    "--url",
    "--tmpdir",
    "--events-backend",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Container,
    Exec,
    Build,
    Bake,
    Compose,
}

#[derive(Debug, Clone)]
pub struct Line {
    pub words: Vec<String>,
    pub program_at: usize,
    /// The first word after the program's own options: a group such as `buildx`, or else the verb.
    pub group_at: usize,
    pub verb_at: usize,
    pub action: Action,
}

pub fn name_of(word: &str) -> &str {
    Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl Line {
    /// `None` for a call that starts no process in a container.
    pub fn parse(words: Vec<String>) -> Option<Self> {
        let reach = if name_of(words.first()?) == "sudo" { words.len() } else { 1 };
        // `sudo -g docker docker run` has the name twice.
        let programs = (0..reach).filter(|at| PROGRAMS.contains(&name_of(&words[*at])));
        programs.into_iter().find_map(|program_at| Self::parse_from(&words, program_at))
    }

    fn parse_from(words: &[String], program_at: usize) -> Option<Self> {
        let next_word = |mut at: usize| {
            while words.get(at)?.starts_with('-') {
                at += 1 + usize::from(TAKE_A_VALUE.contains(&words[at].as_str()));
            }
            Some(at)
        };
        let is_compose = name_of(&words[program_at]) == "docker-compose";
        let group_at = if is_compose { program_at } else { next_word(program_at + 1)? };
        let group = if is_compose {
            Some("compose")
        } else {
            GROUPS.into_iter().find(|group| *group == words[group_at])
        };
        let verb_at = if group.is_some() { next_word(group_at + 1)? } else { group_at };
        let action = match (group, words[verb_at].as_str()) {
            (Some("compose"), "build" | "up" | "run" | "exec") => Action::Compose,
            (None | Some("container"), "run" | "create") => Action::Container,
            (None | Some("container"), "exec") => Action::Exec,
            (None | Some("image" | "builder" | "buildx"), "build" | "b") => Action::Build,
            (None | Some("builder" | "buildx"), "bake" | "f") => Action::Bake,
            _ => return None,
        };
        Some(Self { words: words.to_vec(), program_at, group_at, verb_at, action })
    }

    pub fn program(&self) -> &str {
        name_of(&self.words[self.program_at])
    }

    pub fn verb(&self) -> &str {
        &self.words[self.verb_at]
    }

    /// The words that reach the same daemon. With these sudo asks for no password.
    pub fn to_the_daemon(&self) -> Vec<String> {
        let mut words = self.words[..self.group_at.max(self.program_at + 1)].to_vec();
        if self.program() == "docker-compose" {
            words[self.program_at] = "docker".into();
        }
        if self.program_at > 0 {
            words.insert(1, "-n".into());
        }
        words
    }

    pub fn before_verb(&self) -> &[String] {
        &self.words[self.program_at..self.verb_at]
    }

    pub fn after_verb(&self) -> &[String] {
        &self.words[self.verb_at + 1..]
    }

    pub fn insert_after_verb(&mut self, word: String) {
        self.words.insert(self.verb_at + 1, word);
    }
}

/// The value of an option, as in `--builder NAME` or `--builder=NAME`.
pub fn value_in<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    let joined = words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
    joined.or_else(|| Some(&words.windows(2).find(|pair| pair[0] == flag)?[1]))
}

#[cfg(test)]
#[test]
fn finds_the_verb_behind_sudo_groups_and_options() {
    let read = |text: &str| Line::parse(text.split(' ').map(Into::into).collect());
    for (text, action, daemon) in [
        ("docker run build", Action::Container, "docker"),
        (
            "sudo -g docker /usr/bin/docker -H run container create x",
            Action::Container,
            "sudo -n -g docker /usr/bin/docker -H run",
        ),
        ("docker buildx --builder run build .", Action::Build, "docker"),
        ("docker buildx bake", Action::Bake, "docker"),
        ("podman --log-level=error exec x", Action::Exec, "podman --log-level=error"),
        ("docker compose -f build up", Action::Compose, "docker"),
        ("docker-compose -p x run y", Action::Compose, "docker"),
    ] {
        let line = read(text).unwrap();
        assert_eq!((line.action, line.to_the_daemon().join(" ").as_str()), (action, daemon), "{text}");
    }
    for other in [
        "docker buildx create",
        "docker ps run",
        "docker compose down",
        "sudo apt install docker",
        "echo docker run",
        "docker -H",
    ] {
        assert!(read(other).is_none(), "{other}");
    }
}
