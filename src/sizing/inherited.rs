//! Tells the user's own variables from those that an earlier buildprep step exported.

use super::variable::Variable;
use crate::text::join;
use std::collections::BTreeMap;

/// Lists each exported name with a digest of its value, so that one changed since is the user's.
pub const MARKER: &str = "BUILDPREP_EXPORTED";

#[derive(Debug, Clone, Default)]
pub struct Inherited(pub BTreeMap<String, String>);

impl Inherited {
    fn marks(&self) -> impl Iterator<Item = &str> {
        self.0.get(MARKER).into_iter().flat_map(|marks| marks.split('/'))
    }

    pub fn is_ours(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| self.marks().any(|found| found == mark(name, value)))
    }

    pub fn users(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|_| !self.is_ours(name))
    }

    /// Marks what was picked now, and what is still ours from before.
    pub fn marker(&self, variables: &[Variable]) -> String {
        let earlier = self.0.iter().filter(|(name, _)| {
            self.is_ours(name) && variables.iter().all(|variable| variable.name != **name)
        });
        let picked = variables
            .iter()
            .filter(|variable| variable.picked)
            .map(|variable| (&variable.name, &variable.value));
        join(picked.chain(earlier).map(|(name, value)| mark(name, value)), "/")
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
fn mark(name: &str, value: &str) -> String {
    let digest =
        value.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{name}.{digest:08x}")
}
