//! The resources that only Linux has: Docker's and the pool.

use super::request::Request;
use crate::{
    converge::{Change, Ledger, Run},
    docker::{Policy, Prune, Trim},
    failure::usage,
    host::users,
    pool::{self, Pool, Reserves},
    relocate::{DockerMove, Options},
};
use anyhow::Result;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

pub fn add_pruning(run: &mut Run, request: &Request) -> Result<()> {
    if let Some(options) = &request.wanted.prune {
        // Where the daemon may be shared, what is fresh may be another job's.
        let by_default = if request.disposable { Duration::ZERO } else { 24 * HOUR };
        let policy = Policy {
            all: options.all == Some(true),
            volumes: options.volumes == Some(true),
            keep: crate::cli::options::words(&options.keep),
            older_than: options.older_than.map_or(by_default, |age| age.0).as_secs() as i64,
        };
        run.add(Prune::new(policy, options.free.map(|size| size.0)));
    }
    for cache in &request.wanted.trim {
        let grace = cache.grace.map_or(HOUR, |age| age.0);
        run.add(Trim::new(&cache.path, grace, cache.max_size.map(|size| size.0))?);
    }
    Ok(())
}

pub fn add_moves(run: &mut Run, request: &Request) -> Result<()> {
    let wanted = &request.wanted;
    let options = Options {
        stop_containers: wanted.stop_containers,
        before_docker: wanted.before_docker && !request.mode.dry_run,
        disposable: request.disposable,
    };
    if let Some(pool) = &wanted.pool {
        let Some(path) = pool.path.clone() else { usage!("say where, as in `buildprep pool /build`") };
        let reserves = Reserves {
            root: pool.reserve.map_or(Reserves::default().root, |size| size.0),
            other: pool.reserve_other.map_or(Reserves::default().other, |size| size.0),
        };
        let images = pool.images.clone().unwrap_or_default();
        let owner = pool.owner.as_deref().map(users::parse_owner).transpose()?;
        run.add(Pool::new(Some(pool::Request { path, reserves, owner, images }), options));
    }
    // Docker's data may be inside the pool, so it goes there last and leaves first.
    if wanted.docker_to.is_some() || wanted.undo {
        run.add(DockerMove::new(wanted.docker_to.clone(), options));
    }
    if wanted.undo {
        run.add(Pool::new(None, options));
    }
    Ok(())
}

/// A pool is sized by what is free when it is made, so deletion cannot be left for later.
pub fn takes_all_space(request: &Request) -> Result<bool> {
    Ok(request.wanted.pool.is_some() && pool::disks()?.len() > 1)
}

pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
    Ok([Pool::changes(ledger)?, DockerMove::changes(ledger)?].concat())
}
