//! The steps of `free`, and how each is described to the user.

use super::expiry::Expiry;
#[cfg(target_os = "linux")]
use super::packages::Removal;
use crate::{
    text::{count, join},
    units::Size,
};
use std::{fmt, path::PathBuf};

pub enum Step {
    /// Deletes what an earlier run moved aside.
    Sweep,
    StartWorker,
    Remove {
        what: String,
        entries: Vec<PathBuf>,
        is_group: bool,
        in_background: bool,
        bytes: Option<u64>,
    },
    Expire {
        folder: PathBuf,
        entries: Vec<PathBuf>,
        expiry: Expiry,
    },
    #[cfg(target_os = "linux")]
    Uninstall(Removal),
}

impl Step {
    /// A goal of free space limits the groups. Whatever else was named goes regardless.
    pub fn serves_only_the_goal(&self) -> bool {
        match self {
            Self::Sweep => true,
            Self::StartWorker | Self::Expire { .. } => false,
            Self::Remove { is_group, .. } => *is_group,
            #[cfg(target_os = "linux")]
            Self::Uninstall(removal) => removal.includes_groups,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sweep => write!(f, "finish an earlier background deletion"),
            Self::StartWorker => write!(f, "start the background worker"),
            Self::Remove { what, entries, in_background, bytes, .. } => {
                write!(f, "remove {what}")?;
                match entries.as_slice() {
                    [only] if only.to_string_lossy() == *what => {}
                    few if few.len() <= 4 || bytes.is_some() => {
                        write!(f, " ({})", join(few.iter().map(|path| path.display()), ", "))?
                    }
                    many => write!(f, " ({} and {} more)", many[0].display(), many.len() - 1)?,
                }
                bytes.map_or(Ok(()), |bytes| write!(f, ", {}", Size(bytes)))?;
                f.write_str(if *in_background { ", in the background" } else { "" })
            }
            Self::Expire { folder, expiry, .. } => {
                write!(
                    f,
                    "remove {} from {}, {}",
                    count(expiry.files, "stale file"),
                    folder.display(),
                    Size(expiry.bytes)
                )
            }
            #[cfg(target_os = "linux")]
            Self::Uninstall(removal) => removal.fmt(f),
        }
    }
}
