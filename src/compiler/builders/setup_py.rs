//! The kernels that a setup.py names. Its extensions are built in turn, so nothing else tells a shard of the later ones.

use crate::{host::files, units::MIB};
use std::path::Path;

const MOST_KERNELS: usize = 4096;

/// The files that its strings lead to, as paths or as patterns. Those whose names it puts together are missed.
pub fn kernels_named_in(script: &Path) -> Vec<String> {
    let text = files::read_regular_text(script, MIB).ok().flatten().unwrap_or_default();
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let strings = code.flat_map(|line| line.split(['"', '\''])).filter(|part| part.ends_with(".cu"));
    let found = strings.filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten();
    found.take(MOST_KERNELS).map(|path| path.to_string_lossy().into()).collect()
}
