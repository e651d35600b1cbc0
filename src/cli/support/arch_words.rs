//! Lets `--arch 8.0 9.0` and `--arch RTX 4090` go unquoted, although a command may follow with no `--`.

use crate::cuda::arch::ArchRequest;
use std::ffi::OsString;

const MOST_WORDS: usize = 40;

pub fn joined(mut words: Vec<OsString>) -> Vec<OsString> {
    let own = words.iter().take_while(|word| *word != "--");
    let Some(at) = own.into_iter().position(|word| word == "--arch") else { return words };
    let following =
        words[at + 1..].iter().map_while(|word| word.to_str().filter(|word| !word.starts_with('-')));
    let following: Vec<&str> = following.take(MOST_WORDS).collect();
    let is_a_list = |count: &usize| following[..*count].join(" ").parse::<ArchRequest>().is_ok();
    if let Some(count) = (2..=following.len()).rev().find(is_a_list) {
        let list = following[..count].join(" ");
        words.splice(at + 1..=at + count, [list.into()]);
    }
    words
}

#[cfg(test)]
#[test]
fn takes_the_list_and_leaves_the_command() {
    for (typed, read) in [
        ("env --arch 8.0 9.0 --cuda 12.8", "env|--arch|8.0 9.0|--cuda|12.8"),
        ("run --arch RTX 4090 h100 make all", "run|--arch|RTX 4090 h100|make|all"),
        ("run -- tool --arch 8.0 9.0", "run|--|tool|--arch|8.0|9.0"),
        ("env --arch", "env|--arch"),
    ] {
        assert_eq!(joined(typed.split(' ').map(Into::into).collect()).join("|".as_ref()), read);
    }
}
