//! The hook, from `run`'s side: putting its file where a build can load it, and the variables that lead it.
//!
//! The hook itself is C, in `library`. It is embedded in this binary.

mod file;
pub mod trace;
pub mod variables;

pub use file::{
    HOOK_IN_A_CONTAINER, WATCHER_IN_A_CONTAINER, install, install_watcher, is_loaded, private_folder_in,
    write_for_a_container,
};

/// `buildprep __hook PATH ARGUMENT0 ARGUMENT..` is how the hook hands a program to the wrapper.
pub const WRAPPER_WORD: &str = "__hook";
