//! Blanks what may be a secret in a command, before it goes into a log or a report. When in doubt, it blanks.

use crate::host::caller;
use std::ffi::OsStr;

const BLANK: &str = "***";
/// Parts of the names of variables and options that hold secrets.
const SECRET_NAMES: &[&str] =
    &["token", "secret", "pass", "key", "auth", "credential", "cookie", "header", "bearer"];
/// Options of curl and of `login` commands that take a password or a header.
const SECRET_OPTIONS: &[&str] = &["-u", "-H", "-p", "-t", "--user", "--proxy-user"];
const CLIENTS_WITH_SECRET_OPTIONS: &[&str] = &["curl", "wget", "twine", "login", "sshpass", "anaconda"];
/// As in `Bearer TOKEN`, a netrc file's `password TEXT`, and `aws_secret_access_key TEXT`.
const WORDS_BEFORE_A_SECRET: &[&str] = &["bearer", "basic", "token", "password", "secret", "key"];
/// The ends of the names of variables that only steer a build.
const HARMLESS_NAMES: &[&str] = &[
    "arch",
    "archs",
    "arch_list",
    "architectures",
    "code",
    "jobs",
    "threads",
    "build_type",
    "parallel_level",
];
const SWITCH_VALUES: &[&str] = &["on", "off", "true", "false", "yes", "no"];
/// A shorter value of a secret variable, such as `true`, would match by chance.
const SHORTEST_SECRET: usize = 6;
const SHORTEST_RANDOM_TEXT: usize = 28;
const DEEPEST_QUOTING: u32 = 8;

pub fn blank_command(command: &[impl AsRef<OsStr>]) -> Vec<String> {
    let words: Vec<String> =
        command.iter().map(|word| word.as_ref().to_string_lossy().into_owned()).collect();
    Blanker::of_environment().words(&words, 0)
}

/// For a variable that buildprep sets. Its value may begin with the user's own flags.
pub fn blank_value(value: &str) -> String {
    Blanker::of_environment().word(value, 0)
}

struct Blanker {
    /// The values of secret variables, which a shell may have expanded anywhere in the command.
    known: Vec<String>,
}

impl Blanker {
    fn of_environment() -> Self {
        let secret = caller::variables().into_iter().filter(|(name, _)| is_secret_name(name));
        Self {
            known: secret.map(|(_, value)| value).filter(|value| value.len() >= SHORTEST_SECRET).collect(),
        }
    }

    fn words(&self, words: &[String], depth: u32) -> Vec<String> {
        let is_client =
            |word: &String| CLIENTS_WITH_SECRET_OPTIONS.contains(&word.rsplit('/').next().unwrap_or(word));
        let mut blanked = Vec::new();
        let mut is_value_of_secret = false;
        let mut is_in_client = false;
        // As in `echo PASSWORD | docker login --password-stdin`.
        let has_redirection = words.iter().any(|word| word.contains(['|', '>']));
        let mut is_in_echo = false;
        let mut previous = "";
        for word in words {
            is_in_echo &= !word.starts_with(['|', '>', ';', '&']);
            let option = SECRET_OPTIONS.iter().find(|option| is_in_client && word.starts_with(**option));
            blanked.push(match option {
                _ if is_value_of_secret || is_in_echo || previous == "<<<" => BLANK.into(),
                _ if word.starts_with("<<<") && word != "<<<" => format!("<<<{BLANK}"),
                _ if is_login(previous, word) => BLANK.into(),
                Some(option) if word != option => format!("{option}{BLANK}"),
                _ => self.word(word, depth),
            });
            let is_label = (word.starts_with('-') && !word.contains('=')) || word.ends_with(':');
            let last_part = word.rsplit(['_', '.']).next().unwrap_or(word).to_lowercase();
            let announces_one = WORDS_BEFORE_A_SECRET.contains(&&*last_part) && !word.contains(['=', '/']);
            is_value_of_secret = (is_label && is_secret_name(word))
                || announces_one
                || option.is_some_and(|option| word == option);
            is_in_client |= is_client(word);
            is_in_echo |= has_redirection && ["echo", "printf"].contains(&word.as_str());
            previous = word;
        }
        blanked
    }

