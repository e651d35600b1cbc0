//! The wrapper: this same program, started in the place of nvcc or of a builder such as ninja.
//!
//! On Linux the hook starts it, in `hooked`. Windows has no preloading, and a way in of its own. Either way the
//! wrapper opens a `connection` to the coordinator, which gives it its `config` and takes its `events`.

mod admission;
#[cfg(target_os = "linux")]
mod builders;
mod caching;
mod call;
mod cmake_folders;
mod command_line;
mod config;
mod connection;
mod count_flag;
pub mod events;
#[cfg(target_os = "linux")]
mod hooked;
mod installers;
mod ninja_pool;
mod options;
pub mod protocol;
mod source_name;
mod targets;
mod trim;
#[cfg(target_os = "linux")]
mod unattended;
#[cfg(windows)]
pub mod windows;
mod wrapper;

pub use command_line::CommandLine;
pub use config::{JobCount, WrapperConfig};
#[cfg(target_os = "linux")]
pub use hooked::{COMMAND_WORD, intercept};
pub use targets::Target;
pub use trim::{Mode, Trim};
#[cfg(windows)]
pub use windows::intercept;
#[cfg(target_os = "linux")]
pub use {
    connection::Connection,
    wrapper::{exit_like, hand_over},
};
