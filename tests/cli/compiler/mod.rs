//! Compiles that go through the wrapper, with the stand-in for nvcc. The shell suites have the real one.

mod cache;
mod hook;
mod host_cache;
mod job_counts;
mod partial;
mod support;
mod trimming;
