//! `run` over processes that are named as compilers and hold real memory.

mod budget;
mod diagnosis;
mod liveness;
mod progress;
mod signals;
mod support;
