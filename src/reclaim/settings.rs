//! The flags of `free`, and the config's `[free]`.

use super::expiry::CacheRule;
use crate::{
    failure::usage,
    flags::{Switch, words, words_or_paths},
    host::caller,
    units::Size,
};
use anyhow::Result;
use clap::Args;
use merge::Merge;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Debug, Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct FreeSettings {
    /// Remove these groups instead of the default ones; `default` and `none` are groups too
    #[arg(long, value_name = "GROUP,..")]
    pub remove: Option<Vec<String>>,
    /// Keep these whatever else is said: groups, paths, or package:PATTERN
    #[arg(long, value_name = "GROUP|PATH,..", value_delimiter = ',')]
    #[merge(strategy = merge::vec::append)]
    pub keep: Vec<String>,
    /// Remove this path; its last part may be a pattern. May be repeated
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Option<Vec<PathBuf>>,
    /// Remove the installed dpkg packages that match
    #[arg(long = "package", value_name = "PATTERN,..")]
    pub packages: Option<Vec<String>>,
    /// Stop once SIZE is free on the root disk; fail if it cannot be
    #[arg(long, value_name = "SIZE")]
    pub free: Option<Size>,
    /// Move trees aside and return; a detached worker deletes them
    #[arg(long, switch())]
    pub background: Option<bool>,
    /// Empty the job's workspace: DIR, or $GITHUB_WORKSPACE
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    pub workspace: Option<Option<PathBuf>>,
    /// Work on the system mounted at DIR; every path is taken to be inside it
    #[arg(long, value_name = "DIR")]
    #[serde(skip)]
    pub root: Option<PathBuf>,
    #[arg(skip)]
    #[merge(strategy = merge::vec::append)]
    pub caches: Vec<CacheRule>,
}

impl FreeSettings {
    pub(super) fn path_patterns(&self) -> &[PathBuf] {
        self.paths.as_deref().unwrap_or_default()
    }

    pub(super) fn package_patterns(&self) -> Vec<String> {
        words(self.packages.as_deref().unwrap_or_default())
    }

    /// Group names, paths, and `package:PATTERN`.
    pub(super) fn kept(&self) -> Vec<String> {
        words_or_paths(&self.keep)
    }

    /// The bytes that must be free on the system's root disk.
    pub fn goal(&self) -> Option<u64> {
        self.free.map(|size| size.0)
    }

    pub(super) fn workspace_folder(&self) -> Result<Option<PathBuf>> {
        match self.workspace.clone().map(|named| named.or_else(|| caller::path("GITHUB_WORKSPACE"))) {
            Some(None) => {
                usage!("GITHUB_WORKSPACE is not set; name the folder, as in --workspace=/builds/job")
            }
            workspace => Ok(workspace.flatten()),
        }
    }
}
