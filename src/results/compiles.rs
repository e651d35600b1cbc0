//! What a build was seen to compile. Its results are recognised by that.

use crate::{
    artifact::{Artifact, Module},
    compiler::events::Output,
    version::Version,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

#[derive(Debug, Clone, Default)]
pub struct Compiles {
    /// The architectures of each compile, with no suffixes.
    lists: BTreeSet<BTreeSet<Version>>,
    pub outputs: BTreeMap<PathBuf, Output>,
    /// The caches of the installers that ran the compiles.
    pub installer_caches: BTreeSet<PathBuf>,
}

impl Compiles {
    pub fn add(&mut self, architectures: impl IntoIterator<Item = Version>) {
        self.lists.insert(architectures.into_iter().collect());
    }

    /// An object says what it was compiled for, also where its command named no target or was not seen.
    pub fn add_object(&mut self, object: &Artifact) {
        self.lists.extend(object.modules().map(architectures));
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// Whether one of its modules is for exactly the architectures of one of the compiles.
    pub fn went_into(&self, artifact: &Artifact) -> bool {
        // In a container, a compile's architectures are seen one at a time.
        let all = self.all();
        artifact.modules().map(architectures).any(|list| list == all || self.lists.contains(&list))
    }

    /// Whether it has GPU code, and all of that is for architectures that were compiled.
    pub fn account_for(&self, artifact: &Artifact) -> bool {
        let held: BTreeSet<Version> = artifact.modules().flat_map(architectures).collect();
        !held.is_empty() && held.is_subset(&self.all())
    }

    fn all(&self) -> BTreeSet<Version> {
        self.lists.iter().flatten().copied().collect()
    }
}

fn architectures(module: &Module) -> BTreeSet<Version> {
    module.code.iter().chain(&module.empty_targets).map(|code| code.capability).collect()
}
