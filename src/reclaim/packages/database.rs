//! What dpkg has installed, read from its own files: that takes milliseconds where apt takes
//! seconds, and can never reach for the network.

use crate::{
    host::files,
    reclaim::system::System,
    text,
    units::{KIB, MIB},
};
use anyhow::{Context, Result};
use std::{collections::HashSet, path::PathBuf};

#[derive(Debug, Clone, Default)]
pub struct Package {
    pub name: String,
    pub architecture: String,
    pub bytes: u64,
    /// Essential, protected, required or on hold.
    pub vital: bool,
    /// Installed only because something else needed it.
    pub automatic: bool,
    /// Each need is met by any one of its alternatives.
    pub needs: Vec<Vec<Need>>,
    /// The packages that this one recommends or suggests. Being listed here keeps a package from counting as unused.
    pub likes: Vec<String>,
    pub provides: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    pub name: String,
    pub versioned: bool,
}

#[derive(Default)]
pub struct Database {
    pub packages: Vec<Package>,
}

impl Database {
    /// Empty on a system without dpkg.
    pub fn read(system: &System) -> Result<Self> {
        let read = |name| {
            let path = system.root.join(name);
            let bytes = files::absent_is_none(std::fs::read(&path))
                .with_context(|| format!("cannot read {}", path.display()))?;
            anyhow::Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
        };
        Ok(Self::parse(&read("var/lib/dpkg/status")?, &read("var/lib/apt/extended_states")?))
    }

    pub fn parse(status: &str, extended_states: &str) -> Self {
        let automatic = extended_states.split("\n\n").filter(|stanza| field(stanza, "Auto-Installed") == "1");
        let automatic: HashSet<&str> = automatic.map(|stanza| field(stanza, "Package")).collect();
        let package = |stanza: &str| {
            let get = |name| field(stanza, name);
            let state = get("Status");
            if state.is_empty() || state.ends_with("not-installed") || state.ends_with("config-files") {
                return None;
            }
            let names = |fields: &[&'static str]| {
                fields.iter().flat_map(|name| relations(get(name))).flatten().map(|need| need.name).collect()
            };
            Some(Package {
                name: get("Package").into(),
                architecture: get("Architecture").into(),
                bytes: get("Installed-Size").parse::<u32>().map_or(0, u64::from) * KIB,
                vital: state.starts_with("hold")
                    || get("Essential") == "yes"
                    || get("Protected") == "yes"
                    || matches!(get("Priority"), "required" | "important"),
                automatic: automatic.contains(get("Package")),
                needs: [relations(get("Pre-Depends")), relations(get("Depends"))].concat(),
                likes: names(&["Recommends", "Suggests"]),
                provides: names(&["Provides"]),
            })
        };
        Self { packages: status.split("\n\n").filter_map(package).collect() }
    }

    pub fn matching<'a>(&'a self, patterns: &'a [String]) -> impl Iterator<Item = &'a Package> {
        self.packages.iter().filter(|package| package.matches(patterns))
    }
}

impl Package {
    pub fn matches(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| text::matches(pattern, &self.name))
    }

    /// As dpkg names it when several architectures are installed.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.name, self.architecture)
    }

    /// The files and folders that it installed.
    pub fn files(&self, system: &System) -> Vec<PathBuf> {
        let path = |name: &str| system.root.join(format!("var/lib/dpkg/info/{name}.list"));
        let list = [path(&self.full_name()), path(&self.name)].into_iter().find(|path| path.exists());
        let text = list.and_then(|list| files::read_text(&list, 64 * MIB).ok()?).unwrap_or_default();
        text.lines().map(|line| system.under_root(line.as_ref())).collect()
    }
}

fn field<'a>(stanza: &'a str, name: &str) -> &'a str {
    stanza.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").trim()
}

fn relations(field: &str) -> Vec<Vec<Need>> {
    let need = |text: &str| Need {
        name: text.trim().split([' ', '(', ':']).next().unwrap_or("").into(),
        versioned: text.contains('('),
    };
    field
        .split(',')
        .filter(|clause| !clause.trim().is_empty())
        .map(|clause| clause.split('|').map(need).collect())
        .collect()
}
