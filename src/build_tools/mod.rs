//! What the files and command lines of shells and build tools say.

pub mod ninja;
