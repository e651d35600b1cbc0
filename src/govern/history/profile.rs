//! The file in which history is kept between builds.
//!
//! It is JSON: a version, and by project, program and file, the peak in MiB (format 1) or the
//! whole shape (format 2).

use super::{History, Shape};
use crate::{
    failure::usage,
    govern::model::stage::Key,
    host::files::{self, Readers},
    units::MIB,
};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::Path,
    thread,
    time::Duration,
};

const VERSION: u32 = 2;
/// The most stages kept for each project. Those that held the most memory for the longest stay.
const MOST_STAGES: usize = 10_000;
/// The part of its profile in which the node's governor keeps the builds of every project.
pub const NODE: &str = "node";
const LARGEST_FILE: u64 = 16 * MIB;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    projects: BTreeMap<String, BTreeMap<String, BTreeMap<String, Entry>>>,
}

/// What is at a profile's path.
enum Found {
    /// A missing or empty file counts as a profile of no projects.
    Profile(Stored),
    /// A profile that was cut short or garbled, or has outgrown the limit.
    Damaged,
    Newer,
    Foreign,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Peak(u32),
    /// The fields of `Shape`: `peak` and `bytes_after_peak` in MiB, then `climb`, `seconds` and `later` in milliseconds.
    Shape([u32; 5]),
}

/// Refuses a path at which there is something other than a profile. Call it before the build starts.
pub fn check(path: &Path) -> Result<()> {
    if matches!(examine(path)?, Found::Foreign) {
        usage!("{}", not_a_profile(path));
    }
    Ok(())
}

/// A history that begins with what the file holds. A file that cannot be read costs only a warning.
pub fn history(path: Option<&Path>, project: &str, project_peak: u64) -> History {
    History::new(project_peak, path.map(|path| load_or_warn(path, project)).unwrap_or_default())
}

/// As `history`, for the node's governor. A profile that names files is rewritten at once, so that it no longer does.
pub fn history_of_node(path: &Path, project_peak: u64) -> History {
    let earlier = load_or_warn(path, NODE);
    let names_files = earlier.iter().any(|(key, _)| !key.is_digested());
    let history = History::of_a_node(project_peak, without_names(earlier));
    if names_files && let Err(error) = save_of_node(path, &history) {
        tracing::warn!("cannot take the files' names out of the profile: {error:#}");
    }
    history
}

/// Saves the node's history for root alone. What was learned lately has the first claim to the room, and the
/// digests' order picks a fair sample of the rest. Keeping the heaviest would keep old peaks for ever.
pub fn save_of_node(path: &Path, history: &History) -> Result<()> {
    rewrite(path, NODE, Readers::Owner, |earlier| {
        let mut earlier: BTreeMap<Key, Shape> = without_names(earlier).collect();
        let mut stages = Vec::new();
        for (key, shape) in history.learned() {
            earlier.remove(key);
            stages.push((key.clone(), *shape));
        }
        let mut earlier = Vec::from_iter(earlier);
        earlier.sort_by(|a, b| a.0.file.cmp(&b.0.file));
        stages.extend(earlier);
        stages
    })
}

/// A bare name does not say whose file it was, so it matches no stage. Its figures still count for its program.
fn without_names(stages: Vec<(Key, Shape)>) -> impl Iterator<Item = (Key, Shape)> {
    let digested = |key: Key| if key.is_digested() { key } else { key.digested(key.file.as_bytes()) };
    stages.into_iter().map(move |(key, shape)| (digested(key), shape))
}

fn load_or_warn(path: &Path, project: &str) -> Vec<(Key, Shape)> {
    load(path, project).unwrap_or_else(|error| {
        tracing::warn!("starting with no profile: {error:#}");
        Vec::new()
    })
}

fn load(path: &Path, project: &str) -> Result<Vec<(Key, Shape)>> {
    Ok(read(path)?.take(project).collect())
}

/// Adds to what the file holds by now, which other builds may have changed since it was loaded.
pub fn save<'a>(
    path: &Path,
    project: &str,
    learned: impl Iterator<Item = (&'a Key, &'a Shape)>,
) -> Result<()> {
    let mut learned = learned.map(|(key, shape)| (key.clone(), *shape)).peekable();
    if learned.peek().is_none() {
        return Ok(());
    }
    rewrite(path, project, Readers::Unchanged, |earlier| {
        let merged: BTreeMap<Key, Shape> = earlier.into_iter().chain(learned).collect();
        let mut merged: Vec<(Key, Shape)> = merged.into_iter().collect();
        let weight = |shape: &Shape| shape.peak as f64 * shape.seconds.max(1.0);
        merged.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
        merged
    })
}

