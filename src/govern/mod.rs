//! The governor: it keeps compilers inside the memory and the CPUs that there are.
//!
//! A *stage* is one process of a compile, such as cicc or a linker. The `engine` looks at them
//! through an `os` layer, asks the pure `policy` which may run, and learns from them in `history`.

mod engine;
pub mod events;
#[cfg_attr(windows, allow(dead_code))]
mod forecast;
mod history;
#[cfg_attr(windows, allow(dead_code))]
pub mod os;
mod policy;
pub mod profile;
#[cfg(test)]
mod simulator;
#[cfg_attr(windows, allow(dead_code))]
mod stages;

pub use engine::{Engine, USUAL_INTERVALS};
pub use history::History;
pub use policy::Order;

pub fn knob(name: &str, default: f64) -> f64 {
    thread_local!(static KNOBS: Vec<(String, f64)> = std::env::vars().filter_map(|(n, v)| Some((n.strip_prefix("K_")?.to_owned(), v.parse().ok()?))).collect());
    KNOBS.with(|knobs| knobs.iter().find(|(n, _)| n == name).map_or(default, |(_, v)| *v))
}
