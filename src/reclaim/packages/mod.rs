//! Removes dpkg packages in one call, with no help from apt.

mod database;
mod dpkg;
pub mod plan;

pub use database::Database;

use super::{catalogue::Named, scope::Scope};
use crate::{
    host,
    text::{count, join},
    units::Size,
};
use anyhow::Result;
use database::Package;
use plan::{Graph, Set};
use std::{collections::HashSet, fmt, path::PathBuf};

#[derive(Default)]
pub struct Removal {
    packages: Vec<Package>,
    /// Whether groups' packages are included. If not, this holds only what `--package` names and what goes with it.
    pub includes_groups: bool,
}

impl Removal {
    pub fn is_empty(&self) -> bool {
        self.packages.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.packages.iter().map(|package| package.bytes).sum()
    }

    pub fn without(mut self, earlier: Option<&Self>) -> Self {
        let gone: HashSet<_> =
            earlier.iter().flat_map(|earlier| &earlier.packages).map(Package::full_name).collect();
        self.packages.retain(|package| !gone.contains(&package.full_name()));
        self
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = join(self.packages.iter().map(|package| &package.name), " ");
        write!(f, "uninstall {}, {} ({names})", count(self.packages.len(), "package"), Size(self.bytes()))
    }
}

impl Scope {
    /// Returns the bytes that dpkg had on record for the packages that went.
    pub(super) fn uninstall(&self, planned: &Removal) -> Result<u64> {
        let _lock = dpkg::lock(&self.system)?;
        // Another package manager may have finished while we waited for it.
        let groups = if planned.includes_groups { self.groups()? } else { Vec::new() };
        let (removal, _) = self.plan_packages(&groups, &mut Vec::new())?;
        if removal.is_empty() {
            return Ok(0);
        }
        dpkg::remove(&self.system, &removal.packages, self.permissions.skip_flushes)?;
        Ok(removal.bytes())
    }

    /// The removal, and the groups that keep a package and so must keep their paths.
    pub(super) fn plan_packages<'a>(
        &self,
        groups: &[Named<'a>],
        notes: &mut Vec<String>,
    ) -> Result<(Removal, Vec<&'a str>)> {
        let patterns_of = |groups: &[Named]| {
            groups.iter().flat_map(|(_, group)| group.packages.clone()).collect::<Vec<_>>()
        };
        let wanted_patterns = [patterns_of(groups), self.settings.package_patterns()].concat();
        if wanted_patterns.is_empty() {
            return Ok((Removal::default(), Vec::new()));
        }
        let packages = Database::read(&self.system)?.packages;
        let those = |test: &dyn Fn(&Package) -> bool| -> Set {
            (0..packages.len()).filter(|index| test(&packages[*index])).collect()
        };
        let wanted = those(&|package| package.matches(&wanted_patterns));

        let mut kept = patterns_of(&self.kept_groups()?);
        kept.extend(
            self.settings.kept().iter().filter_map(|item| item.strip_prefix("package:")).map(str::to_owned),
        );
        kept.extend(self.catalogue.protected_packages.iter().cloned());
        let needed = patterns_of(&self.catalogue.all().filter(|(_, group)| group.needed).collect::<Vec<_>>());
        let mut protected = those(&|package| package.vital || package.matches(&kept));
        // On a machine that outlives the job, a manually installed package goes only if it is named.
        protected.extend(
            those(&|package| {
                package.matches(&needed) || (!self.permissions.remove_manual_packages && !package.automatic)
            })
            .difference(&wanted),
        );

        let graph = Graph::of(&packages);
        let kept_paths = self.kept_paths()?;
        let in_use: HashSet<PathBuf> = host::processes::programs().collect();
        let must_stay =
            |file: &PathBuf| in_use.contains(file) || kept_paths.iter().any(|kept| file.starts_with(kept));
        let mut checked = Set::new();
        let choice = loop {
            let choice = graph.choose(&wanted, &protected);
            let fresh: Vec<usize> = choice.remove.difference(&checked).copied().collect();
            let holders: Vec<usize> = fresh
                .iter()
                .copied()
                .filter(|index| packages[*index].files(&self.system).iter().any(must_stay))
                .collect();
            if holders.is_empty() {
                break choice;
            }
            checked.extend(fresh);
            protected.extend(holders);
        };

        for &(spared, keeper) in &choice.spared {
            let reason = if spared == keeper {
                "it is kept, protected or in use".to_owned()
            } else {
                format!("{} needs it", packages[keeper].name)
            };
            notes.push(format!("spared the package {}: {reason}", packages[spared].name));
        }
        let holds_spared = |(_, group): &&Named| {
            choice.spared.iter().any(|(spared, _)| packages[*spared].matches(&group.packages))
        };
        let held = groups.iter().filter(holds_spared).map(|(name, _)| *name).collect();
        let packages = choice.remove.iter().map(|index| packages[*index].clone()).collect();
        Ok((Removal { packages, includes_groups: !groups.is_empty() }, held))
    }
}
