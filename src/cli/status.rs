//! `status`: what the ledger says is ours, and whether it is in force now.

use super::support::output;
use crate::{
    node::{Node, Settings, last_run::LastRun},
    reclaim::{FreeSettings, trash},
};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct StatusArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Report on the system mounted at DIR
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub fn main(StatusArgs { json, root }: StatusArgs) -> Result<()> {
    let free = FreeSettings { root, ..FreeSettings::default() };
    let node = Node::new(Settings { free, ..Settings::default() })?;
    let changes = node.changes()?;
    let system = node.system;
    let background = trash::progress(&system);
    let pending = trash::exists(&system)?;
    let last_run = LastRun::read().filter(|_| !system.is_foreign);
    if json {
        let status = serde_json::json!({ "schema": 1, "changes": changes, "background": background, "deletion_pending": pending, "last_run": last_run });
        return output::json(&status);
    }
    let mut rows: Vec<[String; 2]> = changes
        .iter()
        .map(|change| [change.resource.into(), format!("{}: {}", change.path, change.state)])
        .collect();
    if rows.is_empty() {
        rows.push(["changes".into(), "none that undo would put back".into()]);
    }
    rows.extend(
        match background {
            _ if pending && !trash::is_being_swept(&system) => {
                Some("was interrupted; `buildprep wait` finishes it".to_owned())
            }
            progress => progress.map(|progress| progress.to_string()),
        }
        .map(|text| ["background deletion".into(), text]),
    );
    rows.extend(last_run.map(|run| ["last run".into(), run.to_string()]));
    output::table(&rows)
}
