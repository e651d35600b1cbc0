//! What goes into a compile's key. Folders stay out, so that builds in different ones share objects.

use super::{cacheable::Compile, headers::Headers, msvc, toolchain};
use crate::{
    cache::{Ingredients, Key},
    compiler::{
        call::Call,
        options::{DEPENDENCY_ROLES, Role},
    },
};
use anyhow::Result;
use std::path::Path;

/// Variables that steer nvcc or its tools, beyond those that hold flags or say where headers are.
const VARIABLES: &[&str] = &[
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OPENCC_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "SOURCE_DATE_EPOCH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "NIX_CFLAGS_COMPILE",
];

/// The digest of all that is known without preprocessing: the tools, the flags and the source.
pub fn base_digest(call: &Call, compile: &Compile, name: &str) -> Result<blake3::Hash> {
    let mut key = Ingredients::default();
    toolchain::add(call, &mut key)?;
    add_flags_and_source(compile, name, &mut key)?;
    Ok(key.digest())
}

pub fn add_flags_and_source(compile: &Compile, name: &str, key: &mut Ingredients) -> Result<()> {
    let covered_elsewhere =
        [Role::Output, Role::Threads, Role::NoEffectOnObject, Role::IncludeFolder, Role::HostCompiler];
    for argument in compile.line.without(&[DEPENDENCY_ROLES, &covered_elsewhere].concat()).0 {
        if !argument.name.is_empty() {
            key.add(&argument.name);
            key.add(if argument.is(Role::PreInclude) {
                argument.value.rsplit('/').next().unwrap_or("")
            } else {
                &argument.value
            });
        }
    }
    for name in VARIABLES {
        key.add(std::env::var_os(name).unwrap_or_default().as_encoded_bytes());
    }
    // The names of a file's private kernels are made from its path, and must differ between two objects of one link.
    key.add(name);
    let here = std::env::current_dir()?;
    if compile.line.all(Role::Relocatable).next_back().is_some_and(|argument| argument.value != "false") {
        key.add(compile.output.strip_prefix(&here).unwrap_or(&compile.output).as_os_str().as_encoded_bytes());
    }
    if compile.records_paths {
        key.add(here.as_os_str().as_encoded_bytes());
    }
    key.add(Ingredients::of_file(&compile.source)?.as_bytes());
    Ok(())
}

pub fn full(base_digest: blake3::Hash, compile: &Compile, headers: &Headers) -> Key {
    let mut key = Ingredients::default();
    key.add(base_digest.as_bytes());
    for header in &headers.0 {
        let name = if compile.records_paths {
            header.path.as_os_str()
        } else {
            header.path.file_name().unwrap_or_default()
        };
        key.add(name.as_encoded_bytes());
        key.add(header.content.as_bytes());
        key.add(&header.answers);
    }
    // Two listed files can share a name, and then the order of the folders decides which one an #include means. A
    // folder that supplies no header, as Python's does not for most kernels, stays out of the key.
    for option in compile.line.all(Role::IncludeFolder) {
        for folder in option.value.split(',').map(Path::new) {
            let holds = |path: &Path| {
                if cfg!(windows) { msvc::lies_in(path, folder) } else { path.starts_with(folder) }
            };
            let mut inside = headers.0.iter().skip(1).enumerate().filter(|(_, header)| holds(&header.path));
            if let Some((first, _)) = inside.next() {
                key.add(format!("{} {first} {}", option.name, inside.count()));
            }
        }
    }
    Key { base_digest, full_digest: key.digest() }
}
