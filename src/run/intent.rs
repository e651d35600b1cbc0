//! What a build is meant to compile for, and with which tools.

use crate::{
    compiler::{Mode, Trim},
    cuda::{arch::Arch, toolkit::Toolkit},
    sizing::BuildCommand,
    text::join,
    version::Version,
};

#[derive(Default)]
pub struct Intent {
    pub command: BuildCommand,
    /// `wanted` holds the GPUs that the result is for. `announced` is the list that the project is given for them.
    pub wanted: Vec<Arch>,
    pub announced: Vec<Arch>,
    pub trim: Option<Trim>,
    pub check: Check,
    /// The packages that are of no use without GPU code.
    pub packages_with_kernels: Vec<String>,
    pub threads: u32,
    pub toolkit: Option<Toolkit>,
    pub torch: Option<Version>,
    /// What to say if the build succeeds with no compile, where that is worth saying.
    pub if_nothing_compiles: Option<String>,
}

/// What comes of a result that a wanted GPU cannot run.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Check {
    /// The list was inherited or picked automatically, so the results are not read.
    #[default]
    Skips,
    Warns,
    Fails,
}

impl Intent {
    pub fn in_words(&self) -> Option<String> {
        let Trim { wanted, mode } = self.trim.as_ref()?;
        let adding = if *mode == Mode::Force { ", and gets those that it lacks" } else { "" };
        Some(format!("each file keeps only its targets for {}{adding}", join(wanted, " ")))
    }

    /// One word that differs whenever the results would. `None` if they are for all GPUs.
    pub fn list_tag(&self) -> Option<String> {
        let untrimmed = || format!("list_{}", join(&self.wanted, "_"));
        (!self.wanted.is_empty()).then(|| self.trim.as_ref().map_or_else(untrimmed, Trim::tag))
    }

    pub fn toolkit_archs(&self) -> Vec<Arch> {
        self.toolkit.as_ref().map_or(Vec::new(), |toolkit| toolkit.archs.clone())
    }
}
