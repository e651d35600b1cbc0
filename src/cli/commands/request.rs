//! Turns a command that changes the host, and the config, into resources to converge.

use super::storage;
use crate::{
    cli::{
        args::{Change, Docker, MaximizeArgs, Mode},
        config::Config,
        options::{
            EnvOptions, FreeOptions, PoolOptions, PruneOptions, SwapOptions, TrimOptions, words,
            words_or_paths,
        },
    },
    converge::Run,
    failure::usage,
    host::{self, caller},
    reclaim::{self, Free, System, catalogue::Catalogue},
    swap,
    units::Size,
};
use anyhow::Result;
use std::path::PathBuf;

/// The flags over the config. Each part that is `None` is left alone.
#[derive(Default)]
pub struct Wanted {
    pub free: Option<FreeOptions>,
    pub prune: Option<PruneOptions>,
    pub trim: Vec<TrimOptions>,
    pub swap: Option<SwapOptions>,
    pub pool: Option<PoolOptions>,
    pub docker_to: Option<PathBuf>,
    pub stop_containers: bool,
    #[cfg_attr(windows, allow(dead_code))]
    pub before_docker: bool,
    pub undo: bool,
    pub env: Option<EnvOptions>,
}

pub struct Request {
    pub name: &'static str,
    pub wanted: Wanted,
    pub mode: Mode,
    pub disposable: bool,
    pub system: System,
}

impl Request {
    pub fn new(command: Change, config: &Config) -> Result<Self> {
        let none = Wanted::default;
        let prune_file = config.docker.prune.clone().unwrap_or_default();
        let (name, mut wanted, mode) = match command {
            Change::Maximize(args) => ("maximize", maximize(&args, config), args.mode),
            Change::Free { options, mode, .. } => {
                // Naming something to remove means that, and not the default groups as well.
                let named =
                    options.paths.is_some() || options.packages.is_some() || options.workspace.is_some();
                let mut options = options.or(&config.free);
                options.remove = options.remove.or(named.then(|| vec!["none".into()]));
                ("free", Wanted { free: Some(options), ..none() }, mode)
            }
            Change::Wait { free, root, mode } => (
                "wait",
                Wanted {
                    free: Some(FreeOptions {
                        remove: Some(vec!["none".into()]),
                        free,
                        root,
                        ..FreeOptions::default()
                    }),
                    ..none()
                },
                mode,
            ),
            Change::Swap { size, path, options, mode } => (
                "swap",
                Wanted { swap: Some(SwapOptions { size, path, ..options }.or(&config.swap)), ..none() },
                mode,
            ),
            Change::Pool { path, options, stop_containers, mode } => (
                "pool",
                Wanted {
                    pool: Some(PoolOptions { path, ..options }.or(&config.pool)),
                    stop_containers,
                    ..none()
                },
                mode,
            ),
            Change::Docker(Docker::Move { to, stop_containers, mode }) => {
                let Some(to) = to.or(config.docker.move_to.clone()) else {
                    usage!("say where to, as in `buildprep docker move auto`")
                };
                ("docker move", Wanted { docker_to: Some(to), stop_containers, ..none() }, mode)
            }
            Change::Docker(Docker::Prune { options, mode }) => (
                "docker prune",
                Wanted { prune: Some(options.or(&prune_file)), trim: config.docker.caches.clone(), ..none() },
                mode,
            ),
            Change::Docker(Docker::TrimCache { folder, options, mode }) => (
                "docker trim-cache",
                Wanted { trim: vec![TrimOptions { path: folder, ..options }], ..none() },
                mode,
            ),
            Change::Undo { stop_containers, mode } => {
                ("undo", Wanted { undo: true, stop_containers, ..none() }, mode)
            }
        };
        wanted.stop_containers |= config.docker.stop_containers;
        let system = System::at(wanted.free.as_ref().and_then(|free| free.root.as_deref()))?;
        if system.is_foreign && !mode.dry_run && (wanted.swap.is_some() || wanted.has_linux_parts()) {
            usage!(
                "--root confines only the freeing of disk, and swap, pools and Docker would change this machine; ask for those in a command of their own"
            );
        }
        let disposable = mode.disposable.or(config.disposable).unwrap_or_else(host::is_hosted_runner);
        Ok(Self { name, wanted, mode, disposable, system })
    }

