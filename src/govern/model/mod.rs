//! The terms that the rest of the governor shares.

pub mod compile;
pub mod curve;
pub mod disk;
pub mod snapshot;
pub mod stage;
