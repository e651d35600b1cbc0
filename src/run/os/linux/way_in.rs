//! Puts the hook into a build.

use crate::{
    compiler::COMMAND_WORD,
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
}

impl WayIn {
    pub fn open(plan: &RunPlan, coordinator: &Coordinator, launch: &mut Launch) -> Result<Self> {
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
        Ok(Self { gate })
    }
}
