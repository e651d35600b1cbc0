//! Puts the hook into a build.

use crate::{
    compiler::{COMMAND_WORD, Trim, WrapperConfig},
    containers::{Claim, Wishes},
    coordinator::{Coordinator, Gate},
    failure::refuse,
    hook::{self, variables},
    host::{caller, processes},
    run::{command::Launch, plan::RunPlan},
};
use anyhow::Result;

/// What the running build needs of its way to the coordinator.
#[derive(Default)]
pub struct WayIn {
    pub(super) gate: Option<Gate>,
    pub(super) claim: Option<Claim>,
}

impl WayIn {
    pub fn open(plan: &RunPlan, coordinator: &mut Coordinator, launch: &mut Launch) -> Result<Self> {
        check_paths(coordinator.config())?;
        let claim = claim_containers(plan, coordinator)
            .inspect_err(|error| tracing::warn!("this build's containers are not reached: {error:#}"));
        let claim = claim.ok().flatten();
        let config = coordinator.config();
        let hook = match hook::install(plan.lasting_folder.as_deref()) {
            Ok(hook) => hook,
            Err(error) if config.cache.is_some() => refuse!("cannot cache any compile, since {error:#}"),
            Err(error) => {
                tracing::warn!(
                    "the build is only governed, at the safe job count and untrimmed, since {error:#}"
                );
                return Ok(Self::default());
            }
        };
        let own_program = processes::own_program();
        let mut set = |name: &str, value: &str| launch.variables.push((name.into(), value.into()));
        set("LD_PRELOAD", &variables::preload_with(&hook));
        set(variables::WRAPPER, &own_program.to_string_lossy());
        set(variables::BUILDERS, coordinator.address());
        // An outer run's claim stands, unless this one has something to do in containers.
        if let Some(claim) =
            claim.as_ref().filter(|_| config.wraps_compiles() || caller::var(variables::CLAIM).is_none())
        {
            set(variables::CLAIM, &claim.folder().to_string_lossy());
        }
        if config.wraps_compiles() {
            if caller::var(variables::COMPILES).is_some_and(|outer| std::path::Path::new(&outer).exists()) {
                tracing::warn!(
                    "an outer `buildprep run` has an --arch or a --cache too, and only this one's apply here; give all of them to one `run`"
                );
            }
            set(variables::COMPILES, coordinator.address());
            let watcher = config.cache.as_ref().map(|_| hook::install_watcher(&hook)).transpose()?;
            set(variables::WATCHER, &watcher.unwrap_or_default().to_string_lossy());
        }
        let gate = plan.governance.powers.governs.then(|| Gate::open(&config.scratch_folder)).transpose()?;
        if let Some(gate) = &gate {
            set(variables::STAGES, &gate.path.to_string_lossy());
        }
        // A command that cannot be found is left to fail in `run` itself, which has the better message.
        if caller::which_in(&launch.words[0], caller::var_os("PATH")).is_some() {
            launch.words.splice(0..0, [own_program.into(), COMMAND_WORD.into()]);
        }
        Ok(Self { gate, claim })
    }
}

/// Wrappers and `run` tell each other of paths as text.
fn check_paths(config: &WrapperConfig) -> Result<()> {
    let paths = [
        std::env::current_dir().ok(),
        Some(processes::own_program()),
        config.cache.clone(),
        config.nvcc.clone(),
    ];
    match paths.into_iter().flatten().find(|path| path.to_str().is_none()) {
        Some(path) if config.wraps_compiles() => {
            refuse!("cannot trim or cache any compile, since the path {path:?} is not UTF-8; rename it")
        }
        _ => Ok(()),
    }
}

fn claim_containers(plan: &RunPlan, coordinator: &mut Coordinator) -> Result<Option<Claim>> {
    let on_the_host = coordinator.config().clone();
    // A path of this machine means nothing in there, and the user's own flags may hold a secret.
    let portable = crate::node::variables::public(&plan.variables)
        .into_iter()
        .filter(|(name, value)| !value.contains('/') && !name.contains("FLAGS"));
    let (mut job_variables, list_variables): (Vec<_>, Vec<_>) = portable.partition(|(name, _)| {
        ["JOBS", "PARALLEL", "THREADS", "WORKERS"].iter().any(|word| name.contains(word))
    });
    let is_governed = plan.governance.powers.node_is_governed;
    job_variables.retain(|_| is_governed);
    let wishes = Wishes {
        trim_tag: on_the_host.trim.as_ref().map(Trim::tag),
        has_cache: on_the_host.cache.is_some(),
        job_variables,
        list_variables,
        lasting_folder: plan.lasting_folder.as_deref(),
    };
    let Some(claim) = Claim::open(wishes)? else { return Ok(None) };
    let config = WrapperConfig {
        nvcc: None,
        toolkit_archs: Vec::new(),
        cache: on_the_host.cache.as_ref().map(|_| Default::default()),
        is_in_container: true,
        job_counts: if is_governed { on_the_host.job_counts.clone() } else { Vec::new() },
        run_pid: 0,
        scratch_folder: variables::SCRATCH.into(),
        lasting_folder: None,
        ..on_the_host
    };
    coordinator.serve_containers(&claim.socket(), config)?;
    Ok(Some(claim))
}
