//! `run` over processes that are named as compilers and hold real memory.

mod budget;
mod diagnosis;
mod liveness;
mod own_files;
mod progress;
mod signals;
mod support;
