//! Starts the coordinator, if wrappers would have anything to ask it.

use super::plan::RunPlan;
use crate::{
    cache::Store,
    compiler::WrapperConfig,
    coordinator::{Coordinator, Turns},
    cuda::toolkit::Toolkit,
    govern::history::ProjectProfile,
    host,
};
use anyhow::Result;
use std::path::Path;

pub fn is_needed(plan: &RunPlan) -> bool {
    let is_governed = plan.governance.powers.governs || plan.governance.reason_for_fixed_count.is_none();
    // Windows cannot redo a stage, so the wrapper repeats a compile that was refused memory.
    let serves_the_governor = is_governed && (cfg!(unix) || plan.intent.nvcc().is_some());
    plan.intent.trim.is_some() || plan.caching.is_some() || serves_the_governor
}

pub fn start(plan: &RunPlan, known: &ProjectProfile, scratch_folder: &Path) -> Result<Coordinator> {
    let intent = &plan.intent;
    let config = WrapperConfig {
        trim: intent.trim.clone(),
        threads: intent.threads,
        nvcc: intent.nvcc().map(Into::into),
        toolkit_has_threads: intent.toolkit.as_ref().is_none_or(Toolkit::has_threads),
        toolkit_archs: intent.toolkit_archs(),
        cache: plan.caching.as_ref().map(|caching| caching.folder.clone()),
        may_leave_compiles_out: plan.may_leave_compiles_out(),
        job_counts: plan.job_counts.clone(),
        run_pid: std::process::id(),
        scratch_folder: scratch_folder.into(),
        lasting_folder: plan.lasting_folder.as_deref().map(std::path::absolute).transpose()?,
    };
    let cpus = plan.cpus.unwrap_or_else(|| host::cpu().usable);
    let shard = plan.caching.as_ref().and_then(|caching| Some((caching.shard?, Store::at(&caching.folder))));
    Coordinator::start(config, Turns::new(cpus, plan.ends_at(), shard, known.timings()))
}
