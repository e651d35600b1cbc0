//! The OS layer for Windows: the members of a job object.

mod budget;
mod command_line;
mod job;
mod stage;

pub use job::JobWatch;
