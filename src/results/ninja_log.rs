//! Tells ninja that an output is outdated, where it would not look at the file's own time.
//!
//! For a rule with `restat`, as CMake's and meson's custom commands have, ninja takes the time from its log.
//! The log is a line for each finished step, `START END MTIME OUTPUT COMMAND_HASH` with tabs between, and the last
//! line for an output counts. So lines are only ever appended.

use crate::{build_tools::ninja, host::files, units::MIB};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

const FILE: &str = ".ninja_log";
const MAX_BYTES: u64 = 256 * MIB;
/// One nanosecond into 1970. To ninja, 0 means that the time is not known.
const OUTDATED_MTIME: &str = "1";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Outdated,
    /// The time that ninja itself last logged.
    AsBuilt,
}

/// Looks for logs in the folders above each output, and in `places`.
pub fn apply(marks: &BTreeMap<PathBuf, Mark>, places: &[PathBuf]) {
    if marks.is_empty() {
        return;
    }
    let above = marks.keys().flat_map(|output| output.ancestors().skip(1));
    let folders: BTreeSet<&Path> = above.chain(places.iter().map(PathBuf::as_path)).collect();
    for folder in folders {
        let log = ninja::log_folder(folder).join(FILE);
        let Ok(Some(text)) = files::read_text(&log, MAX_BYTES) else { continue };
        let lines = lines_to_append(&text, |output| {
            marks.get(&files::in_real_folder(&folder.join(output))?).copied()
        });
        if lines.is_empty() {
            continue;
        }
        let file = File::options().append(true).open(&log);
        if let Err(error) = file.and_then(|mut file| file.write_all(lines.as_bytes())) {
            let log = log.display();
            tracing::warn!("cannot write to {log}: {error}; delete it before a build for other GPUs");
        }
    }
}

fn lines_to_append(log: &str, mark_of: impl Fn(&str) -> Option<Mark>) -> String {
    let mut last = BTreeMap::new();
    let mut last_by_ninja = BTreeMap::new();
    for line in log.lines() {
        let [start, end, mtime, output, hash] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        last.insert(output, [start, end, mtime, output, hash]);
        if mtime != OUTDATED_MTIME {
            last_by_ninja.insert(output, mtime);
        }
    }
    let mut lines = String::new();
    for [start, end, mtime, output, hash] in last.into_values() {
        let wanted = match mark_of(output) {
            Some(Mark::Outdated) => OUTDATED_MTIME,
            Some(Mark::AsBuilt) => last_by_ninja.get(output).unwrap_or(&mtime),
            None => mtime,
        };
        if wanted != mtime {
            lines += &format!("{start}\t{end}\t{wanted}\t{output}\t{hash}\n");
        }
    }
    lines
}

#[cfg(test)]
#[test]
fn a_mark_is_appended_once_and_can_be_taken_back() {
    let built = "# ninja log v5\n1\t9\t500\ta.o\tab\n1\t9\t600\tb.o\tcd\n2\t8\t700\ta.o\tef\n";
    let marking = |mark| move |output: &str| (output == "a.o").then_some(mark);
    assert_eq!(lines_to_append(built, marking(Mark::AsBuilt)), "");
    let outdated = format!("{built}2\t8\t1\ta.o\tef\n");
    assert_eq!(built.to_owned() + &lines_to_append(built, marking(Mark::Outdated)), outdated);
    assert_eq!(lines_to_append(&outdated, marking(Mark::Outdated)), "");
    assert_eq!(lines_to_append(&outdated, marking(Mark::AsBuilt)), "2\t8\t700\ta.o\tef\n");
}