/// Replaces one project's stages. `change` gets those in the file, and returns the new ones with those
/// that are most worth keeping first.
fn rewrite(
    path: &Path,
    project: &str,
    readers: Readers,
    change: impl FnOnce(Vec<(Key, Shape)>) -> Vec<(Key, Shape)>,
) -> Result<()> {
    if is_special(path) {
        return Ok(());
    }
    let path = &files::behind_links(path)?;
    let _turn = take_turn(files::make_parent(path)?)?;
    let mut stored = match examine(path)? {
        Found::Damaged => Stored::default(),
        found => found.into_profile(path)?,
    };
    let stages = change(stored.take(project).collect());
    let programs = stored.projects.entry(project.into()).or_default();
    for (key, shape) in stages.into_iter().take(MOST_STAGES) {
        programs.entry(key.stage).or_default().insert(key.file, shape.into());
    }
    stored.version = VERSION;
    files::write_for(readers, path, &(serde_json::to_string(&stored)? + "\n"))
}

/// Adds what the file `from` holds, of one project or of all, to the file `to`.
pub fn merge(from: &Path, only: Option<&str>, to: &Path) -> Result<()> {
    let mut stored = read(from)?;
    let projects: Vec<String> =
        stored.projects.keys().filter(|name| only.is_none_or(|only| only == *name)).cloned().collect();
    projects.iter().try_for_each(|project| {
        let shapes: Vec<(Key, Shape)> = stored.take(project).collect();
        save(to, project, shapes.iter().map(|(key, shape)| (key, shape)))
    })
}

/// Seconds of work by source and then by architecture, for the sources whose device code was timed.
pub fn timings(path: &Path, project: &str) -> BTreeMap<String, BTreeMap<String, f64>> {
    let mut timings = BTreeMap::<String, BTreeMap<String, f64>>::new();
    for (key, shape) in
        load(path, project).unwrap_or_default().into_iter().filter(|(_, shape)| shape.seconds > 0.0)
    {
        let (source, arch) = key.file.rsplit_once(' ').unwrap_or((&key.file, ""));
        *timings.entry(source.into()).or_default().entry(arch.into()).or_default() += shape.seconds;
    }
    timings.retain(|_, stages| stages.keys().any(|arch| !arch.is_empty()));
    timings
}

