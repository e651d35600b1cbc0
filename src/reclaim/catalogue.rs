//! The groups that `free` knows, and which of them a list of names selects.

use crate::{failure::usage, text::join};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// Absolute, or under `~/`, the caller's home. The last part may be a pattern.
    pub paths: Vec<String>,
    /// Patterns for the names of dpkg packages.
    pub packages: Vec<String>,
    pub breaks: String,
    /// Goes from a disposable runner without being named.
    pub default: bool,
    /// Later steps often use it, so its packages never go as another's dependents.
    pub needed: bool,
    /// The group that this one belongs to. Keeping that group keeps this one too.
    pub part_of: Option<String>,
    /// Folders that the runner image always has on PATH, which are no sign of use.
    pub stock_path: Vec<String>,
    /// How far below a path each installed version lies. Only a version in use is then spared.
    pub version_depth: usize,
    pub mib_per_second: u32,
}

#[derive(Debug, Deserialize)]
pub struct Catalogue {
    #[serde(default)]
    #[cfg_attr(windows, allow(dead_code))]
    pub protected_packages: Vec<String>,
    pub groups: BTreeMap<String, Group>,
}

pub type Named<'a> = (&'a str, &'a Group);

impl Catalogue {
    /// The built-in groups, with the config's added or in their place.
    pub fn with(extra: &BTreeMap<String, Group>) -> Self {
        let data = if cfg!(windows) { include_str!("windows.toml") } else { include_str!("linux.toml") };
        let mut catalogue: Self = toml::from_str(data).expect("the built-in catalogue is tested");
        catalogue.groups.extend(extra.iter().map(|(name, group)| (fold(name), group.clone())));
        catalogue
    }

    pub fn find(&self, name: &str) -> Result<Named<'_>> {
        match self.groups.get_key_value(&fold(name)) {
            Some((name, group)) => Ok((name, group)),
            None => usage!(
                "there is no group {name:?}; write a path with a slash in it, or one of: {}",
                join(self.groups.keys(), ", ")
            ),
        }
    }

    /// The groups that `names` stand for, cheapest first. `default` and `none` are names too.
    pub fn select(&self, names: &[String]) -> Result<Vec<Named<'_>>> {
        let mut selected = BTreeMap::new();
        for name in names {
            match fold(name).as_str() {
                "none" => {}
                "default" => selected.extend(self.all().filter(|(_, group)| group.default)),
                _ => selected.extend([self.find(name)?]),
            }
        }
        let mut selected: Vec<Named> = selected.into_iter().collect();
        selected.sort_by_key(|(_, group)| (!group.default, std::cmp::Reverse(group.mib_per_second)));
        Ok(selected)
    }

    /// The named groups and their parts.
    pub fn with_parts(&self, names: &[&String]) -> Result<Vec<Named<'_>>> {
        let names: Vec<&str> = names.iter().map(|name| Ok(self.find(name)?.0)).collect::<Result<_>>()?;
        let kept = |(name, group): &Named| {
            names.contains(name) || group.part_of.as_deref().is_some_and(|whole| names.contains(&whole))
        };
        Ok(self.all().filter(kept).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = Named<'_>> {
        self.groups.iter().map(|(name, group)| (name.as_str(), group))
    }
}

pub(super) fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_catalogues_parse_and_default_to_nothing_a_build_needs() {
        for data in [include_str!("linux.toml"), include_str!("windows.toml")] {
            let catalogue: Catalogue = toml::from_str(data).unwrap();
            for (name, group) in catalogue.all() {
                assert!(!group.breaks.is_empty(), "{name}");
                let needed =
                    group.needed || ["tool-cache", "rust", "node-globals", "miniconda"].contains(&name);
                assert!(!group.default || (!needed && group.packages.is_empty()), "{name}");
            }
        }
    }
}