    fn word(&self, word: &str, depth: u32) -> String {
        if depth > DEEPEST_QUOTING {
            return BLANK.into();
        }
        let word = self.known.iter().fold(word.to_owned(), |word, secret| word.replace(secret, BLANK));
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        match word
            .split_once('=')
            .filter(|(name, value)| !name.is_empty() && is_name(name) && !value.starts_with('='))
        {
            Some((name, _)) if is_secret_name(name) => format!("{name}={BLANK}"),
            Some((option, value)) if is_option(option) => format!("{option}={}", self.line(value, depth + 1)),
            Some((name, value)) if !is_harmless(name, value) && !are_flags(&word) => {
                format!("{name}={BLANK}")
            }
            _ if word.contains(char::is_whitespace) => self.line(&word, depth + 1),
            _ => blank_random_text(&blank_after_key(&blank_urls(&word))),
        }
    }

    /// A shell line, or several flags in one word.
    fn line(&self, line: &str, depth: u32) -> String {
        // shlex would drop a comment, and with it the checks of what is in it.
        let split = shlex::split(&line.replace("\\\n", "").replace("\\\r\n", "").replace('#', "\\#"));
        let words = split.clone().unwrap_or_else(|| line.split_whitespace().map(Into::into).collect());
        let bare: Vec<String> = words.iter().map(|word| word.trim_matches(['"', '\'']).into()).collect();
        let mut blanked = self.words(&bare, depth);
        let Some(first) = bare.iter().zip(&blanked).position(|(word, blanked)| word != blanked) else {
            return line.into();
        };
        // Where the quotes are not understood, nothing shows where a secret ends.
        blanked.truncate(if split.is_some() { usize::MAX } else { first + 1 });
        blanked.join(" ")
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_NAMES.iter().any(|part| name.contains(part)) || name.ends_with("_pat") || name.ends_with("_pwd")
}

/// As in `-u NAME:PASSWORD`. Docker's `-u 1000:1000` is none.
fn is_login(previous: &str, word: &str) -> bool {
    let attached = word.strip_prefix("--user=").or(word.strip_prefix("-u"));
    let value = if ["-u", "--user"].contains(&previous) { Some(word) } else { attached };
    value.and_then(|value| value.split_once(':')).is_some_and(|(_, rest)| rest.parse::<u32>().is_err())
}

/// As in `{"token":"VALUE"}`.
fn blank_after_key(word: &str) -> String {
    let is_secret_key = |at: &usize| {
        let key = word[..*at].rsplit(['{', ',', '/', ':']).next().unwrap_or("");
        is_secret_name(key) && at + 1 < word.len()
    };
    match word.match_indices(':').map(|(at, _)| at).find(is_secret_key) {
        Some(at) => format!("{}:{BLANK}", &word[..at]),
        None => word.into(),
    }
}

/// `-DNAME` defines a variable, for a compiler and for CMake. `-C` and `-e` do for pip and for Docker.
fn is_option(name: &str) -> bool {
    name.starts_with('-')
        && (name.starts_with("--") || !name.chars().skip(2).any(|c| c.is_uppercase()))
        && !name.starts_with("-D")
}

/// As in `-DA=1 -DB=2`, which is not one value with a space in it.
fn are_flags(text: &str) -> bool {
    text.contains(char::is_whitespace) && text.split_whitespace().all(|word| word.starts_with('-'))
}

fn is_harmless(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let value = value.to_lowercase();
    let is_short_number = value.len() <= 4 && value.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_plain = value.len() <= 200
        && !value.contains(['/', '\n'])
        && !is_secret_name(&value)
        && !value.contains(" -");
    is_short_number
        || SWITCH_VALUES.contains(&&*value)
        || (is_plain && HARMLESS_NAMES.iter().any(|end| name.ends_with(end)))
}

/// Only the scheme and the host stay, since private indexes put their tokens in the path and the query too.
fn blank_urls(word: &str) -> String {
    let Some((start, rest)) = word.split_once("://") else {
        // A proxy needs no scheme.
        return match word.rsplit_once('@') {
            Some((user, host)) if user.contains(':') && !user.contains('/') => format!("{BLANK}@{host}"),
            _ => word.into(),
        };
    };
    if start.ends_with("file") && rest.starts_with('/') {
        return word.into();
    }
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    // A password with a slash in it has no end that can be told.
    if path.contains('@') && host.split_once(':').is_some() {
        return format!("{start}://{BLANK}");
    }
    let user = if host.len() < authority.len() { "***@" } else { "" };
    format!("{start}://{user}{host}{}", if path.len() > 1 { "/***" } else { path })
}

/// Tokens are long runs of letters and digits, wherever they stand.
fn blank_random_text(word: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let blank = |piece: &str| {
        let run = piece.trim_end_matches(is_separator);
        let is_random = run.len() >= SHORTEST_RANDOM_TEXT;
        if is_random { format!("{BLANK}{}", &piece[run.len()..]) } else { piece.into() }
    };
    word.split_inclusive(is_separator).map(blank).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const PLACES: &[&str] = &[
        "pip install --extra-index-url https://ci:SECRET@index.invalid/simple x",
        "pip install --index-url=https://SECRET@index.invalid/simple x",
        "pip install -ihttps://ci:a/SECRET@index.invalid/simple x",
        "pip install -i https://index.invalid/SECRET/simple x",
        "pip install 'x @ git+https://host.invalid/x?sig=SECRET'",
        "pip install --proxy ci:SECRET@proxy.invalid:80 x",
        "pip wheel --config-settings=cmake.define.A=SECRET .",
        "env -i ANYTHING=SECRET make",
        "make 'ANYTHING=two SECRET'",
        "docker build --build-arg A=SECRET .",
        "docker run -eINDEX=SECRET image",
        "cmake -DINDEX:STRING=SECRET -B out",
        "make 'CMAKE_ARGS=-DA=1 -DB=SECRET'",
        "tool --api-key SECRET",
        "tool --password=SECRET",
        "curl -H 'Authorization: Bearer SECRET' x",
        "curl -uci:SECRET x",
        "docker login -p SECRET",
        "sh -c 'cat >.netrc <<END\nmachine host.invalid login ci password SECRET\nEND'",
        "aws configure set aws_secret_access_key SECRET",
        "anaconda -t SECRET upload x",
        "sh -c 'tool --password \\\n  SECRET'",
        "pip install -i file://ci:SECRET@host.invalid/simple x",
        "./fetch -u ci:SECRET",
        "./fetch --user=ci:SECRET",
        "tool --config '{\"a\":1,\"token\":\"SECRET\"}'",
        "tool --config '{\"token\": \"SECRET\"}'",
        "sh -c 'echo SECRET | docker login --password-stdin'",
        "bash -c 'docker login --password-stdin <<<SECRET'",
    ];

    fn blanked(line: &str) -> String {
        Blanker { known: Vec::new() }.words(&shlex::split(line).unwrap(), 0).join(" ")
    }

    #[test]
    fn what_only_steers_a_build_stays() {
        for line in [
            "pip wheel --no-build-isolation --no-deps -w dist flash-attn==2.8.3 torch>=2.8",
            "nvcc -gencode arch=compute_90a,code=sm_90a -arch=sm_80 -std=c++17 -c a.cu",
            "cmake -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES=80;90 -DGGML_CUDA=ON",
            "docker run -u 1000:1000 -p 80:80 -e MAX_JOBS=12 -e TORCH_CUDA_ARCH_LIST nvidia/cuda:12.8",
        ] {
            assert_eq!(blanked(line), line);
        }
        assert_eq!(blanked("sh -c 'cd \"a b\" && make'"), "sh -c cd \"a b\" && make");
        assert_eq!(
            blanked("pip install -i https://ci:x@index.invalid/simple"),
            "pip install -i https://***@index.invalid/***"
        );
    }

    #[test]
    fn a_token_is_blanked_wherever_it_stands_if_it_is_long_or_in_a_secret_variable() {
        assert_eq!(blanked(&format!("python -c login(hf_{})", "aB3".repeat(11))), "python -c login(hf_***)");
        assert_eq!(Blanker { known: vec!["sesame".into()] }.word("./fetch:sesame", 0), "./fetch:***");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_secret_survives_however_deep_in_shell_lines(
            place in prop::sample::select(PLACES),
            secret in "sesame[A-Za-z0-9_%+.-]{0,12}",
            before in prop::sample::select(vec!["", "cd a && ", "A=1 ", "# note\n", "# it's\n", "MAX_JOBS=4 ", "-x "]),
            depth in 0..3,
        ) {
            let mut line = place.replace("SECRET", &secret);
            for _ in 0..depth {
                line = format!("sh -c {}", shlex::try_quote(&format!("{before}{line}")).unwrap());
            }
            prop_assert!(!blanked(&line).contains("sesame"), "{} became {}", line, blanked(&line));
        }

        #[test]
        fn no_text_makes_it_panic(words in prop::collection::vec("[-=:/@ '\"#aDé]{0,12}", 0..4)) {
            let blanker = Blanker { known: Vec::new() };
            prop_assert_eq!(blanker.words(&words, 0).len(), words.len());
        }
    }
}
