//! All that one compile depended on. An entry is served only where each of its inputs is still the same.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub inputs: Vec<Input>,
    /// The folders that places start from, as they were in the build that stored the entry.
    pub folders: Vec<String>,
    /// The indexes of the folders that may not be others, since the object names them.
    pub pinned: Vec<usize>,
}

/// A path: the index of a folder and what follows that, or with no index the path as it stands.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place(pub Option<usize>, pub String);

/// The strings beside the places are digests. The order of the variants is the order of checking.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// A name, and the digest of its value if it is set. The value itself may be a secret.
    Variable(String, Option<String>),
    /// A name, and the real file that PATH leads to.
    Program(String, Place),
    /// A library's name, and the real file that LD_LIBRARY_PATH leads to, if any.
    Library(String, Option<Place>),
    Tool(Place, String),
    File(Place, String),
    /// A path with a link in it, or a relative one, and the real path that a program then went by.
    Link(Place, Place),
    /// Two headers with the same contents and `#pragma once`, with whether they are one file and whether they have one
    /// time. clang takes them for the same header by the first, and gcc by the second.
    Twins(Place, Place, [bool; 2]),
    /// The names in a folder.
    Listing(Place, String),
    /// With whether it is a folder.
    Present(Place, bool),
    /// A file that was looked at and not read, with whether it can be run.
    Runnable(Place, bool),
    Absent(Place),
}
