//! Tells the user's own variables from those that an earlier buildprep step exported.

use super::variable::Variable;
use crate::text::join;
use std::collections::BTreeMap;

/// The variable that lists each exported name with a digest of its value. A variable whose value has
/// changed since then counts as the user's.
pub const MARKER: &str = "BUILDPREP_EXPORTED";

#[derive(Debug, Clone, Default)]
pub struct Inherited(pub BTreeMap<String, String>);

impl Inherited {
    fn marks(&self) -> impl Iterator<Item = &str> {
        self.0.get(MARKER).into_iter().flat_map(|marks| marks.split('/'))
    }

    /// If the value is still as buildprep exported it, the number of bytes at its start that were the user's.
    fn users_length(&self, name: &str) -> Option<usize> {
        let ours = mark(name, self.0.get(name)?);
        let rest = self.marks().find_map(|found| found.strip_prefix(&ours))?;
        Some(rest.trim_start_matches('.').parse().unwrap_or(0))
    }

    pub fn is_ours(&self, name: &str) -> bool {
        self.users_length(name).is_some()
    }

    /// A variable that holds flags, without those that buildprep added to it.
    pub fn users_part(&self, name: &str) -> &str {
        let value = self.0.get(name).map_or("", String::as_str);
        self.users_length(name).and_then(|length| value.get(..length)).unwrap_or(value).trim()
    }

    pub fn users(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|_| !self.is_ours(name))
    }

    /// The new value of `MARKER`. It lists the variables picked now, and those still as an earlier step exported them.
    pub fn marker(&self, variables: &[Variable]) -> String {
        let earlier =
            self.0.iter().filter(|(name, _)| variables.iter().all(|variable| variable.name != **name));
        let earlier = earlier.filter_map(|(name, value)| Some((name, value, self.users_length(name)?)));
        let picked = variables.iter().filter(|variable| variable.picked);
        let picked = picked.map(|variable| (&variable.name, &variable.value, variable.users_length));
        let marks = picked.chain(earlier).map(|(name, value, users_length)| match users_length {
            0 => mark(name, value),
            length => format!("{}.{length}", mark(name, value)),
        });
        join(marks, "/")
    }
}

fn mark(name: &str, value: &str) -> String {
    format!("{name}.{}", &blake3::hash(value.as_bytes()).to_hex()[..8])
}