    /// Swap comes before the pool, which takes all the space that is left.
    pub fn resources(&self, config: &Config) -> Result<Run> {
        let mut run = Run::default();
        if let Some(free) = self.free(config)? {
            run.add(free);
        }
        storage::add_pruning(&mut run, self)?;
        if let Some(options) = &self.wanted.swap {
            let Some(Size(size)) = options.size else {
                usage!("say how much swap, as in `buildprep swap 32G` or `maximize --swap 32G`")
            };
            let request = swap::Request {
                size,
                path: options.path.clone(),
                replace: options.replace == Some(true),
                floor: options.floor.map(|size| size.0),
                zram: options.zram == Some(true),
                in_container: options.in_container == Some(true),
                disposable: self.disposable,
                max: options.max.map(|size| size.0),
                persist: options.persist == Some(true),
            };
            swap::add_to(&mut run, request)?;
        }
        storage::add_moves(&mut run, self)?;
        if self.wanted.undo {
            swap::add_undo_to(&mut run);
        }
        #[cfg(windows)]
        if self.wanted.undo || (self.name == "maximize" && self.disposable && !self.system.is_foreign) {
            run.add(crate::linker::GitLink { hidden: !self.wanted.undo });
        }
        Ok(run)
    }

    pub fn free(&self, config: &Config) -> Result<Option<Free>> {
        let Some(options) = &self.wanted.free else { return Ok(None) };
        let workspace =
            match options.workspace.clone().map(|named| named.or_else(|| caller::path("GITHUB_WORKSPACE"))) {
                Some(None) => {
                    usage!("GITHUB_WORKSPACE is not set; name the folder, as in --workspace=/builds/job")
                }
                workspace => workspace.flatten(),
            };
        let by_default = self.disposable.then(|| "default".to_owned()).into_iter().collect();
        Ok(Some(Free {
            system: self.system.clone(),
            catalogue: Catalogue::with(&config.groups),
            remove: options.remove.as_deref().map_or(by_default, words),
            paths: options.paths.clone().unwrap_or_default(),
            packages: words(options.packages.as_deref().unwrap_or_default()),
            keep: words_or_paths(&options.keep),
            workspace,
            caches: options.caches.clone(),
            goal: options.free.map(|size| size.0),
            background: options.background == Some(true) && !storage::takes_all_space(self)?,
            disposable: self.disposable,
            done: reclaim::Done::default(),
        }))
    }
}

impl Wanted {
    pub fn has_linux_parts(&self) -> bool {
        self.prune.is_some() || !self.trim.is_empty() || self.pool.is_some() || self.docker_to.is_some()
    }
}

fn maximize(args: &MaximizeArgs, config: &Config) -> Wanted {
    let prune = PruneOptions {
        all: args.docker_all.then_some(true),
        volumes: args.docker_volumes.then_some(true),
        keep: args.docker_keep.clone(),
        older_than: args.older_than,
        free: None,
    };
    let prunes = args.docker_prune
        || args.docker_all
        || args.docker_volumes
        || !prune.keep.is_empty()
        || prune.older_than.is_some();
    let prune_file = config.docker.prune.clone().or(prunes.then(PruneOptions::default));
    let swap = SwapOptions { size: args.swap, path: args.swap_path.clone(), ..args.swap_options.clone() }
        .or(&config.swap);
    let pool = PoolOptions { path: args.pool.clone(), ..args.pool_options.clone() }.or(&config.pool);
    Wanted {
        free: Some(args.free.clone().or(&config.free)),
        prune: prune_file.filter(|_| !args.before_docker).map(|file| prune.or(&file)),
        trim: config.docker.caches.clone(),
        swap: (swap.size.is_some() || args.swap_path.is_some()).then_some(swap),
        pool: pool.path.is_some().then_some(pool),
        docker_to: args.docker_to.clone().or(config.docker.move_to.clone()),
        stop_containers: args.stop_containers,
        before_docker: args.before_docker,
        undo: false,
        env: (!args.no_env).then(|| args.env.clone().or(&config.env)),
    }
}
