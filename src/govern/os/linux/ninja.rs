//! Finds the ninja that a stage works for.

use super::{census::Census, proc};
use crate::govern::os::Ninja;
use std::{ffi::OsString, path::PathBuf};

/// Its flags that take the next word.
const TAKE_A_VALUE: &[&str] = &["-C", "-f", "-j", "-k", "-l", "-d", "-w"];

pub fn above(pid: i32, census: &Census) -> Option<Ninja> {
    let is_ninja = |pid: &i32| {
        census.get(*pid).is_some_and(|stat| ["ninja", "ninja-build"].contains(&&*stat.name) && !stat.is_fork)
    };
    let ninja = census.ancestors(pid).find(is_ninja)?;
    let has_targets = has_targets(&proc::words(ninja, "cmdline")?)?;
    // These links reach into a container, and break when the process ends.
    let [folder, root] = ["cwd", "root"].map(|link| PathBuf::from(format!("/proc/{ninja}/{link}")));
    Some(Ninja { folder, root, has_targets })
}

/// `None` if it reads another file than `build.ninja`.
fn has_targets(command: &[OsString]) -> Option<bool> {
    let pairs = || command.windows(2).map(|pair| (pair[0].to_string_lossy(), pair[1].to_string_lossy()));
    let is_target = |before: &str, word: &str| {
        !word.starts_with('-') && !TAKE_A_VALUE.contains(&before) && !["all", "install"].contains(&word)
    };
    let reads_the_usual_file = pairs().all(|(before, word)| before != "-f" || word == "build.ninja");
    reads_the_usual_file.then(|| pairs().any(|(before, word)| is_target(&before, &word)))
}

#[cfg(test)]
#[test]
fn only_a_word_that_is_no_flags_value_is_a_target() {
    let read = |line: &str| has_targets(&line.split(' ').map(Into::into).collect::<Vec<_>>());
    let lines = ["ninja -v -j 6", "ninja -C build install", "ninja -j6 _C _moe_C", "ninja -f other.ninja"];
    assert_eq!(lines.map(read), [Some(false), Some(false), Some(true), None]);
}
