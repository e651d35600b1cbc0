//! Options that need the wrapper, around a command that has a daemon compile for it where the hook cannot follow.

use super::{caching::Caching, intent::Intent};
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
    let Some(obstacle) = obstacle(client, &intent) else { return Ok((intent, caching)) };
    let name = client.name;
    if !compiles_everything(client, &intent) {
        if intent.trim.is_some() || caching.is_some() {
            tracing::warn!("what {name} compiles is neither trimmed nor cached, since {obstacle}");
        }
        return Ok((intent, caching));
    }
    if !options.is_empty() {
        refuse!("{} cannot take effect, since {obstacle}", options.join(" and "));
    }
    if caching.is_some() {
        tracing::info!("the cache is not used, since {obstacle}");
    }
    if intent.trim.is_some() {
        tracing::warn!(
            "no target is trimmed, and the list reaches {name}'s build only through the variables that the command passes on, since {obstacle}"
        );
    }
    Ok((Intent { trim: None, ..intent }, None))
}

#[cfg(target_os = "linux")]
fn obstacle(client: Client, intent: &Intent) -> Option<String> {
    crate::containers::obstacle(client.name, &intent.command.words)
}

#[cfg(windows)]
fn obstacle(client: Client, _: &Intent) -> Option<String> {
    Some(format!(
        "{} compiles out of this command's reach; put `buildprep run` where it compiles",
        client.name
    ))
}
