//! The binary as a user runs it, needing no privilege and only a C compiler. Whatever deletes is
//! confined by `--root` to a temporary folder.

mod background;
mod check;
#[cfg(target_os = "linux")]
mod compiler;
mod config;
mod env;
mod free;
#[cfg(target_os = "linux")]
mod governor;
#[cfg(target_os = "linux")]
mod gpu;
#[cfg(target_os = "linux")]
mod hostile_trees;
mod layers;
mod newcomers;
#[cfg(target_os = "linux")]
mod options;
mod probe;
#[cfg(target_os = "linux")]
mod pythons;
mod run;
mod sandbox;
#[cfg(target_os = "linux")]
mod snapshots;
mod stand_in;
#[cfg(windows)]
mod windows;
