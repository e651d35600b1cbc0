//! Turns settings into resources to converge.

use super::{governor, settings::Settings, storage};
use crate::{
    converge::{Change, Convergence, Ledger, permissions::Permissions},
    daemon::State,
    failure::usage,
    host,
    reclaim::{Free, Scope, System, catalogue::Catalogue},
    swap::{self, SwapSettings},
};
use anyhow::Result;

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
            resources.add(crate::node::git_link::GitLink { hidden: true });
        }
        self.add_governor(resources)
    }

    pub fn add_governor(&self, resources: &mut Convergence) -> Result<()> {
        governor::add_start(resources, &self.settings, self.permissions)
    }

    pub fn add_governors_end(&self, resources: &mut Convergence) {
        governor::add_stop(resources);
    }

    pub fn serve_as_governor(&self) -> Result<()> {
        governor::serve(&self.settings, self.permissions)
    }

    /// The reverse of `add_everything`, as far as that can be put back.
    pub fn add_undo(&self, resources: &mut Convergence) -> Result<()> {
        self.add_governors_end(resources);
        storage::add_undo(resources, &self.settings, self.permissions);
        swap::add_undo_to(resources);
        #[cfg(windows)]
        resources.add(crate::node::git_link::GitLink { hidden: false });
        Ok(())
    }

    /// What `add_undo` would put back.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let ledger = self.ledger()?;
        Ok([
            swap::changes(&ledger)?,
            storage::changes(&ledger)?,
            (State::read().filter(|_| !self.system.is_foreign).iter())
                .map(|state| Change::new("governor", &self.system.root, state.to_string()))
                .collect(),
            #[cfg(windows)]
            crate::node::git_link::changes(&ledger)?,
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

    pub fn pool_takes_all_space(&self) -> Result<bool> {
        storage::pool_takes_all_space(&self.settings)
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
        storage::add_prune(resources, &self.settings, self.permissions)
    }

    pub fn add_trims(&self, resources: &mut Convergence) -> Result<()> {
        self.settings.docker.caches.iter().try_for_each(|cache| storage::add_trim(resources, cache))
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
        storage::add_pool(resources, &self.settings, self.permissions)
    }

    pub fn add_docker_move(&self, resources: &mut Convergence) -> Result<()> {
        if self.settings.docker.move_to.is_none() {
            usage!("say where to, as in `buildprep docker move auto`");
        }
        storage::add_docker_move(resources, &self.settings, self.permissions)
    }
}

pub const SAY_HOW_MUCH_SWAP: &str = "say how much swap, as in `buildprep swap 32G` or `maximize --swap 32G`";
