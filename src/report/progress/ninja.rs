//! Follows the files that a running ninja has to compile.
//!
//! Their outputs tell which are done, so one that a cache supplied counts too. A thread of its own
//! reads them: a large or slow folder must not hold up the governor.

use crate::{
    build_tools::ninja,
    govern::{model::stage, os::Ninja},
    units::MIB,
};
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant, SystemTime},
};

const POLL: Duration = Duration::from_millis(500);
/// An output younger than this counts as written by this build. ninja is found by its first compile, which
/// may have ended by the time that the outputs are read.
const JUST_NOW: Duration = Duration::from_secs(3);
/// The limit on build.ninja's size. The node's governor reads other users' files, into memory that is locked.
const LARGEST_FILE: u64 = 64 * MIB;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Output {
    /// It is missing, or older than its source.
    Due,
    /// It is left from an earlier build and looks up to date. A changed header would still have it compiled again.
    Kept,
    Written,
    /// It looked up to date, but ninja then wrote it again.
    Rewritten,
}

#[derive(Debug, Clone, Default)]
pub struct Listing {
    /// Each source's name and the state of its output. The list is empty if there is no ninja file to read.
    pub files: Vec<(String, Output)>,
    /// The sources that are CUDA's.
    pub kernels: Arc<HashSet<String>>,
    pub has_targets: bool,
    pub has_ended: bool,
}

pub struct Follower {
    pub ninja: Ninja,
    listing: Arc<Mutex<Listing>>,
}

struct File {
    source: String,
    is_kernel: bool,
    output: PathBuf,
    first_seen: Option<SystemTime>,
    state: Output,
}

impl Follower {
    pub fn start(ninja: Ninja) -> Self {
        let listing = Arc::new(Mutex::new(Listing::default()));
        let followed = ninja.clone();
        let shared = Arc::downgrade(&listing);
        // Where no thread can be had, the total stays unknown.
        let _ = thread::Builder::new().spawn(move || follow(&followed, &shared));
        Self { ninja, listing }
    }

    pub fn listing(&self) -> Listing {
        self.listing.lock().map(|listing| listing.clone()).unwrap_or_default()
    }
}

fn follow(ninja: &Ninja, shared: &Weak<Mutex<Listing>>) -> Option<()> {
    let mut files = compiles(ninja);
    let kernels: Arc<HashSet<String>> =
        Arc::new(files.iter().filter(|file| file.is_kernel).map(|file| file.source.clone()).collect());
    loop {
        let started = Instant::now();
        for file in files.iter_mut().filter(|file| matches!(file.state, Output::Due | Output::Kept)) {
            if modified(&file.output).is_some_and(|time| Some(time) != file.first_seen) {
                file.state = if file.state == Output::Kept { Output::Rewritten } else { Output::Written };
            }
        }
        let has_ended = ninja.has_ended();
        let files = files.iter().map(|file| (file.source.clone(), file.state)).collect();
        *shared.upgrade()?.lock().ok()? =
            Listing { files, kernels: kernels.clone(), has_targets: ninja.has_targets, has_ended };
        if has_ended {
            return None;
        }
        thread::sleep(POLL.max(started.elapsed() * 200));
    }
}

fn compiles(ninja: &Ninja) -> Vec<File> {
    let found = ninja.folder.join("build.ninja").symlink_metadata();
    let steps = found
        .is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE)
        .then(|| ninja::Manifest::read(&ninja.folder).map(|manifest| manifest.steps));
    let locate = |path: &Path| match path.strip_prefix("/") {
        Ok(inside) => ninja.root.join(inside),
        Err(_) => ninja.folder.join(path),
    };
    let file = |step: ninja::Step| {
        step.output.extension().filter(|extension| *extension == "o" || *extension == "obj")?;
        let source = stage::source_name(step.input.to_str().filter(|input| stage::is_source(input))?)?;
        let output = locate(&step.output);
        let first_seen = modified(&output);
        let state = match first_seen.filter(|_| first_seen >= modified(&locate(&step.input))) {
            None => Output::Due,
            Some(time) if time.elapsed().is_ok_and(|age| age < JUST_NOW) => Output::Written,
            Some(_) => Output::Kept,
        };
        Some(File { source, is_kernel: step.is_kernel(), output, first_seen, state })
    };
    steps.flatten().into_iter().flatten().filter_map(file).collect()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
