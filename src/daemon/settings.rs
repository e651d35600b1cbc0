//! The `[govern]` table, and the flags of `govern start` and `govern serve`.

use crate::{flags::Switch, units::Size};
use clap::Args;
use merge::Merge;
use serde::Deserialize;

#[derive(Args, Deserialize, Merge, Clone, Default)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct GovernSettings {
    /// Whether `maximize` starts it.
    #[arg(skip)]
    pub start: Option<bool>,
    /// It was asked for by itself, and so outlasts the CI job that starts it.
    #[arg(skip)]
    #[serde(skip)]
    pub outlasts_job: Option<bool>,
    /// Govern only what is in or below these cgroups, as in 'system.slice/docker-*'
    #[arg(long, value_name = "CGROUP,..")]
    pub only: Option<Vec<String>>,
    /// Leave alone what is in or below these cgroups, whatever else is said
    #[arg(long, value_name = "CGROUP,..")]
    #[merge(strategy = merge::vec::append)]
    pub except: Vec<String>,
    /// Start a compile again when memory is short and there is no swap
    /// [default: only on a disposable runner]
    #[arg(long, switch())]
    pub redo: Option<bool>,
    /// Add swap when one compile cannot fit in memory alone [default: only on a disposable runner]
    #[arg(long, switch())]
    pub add_swap: Option<bool>,
    /// Wrap runc, so that `run` trims, caches and stops the containers of its build [default: only on a disposable runner]
    #[arg(long = "containers", switch())]
    #[serde(rename = "containers")]
    pub wraps_runc: Option<bool>,
    /// The peak to expect of a compile until some have been seen [default: 6.5G]
    #[arg(long, value_name = "SIZE")]
    pub job_memory: Option<Size>,
}
