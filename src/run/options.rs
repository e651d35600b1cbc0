//! The flags of `run`.

use super::{
    caching::{self, Caching, DEFAULT_CACHE_BYTES},
    deadline,
    shard_choice::ShardChoice,
};
use crate::{
    failure::usage,
    flags::Switch,
    node::{EnvSettings, Settings},
    report::Progress,
    sizing::ArchPolicy,
    units::{Age, Size},
};
use anyhow::Result;
use clap::Args;
use std::{ffi::OsString, path::PathBuf};

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub env: EnvSettings,
    /// Use the safe fixed job count, and pause nothing
    #[arg(long)]
    pub no_govern: bool,
    /// Lower the build's CPU and I/O priority
    #[arg(long, switch())]
    pub nice: Option<bool>,
    /// Show how far the build is, and when it will end
    #[arg(long, value_name = "STYLE", default_value = "auto")]
    pub progress: Progress,
    /// Keep what is learned about each file in FILE [default: ~/.cache/buildprep/profile.json]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Keep each compile's object in this folder, or at this s3://, gha:// or https:// URL. Repeat it to name both
    #[arg(long, value_name = "PLACE")]
    pub cache: Vec<PathBuf>,
    /// Take from the URL, and write nothing to it
    #[arg(long)]
    pub cache_read_only: bool,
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

impl RunOptions {
    pub(super) fn caching(&self, settings: &Settings) -> Result<Option<Caching>> {
        let (inherited, inherits_read_only) = caching::named_by_variable();
        let is_read_only = self.cache_read_only || (self.cache.is_empty() && inherits_read_only);
        let lists = [self.cache.clone(), inherited, Vec::from_iter(settings.run.cache.clone())];
        let Some(places) = lists.into_iter().find(|places| !places.is_empty()) else {
            let given = [
                ("--deadline", self.deadline.is_some()),
                ("--shard", self.shard.is_some()),
                ("--cache-size", self.cache_size.is_some()),
                ("--cache-read-only", self.cache_read_only),
            ];
            return match given.iter().find(|(_, is_given)| *is_given) {
                Some((option, _)) => {
                    usage!("{option} needs a cache to keep the compiles in; add --cache DIR")
                }
                None => Ok(None),
            };
        };
        let start = self.deadline_from.unwrap_or(deadline::Start::Now);
        let (folder, remote) = caching::sort_places(&places)?;
        if self.cache_read_only && remote.is_none() {
            usage!("--cache-read-only needs a cache at a URL");
        }
        if is_read_only && self.shard.is_some() {
            usage!("--cache-read-only cannot go with --shard, which makes nothing but entries");
        }
        let Some(folder) = folder.or_else(|| Some(caching::lasting_folder()?.join("compiles"))) else {
            usage!("a cache at a URL needs a folder on this machine too; add --cache DIR");
        };
        Ok(Some(Caching {
            folder: std::path::absolute(folder)?,
            remote,
            is_read_only,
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
            ("--cache", !self.cache.is_empty()),
            ("--shard", self.shard.is_some()),
            ("--deadline", self.deadline.is_some()),
            ("--arch-policy force", self.env.arch_policy == Some(ArchPolicy::Force)),
        ];
        options.into_iter().filter(|(_, is_given)| *is_given).map(|(option, _)| option).collect()
    }
}
