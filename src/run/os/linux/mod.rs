//! Runs the build as its subreaper, standing between it and the terminal as little as possible.

mod build;
mod containers;

mod powers;
mod refusals;
mod signals;
mod way_in;

pub use crate::{docker::image_size, govern::os::linux::Tree as Layer};
pub use build::Build;
pub use powers::Powers;
pub use signals::exit_like;
pub use way_in::WayIn;
