//! Age and size rules for cache folders.

use crate::{
    tree::FileUse,
    units::{Age, Size},
};
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheRule {
    pub path: PathBuf,
    pub older_than: Option<Age>,
    pub max_size: Option<Size>,
}

#[derive(Debug, PartialEq)]
pub struct Expiry {
    /// Files last used at or before this time go.
    pub cutoff: i64,
    pub files: usize,
    pub bytes: u64,
}

impl CacheRule {
    /// Chooses the files to delete: those that are too old, and then the least recently used until the rest fits.
    pub fn expiry(&self, mut uses: Vec<FileUse>, now: i64) -> Option<Expiry> {
        uses.sort_unstable_by(|a, b| b.cmp(a));
        let mut held = 0;
        let first = uses.iter().find(|(used, bytes)| {
            held += bytes;
            self.older_than.is_some_and(|age| now - used >= age.0.as_secs() as i64)
                || self.max_size.is_some_and(|cap| held > cap.0)
        });
        let cutoff = first?.0;
        let doomed = || uses.iter().filter(|(used, _)| *used <= cutoff);
        Some(Expiry { cutoff, files: doomed().count(), bytes: doomed().map(|(_, bytes)| bytes).sum() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::time::Duration;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_stays_meets_both_rules_and_then_nothing_more_goes(
            uses in prop::collection::vec((0..100i64, 0..50u64), 0..30), age in 1..120u64, cap in 0..900u64,
        ) {
            let rule = CacheRule { path: PathBuf::new(), older_than: Some(Age(Duration::from_secs(age))), max_size: Some(Size(cap)) };
            let cutoff = rule.expiry(uses.clone(), 100).map_or(-1, |expiry| expiry.cutoff);
            let left: Vec<_> = uses.into_iter().filter(|(used, _)| *used > cutoff).collect();
            prop_assert!(left.iter().map(|(_, bytes)| bytes).sum::<u64>() <= cap);
            prop_assert!(left.iter().all(|(used, _)| 100 - used < age as i64));
            prop_assert_eq!(rule.expiry(left, 100), None);
        }
    }
}
