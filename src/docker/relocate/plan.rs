//! The order of a move and of its undoing. Pure.
//!
//! A folder's content is copied to its *home* on the other disk, the original is renamed *aside*,
//! and the home is mounted at the old path. At every moment one whole copy exists, and the phase
//! and the presence of the aside tell which it is.

use super::daemon::Stopped;
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The folder that holds the homes.
    pub store: PathBuf,
    pub folders: Vec<Folder>,
    /// The services that must not start unless the folders are mounted.
    pub services: Vec<String>,
    /// Set just before Docker is stopped, and cleared once it has been started again and its contents checked.
    pub stopped: Option<Stopped>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: PathBuf,
    pub home: PathBuf,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The original is the valid copy until it is renamed aside; from then on the home is.
    Moving,
    /// The home is the valid copy, and anything at the aside path is a leftover.
    Moved,
    /// The move is being undone. The valid copy is at the aside path, or at the original path once renamed back.
    Returned,
}

impl Folder {
    pub fn aside(&self) -> PathBuf {
        self.path.with_added_extension("buildprep-old")
    }
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub folder: Folder,
    pub has_aside: bool,
    /// Its mount has been set up, which happens only once the original is aside.
    pub has_unit: bool,
    pub is_mounted: bool,
}

impl Seen {
    /// Whether the home is the valid copy. The mount unit also counts as evidence, because somebody may
    /// delete the aside by hand once the mount works.
    pub fn lives_at_home(&self) -> bool {
        self.folder.phase == Phase::Moved
            || (self.folder.phase == Phase::Moving && (self.has_aside || self.has_unit))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Begin(Record),
    StopDocker,
    Copy(Folder),
    SetAside(Folder),
    Mount(Folder),
    StartDocker,
    DropOld(Folder),

    CopyBack(Folder),
    PutBack(Folder),
    /// Removes the services' dependency on the mounts, and starts the services if they were stopped.
    Release {
        starts_docker: bool,
    },
    DropStore(PathBuf),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Begin(record) => write!(f, "prepare {}", record.store.display()),
            Self::StopDocker => write!(f, "stop Docker"),
            Self::Copy(Folder { path, home, .. }) => {
                write!(f, "copy {} to {}", path.display(), home.display())
            }
            Self::SetAside(folder) => write!(f, "set {} aside", folder.path.display()),
            Self::Mount(Folder { path, home, .. }) => {
                write!(f, "mount {} at {}", home.display(), path.display())
            }
            Self::StartDocker | Self::Release { starts_docker: true } => {
                write!(f, "start Docker, and check its images and volumes")
            }
            Self::DropOld(folder) => write!(f, "remove the old copy of {}", folder.path.display()),
            Self::CopyBack(folder) => write!(f, "copy {} back", folder.home.display()),
            Self::PutBack(folder) => write!(f, "put {} back on its own disk", folder.path.display()),
            Self::Release { .. } => write!(f, "remove the move's systemd settings"),
            Self::DropStore(store) => write!(f, "remove {}", store.display()),
        }
    }
}

fn each(seen: &[Seen], wanted: impl Fn(&Seen) -> bool, step: fn(Folder) -> Step) -> Vec<Step> {
    seen.iter().filter(|seen| wanted(seen)).map(|seen| step(seen.folder.clone())).collect()
}

/// A copy that was not followed by its rename is made again, since the original may have changed.
pub fn forward(record: &Record, seen: &[Seen]) -> Vec<Step> {
    let uncopied = |seen: &Seen| !seen.lives_at_home();
    let stops = !record.services.is_empty() && seen.iter().any(uncopied);
    [
        Vec::from_iter(stops.then_some(Step::StopDocker)),
        each(seen, uncopied, Step::Copy),
        each(seen, uncopied, Step::SetAside),
        each(seen, |seen| uncopied(seen) || !seen.is_mounted, Step::Mount),
        Vec::from_iter((stops || record.stopped.is_some()).then_some(Step::StartDocker)),
        each(seen, |seen| seen.folder.phase == Phase::Moving || seen.has_aside, Step::DropOld),
    ]
    .concat()
}

