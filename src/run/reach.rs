//! Options that need the wrapper, around a command that has a daemon such as Docker's compile for it.

use super::{intent::Intent, options::Caching};
use crate::{
    build_tools::{
        clients::{self, Client},
        shell,
    },
    failure::refuse,
};
use anyhow::Result;

/// Whether the client does all of the build's compiling, so that the wrapper sees none.
fn compiles_everything(client: Client, intent: &Intent) -> bool {
    let words = &intent.command.words;
    let has_one_step = !words.iter().any(|word| ["&&", "||"].contains(&word.as_str()) || word.ends_with(';'));
    let names_client =
        shell::commands(words).concat().iter().any(|word| clients::named(word) == Some(client));
    (has_one_step && names_client) || intent.nvcc().is_none()
}

/// Refuses the `options` that cannot take effect. Returns what is left without what the config asked for in vain.
pub fn limit(
    client: Option<Client>,
    options: &[&str],
    intent: Intent,
    caching: Option<Caching>,
) -> Result<(Intent, Option<Caching>)> {
    let Some(client) = client else { return Ok((intent, caching)) };
    let name = client.name;
    if !compiles_everything(client, &intent) {
        if intent.trim.is_some() || caching.is_some() {
            tracing::warn!(
                "what {name} compiles is neither trimmed nor cached; run buildprep inside its container for that"
            );
        }
        return Ok((intent, caching));
    }
    if !options.is_empty() {
        refuse!(
            "{} cannot take effect, since {name} compiles out of this command's reach; run buildprep inside the container, with the cache on a mounted folder",
            options.join(" and ")
        );
    }
    if caching.is_some() {
        tracing::info!("the configured cache is not used, since {name} compiles out of its reach");
    }
    if intent.trim.is_some() {
        tracing::warn!(
            "the list reaches {name}'s build only through the variables that the command passes on, and no target is trimmed; run buildprep inside the container for that"
        );
    }
    Ok((Intent { trim: None, ..intent }, None))
}
