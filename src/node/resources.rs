//! Turns settings into resources to converge.
// Several resources exist only on Linux.
#![cfg_attr(windows, allow(unused_variables))]

use super::settings::Settings;
#[cfg(target_os = "linux")]
use crate::{
    containers::RuncWrapper,
    daemon::{self, Goal, Governor},
    docker::{DockerMove, Prune, Trim},
    node::governor,
    pool::{self, Pool},
};
use crate::{
    converge::{Change, Convergence, Ledger, permissions::Permissions},
    daemon::State,
    failure::{refuse, usage},
    flags::IsOn,
    host,
    reclaim::{Free, Scope, System, catalogue::Catalogue},
    swap::{self, SwapSettings},
};
use anyhow::Result;

const GOVERNOR: &str = "the node's governor exists only on Linux; leave it out on Windows";
const STORAGE: &str = "pools and the docker commands exist only on Linux; leave them out on Windows";

fn require_linux(refusal: &str) -> Result<()> {
    if cfg!(windows) {
        refuse!("{refusal}");
    }
    Ok(())
}

/// A machine, and what is wanted of it.
pub struct Node {
    pub settings: Settings,
    pub permissions: Permissions,
    pub system: System,
}

impl Node {
    pub fn new(settings: Settings) -> Result<Self> {
        let system = System::at(settings.free.root.as_deref())?;
        Ok(Self {
            permissions: Permissions::decide(settings.disposable, system.is_foreign),
            settings,
            system,
        })
    }

    /// All that the settings ask for, in order. Swap comes before the pool, which takes all the
    /// space that is left. Docker's data may go inside the pool, so it moves last.
    pub fn add_everything(&self, resources: &mut Convergence) -> Result<()> {
        let mut scope = self.free_scope();
        if self.pool_takes_all_space()? {
            scope.settings.background = Some(false);
        }
        resources.add(Free::new(scope)?);
        if self.prunes() {
            self.add_prune(resources)?;
        }
        self.add_trims(resources)?;
        if self.wants_swap() {
            let settings = SwapSettings { is_for_a_build: true, ..self.swap_settings() };
            swap::add_to(resources, settings, self.permissions)?;
        }
        if self.settings.pool.path.is_some() {
            self.add_pool(resources)?;
        }
        if self.settings.docker.move_to.is_some() {
            self.add_docker_move(resources)?;
        }
        #[cfg(windows)]
        if self.permissions.rename_git_link && !self.system.is_foreign {
            resources.add(super::git_link::GitLink { hidden: true });
        }
        self.add_governor(resources)
    }

    pub fn add_governor(&self, resources: &mut Convergence) -> Result<()> {
        if self.settings.govern.start.is_on() || self.settings.govern.wraps_runc.is_on() {
            require_linux(GOVERNOR)?;
        }
        #[cfg(target_os = "linux")]
        governor::add_start(resources, &self.settings, self.permissions)?;
        Ok(())
    }

    pub fn add_governors_end(&self, resources: &mut Convergence) {
        #[cfg(target_os = "linux")]
        resources.add(Governor::new(Goal::Stopped));
    }

    pub fn serve_as_governor(&self) -> Result<()> {
        require_linux(GOVERNOR)?;
        #[cfg(target_os = "linux")]
        {
            let mut resources = Convergence::default();
            governor::add_runc_wrapper(&mut resources, &self.settings, self.permissions.wrap_runc);
            if host::is_root() {
                resources.apply(&mut Ledger::default(), &|_, _| Ok(false))?;
            }
            daemon::serve(governor::terms(&self.settings, self.permissions)?)?;
        }
        Ok(())
    }

    /// The reverse of `add_everything`, as far as that can be put back.
    pub fn add_undo(&self, resources: &mut Convergence) -> Result<()> {
        self.add_governors_end(resources);
        // Docker's data may be inside the pool, so it is moved back before the pool is removed.
        #[cfg(target_os = "linux")]
        {
            resources.add(RuncWrapper::Removed);
            resources.add(DockerMove::new(None, self.settings.docker.clone(), self.permissions));
            resources.add(Pool::new(None, self.settings.docker.clone(), self.permissions));
        }
        swap::add_undo_to(resources);
        #[cfg(windows)]
        resources.add(super::git_link::GitLink { hidden: false });
        Ok(())
    }

