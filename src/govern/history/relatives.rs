//! Files of similar names, which are likely to be of similar sizes.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Two kernels whose names differ only in one of these take about as long.
const NUMBER_TYPES: &[&str] = &["fp16", "bf16", "f16", "half", "float16", "bfloat16", "e4m3", "e5m2"];

/// A digest of what the names have in common. It is made for each stage at each tick, so it is no string.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group(u64);

fn without(name: &str, kind: &str, differs: impl Fn(&str) -> bool) -> Group {
    let mut hasher = DefaultHasher::new();
    kind.hash(&mut hasher);
    for word in name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !differs(word)) {
        word.hash(&mut hasher);
    }
    Group(hasher.finish())
}

/// A file's *twins* are the same kernel for other types of numbers.
pub fn twin_of(name: &str) -> Group {
    without(name, "twins", |word| NUMBER_TYPES.contains(&word))
}

/// A *family* is the files whose names differ only in words with digits, such as `hdim64` and `fp16`.
pub fn family_of(name: &str) -> Group {
    without(name, "family", |word| word.contains(|letter: char| letter.is_ascii_digit()))
}

impl Group {
    /// The part of the group that has this in common too.
    pub fn with(self, common: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.0, common).hash(&mut hasher);
        Self(hasher.finish())
    }
}
