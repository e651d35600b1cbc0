//! The wrapper around runc, as something to converge. It is a script that Docker and containerd find first on their
//! `PATH`, so neither is restarted. Whatever becomes of buildprep, the script goes on to the real runc.

use super::{bundle, runc};
use crate::{
    converge::{Change, Ledger, Plan, Privilege, Resource},
    failure::refuse,
    host::{self, files},
    units::KIB,
};
use anyhow::Result;
use std::{
    fmt,
    path::{Path, PathBuf},
};

const SCRIPT: &str = "/usr/local/sbin/runc";
const LATER_FOLDERS: [&str; 5] = ["/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
const SIGNATURE: &str = "# Written by buildprep.";
const CLAIMS: &str = "claims";
/// Where a BuildKit that runs in a container sees the wrapper's home.
pub const HOME_IN_A_BUILDER: &str = "/dev/.buildprep-runc";
pub const PROGRAMS_OF_A_BUILDER: &str = "bin";

fn home() -> PathBuf {
    host::state_folder().join("runc")
}

pub fn claims_folder() -> PathBuf {
    home().join(CLAIMS)
}

fn is_ours(script: &str) -> bool {
    files::read_start(script.as_ref(), KIB as usize)
        .ok()
        .flatten()
        .is_some_and(|start| String::from_utf8_lossy(&start).contains(SIGNATURE))
}

pub fn is_installed() -> bool {
    is_ours(SCRIPT) && claims_folder().is_dir()
}

/// A script that stands in for the runtime `name`. `home` holds a bundle.
pub fn script(name: &str, home: &Path, claims: &Path) -> Result<String> {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let (bundle, claims) = (quoted(&home.join(bundle::FOLDER))?, quoted(claims)?);
    let (loader, program, word) = (bundle::LOADER, bundle::PROGRAM, runc::WORD);
    Ok(format!(
        r#"#!/bin/sh
{SIGNATURE} It lets a build reach the containers that it has marked, and then runs the real {name}.
case " $* " in
  *" create "* | *" run "* | *" exec "*)
    {bundle}/{loader} --library-path {bundle} {bundle}/{program} {word} {claims} "$@" </dev/null >/dev/null 2>&1 ;;
esac
# The host's hook, loaded in crun, would take the container's own out of its first process.
case ${{LD_PRELOAD-}} in *buildprep-hook-*) unset LD_PRELOAD ;; esac
set -f
IFS=:
for folder in $PATH /usr/local/bin /usr/sbin /usr/bin; do
  [ "$folder/{name}" -ef "$0" ] || [ ! -x "$folder/{name}" ] || exec "$folder/{name}" "$@"
done
echo "$0: there is no other {name} on PATH" >&2
exit 127
"#
    ))
}

pub enum RuncWrapper {
    /// Where nobody asked for it, an obstacle is only a note.
    Installed {
        is_optional: bool,
    },
    /// An optional one could not be installed, for this reason.
    Failed(String),
    Removed,
}

pub enum Step {
    Install,
    Remove,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Install => {
                write!(f, "put a wrapper around runc at {SCRIPT}, so that builds reach their containers")
            }
            Self::Remove => write!(f, "remove the wrapper around runc at {SCRIPT}"),
        }
    }
}

impl RuncWrapper {
    pub fn changes() -> Vec<Change> {
        Vec::from_iter(
            is_ours(SCRIPT).then(|| Change::new(Self::NAME, SCRIPT.as_ref(), "a wrapper around runc")),
        )
    }
}

fn obstacle() -> Option<String> {
    if Path::new(SCRIPT).symlink_metadata().is_ok() && !is_ours(SCRIPT) {
        Some(format!(
            "{SCRIPT} is another program; move it to /usr/local/bin, which comes later on Docker's PATH"
        ))
    } else {
        let has_runc = LATER_FOLDERS.iter().any(|folder| host::is_program(&Path::new(folder).join("runc")));
        (!has_runc).then(|| "there is no runc in the system's folders; install Docker first".into())
    }
}

impl Resource for RuncWrapper {
    type Step = Step;
    const NAME: &'static str = "containers";

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        let is_optional = match self {
            Self::Installed { is_optional } => is_optional,
            Self::Failed(why) => return Ok(Plan::nothing(format!("not reached: {why}"))),
            Self::Removed => {
                return Ok(Plan::of((is_ours(SCRIPT) || home().exists()).then_some(Step::Remove)));
            }
        };
        match obstacle() {
            Some(why) if *is_optional => Ok(Plan::nothing(format!("not reached: {why}"))),
            Some(why) => refuse!("cannot wrap runc: {why}"),
            None => Ok(Plan::of((!is_installed() || !bundle::is_current(&home())).then_some(Step::Install))),
        }
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        match (step, &self) {
            (Step::Remove, _) => remove(),
            (Step::Install, Self::Installed { is_optional: true }) => {
                if let Err(error) = install() {
                    tracing::warn!("cannot wrap runc: {error:#}");
                    *self = Self::Failed(format!("{error:#}"));
                }
                Ok(())
            }
            (Step::Install, _) => install(),
        }
    }

    fn privilege(&self) -> Privilege {
        if matches!(self, Self::Installed { is_optional: true }) {
            Privilege::Preferred
        } else {
            Privilege::Required
        }
    }
}

/// The script comes last, so that it is never there without the rest.
fn install() -> Result<()> {
    let home = home();
    for folder in [home.clone(), home.join(PROGRAMS_OF_A_BUILDER)] {
        bundle::make_folder(&folder, 0o755)?;
    }
    // Every user may add a claim, and only its owner may remove it.
    bundle::make_folder(&claims_folder(), 0o1777)?;
    let inside = Path::new(HOME_IN_A_BUILDER);
    let for_builders = script("buildkit-runc", inside, &inside.join(CLAIMS))?;
    bundle::write_program(&home.join(PROGRAMS_OF_A_BUILDER).join("buildkit-runc"), for_builders)?;
    bundle::write(&home)?;
    files::make_parent(SCRIPT.as_ref())?;
    bundle::write_program(SCRIPT.as_ref(), script("runc", &home, &claims_folder())?)
}

fn remove() -> Result<()> {
    if is_ours(SCRIPT) {
        files::remove_if_present(SCRIPT.as_ref())?;
    }
    Ok(files::absent_is_none(fs_err::remove_dir_all(home())).map(drop)?)
}
