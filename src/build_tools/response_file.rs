//! Reads a file of arguments, such as gcc's `@FILE` or nvcc's `--options-file`.

use crate::{host::files, units::MIB};
use std::path::Path;

const LARGEST_BYTES: u64 = 4 * MIB;

#[derive(Clone, Copy)]
#[cfg_attr(windows, allow(dead_code))]
pub enum Quoting {
    Gnu,
    Nvcc,
    #[cfg(windows)]
    Msvc,
}

/// `None` if it is not understood, or is no plain file. A pipe can be read only once, and the compiler needs it.
pub fn read(path: &Path, quoting: Quoting) -> Option<Vec<String>> {
    split(&files::read_regular_text(path, LARGEST_BYTES).ok()??, quoting)
}

pub fn split(text: &str, quoting: Quoting) -> Option<Vec<String>> {
    match quoting {
        // nvcc's own rules for these are not a shell's.
        Quoting::Nvcc if text.contains(['\\', '\'', '#']) => None,
        Quoting::Gnu | Quoting::Nvcc => shlex::split(&text.replace('\r', " ")),
        #[cfg(windows)]
        Quoting::Msvc => {
            let mut is_quoted = false;
            let words = text.split(|letter: char| {
                is_quoted ^= letter == '"';
                letter.is_whitespace() && !is_quoted
            });
            Some(words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect())
        }
    }
}
