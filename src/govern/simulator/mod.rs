//! Runs the engine against recorded compiles, on machines of any size.
//!
//! `benches/run simulator` prints the table in docs/benchmarks.md.

mod liveness;
mod machine;
mod run;
mod speed;
mod workload;
