//! `cache status`, `trim` and `clear`: looks after the folder or the remote store of `run --cache`.

use super::support::output;
use crate::{
    cache::{Limits, Store, Usage, remote::Service},
    failure::{refuse, usage},
    node::Settings,
    report::{CacheFigures, clock},
    run::caching,
    text::{count, printable},
    units::{Age, Size},
};
use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use std::{path::PathBuf, time::SystemTime};

#[derive(Subcommand)]
pub enum Cache {
    /// Show its size and age, and why the last build missed
    Status(Place),
    /// Delete the entries that were used longest ago
    Trim {
        #[command(flatten)]
        place: Place,
        /// Keep at most SIZE [default: the config's cache_size or 10G, unless --older-than is given]
        #[arg(long, value_name = "SIZE")]
        max_size: Option<Size>,
        /// Delete what has not been used for AGE, as in 30d
        #[arg(long, value_name = "AGE")]
        older_than: Option<Age>,
        /// Say what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete every entry. What was learned of the files' times and memory stays
    Clear {
        #[command(flatten)]
        place: Place,
        /// Say what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub struct Place {
    /// The cache's folder or URL [default: the config's]
    #[arg(value_name = "PLACE")]
    folder: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(command: &Cache, config: &Settings) -> Result<()> {
    match *command {
        Cache::Status(ref place) => status(&place.open(config)?, place.json),
        Cache::Trim { ref place, max_size, older_than, dry_run } => {
            let usual = older_than
                .is_none()
                .then(|| config.run.cache_size.map_or(caching::DEFAULT_CACHE_BYTES, |size| size.0));
            let limits = Limits {
                bytes: max_size.map(|size| size.0).or(usual),
                unused_for: older_than.map(|age| age.0),
            };
            trim(&place.open(config)?, limits, dry_run, place.json)
        }
        Cache::Clear { ref place, dry_run } => {
            trim(&place.open(config)?, Limits { bytes: Some(0), unused_for: None }, dry_run, place.json)
        }
    }
}

enum Opened {
    Folder(Store),
    Remote(Box<Service>),
}

impl Place {
    fn open(&self, config: &Settings) -> Result<Opened> {
        let Some(named) = self.folder.as_ref().or(config.run.cache.as_ref()) else {
            usage!("name the cache's folder, or set `cache` under [run] in the config");
        };
        match caching::Place::parse(named)? {
            caching::Place::Remote(location) => Ok(Opened::Remote(Service::open(location)?.into())),
            caching::Place::Folder(folder) if Store::at(&folder).exists() => {
                Ok(Opened::Folder(Store::at(&folder)))
            }
            caching::Place::Folder(_) => {
                refuse!("{} is no cache; name the folder that `run --cache` was given", named.display())
            }
        }
    }
}

fn status(cache: &Opened, as_json: bool) -> Result<()> {
    let (usage, last_build, verb): (_, Option<CacheFigures>, _) = match cache {
        Opened::Folder(store) => (store.usage(), store.last_build(), "last used"),
        Opened::Remote(service) => (service.usage()?, None, "written"),
    };
    let Usage { entries, outdated_entries, bytes, least_recent_use, most_recent_use } = usage;
    if as_json {
        let time =
            |time: Option<SystemTime>| time.map(|time| humantime::format_rfc3339_seconds(time).to_string());
        return output::json(&json!({
            "entries": entries,
            "outdated_entries": outdated_entries,
            "size_bytes": bytes,
            "least_recent_use": time(least_recent_use),
            "most_recent_use": time(most_recent_use),
            "last_build": last_build,
        }));
    }
    output::line(&format!("{} in {}", count(entries, "compile"), Size(bytes)))?;
    if outdated_entries > 0 {
        output::line(&format!("{outdated_entries} are from an earlier release, and are never served"))?;
    }
    if let Some((least, most)) = least_recent_use.zip(most_recent_use) {
        let age = |time: SystemTime| clock(time.elapsed().unwrap_or_default().as_secs_f64());
        output::line(&format!("{verb} between {} and {} ago", age(most), age(least)))?;
    }
    for line in last_build.iter().flat_map(|figures| figures.in_words(usize::MAX)) {
        output::line(&format!("last build: {}", printable(line.trim_start_matches("cache: "))))?;
    }
    Ok(())
}

fn trim(cache: &Opened, limits: Limits, dry_run: bool, as_json: bool) -> Result<()> {
    let (deleted, failure) = match cache {
        Opened::Folder(store) => store.trim(limits, dry_run),
        Opened::Remote(service) => (service.trim(limits, dry_run)?, None),
    };
    if as_json {
        output::json(
            &json!({"dry_run": dry_run, "deleted_entries": deleted.entries, "freed_bytes": deleted.bytes}),
        )?;
    } else {
        let verb = if dry_run { "would delete" } else { "deleted" };
        output::line(&format!("{verb} {}, of {}", count(deleted.entries, "compile"), Size(deleted.bytes)))?;
    }
    failure
        .map_or(Ok(()), |error| Err(anyhow::anyhow!("{error}; run this as a user who can write the cache")))
}
