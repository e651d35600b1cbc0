//! The terms that the rest of the governor shares.

pub mod curve;
pub mod stage;
