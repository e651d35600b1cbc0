//! Runs the build in a job object, which lists its processes and ends them all if buildprep dies.

mod build;
mod powers;
mod way_in;

pub use crate::govern::os::windows::JobWatch as Layer;
pub use build::{Build, exit_like};
pub use powers::Powers;

pub fn image_size(_: &str) -> anyhow::Result<u64> {
    anyhow::bail!("--image works only on Linux")
}
pub use way_in::WayIn;
