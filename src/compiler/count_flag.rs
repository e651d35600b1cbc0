//! The job count on a builder's command line.

use std::ffi::OsString;

pub const NAMES: [&str; 3] = ["--jobs", "--parallel", "-j"];

#[derive(Debug, PartialEq)]
pub struct CountFlag {
    pub jobs: u32,
    /// The index of the word that ends in the number, and what comes before the number in it.
    at: usize,
    prefix: String,
}

impl CountFlag {
    /// Where there are several, the last counts.
    pub fn in_arguments(arguments: &[OsString]) -> Option<Self> {
        let word_at = |at: usize| arguments.get(at)?.to_str();
        let (at, word, rest) = (0..arguments.len()).rev().find_map(|at| {
            let word = word_at(at)?;
            Some((at, word, NAMES.iter().find_map(|name| word.strip_prefix(name))?))
        })?;
        if rest.is_empty() {
            return Some(Self { jobs: word_at(at + 1)?.parse().ok()?, at: at + 1, prefix: String::new() });
        }
        let number = rest.trim_start_matches('=');
        Some(Self { jobs: number.parse().ok()?, at, prefix: word.strip_suffix(number)?.into() })
    }

    pub fn set(&self, arguments: &mut [OsString], jobs: u32) {
        arguments[self.at] = format!("{}{jobs}", self.prefix).into();
    }
}

#[cfg(test)]
#[test]
fn the_last_count_is_replaced_in_every_spelling_and_nothing_else_is() {
    for (before, after) in [
        ("-v -j 2 all", "-v -j 6 all"),
        ("-j2 2", "-j6 2"),
        ("-j9 --jobs=2", "-j9 --jobs=6"),
        ("--build 2 --parallel 2", "--build 2 --parallel 6"),
        ("-j2 -j all", "-j2 -j all"),
        ("-C 2", "-C 2"),
    ] {
        let mut words: Vec<OsString> = before.split(' ').map(Into::into).collect();
        if let Some(flag) = CountFlag::in_arguments(&words) {
            assert_eq!(flag.jobs, 2, "{before}");
            flag.set(&mut words, 6);
        }
        assert_eq!(words.join(" ".as_ref()), after);
    }
}
