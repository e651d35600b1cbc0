//! Runs the engine against recorded compiles, on machines of any size.
//!
//! `what_if` does that with a build's own trace. The rest tests the governor, and
//! `benches/run simulator` prints the table in docs/benchmarks.md.

mod machine;
#[cfg(test)]
mod replay;
mod script;
pub mod what_if;

// These tests give the same results on every system, and take minutes under Wine, so only Linux runs them.
#[cfg(all(test, target_os = "linux"))]
mod liveness;
#[cfg(all(test, target_os = "linux"))]
mod projects;
#[cfg(all(test, target_os = "linux"))]
pub mod run;
#[cfg(all(test, target_os = "linux"))]
mod speed;
#[cfg(all(test, target_os = "linux"))]
pub mod workload;
