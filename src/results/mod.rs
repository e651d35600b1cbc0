//! What a build for a list of GPUs leaves behind: whether it runs on them, and that no other build takes it for its own.
//!
//! `compiles` gathers what nvcc did. After the build, `search` lists the files that may be its results,
//! `selection` picks those that are, and `verdict` judges them. `installer_caches` and `build_folders`
//! keep the results of one list from another's builds.

mod build_folders;
mod compiles;
mod installer_caches;
mod ninja_log;
mod package;
mod search;
mod selection;
mod verdict;

pub use build_folders::BuildFolders;
pub use compiles::Compiles;
pub use installer_caches::InstallerCaches;
pub use search::Found;
pub use selection::Selector;
pub use verdict::Verdict;
