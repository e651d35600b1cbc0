//! Moves folders to another filesystem and mounts them where they were, stopping Docker meanwhile if
//! they are its own. This is all of `docker move`, and `pool` uses it to fill the pool.

pub mod checks;
pub mod daemon;
mod docker_move;
mod effects;
mod mount_units;
mod movable;
mod plan;
mod relocation;
pub mod targets;

pub use docker_move::DockerMove;
pub use plan::{Phase, Record, Step};
pub use relocation::{Relocation, changes};
