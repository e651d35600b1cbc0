//! Finds the ninja that a stage works for.

use super::process_table::ProcessTable;
use crate::{
    govern::os::Ninja,
    host::proc::{self, Stat},
};
use std::path::PathBuf;

pub fn is_ninja(stat: &Stat) -> bool {
    ["ninja", "ninja-build"].contains(&&*stat.name) && !stat.is_fork
}

pub fn above(pid: i32, process_table: &ProcessTable) -> Option<Ninja> {
    let ninja = process_table.ancestors(pid).find(|pid| process_table.get(*pid).is_some_and(is_ninja))?;
    let has_targets = crate::build_tools::ninja::has_targets(&proc::words(ninja, "cmdline")?)?;
    // These links reach into a container, and break when the process ends.
    let [folder, root] = ["cwd", "root"].map(|link| PathBuf::from(format!("/proc/{ninja}/{link}")));
    Some(Ninja { pid: ninja as u32, folder, root, has_targets })
}
