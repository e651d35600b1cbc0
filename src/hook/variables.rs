//! The variables that the hook reads. `library/hook.h` has the same names.
//!
//! The three sockets have a variable each because they may belong to different `run`s, one inside the other.

use super::file::FILE_PREFIX;
use crate::{host::caller, text::join};
use std::{ffi::OsString, path::Path};

/// The path of the buildprep that is the wrapper.
pub const WRAPPER: &str = "BUILDPREP_HOOK_WRAPPER";
/// The coordinator that trims or caches compiles. Without it, the hook leaves nvcc alone.
pub const COMPILES: &str = "BUILDPREP_HOOK_COMPILES";
/// The coordinator that builders ask for their job count.
pub const BUILDERS: &str = "BUILDPREP_HOOK_BUILDERS";
/// Where a stage waits until the governor has seen it.
pub const STAGES: &str = "BUILDPREP_HOOK_STAGES";
/// The path of the hook that watches a compile. It is set only with a cache, and has the hook catch gcc and clang too.
pub const WATCHER: &str = "BUILDPREP_HOOK_WATCHER";
/// The file that the watching hook adds its notes to.
pub const TRACE: &str = "BUILDPREP_HOOK_TRACE";
/// Set below the wrapper, so that no compile is wrapped twice.
pub const WRAPPED: &str = "BUILDPREP_HOOK_WRAPPED";
/// The pid of a builder or a script that the wrapper has just seen. What that starts is still caught.
pub const SEEN: &str = "BUILDPREP_HOOK_SEEN";
/// Set below a script named nvcc whose command line was trimmed, where the real nvcc has nothing left to trim.
pub const TRIMMED: &str = "BUILDPREP_HOOK_TRIMMED";
/// The folder of the run's claim on containers. With it, the hook catches docker and podman.
pub const CLAIM: &str = "BUILDPREP_HOOK_CLAIM";
/// Set in a container whose layer has no list in its key, so that nothing may be trimmed.
pub const WHOLE: &str = "BUILDPREP_HOOK_WHOLE";
/// Set in a step of an image's build, whose own files end up in a layer.
pub const STEP: &str = "BUILDPREP_HOOK_STEP";
/// Set below a container's outermost builder. It names the file in which that one's guard learns of the compiles.
pub const GUARD: &str = "BUILDPREP_HOOK_GUARD";
/// In a container, `LD_PRELOAD` has this name while the wrapper loads.
const HIDDEN_PRELOAD: &str = "BUILDPREP_HOOK_LD_PRELOAD";
/// Where a container sees the claim, and a small folder in memory that it may write.
pub const MOUNT: &str = "/dev/.buildprep";
pub const SCRATCH: &str = "/dev/.buildprep-scratch";
/// Starts a variable that has the hook put a raised count back, in each program that a builder starts.
pub const SAFE_PREFIX: &str = "BUILDPREP_HOOK_SAFE_";

/// The caller's own preloads and then the hook, which replaces that of an outer `run`.
pub fn preload_with(hook: &Path) -> String {
    join(other_preloads().into_iter().chain([hook.to_string_lossy().into()]), ":")
}

pub fn other_preloads() -> Vec<String> {
    let all = caller::var("LD_PRELOAD").unwrap_or_default();
    all.split([' ', ':'])
        .filter(|entry| !entry.is_empty() && !entry.contains(FILE_PREFIX))
        .map(Into::into)
        .collect()
}

pub fn restore_preload() {
    if let Some(list) = std::env::var_os(HIDDEN_PRELOAD) {
        caller::set("LD_PRELOAD", &list);
        caller::unset(HIDDEN_PRELOAD);
    }
}

/// Whether the wrapper is that of a `run` outside this container.
pub fn is_in_a_claimed_container() -> bool {
    std::env::var_os(WRAPPER).is_some_and(|wrapper| Path::new(&wrapper).starts_with(MOUNT))
}

pub fn undoing_a_raise(name: &str, raised: u32, safe: u32) -> (String, String) {
    (format!("{SAFE_PREFIX}{name}"), format!("{raised}:{name}={safe}"))
}

/// How far the hook has got with an nvcc.
#[derive(Debug, PartialEq)]
pub enum Reach {
    Wrapped,
    /// It is about to become the wrapper, so its command line is not yet the one that counts.
    Catching,
    None,
}

pub fn reach_in(environment: &[OsString]) -> Reach {
    let value = |name: &str| {
        environment.iter().find_map(|variable| variable.to_str()?.strip_prefix(name)?.strip_prefix('='))
    };
    if value(WRAPPED).is_some() {
        Reach::Wrapped
    } else if value(COMPILES).is_some() && value("LD_PRELOAD").is_some_and(|list| list.contains(FILE_PREFIX))
    {
        Reach::Catching
    } else {
        Reach::None
    }
}
