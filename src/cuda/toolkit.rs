//! The CUDA toolkit that a build would use.

use super::{
    arch::{Arch, ArchRequest, normalise},
    releases,
};
use crate::{
    host::{self, caller, command},
    version::Version,
};
use anyhow::{Context, Result};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// How long a compiler may take to answer a query. It is generous, for a toolkit on a cold network disk.
pub(super) const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

#[derive(Debug, Clone)]
pub struct Toolkit {
    pub version: Version,
    /// `None` for a toolkit that is only named, as one inside a container is.
    pub home: Option<PathBuf>,
    pub nvcc: Option<PathBuf>,
    pub archs: Vec<Arch>,
}

impl Toolkit {
    pub fn named(version: Version) -> Result<Self> {
        match releases::cuda().archs(version).filter(|_| version.0 < 100) {
            Some(archs) => Ok(Self { version, home: None, nvcc: None, archs }),
            None => crate::failure::usage!(
                "there is no data on CUDA {version}; --cuda takes 11.0 or later, as in 12.8"
            ),
        }
    }

    /// Takes the first of `chosen` that exists. Else it looks where torch looks, in the same order.
    pub fn detect(chosen: &[PathBuf]) -> Result<Option<Self>> {
        if let Some(nvcc) = chosen.iter().find(|nvcc| host::is_program(nvcc)) {
            return Self::ask(nvcc).map(Some);
        }
        let in_home = |home: PathBuf| home.join("bin").join(format!("nvcc{}", std::env::consts::EXE_SUFFIX));
        let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(caller::path).map(in_home);
        if let Some(nvcc) = named.clone().next().filter(|nvcc| !host::is_program(nvcc)) {
            tracing::warn!(
                "there is no {}, where builds will look; correct CUDA_HOME or CUDA_PATH",
                nvcc.display()
            );
        }
        let mut places = named.chain(caller::which("nvcc")).chain([in_home("/usr/local/cuda".into())]);
        places.find(|nvcc| host::is_program(nvcc)).map(|nvcc| Self::ask(&nvcc)).transpose()
    }

    pub fn has_threads(&self) -> bool {
        self.version >= Version(11, 2)
    }

    pub fn ask(nvcc: &Path) -> Result<Self> {
        let ask = |flag| command::capture(command::user(nvcc).arg(flag), PATIENCE);
        let banner = ask("--version")?;
        let release =
            banner.split_once("release ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        let version = release.with_context(|| format!("{} does not tell its version", nvcc.display()))?;
        // The list leaves out the `a` and `f` targets, which only the help names.
        let listed =
            ask("--list-gpu-code").unwrap_or_default().parse::<ArchRequest>().unwrap_or_default().archs;
        let help = ask("--help").unwrap_or_default();
        let quoted = help.split('\'').filter(|word| word.starts_with("sm_") && word.ends_with(['a', 'f']));
        let suffixed =
            quoted.filter_map(|word| word.parse::<ArchRequest>().ok()).flat_map(|request| request.archs);
        let archs = if listed.is_empty() {
            releases::cuda().archs(version).unwrap_or_default()
        } else {
            normalise(listed.into_iter().chain(suffixed))
        };
        Ok(Self {
            version,
            home: nvcc.ancestors().nth(2).map(Path::to_owned),
            nvcc: Some(nvcc.into()),
            archs,
        })
    }
}
