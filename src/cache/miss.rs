//! Why a compile was not found in the cache.

use crate::host::secrets;
use serde::{Deserialize, Serialize};

/// The names are keys of a report, and stay as they are however the details are worded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissReason {
    NewSource,
    SourceChanged,
    HeaderChanged,
    FlagChanged,
    ToolChanged,
    VariableChanged,
    OtherFolder,
    /// The same compile was stored once, and was deleted or damaged since.
    Evicted,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Miss {
    pub reason: MissReason,
    pub detail: String,
}

impl MissReason {
    pub fn with(self, detail: impl Into<String>) -> Miss {
        Miss { reason: self, detail: detail.into() }
    }
}

/// The parts of a key, kept for the latest compile of each source. It only explains misses, and decides nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    compiler: String,
    /// What may be a secret is blanked, and shows only in the digest.
    flags: Vec<String>,
    flags_digest: String,
    source: String,
}

impl Outline {
    /// `compiler` and `source` are digests.
    pub fn new(compiler: String, flags: &[String], source: String) -> Self {
        let flags_digest = blake3::hash(flags.join("\0").as_bytes()).to_string();
        Self { compiler, flags: secrets::blank_command(flags), flags_digest, source }
    }

    pub fn miss_after(&self, latest: Option<&Self>) -> Miss {
        let Some(latest) = latest else {
            return MissReason::NewSource.with("the cache has never had this source");
        };
        let only_in =
            |one: &Self, other: &Self| one.flags.iter().find(|flag| !other.flags.contains(flag)).cloned();
        let new = only_in(self, latest).map(|flag| (flag, "new"));
        if self.compiler != latest.compiler {
            MissReason::ToolChanged.with("the compiler is another")
        } else if let Some((flag, change)) = new.or_else(|| Some((only_in(latest, self)?, "gone"))) {
            // Those are the key's own words for folders, and nothing that the build passed.
            if flag.starts_with('(') || flag.contains("FOLDER") {
                MissReason::OtherFolder.with(
                    "the folders of the source, the headers or the compiler are laid out in another way",
                )
            } else {
                MissReason::FlagChanged.with(format!("the flag {flag:.80} is {change}"))
            }
        } else if self.flags != latest.flags {
            MissReason::FlagChanged.with("the flags are in another order")
        } else if self.flags_digest != latest.flags_digest {
            MissReason::FlagChanged
                .with("a flag has another value, which is not kept since it may be a secret")
        } else if self.source != latest.source {
            MissReason::SourceChanged.with("the source has changed")
        } else {
            MissReason::Evicted.with("its entry is gone or damaged; if the cache is full, raise --cache-size")
        }
    }
}
