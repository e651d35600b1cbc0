//! One module for each kind of command.

pub mod change;
pub mod env;
mod last_run;
pub mod manual;
pub mod metrics;
pub mod outcome;
pub mod probe;
mod request;
pub mod require;
pub mod run;
pub mod status;
#[cfg_attr(windows, path = "storage_windows.rs")]
mod storage;
