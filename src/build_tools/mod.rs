//! What the files and command lines of shells and build tools say.

pub mod clients;
pub mod ninja;
pub mod response_file;
pub mod shell;
