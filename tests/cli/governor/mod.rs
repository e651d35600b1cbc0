//! `run` over processes that are named as compilers and hold real memory.

mod budget;
mod liveness;
mod signals;
mod support;
