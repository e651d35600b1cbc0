//! What is known of each toolkit and torch release, for when they cannot be asked.

use super::arch::{Arch, ArchRequest, Variant, normalise};
use crate::version::Version;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Deserialize)]
struct Releases {
    cuda: History,
    torch: History,
    torch_cmake: CmakePattern,
    torch_wheels: Vec<Wheels>,
}

#[derive(Deserialize)]
struct Wheels {
    torch: Version,
    cuda: Version,
    lowest: Version,
}

#[derive(Deserialize)]
struct CmakePattern {
    two_digit_major: Version,
    exact: Version,
    family: Version,
}

#[derive(Deserialize)]
pub struct Release {
    version: Version,
    #[serde(default)]
    adds: ArchRequest,
    #[serde(default)]
    drops: ArchRequest,
    pub driver: Option<u32>,
    pub gcc: Option<u32>,
    pub msvc: Option<u32>,
}

#[derive(Deserialize)]
pub struct History(Vec<Release>);

static RELEASES: LazyLock<Releases> =
    LazyLock::new(|| toml::from_str(include_str!("releases.toml")).expect("the built-in table is tested"));

pub fn cuda() -> &'static History {
    &RELEASES.cuda
}

pub fn torch() -> &'static History {
    &RELEASES.torch
}

/// The lowest architecture in torch's own wheels, where that is above the toolkit's.
pub fn torch_lowest_arch(torch: Version, cuda: Version) -> Option<Version> {
    let wheels = RELEASES.torch_wheels.iter().rfind(|wheels| wheels.torch <= torch && wheels.cuda <= cuda);
    wheels.map(|wheels| wheels.lowest)
}

/// The first torch whose CMake parser takes `arch`.
pub fn torch_cmake_since(arch: Arch) -> Version {
    let pattern = &RELEASES.torch_cmake;
    let for_number = if arch.capability.0 >= 10 { pattern.two_digit_major } else { Version(0, 0) };
    match arch.variant {
        Variant::Plain => for_number,
        Variant::Family => for_number.max(pattern.family),
        Variant::Exact => for_number.max(pattern.exact),
    }
}

impl History {
    pub fn at(&self, version: Version) -> Option<&Release> {
        self.0.iter().rfind(|release| release.version <= version)
    }

    /// Whether `version` is no newer than the table.
    pub fn knows(&self, version: Version) -> bool {
        self.0.last().is_some_and(|newest| version <= newest.version)
    }

    /// `None` for a version older than the table.
    pub fn archs(&self, version: Version) -> Option<Vec<Arch>> {
        self.at(version)?;
        let mut archs = Vec::new();
        for release in self.0.iter().filter(|release| release.version <= version) {
            archs.retain(|arch| !release.drops.archs.contains(arch));
            archs.extend(&release.adds.archs);
        }
        Some(normalise(archs))
    }

    /// Every GPU that any release knows.
    pub fn gpus(&self) -> Vec<Arch> {
        let added = self.0.iter().flat_map(|release| &release.adds.archs);
        normalise(added.map(|arch| Arch::plain(arch.capability)))
    }

    /// Which versions have `arch`, as advice to somebody on `version`.
    pub fn advice(&self, arch: Arch, version: Version) -> Option<String> {
        let arch = Arch { ptx: false, ..arch };
        let dropped =
            self.0.iter().find(|release| release.version <= version && release.drops.archs.contains(&arch));
        let added = self.0.iter().find(|release| release.adds.archs.contains(&arch));
        dropped
            .map(|release| format!("older than {}", release.version))
            .or_else(|| added.map(|release| format!("{} or later", release.version)))
    }
}
