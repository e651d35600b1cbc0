//! Decides which of a compile's folders must be the very same in a build that takes its object.

use super::{
    debug_paths::{self, Part},
    observation::{Observed, asks_for_a_file_name},
};
use crate::cache::{Input, Place};
use crate::compiler::caching::compile::Compile;
use memchr::memmem;

/// With these, a source's path decides what code is made, or what it is called.
const GO_BY_PATHS: &[&str] =
    &["-fsanitize", "-fxray", "-exclude-file-list", "-funique-internal-linkage-names", "-fexec-charset"];

pub fn folders_to_pin(
    compile: &Compile,
    observed: &Observed,
    object: &[u8],
    folders: &[String],
) -> Vec<usize> {
    // A program may open files by `__FILE__`, as tests do. In a kernel or a Python extension it is only for
    // messages: their headers use it everywhere, and they run where their sources are gone.
    let needs_its_own_paths = !compile.is_cuda && !observed.is_for_python;
    let is_opaque = compile.hides_debug_paths
        || compile.texts().any(|text| GO_BY_PATHS.iter().any(|flag| text.contains(flag)))
        || (needs_its_own_paths
            && compile.texts().any(|flag| flag.starts_with("-flto") || flag == "-emit-llvm"));
    // The compiler may turn such a path into numbers, where no search of the object finds it.
    let uses_its_paths = needs_its_own_paths
        && (observed.asks_for_a_file_name
            || compile.texts().any(|flag| asks_for_a_file_name(flag.as_bytes())));
    let parts = debug_paths::parts_that_stay(object);
    let is_pinned = |at: &usize| {
        let is_read_from =
            |input: &Input| matches!(input, Input::File(Place(Some(folder), _), _) if folder == at);
        let names_it = |part: &Part| {
            part.bytes.is_none_or(|bytes| memmem::find(bytes, folders[*at].as_bytes()).is_some())
        };
        is_opaque
            || observed.fixed_folders.contains(at)
            || (uses_its_paths && observed.inputs.iter().any(is_read_from))
            || parts.iter().filter(|part| part.is_for_debuggers || needs_its_own_paths).any(names_it)
    };
    (0..folders.len()).filter(is_pinned).collect()
}
