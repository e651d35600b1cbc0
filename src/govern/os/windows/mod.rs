//! The OS layer for Windows: the members of a job object.

mod budget;
mod command_line;
mod job;
mod stage;

pub use command_line::is_named;
pub use job::JobWatch;