pub fn backward(record: &Record, seen: &[Seen]) -> Vec<Step> {
    if seen.is_empty() {
        return Vec::new();
    }
    let stops = !record.services.is_empty() && seen.iter().any(Seen::lives_at_home);
    let release = Step::Release { starts_docker: stops || record.stopped.is_some() };
    [
        Vec::from_iter(stops.then_some(Step::StopDocker)),
        each(seen, Seen::lives_at_home, Step::CopyBack),
        each(seen, |seen| seen.folder.phase != Phase::Returned || seen.has_aside, Step::PutBack),
        vec![release, Step::DropStore(record.store.clone())],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Each place holds a version of the content; 0 is a partial copy.
    #[derive(Debug, Clone)]
    struct Model {
        phase: Phase,
        path: Option<u32>,
        aside: Option<u32>,
        home: u32,
        mounted: bool,
    }

    impl Model {
        fn seen(&self) -> Vec<Seen> {
            let folder = Folder { path: "/a".into(), home: "/b".into(), phase: self.phase };
            vec![Seen {
                folder,
                has_aside: self.aside.is_some(),
                has_unit: self.mounted,
                is_mounted: self.mounted,
            }]
        }

        fn visible(&mut self) -> Option<&mut u32> {
            if self.mounted { Some(&mut self.home) } else { self.path.as_mut() }
        }

        fn take(&mut self, step: &Step, finished: bool) {
            let copy = |version: u32| if finished { version } else { 0 };
            match step {
                Step::Copy(_) => self.home = copy(self.path.unwrap()),
                Step::SetAside(_) if finished => self.aside = self.path.take(),
                Step::Mount(_) => self.mounted |= finished,
                Step::DropOld(_) => (self.phase, self.aside) = (Phase::Moved, (!finished).then_some(0)),
                Step::CopyBack(_) => (self.phase, self.aside) = (Phase::Moved, Some(copy(self.home))),
                Step::PutBack(_) => {
                    self.mounted = false;
                    self.phase = Phase::Returned;
                    if finished && self.aside.is_some() {
                        self.path = self.aside.take();
                    }
                }
                Step::DropStore(_) => self.home = 0,
                _ => {}
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_run_of_kills_and_edits_loses_the_newest_content(
            runs in prop::collection::vec((any::<bool>(), 0..8usize, any::<bool>()), 0..8),
            undo_last: bool,
        ) {
            let mut model = Model { phase: Phase::Moving, path: Some(1), aside: None, home: 0, mounted: false };
            let mut newest = 1;
            for (undo, killed_at, tidies_up) in runs.into_iter().chain([(undo_last, usize::MAX, false)]) {
                let plan = if undo || model.phase == Phase::Returned { backward } else { forward };
                for (index, step) in plan(&Record::default(), &model.seen()).iter().enumerate() {
                    if index <= killed_at {
                        model.take(step, index < killed_at);
                    }
                }
                if tidies_up && model.mounted {
                    model.aside = None;
                }
                if let Some(content) = model.visible() {
                    prop_assert_eq!(*content, newest);
                    newest += 1;
                    *content = newest;
                }
            }
            prop_assert_eq!(model.visible().copied(), Some(newest));
            prop_assert_eq!(model.aside, None);
        }
    }

    #[test]
    fn docker_is_checked_before_either_old_copy_goes() {
        let record: Record = crate::testing::ledger_v1().get("docker move").unwrap();
        let fresh = |folder: &Folder| Seen {
            folder: Folder { phase: Phase::Moving, ..folder.clone() },
            has_aside: false,
            has_unit: false,
            is_mounted: false,
        };
        let steps = forward(&record, &record.folders.iter().map(fresh).collect::<Vec<_>>());
        assert_eq!(steps[0], Step::StopDocker);
        assert!(matches!(steps[..], [.., Step::StartDocker, Step::DropOld(_), Step::DropOld(_)]));
    }

    #[test]
    fn docker_is_stopped_only_for_a_copy_and_started_whenever_a_run_left_it_stopped() {
        let seen = |phase, is_mounted| {
            let folder = Folder { path: "/a".into(), home: "/b".into(), phase };
            [Seen { folder, has_aside: false, has_unit: is_mounted, is_mounted }]
        };
        let moved = seen(Phase::Moved, true);
        let returned = seen(Phase::Returned, false);
        let up = Record { store: "/s".into(), services: vec!["docker.service".into()], ..Record::default() };
        let down = Record { stopped: Some(Stopped::default()), ..up.clone() };
        let told = |steps: Vec<Step>| crate::text::join(steps, "; ");
        let start = "start Docker, and check its images and volumes";

        assert_eq!(told(forward(&up, &moved)), "");
        assert_eq!(told(forward(&up, &seen(Phase::Moved, false))), "mount /b at /a");
        assert_eq!(told(forward(&down, &moved)), start);
        assert_eq!(
            told(backward(&up, &moved)),
            format!("stop Docker; copy /b back; put /a back on its own disk; {start}; remove /s")
        );
        assert_eq!(told(backward(&up, &returned)), "remove the move's systemd settings; remove /s");
        assert_eq!(told(backward(&down, &returned)), format!("{start}; remove /s"));
        assert_eq!(moved[0].folder.aside(), PathBuf::from("/a.buildprep-old"));
    }
}
