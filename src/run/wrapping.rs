//! Starts the coordinator, if wrappers would have anything to ask it.

use super::plan::RunPlan;
use crate::{
    compiler::WrapperConfig,
    coordinator::{Coordinator, Stores, Turns},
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

pub fn start(
    plan: &RunPlan,
    known: &ProjectProfile,
    stores: Option<Stores>,
    scratch_folder: &Path,
) -> Result<Coordinator> {
    let intent = &plan.intent;
    let config = WrapperConfig {
        trim: intent.trim.clone(),
        threads: intent.threads,
        nvcc: intent.nvcc().map(Into::into),
        toolkit_has_threads: intent.toolkit.as_ref().is_none_or(Toolkit::has_threads),
        toolkit_archs: intent.toolkit_archs(),
        cache: plan.caching.as_ref().map(|caching| caching.folder.clone()),
        may_leave_compiles_out: plan.may_leave_compiles_out(),
        is_shard: plan.shard().is_some(),
        has_remote: stores.as_ref().is_some_and(|stores| stores.remote.is_some()),
        is_in_container: false,
        job_counts: plan.job_counts.clone(),
        run_pid: std::process::id(),
        scratch_folder: scratch_folder.into(),
        lasting_folder: plan.lasting_folder.as_deref().map(std::path::absolute).transpose()?,
    };
    let cpus = plan.cpus.unwrap_or_else(|| host::cpu().usable);

    Coordinator::start(config, Turns::new(cpus, plan.ends_at(), plan.shard(), stores, known.timings()))
}
