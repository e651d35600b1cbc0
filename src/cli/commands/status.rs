//! `status`: what the ledger says is ours, and whether it is in force now.

use super::last_run::LastRun;
use crate::{
    cli::output,
    converge::{Change, Ledger},
    host,
    reclaim::{System, trash},
    swap,
};
use anyhow::Result;
use std::path::Path;

pub fn main(json: bool, root: Option<&Path>) -> Result<()> {
    let system = System::at(root)?;
    let ledger = if system.is_foreign { Ledger::default() } else { Ledger::load(&host::state_folder())? };
    let changes: Vec<Change> = [
        swap::changes(&ledger)?,
        super::storage::changes(&ledger)?,
        #[cfg(windows)]
        crate::linker::changes(&ledger)?,
    ]
    .concat();
    let (background, pending) = (trash::progress(&system), trash::exists(&system)?);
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
