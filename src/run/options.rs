//! The flags of `run`.

use super::{deadline, shard_choice::ShardChoice};
use crate::{
    cache::Shard,
    failure::usage,
    host::caller,
    node::{EnvSettings, Settings},
    report::Progress,
    sizing::ArchPolicy,
    units::{Age, GIB, Size},
};
use anyhow::Result;
use clap::Args;
use std::{ffi::OsString, path::PathBuf, time::SystemTime};

pub const DEFAULT_CACHE_BYTES: u64 = 10 * GIB;

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub env: EnvSettings,
    /// Use the safe fixed job count, and pause nothing
    #[arg(long)]
    pub no_govern: bool,
    /// Lower the build's CPU and I/O priority
    #[arg(long)]
    pub nice: bool,
    /// Show how far the build is, and when it will end
    #[arg(long, value_name = "STYLE", default_value = "auto")]
    pub progress: Progress,
    /// Keep what is learned about each file in FILE [default: ~/.cache/buildprep/profile.json]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Keep each compile's object in DIR, and never compile it again
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// Past this size, delete the objects that were used longest ago [default: 10G]
    #[arg(long, value_name = "SIZE")]
    pub cache_size: Option<Size>,
    /// End within this time, as in 5h30m, with all finished work in the cache. Exits 75 if work is left
    #[arg(long, value_name = "TIME")]
    pub deadline: Option<Age>,
    /// What the deadline counts from: now, job (the CI job's start), or a time [default: now]
    #[arg(long, value_name = "START", requires = "deadline")]
    pub deadline_from: Option<deadline::Start>,
    /// Compile only this share into the cache, as in 2/4 for the second of four. With auto, the CI system, Slurm or Kubernetes says which
    #[arg(long, value_name = "K/N")]
    pub shard: Option<ShardChoice>,
    /// Print the variables, the checks and the plan, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Run the whole command up to N more times if it runs out of memory
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retry_on_oom: u8,
    /// Write a report: a page for FILE.html, Markdown for FILE.md, else JSON. May be repeated
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// Add a label to the report. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// Add the size of this Docker image, after the build, to the report
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// The build, after --. It may begin with NAME=VALUE words, as in a shell
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("write it like framework=vllm")?;
    Ok((key.trim().into(), value.into()))
}

/// The compile cache, and the options that need one.
#[derive(Clone)]
pub struct Caching {
    pub folder: PathBuf,
    pub size_bytes: u64,
    pub shard: Option<Shard>,
    pub ends_at: Option<SystemTime>,
}

pub fn cache_folder(named: &std::path::Path) -> Result<PathBuf> {
    if named.to_string_lossy().contains("://") {
        usage!("the cache is a folder, not a URL; name a folder, and let the CI system save and restore it");
    }
    // A config file and a CI input have no shell to expand the tilde.
    let in_home = named.strip_prefix("~").ok().and_then(|rest| Some(caller::home()?.join(rest)));
    Ok(std::path::absolute(in_home.as_deref().unwrap_or(named))?)
}

impl RunOptions {
    pub(super) fn caching(&self, settings: &Settings) -> Result<Option<Caching>> {
        let Some(folder) = self.cache.as_ref().or(settings.run.cache.as_ref()) else {
            let given = [
                ("--deadline", self.deadline.is_some()),
                ("--shard", self.shard.is_some()),
                ("--cache-size", self.cache_size.is_some()),
            ];
            return match given.iter().find(|(_, is_given)| *is_given) {
                Some((option, _)) => {
                    usage!("{option} needs a cache to keep the compiles in; add --cache DIR")
                }
                None => Ok(None),
            };
        };
        let start = self.deadline_from.unwrap_or(deadline::Start::Now);
        Ok(Some(Caching {
            folder: cache_folder(folder)?,
            size_bytes: self
                .cache_size
                .or(settings.run.cache_size)
                .map_or(DEFAULT_CACHE_BYTES, |size| size.0),
            shard: self.shard.map(ShardChoice::resolve).transpose()?,
            ends_at: self.deadline.map(|limit| deadline::end(start, limit.0)).transpose()?,
        }))
    }

    /// The options that were given, of those that do nothing unless the wrapper reaches nvcc.
    pub(super) fn for_the_wrapper(&self) -> Vec<&'static str> {
        let options = [
            ("--cache", self.cache.is_some()),
            ("--shard", self.shard.is_some()),
            ("--deadline", self.deadline.is_some()),
            ("--arch-policy force", self.env.arch_policy == Some(ArchPolicy::Force)),
        ];
        options.into_iter().filter(|(_, is_given)| *is_given).map(|(option, _)| option).collect()
    }
}