/// A device or a pipe, such as /dev/null, which is how one asks for no profile.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Locks the folder, since the file itself is replaced. The wait ends after 5 seconds, and some filesystems
/// have no locks. The save then goes ahead, and at worst what one build learned is lost.
fn take_turn(folder: &Path) -> Result<Option<File>> {
    if cfg!(windows) {
        return Ok(None);
    }
    let lock = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    for _ in 0..500 {
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Ok(Some(lock))
}

fn read(path: &Path) -> Result<Stored> {
    examine(path)?.into_profile(path)
}

fn examine(path: &Path) -> Result<Found> {
    if path.is_dir() {
        return Ok(Found::Foreign);
    } else if is_special(path) {
        return Ok(Found::Profile(Stored::default()));
    }
    let start = files::read_start(path, opening(VERSION).len())?.unwrap_or_default();
    if start.is_empty() {
        return Ok(Found::Profile(Stored::default()));
    }
    // The file can be read, so this fails for one that is too large or is not text.
    let text = files::read_text(path, LARGEST_FILE).ok().flatten().unwrap_or_default();
    let Ok(json) = serde_json::from_str::<serde_json::Value>(&text) else {
        return judge_unparsed(path, &start);
    };
    // Other programs write a `version` and `projects` too, so whole JSON must fit the format exactly.
    Ok(match json["version"].as_u64() {
        Some(version) if version > VERSION.into() && json.get("projects").is_some() => Found::Newer,
        Some(version) if (1..=VERSION.into()).contains(&version) => {
            serde_json::from_value(json).map_or(Found::Foreign, Found::Profile)
        }
        _ => Found::Foreign,
    })
}

/// A file that does not parse is buildprep's if it begins as buildprep writes, or is in buildprep's own place.
fn judge_unparsed(path: &Path, start: &[u8]) -> Result<Found> {
    let begins_as =
        |version| start.len() > r#"{"version":1,"#.len() && opening(version).as_bytes().starts_with(start);
    Ok(if (VERSION + 1..=9).any(begins_as) {
        Found::Newer
    } else if (1..=VERSION).any(begins_as) || files::behind_links(path)?.ends_with("buildprep/profile.json") {
        Found::Damaged
    } else {
        Found::Foreign
    })
}

fn opening(version: u32) -> String {
    format!(r#"{{"version":{version},"projects":{{"#)
}

fn not_a_profile(path: &Path) -> String {
    format!(
        "cannot keep the profile in {}: something other than a buildprep profile is there; move it away, or name another file with --profile",
        path.display()
    )
}

impl Found {
    fn into_profile(self, path: &Path) -> Result<Stored> {
        match self {
            Self::Profile(stored) => Ok(stored),
            Self::Damaged => bail!("{} is damaged, and the next save will replace it", path.display()),
            Self::Newer => bail!(
                "{} was written by a newer buildprep; upgrade, or name another file with --profile",
                path.display()
            ),
            Self::Foreign => bail!(not_a_profile(path)),
        }
    }
}

impl Stored {
    fn take(&mut self, project: &str) -> impl Iterator<Item = (Key, Shape)> + use<> {
        self.projects.remove(project).into_iter().flatten().flat_map(|(stage, files)| {
            files.into_iter().map(move |(file, entry)| (Key { stage: stage.clone(), file }, entry.into()))
        })
    }
}

impl From<Entry> for Shape {
    fn from(entry: Entry) -> Self {
        let [peak, bytes_after_peak, climb, seconds, later] = match entry {
            Entry::Peak(peak) => [peak, 0, 0, 0, 0],
            Entry::Shape(figures) => figures,
        };
        // No stage holds 16 TiB, and sums of these must not overflow.
        let [peak, bytes_after_peak] = [peak, bytes_after_peak].map(|mib| u64::from(mib.min(1 << 24)) * MIB);
        let [climb, seconds, later] =
            [climb, seconds, later].map(|milliseconds| f64::from(milliseconds) / 1e3);
        Self { peak, bytes_after_peak, climb, seconds, later }
    }
}

impl From<Shape> for Entry {
    fn from(shape: Shape) -> Self {
        let [peak, bytes_after_peak] =
            [shape.peak, shape.bytes_after_peak].map(|bytes| bytes.div_ceil(MIB) as u32);
        let [climb, seconds, later] =
            [shape.climb, shape.seconds, shape.later].map(|time| (time * 1e3).round() as u32);
        Self::Shape([peak, bytes_after_peak, climb, seconds, later])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    const SHAPE: Shape =
        Shape { peak: 100 * MIB, bytes_after_peak: 30 * MIB, climb: 1.5, seconds: 6.0, later: 0.25 };

    fn key(file: &str) -> Key {
        Key { stage: "cicc".into(), file: file.into() }
    }

    fn save_one(path: &Path, project: &str, file: &str) -> Result<()> {
        save(path, project, [(&key(file), &SHAPE)].into_iter())
    }

    fn peaks(path: &Path, project: &str) -> Vec<u64> {
        load(path, project).unwrap().iter().map(|(_, shape)| shape.peak / MIB).collect()
    }

    #[test]
    fn format_1_opens_with_its_peaks_and_keeps_them_through_a_save() {
        let folder = folder_with(&[("p", include_str!("../../../tests/fixtures/formats/profile-v1.json"))]);
        let path = folder.path().join("p");
        assert_eq!(peaks(&path, "flash-attn"), [5442, 3189, 386]);
        save_one(&path, "vllm", "a").unwrap();
        save_one(&path, "flash-attn", "a").unwrap();
        assert_eq!(peaks(&path, "flash-attn"), [100, 5442, 3189, 386]);
        assert_eq!(load(&path, "vllm").unwrap(), [(key("a"), SHAPE)]);
    }

    #[test]
    fn format_2_opens_whole() {
        let folder = folder_with(&[("p", include_str!("../../../tests/fixtures/formats/profile-v2.json"))]);
        let shapes = load(&folder.path().join("p"), "flash-attn").unwrap();
        let whole = Shape {
            peak: 5442 * MIB,
            bytes_after_peak: 1630 * MIB,
            climb: 45.0,
            seconds: 206.5,
            later: 21.0,
        };
        assert_eq!(shapes[0], (key("flash_bwd_hdim96_bf16_sm80 80"), whole));
        assert_eq!(shapes[1].1, Shape { peak: 3189 * MIB, ..Shape::default() });
    }

    #[test]
    fn a_nodes_profile_loses_its_names_and_keeps_its_figures() {
        let named =
            include_str!("../../../tests/fixtures/formats/profile-v2.json").replace("flash-attn", NODE);
        let folder = folder_with(&[("p", &named)]);
        let path = folder.path().join("p");
        history_of_node(&path, MIB);
        let mut kept = peaks(&path, NODE);
        kept.sort_unstable();
        assert_eq!(kept, [3189, 5442]);
        assert!(!fs::read_to_string(path).unwrap().contains("flash"));
    }

    #[test]
    fn a_damaged_file_is_replaced_and_a_newer_one_left_alone() {
        let folder =
            folder_with(&[("damaged", "{\"version\":1,\"proj"), ("newer", "{\"version\":3,\"projects\":7}")]);
        let damaged = folder.path().join("damaged");
        assert!(load(&damaged, "torch").is_err());
        save_one(&damaged, "torch", "a").unwrap();
        assert_eq!(peaks(&damaged, "torch"), [100]);
        assert!(save_one(&folder.path().join("newer"), "torch", "a").is_err());
    }

    #[test]
    fn a_file_that_is_not_a_profile_is_refused_and_never_replaced() {
        let oversized = format!(r#"{{"traceEvents": "{}"}}"#, "x".repeat(LARGEST_FILE as usize));
        for content in [
            br#"{"traceEvents": []}"#.as_slice(),
            br#"{"version":1}"#,
            br#"{"version":2,"projects":{},"name":"workspace"}"#,
            br#"{"version":2,"projects":{"app":{"root":"src"}}}"#,
            b"{ half a note",
            b"\x7fELF\xff\0",
            oversized.as_bytes(),
        ] {
            let folder = folder_with(&[]);
            let path = folder.path().join("profile.json");
            fs::write(&path, content).unwrap();
            assert!(check(&path).unwrap_err().to_string().contains("other than a buildprep profile"));
            assert!(save_one(&path, "torch", "a").is_err() && check(folder.path()).is_err());
            assert!(fs::read(&path).unwrap() == content);
        }
    }

    #[test]
    fn a_profile_of_any_release_or_an_empty_file_passes_the_check() {
        let newer = r#"{"version":3,"projects":{"cut"#;
        let files = [("empty", ""), ("cut", r#"{"version":2,"projects":{"to"#), ("newer", newer)];
        let folder = folder_with(&files);
        for name in ["missing", "empty", "cut", "newer"] {
            let path = folder.path().join(name);
            check(&path).unwrap();
            assert_eq!(save_one(&path, "torch", "a").is_ok(), name != "newer", "{name}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_private_profile_stays_private() {
        use std::os::unix::fs::PermissionsExt;
        let folder = folder_with(&[("p", "")]);
        let path = folder.path().join("p");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        save_one(&path, "torch", "a").unwrap();
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn builds_that_save_at_once_lose_nothing() {
        let folder = folder_with(&[]);
        let path = &folder.path().join("p");
        thread::scope(|scope| {
            for file in 0..16 {
                scope.spawn(move || save_one(path, "torch", &file.to_string()).unwrap());
            }
        });
        assert_eq!(peaks(path, "torch").len(), 16);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_link_is_written_through_and_a_pipe_is_left_alone() {
        let folder = folder_with(&[]);
        let [link, real, pipe] = ["link", "real", "pipe"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink("real", &link).unwrap();
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        for path in [&link, &pipe] {
            save_one(path, "torch", "a").unwrap();
        }
        assert!(link.is_symlink() && is_special(&pipe));
        assert_eq!((peaks(&real, "torch"), peaks(&pipe, "torch")), (vec![100], vec![]));
    }
}
