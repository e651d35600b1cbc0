//! `run` over processes that are named as compilers and hold real memory.

mod budget;
mod bystanders;
mod diagnosis;
mod explaining;
mod lifetime;
mod liveness;
mod namespace;
mod own_files;
mod privacy;
mod progress;
mod signals;
pub mod support;
