//! What the commands share. Every other file in `cli` is a command.

pub mod arch_words;
pub mod assignments;
#[cfg(target_os = "linux")]
mod elevate;
pub mod examples;
pub mod exit;
pub mod formats;
pub mod github;
pub mod guesses;
pub mod invocation;
pub mod later_steps;
pub mod outcome;
pub mod output;
pub mod report_files;
pub mod sudo;
pub mod typed;
mod unused;
