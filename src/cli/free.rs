//! `free`: removes groups, paths and packages, or lists the groups.

use super::support::{
    invocation::{Global, Invocation, Mode},
    output,
};
use crate::{
    node::{Node, Settings},
    reclaim::{FreeSettings, listing},
    text::join,
    units::Size,
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct FreeArgs {
    #[command(flatten)]
    free: FreeSettings,
    /// Show each group's size and what its removal breaks; change nothing
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: FreeArgs, global: &Global) -> Result<ExitCode> {
    let names_something =
        args.free.paths.is_some() || args.free.packages.is_some() || args.free.workspace.is_some();
    let flags = Settings { free: args.free, ..Settings::default() };
    let mut invocation = Invocation::new("free", flags, args.mode, global)?;
    if args.list {
        invocation.warn_of_unused_list_options();
        return list(&invocation.node, args.mode.json).map(|()| ExitCode::SUCCESS);
    }
    // A user who names something to remove wants only that removed, and not the default groups as well.
    if names_something {
        invocation.node.settings.free.remove.get_or_insert(vec!["none".into()]);
    }
    invocation.warn_of_unused_free_options();
    invocation.run(Node::add_free)
}

fn list(node: &Node, json: bool) -> Result<()> {
    let groups = listing::list(&node.free_scope())?;
    if json {
        return output::json(&serde_json::json!({ "schema": 1, "groups": groups }));
    }
    let row = |group: &listing::Entry| {
        let size = if group.paths.is_empty() && group.packages.is_empty() {
            "-".into()
        } else {
            Size(group.bytes).to_string()
        };
        [group.name.clone(), size, join(group.default.then_some("yes"), ""), group.breaks.clone()]
    };
    let header = ["GROUP", "SIZE", "DEFAULT", "REMOVING IT BREAKS"].map(String::from);
    output::table(&[header].into_iter().chain(groups.iter().map(row)).collect::<Vec<_>>())
}
