//! Decides which of a compile's folders must be the very same in a build that takes its object.

use super::{debug_paths, observation::Observed};
use crate::compiler::caching::compile::{Compile, Word};

pub fn folders_to_pin(
    compile: &Compile,
    observed: &Observed,
    object: &[u8],
    folders: &[String],
) -> Vec<usize> {
    let flags: Vec<&str> = compile
        .words
        .iter()
        .filter_map(|word| if let Word::Text(text) = word { Some(text.as_str()) } else { None })
        .collect();
    // A program may open files by `__FILE__`, as tests do. In a kernel or a Python extension it is only for
    // messages: their headers use it everywhere, and they run where their sources are gone.
    let needs_its_own_paths = !compile.is_cuda && !observed.is_for_python;
    let is_opaque = compile.hides_debug_paths
        || (needs_its_own_paths
            && flags.iter().any(|flag| flag.starts_with("-flto") || *flag == "-emit-llvm"));
    let parts = debug_paths::parts_that_stay(object);
    let is_pinned = |at: &usize| {
        is_opaque
            || observed.fixed_folders.contains(at)
            || flags.iter().any(|flag| flag.contains(&folders[*at]))
            || parts.iter().any(|part| {
                (part.is_for_debuggers || needs_its_own_paths)
                    && part.bytes.is_none_or(|bytes| contains(bytes, &folders[*at]))
            })
    };
    (0..folders.len()).filter(is_pinned).collect()
}

/// In data, the byte before a string may be anything.
fn contains(bytes: &[u8], folder: &str) -> bool {
    memchr::memmem::find(bytes, folder.as_bytes()).is_some()
}
