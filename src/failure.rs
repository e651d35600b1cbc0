//! The failures that callers tell apart. Everything else is an `anyhow` chain and exits 1.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command line or the config is wrong.
    #[error("{0}")]
    Usage(String),
    /// The request is understood, and carrying it out here would be unsafe or impossible.
    #[error("{0}")]
    Refused(String),
    /// A refusal that deleting things could cure.
    #[error("{message}")]
    Shortage { message: String, disk: PathBuf, missing: u64 },
}

macro_rules! usage {
    ($($text:tt)*) => { return Err($crate::failure::Failure::Usage(format!($($text)*)).into()) };
}

macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::failure::Failure::Refused(format!($($text)*)).into()) };
}

pub(crate) use {refuse, usage};

/// Whether the error would stand even with more privilege or more free space.
pub fn is_final(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Usage(_) | Failure::Refused(_)))
}

/// Combines errors into one result. A single error is returned unchanged; several are joined, with a line for each.
pub fn all_of(mut errors: Vec<anyhow::Error>) -> anyhow::Result<()> {
    if errors.len() > 1 {
        anyhow::bail!("{}", crate::text::join(errors.iter().map(|error| format!("{error:#}")), "\n"));
    }
    errors.pop().map_or(Ok(()), Err)
}
