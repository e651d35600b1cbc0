//! Tells whether a count that equals the safe one is buildprep's, or the user's by chance.
//!
//! `make -j$MAX_JOBS` and `make -j2` reach make as the same words, and the second may be all that a Makefile can bear.
//! Only the scripts above the builder tell them apart. Where they do not, the count stays as it is.

use crate::compiler::count_flag;
use crate::{
    compiler::config::JobCount,
    hook::variables::SAFE_PREFIX,
    host::{files, proc},
    units::KIB,
};
use std::{fs, path::Path};

const LARGEST_SCRIPT_BYTES: u64 = 256 * KIB;
const MOST_WORDS: usize = 200;

pub struct Callers {
    parent: i32,
    /// The words of their command lines, and the scripts that those name.
    texts: Vec<String>,
}

impl Callers {
    pub fn up_to(run_pid: u32) -> Self {
        let parent = std::os::unix::process::parent_id() as i32;
        Self { parent, texts: proc::lineage(parent, run_pid).flat_map(texts_of).collect() }
    }

    /// Whether one of them sets the variable to the very number that it already had, in a shell, a Makefile or Python.
    pub fn assign(&self, count: &JobCount) -> bool {
        let is_assignment = |rest: &str| {
            let value = rest.trim_start_matches(['"', '\'', ']', ' ', ':']).strip_prefix('=');
            rest.starts_with(" in ")
                || value.is_some_and(|value| starts_with_word(value.trim_start(), &count.safe.to_string()))
        };
        let is_set_in = |text: &String| {
            rests_after(text, &count.variable)
                .any(|rest| is_assignment(rest) && !is_a_default(text, rest, count))
        };
        self.texts.iter().any(is_set_in)
    }

    /// Whether the builder's `-j` comes from the variable, and no other `-j` of theirs could have given that number.
    pub fn pass_as_a_flag(&self, count: &JobCount, is_ninja: bool) -> bool {
        // A word of its own, such as the `-j2` that `timeout` passes on, has been expanded already.
        let lines = self.texts.iter().filter(|text| text.contains(char::is_whitespace));
        let values: Vec<&str> = lines.flat_map(|text| flag_values(text)).collect();
        let is_the_variable = |value: &&str| {
            let name = value.strip_prefix('$').map(|rest| rest.trim_start_matches(['{', '(']));
            name.is_some_and(|name| starts_with_word(name, &count.variable))
        };
        let may_be_the_users = |value: &&str| {
            starts_with_word(value, &count.safe.to_string())
                || (value.starts_with(['$', '`']) && !is_the_variable(value))
        };
        !values.iter().any(may_be_the_users)
            && (values.iter().any(is_the_variable) || (is_ninja && self.parent_is_torch()))
    }

    /// torch and FlashInfer give ninja `MAX_JOBS` when they compile at run time. In a build backend the variable itself was raised.
    fn parent_is_torch(&self) -> bool {
        let is_raised =
            |variable: &std::ffi::OsString| variable.as_encoded_bytes().starts_with(SAFE_PREFIX.as_bytes());
        fs::read(format!("/proc/{}/maps", self.parent))
            .is_ok_and(|maps| memchr::memmem::find(&maps, b"/libtorch").is_some())
            && !proc::words(self.parent, "environ").unwrap_or_default().iter().any(is_raised)
    }
}

/// Whether the name before `rest` is that of `${NAME:=2}`, which leaves a value alone.
fn is_a_default(text: &str, rest: &str, count: &JobCount) -> bool {
    text[..text.len() - rest.len() - count.variable.len()].ends_with("${")
}

fn texts_of(pid: i32) -> Vec<String> {
    let words: Vec<String> = proc::words(pid, "cmdline")
        .unwrap_or_default()
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect();
    let process = Path::new("/proc").join(pid.to_string());
    let read = |path: &Path| files::read_regular_text(path, LARGEST_SCRIPT_BYTES).ok()?;
    let read_named = |name: &str| read(&process.join("cwd").join(name.trim_matches(['"', '\'', ';'])));
    let is_make = proc::program_name(pid).is_some_and(|name| name.ends_with("make") && name != "cmake");
    let named =
        words.iter().skip(1).flat_map(|word| word.split_whitespace()).chain(is_make.then_some("Makefile"));
    let mut texts: Vec<String> = named.take(MOST_WORDS).filter_map(read_named).collect();
    // dash and bash keep their script open there, wherever they have changed folder to since.
    texts.extend(["fd/10", "fd/255"].iter().filter_map(|descriptor| read(&process.join(descriptor))));
    let sourced = |text: &String| -> Vec<String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        words
            .windows(2)
            .filter(|pair| [".", "source"].contains(&pair[0]))
            .take(MOST_WORDS)
            .filter_map(|pair| read_named(pair[1]))
            .collect()
    };
    let sourced: Vec<String> = texts.iter().flat_map(sourced).collect();
    [texts, sourced, words].concat()
}

fn rests_after<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let starts_a_word =
        |at: usize| !text[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    text.match_indices(word)
        .filter(move |(at, _)| starts_a_word(*at))
        .map(move |(at, _)| &text[at + word.len()..])
}

/// What follows each `-j`.
fn flag_values(text: &str) -> impl Iterator<Item = &str> {
    let rests = count_flag::NAMES.into_iter().flat_map(move |name| rests_after(text, name));
    rests.map(|rest| rest.trim_start_matches([' ', '=', '"', '\'', ',']))
}

fn starts_with_word(text: &str, word: &str) -> bool {
    let rest = text.trim_start_matches(['"', '\'']).strip_prefix(word);
    rest.is_some_and(|rest| !rest.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_'))
}

#[cfg(test)]
#[test]
fn a_count_is_ours_only_where_a_script_takes_it_from_the_variable() {
    let count = JobCount { variable: "MAX_JOBS".into(), safe: 2, raised: 6 };
    let script = |text: &str| Callers { parent: 0, texts: vec![text.into()] };
    for ours in
        ["make -j$MAX_JOBS", "ninja -j \"${MAX_JOBS:-4}\"", "cmake --build . --parallel=$MAX_JOBS; make -j20"]
    {
        assert!(script(ours).pass_as_a_flag(&count, false), "{ours}");
    }
    for users in [
        "make -j2",
        "make -j$(nproc)",
        "make -j$MAX_JOBS_2",
        "make -j$MAX_JOBS; make -j 2 docs",
        "echo $MAX_JOBS",
        "make -j$MAX_JOBS; make -j$N",
    ] {
        assert!(!script(users).pass_as_a_flag(&count, false), "{users}");
    }
    for sets in [
        "export MAX_JOBS='2'",
        "export MAX_JOBS := 2",
        "os.environ[\"MAX_JOBS\"] = \"2\"",
        "for MAX_JOBS in 1 2; do",
    ] {
        assert!(script(sets).assign(&count), "{sets}");
    }
    assert!(
        !script("MAX_JOBS=${MAX_JOBS:-2} ${MAX_JOBS:=2} MAX_JOBS ?= 2 MY_MAX_JOBS=2 MAX_JOBS=24")
            .assign(&count)
    );
}
