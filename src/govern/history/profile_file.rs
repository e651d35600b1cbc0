//! The file in which a profile is kept. Another program's file, or that of a newer release, is never replaced.

use super::{
    profile::{Profile, ProfileName, ProjectProfile},
    profile_format::{Stored, VERSION},
};
use crate::{
    failure::usage,
    host::{
        files::{self, Readers},
        lock::Lock,
    },
    units::MIB,
};
use anyhow::{Result, bail};
use std::{fs, path::Path, time::Duration};

const LARGEST_FILE: u64 = 16 * MIB;
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(5);

/// What is at a profile's path.
enum Found {
    /// A missing or empty file counts as a profile of no projects.
    Profile(Stored),
    /// A profile that was cut short or garbled, or has outgrown the limit.
    Damaged,
    Newer,
    Foreign,
}

/// Refuses a path at which there is something other than a profile. Call it before the build starts.
pub fn check(path: &Path) -> Result<()> {
    if matches!(examine(path)?, Found::Foreign) {
        usage!("{}", not_a_profile(path));
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<Profile> {
    examine(path)?.into_profile(path)
}

/// One project's part of the file. A file that cannot be read costs only a warning.
pub fn load(path: &Path, name: &ProfileName) -> ProjectProfile {
    match read(path) {
        Ok(mut profile) => std::mem::take(profile.project(name)),
        Err(error) => {
            tracing::warn!("starting with no profile: {error:#}");
            ProjectProfile::default()
        }
    }
}

/// Adds to what the file holds by now, which other builds may have changed since it was loaded.
pub fn save(path: &Path, name: &ProfileName, learned: ProjectProfile) -> Result<()> {
    if learned.is_empty() {
        return Ok(());
    }
    update(path, Readers::Unchanged, |profile| profile.project(name).merge(learned))
}

pub(super) fn update(path: &Path, readers: Readers, change: impl FnOnce(&mut Profile)) -> Result<()> {
    if is_special(path) {
        return Ok(());
    }
    let path = &files::behind_links(path)?;
    // The folder is locked, since the file is replaced. Some filesystems have no locks. The save then goes
    // ahead, and at worst what one build learned is lost.
    let _lock = Lock::take_within(files::make_parent(path)?, LONGEST_LOCK_WAIT);
    let mut profile = match examine(path)? {
        Found::Damaged => Profile::default(),
        found => found.into_profile(path)?,
    };
    change(&mut profile);
    files::write_for(readers, path, text_of(&profile)?)
}

pub fn parse(text: &str) -> Option<Profile> {
    let json: serde_json::Value = serde_json::from_str(text).ok()?;
    json["version"].as_u64().filter(|version| *version <= VERSION.into())?;
    serde_json::from_value::<Stored>(json).ok().map(Into::into)
}

pub fn text_of(profile: &Profile) -> Result<String> {
    Ok(serde_json::to_string(&Stored::from(profile))? + "\n")
}

/// A device or a pipe, such as /dev/null, which is how one asks for no profile.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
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
    fn into_profile(self, path: &Path) -> Result<Profile> {
        match self {
            Self::Profile(stored) => Ok(stored.into()),
            Self::Damaged => bail!("{} is damaged, and the next save will replace it", path.display()),
            Self::Newer => bail!(
                "{} was written by a newer buildprep; upgrade, or name another file with --profile",
                path.display()
            ),
            Self::Foreign => bail!(not_a_profile(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cuda::arch::Arch,
        govern::{history::Shape, model::stage::StageKey},
        testing::folder_with,
    };

    const SHAPE: Shape = Shape {
        peak_bytes: 100 * MIB,
        bytes_after_peak: 30 * MIB,
        climb_secs: 1.5,
        work_secs: 6.0,
        later_secs: 0.25,
    };

    fn key(source: &str) -> StageKey {
        StageKey { program: "cicc".into(), source: source.into(), arch: None }
    }

    fn save_one(path: &Path, project: &str, source: &str) -> Result<()> {
        let name = ProfileName { own: project.into(), formerly: None };
        save(path, &name, ProjectProfile { stages: [(key(source), SHAPE)].into(), builds: Vec::new() })
    }

    fn peaks(path: &Path, project: &str) -> Vec<u64> {
        let project = read(path).unwrap().0.remove(project).unwrap_or_default();
        project.stages.values().map(|shape| shape.peak_bytes / MIB).collect()
    }

    fn opened(text: &str) -> Profile {
        read(&folder_with(&[("p", text)]).path().join("p")).unwrap()
    }

    #[test]
    fn format_1_opens_with_its_peaks_and_keeps_them_through_a_save() {
        let folder = folder_with(&[("p", include_str!("../../../tests/fixtures/formats/profile-v1.json"))]);
        let path = folder.path().join("p");
        assert_eq!(peaks(&path, "flash-attn"), [5442, 3189, 386]);
        save_one(&path, "vllm", "a").unwrap();
        save_one(&path, "flash-attn", "a").unwrap();
        assert_eq!(peaks(&path, "flash-attn"), [100, 5442, 3189, 386]);
        assert_eq!(read(&path).unwrap().0["vllm"].stages, [(key("a"), SHAPE)].into());
    }

    #[test]
    fn format_2_opens_whole() {
        let profile = opened(include_str!("../../../tests/fixtures/formats/profile-v2.json"));
        let stages = Vec::from_iter(profile.0["flash-attn"].stages.clone());
        let whole = Shape {
            peak_bytes: 5442 * MIB,
            bytes_after_peak: 1630 * MIB,
            climb_secs: 45.0,
            work_secs: 206.5,
            later_secs: 21.0,
        };
        assert_eq!(
            stages[0],
            (StageKey { arch: Arch::parse("80"), ..key("flash_bwd_hdim96_bf16_sm80") }, whole)
        );
        assert_eq!(stages[1].1, Shape { peak_bytes: 3189 * MIB, ..Shape::default() });
    }

    #[test]
    fn format_3_opens_whole_and_is_what_format_2_with_file_lists_becomes() {
        let stored = include_str!("../../../tests/fixtures/formats/profile-v3.json");
        let migrated = opened(include_str!("../../../tests/fixtures/formats/profile-v2-file-lists.json"));
        assert_eq!(migrated.0["torch"].builds, [["a".to_owned(), "table 80".to_owned()].into()]);
        let named =
            |program: &str| migrated.0["torch"].stages.keys().find(|key| key.program == program).unwrap();
        assert_eq!((named("cicc").arch, &*named("cc1plus").source), (Arch::parse("90a"), "table 80"));
        assert_eq!(opened(stored), migrated);
        assert_eq!(text_of(&migrated).unwrap().trim(), stored.trim());
    }

    #[test]
    fn a_damaged_file_is_replaced_and_a_newer_one_left_alone() {
        let folder =
            folder_with(&[("damaged", "{\"version\":1,\"proj"), ("newer", "{\"version\":4,\"projects\":7}")]);
        let damaged = folder.path().join("damaged");
        assert!(read(&damaged).is_err());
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
        let newer = r#"{"version":4,"projects":{"cut"#;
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
        std::thread::scope(|scope| {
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
