//! The options of `maximize` that apply to the containers which a job's later steps start.

use crate::{
    failure::{refuse, usage},
    node::EnvSettings,
    run::{ShardChoice, caching, deadline},
    units::Age,
};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

/// These mean the same to `run`, which gets them as they were typed.
#[cfg(target_os = "linux")]
const FOR_RUN: &[&str] = &[
    "config",
    "arch",
    "arch_policy",
    "project",
    "cuda",
    "torch",
    "cache",
    "cache_read_only",
    "deadline",
    "deadline_from",
    "shard",
];

#[derive(Args)]
#[command(next_help_heading = "Containers of later steps")]
pub struct LaterSteps {
    /// Cache their compiles in this folder, or at this URL. Repeat it to name both
    #[arg(long, value_name = "PLACE")]
    cache: Vec<PathBuf>,
    /// Write nothing to the URL
    #[arg(long, requires = "cache")]
    cache_read_only: bool,
    /// Stop them within this time, as in 5h30m, with all finished work in the cache
    #[arg(long, value_name = "TIME", requires = "cache")]
    deadline: Option<Age>,
    /// What the deadline counts from: now, job, or a time [default: now]
    #[arg(long, value_name = "START", requires = "deadline")]
    deadline_from: Option<deadline::Start>,
    /// Compile only this share into the cache, as in 2/4
    #[arg(long, value_name = "K/N", requires = "cache")]
    shard: Option<ShardChoice>,
}

impl LaterSteps {
    pub fn check(&self) -> Result<()> {
        let (_, remote) = caching::sort_places(&self.cache)?;
        if self.cache_read_only && remote.is_none() {
            usage!("--cache-read-only needs a cache at a URL");
        }
        if cfg!(windows) && (self.deadline.is_some() || self.shard.is_some()) {
            refuse!("containers are reached only on Linux; give --deadline and --shard to `buildprep run`");
        }
        self.shard.map(ShardChoice::resolve).transpose().map(drop)
    }

    /// What tells a later `run` of the cache. A URL's password stays out, since later steps' logs show their variables.
    pub fn variables(&self) -> Result<Vec<(String, String)>> {
        let (folder, remote) = caching::sort_places(&self.cache)?;
        let places = remote
            .map(|location| location.to_string())
            .into_iter()
            .chain(folder.map(|path| path.display().to_string()));
        let words: Vec<String> =
            places.chain(self.cache_read_only.then(|| caching::READ_ONLY_WORD.into())).collect();
        let value = shlex::try_join(words.iter().map(String::as_str))?;
        Ok(Vec::from_iter((!words.is_empty()).then(|| (caching::CACHE_VARIABLE.into(), value))))
    }

    /// Returns the folder that later steps need first on their `PATH`, if there is anything to do for their containers.
    #[cfg(target_os = "linux")]
    pub fn claim_containers(
        &self,
        env: &EnvSettings,
        typed: &super::typed::Typed,
    ) -> Result<Option<PathBuf>> {
        if env.arch.is_none() && self.cache.is_empty() {
            return Ok(None);
        }
        let has_docker = crate::host::caller::which("docker").is_some();
        match crate::containers::obstacle("docker", &[])
            .or((!has_docker).then(|| "there is no docker on PATH".into()))
        {
            None => crate::containers::job::start(&typed.words_of(FOR_RUN)).map(Some),
            Some(why) if self.deadline.is_some() || self.shard.is_some() => {
                refuse!("--deadline and --shard cannot take effect, since {why}")
            }
            Some(why) => {
                if has_docker {
                    tracing::info!(
                        "what later steps compile in containers is neither trimmed nor cached, since {why}"
                    );
                }
                Ok(None)
            }
        }
    }

    #[cfg(windows)]
    pub fn claim_containers(&self, _: &EnvSettings, _: &super::typed::Typed) -> Result<Option<PathBuf>> {
        Ok(None)
    }
}
