//! Options that need the wrapper, around a command that has a daemon such as Docker's compile for it.

use super::{Caching, Intent, Plan};
use crate::failure::refuse;
use anyhow::Result;
use std::path::Path;

/// The daemon's client, if it does all of the build's compiling, so that the wrapper sees none.
fn sole_client(plan: &Plan, intent: &Intent) -> Option<&'static str> {
    let client = plan.remote_builder?;
    let is_client =
        |word: &String| Path::new(word).file_stem().is_some_and(|name| name.eq_ignore_ascii_case(client));
    let words = &intent.command.words;
    let has_one_step = !words.iter().any(|word| ["&&", "||"].contains(&word.as_str()) || word.ends_with(';'));
    let has_local_nvcc = intent.toolkit.as_ref().is_some_and(|toolkit| toolkit.nvcc.is_some());
    ((has_one_step && words.iter().any(is_client)) || !has_local_nvcc).then_some(client)
}

/// Refuses the `options` that cannot take effect, and takes out of the plan what the config asked for in vain.
pub fn settle(
    plan: &Plan,
    options: &[&str],
    intent: &mut Intent,
    caching: &mut Option<Caching>,
) -> Result<()> {
    let Some(client) = sole_client(plan, intent) else {
        if let Some(client) = plan.remote_builder.filter(|_| intent.trim.is_some() || caching.is_some()) {
            tracing::warn!(
                "what {client} compiles is neither trimmed nor cached; run buildprep inside its container for that"
            );
        }
        return Ok(());
    };
    if !options.is_empty() {
        refuse!(
            "{} cannot take effect, since {client} compiles out of this command's reach; run buildprep inside the container, with the cache on a mounted folder",
            options.join(" and ")
        );
    }
    if caching.take().is_some() {
        tracing::info!("the configured cache is not used, since {client} compiles out of its reach");
    }
    if intent.trim.take().is_some() {
        tracing::warn!(
            "the list reaches {client}'s build only through the variables that the command passes on, and no target is trimmed; run buildprep inside the container for that"
        );
    }
    Ok(())
}
