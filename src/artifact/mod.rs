//! The GPU code in objects, libraries and wheels, and which GPUs it runs on. It needs no toolkit and no GPU.
//!
//! `package` opens wheels and folders, `binary` finds the sections of one file, and `fatbin` reads
//! NVIDIA's own container in them. `summary` counts what they found for each GPU.

mod binary;
mod cubin;
mod fatbin;
mod package;
mod summary;
#[cfg(test)]
mod tests;

pub use binary::{Binary, Kind};
pub use fatbin::Module;
pub use package::Artifact;
pub use summary::Summary;