    /// What `add_undo` would put back.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let ledger = self.ledger()?;
        Ok([
            swap::changes(&ledger)?,
            #[cfg(target_os = "linux")]
            [Pool::changes(&ledger)?, DockerMove::changes(&ledger)?].concat(),
            #[cfg(target_os = "linux")]
            if self.system.is_foreign { Vec::new() } else { RuncWrapper::changes() },
            (State::read().filter(|_| !self.system.is_foreign).iter())
                .map(|state| Change::new(State::RESOURCE, &self.system.root, state.to_string()))
                .collect(),
            #[cfg(windows)]
            super::git_link::changes(&ledger)?,
        ]
        .concat())
    }

    /// Loads the ledger. Another system that is mounted under `--root` keeps none, so it gets an empty one.
    pub fn ledger(&self) -> Result<Ledger> {
        if self.system.is_foreign { Ok(Ledger::default()) } else { Ledger::load(&host::state_folder()) }
    }

    /// Whether `add_everything` holds something that `--root` does not confine.
    pub fn reaches_beyond_root(&self) -> bool {
        let Settings { pool, docker, .. } = &self.settings;
        self.wants_swap()
            || self.prunes()
            || self.settings.govern.start == Some(true)
            || self.settings.govern.wraps_runc.is_some()
            || pool.path.is_some()
            || docker.move_to.is_some()
            || !docker.caches.is_empty()
    }

    /// Turns `--before-docker` off for a dry run, which must not start a Docker that is waiting for
    /// buildprep. Pruning stays as it would be in the real run.
    pub fn leave_docker_asleep(&mut self) {
        self.settings.docker.prunes = self.prunes();
        self.settings.docker.before_docker = false;
    }

    /// A pool is sized by what is free when it is made, so deletion cannot be left for later.
    pub fn pool_takes_all_space(&self) -> Result<bool> {
        #[cfg(target_os = "linux")]
        if self.settings.pool.path.is_some() {
            return Ok(pool::disks()?.len() > 1);
        }
        Ok(false)
    }

    fn prunes(&self) -> bool {
        self.settings.docker.prunes && !self.settings.docker.before_docker
    }

    fn wants_swap(&self) -> bool {
        self.settings.swap.size.is_some()
    }

    pub fn free_scope(&self) -> Scope {
        Scope {
            settings: self.settings.free.clone(),
            system: self.system.clone(),
            catalogue: Catalogue::with(&self.settings.groups),
            permissions: self.permissions,
        }
    }

    pub fn add_free(&self, resources: &mut Convergence) -> Result<()> {
        resources.add(Free::new(self.free_scope())?);
        Ok(())
    }

    pub fn add_prune(&self, resources: &mut Convergence) -> Result<()> {
        require_linux(STORAGE)?;
        #[cfg(target_os = "linux")]
        resources.add(Prune::new(self.settings.docker.prune.clone().unwrap_or_default(), self.permissions));
        Ok(())
    }

    pub fn add_trims(&self, resources: &mut Convergence) -> Result<()> {
        for cache in &self.settings.docker.caches {
            require_linux(STORAGE)?;
            #[cfg(target_os = "linux")]
            resources.add(Trim::new(cache)?);
        }
        Ok(())
    }

    pub fn add_swap(&self, resources: &mut Convergence) -> Result<()> {
        if !self.wants_swap() {
            usage!("{SAY_HOW_MUCH_SWAP}");
        }
        swap::add_to(resources, self.swap_settings(), self.permissions)
    }

    fn swap_settings(&self) -> SwapSettings {
        SwapSettings { only_grows: !self.permissions.shrink_swap, ..self.settings.swap.clone() }
    }

    pub fn add_pool(&self, resources: &mut Convergence) -> Result<()> {
        require_linux(STORAGE)?;
        #[cfg(target_os = "linux")]
        resources.add(Pool::new(
            Some(self.settings.pool.clone()),
            self.settings.docker.clone(),
            self.permissions,
        ));
        Ok(())
    }

    pub fn add_docker_move(&self, resources: &mut Convergence) -> Result<()> {
        if self.settings.docker.move_to.is_none() {
            usage!("say where to, as in `buildprep docker move auto`");
        }
        require_linux(STORAGE)?;
        #[cfg(target_os = "linux")]
        resources.add(DockerMove::new(
            self.settings.docker.move_to.clone(),
            self.settings.docker.clone(),
            self.permissions,
        ));
        Ok(())
    }
}

pub const SAY_HOW_MUCH_SWAP: &str = "say how much swap, as in `buildprep swap 32G` or `maximize --swap 32G`";
