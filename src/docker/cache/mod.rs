//! `docker trim-cache`: deletes unneeded data from a folder that buildx exports its cache to.

mod exporters;
mod graph;
mod index_lock;
#[cfg(test)]
mod tests;

use super::settings::TrimSettings;
use crate::{
    converge::{Gain, Ledger, Plan, Privilege, Resource},
    failure::refuse,
    host::{
        self,
        files::{absent_is_none, by_handle, read_regular_text},
    },
    text::count,
    tree::{self, Found},
    units::{MIB, Size},
};
use anyhow::{Context, Result, ensure};
use graph::Blob;
use index_lock::IndexLock;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::Write,
    os::unix::fs::{MetadataExt, fchown},
    path::PathBuf,
    time::Duration,
};

const LARGEST_MANIFEST: u64 = 16 * MIB;
const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

pub struct Trim {
    folder: PathBuf,
    /// The start of the grace period, in seconds since 1970. An export writes its blobs before the index, so
    /// a newer blob that the index does not reach means that an export may be running.
    cutoff: i64,
    max_size: Option<u64>,
    freed: u64,
}

pub enum Step {
    /// Replaces the index, if it is still `before`.
    DropEntries {
        folder: PathBuf,
        number: usize,
        before: String,
        after: String,
    },
    Delete {
        folder: PathBuf,
        paths: Vec<PathBuf>,
        bytes: u64,
    },
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DropEntries { folder, number, .. } => {
                write!(f, "drop the oldest {} from {}", count(number, "tag"), folder.display())
            }
            Self::Delete { folder, paths, bytes } => {
                let blobs = count(paths.len(), "unreachable blob");
                write!(f, "remove {blobs} from {}, {}", folder.display(), Size(*bytes))
            }
        }
    }
}

/// `index.json`, with all that it holds, so that a rewrite loses only the entries that are dropped.
#[derive(Serialize, Deserialize)]
struct Index {
    #[serde(flatten)]
    rest: Map<String, Value>,
    manifests: Vec<Value>,
}

#[derive(Clone, Copy, Default)]
struct Stored {
    bytes: u64,
    written: i64,
}

impl Trim {
    pub fn new(settings: &TrimSettings) -> Result<Self> {
        let folder = std::path::absolute(&settings.path)?;
        let grace = settings.grace.map_or(DEFAULT_GRACE, |age| age.0);
        // Root follows no link that another user could have placed; see `tree::open_folder`.
        let has_dots = folder.components().any(|part| part == std::path::Component::ParentDir);
        let folder = if has_dots { folder.canonicalize().unwrap_or(folder) } else { folder };
        Ok(Self {
            folder,
            cutoff: host::now() - grace.as_secs() as i64,
            max_size: settings.max_size.map(|size| size.0),
            freed: 0,
        })
    }

    fn read(&self, name: &str) -> Result<String> {
        read_regular_text(&self.folder.join(name), LARGEST_MANIFEST)?.context("it is missing")
    }

    /// The entries of one of the cache's folders, by name.
    fn list(&self, name: &str) -> Result<Vec<(String, std::fs::Metadata)>> {
        let folder = self.folder.join(name);
        if tree::find(&folder)? != Found::Folder {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
            let entry = entry?;
            found.extend(entry.file_name().into_string().ok().zip(absent_is_none(entry.metadata())?));
        }
        Ok(found)
    }

    fn blobs(&self) -> Result<BTreeMap<Blob, Stored>> {
        let mut blobs = BTreeMap::new();
        for algorithm in ["sha256", "sha512"] {
            for (name, file) in self.list(&format!("blobs/{algorithm}"))? {
                if file.is_file() && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    let stored = Stored { bytes: file.blocks() * 512, written: file.mtime() };
                    blobs.insert(format!("{algorithm}/{name}"), stored);
                }
            }
        }
        Ok(blobs)
    }

    /// The folders in which exports stage their blobs, each with the time of its latest write.
    fn uploads(&self) -> Result<Vec<(PathBuf, i64)>> {
        let mut uploads = Vec::new();
        for (name, folder) in self.list("ingest")? {
            let name = format!("ingest/{name}");
            let written =
                self.list(&name)?.iter().map(|(_, file)| file.mtime()).fold(folder.mtime(), i64::max);
            uploads.push((self.folder.join(name), written));
        }
        Ok(uploads)
    }

    fn replace_index(&self, before: &str, after: &str) -> Result<()> {
        let handle = tree::open_folder(&self.folder)?;
        let folder = by_handle(&handle);
        let index = folder.join("index.json");
        let mut staged = tempfile::NamedTempFile::new_in(&folder)?;
        let original = index.symlink_metadata()?;
        ensure!(original.is_file(), "index.json is a link");
        staged.write_all(after.as_bytes())?;
        // The next export rewrites the index in place as the index's owner, so the owner must not change.
        let _ = fchown(staged.as_file(), Some(original.uid()), Some(original.gid()));
        staged
            .as_file()
            .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(original.mode() & 0o666))?;
        staged.as_file().sync_all()?;
        let _lock = IndexLock::take(&folder, &original)?;
        ensure!(self.read("index.json")? == before, "an export has just changed the index; run this again");
        Ok(staged.persist(index).map(drop)?)
    }
}

fn reached(entries: &[graph::Entry]) -> BTreeSet<Blob> {
    entries.iter().flat_map(|entry| entry.reaches.clone()).collect()
}

impl Resource for Trim {
    type Step = Step;
    const NAME: &'static str = "docker trim-cache";

    fn privilege(&self) -> Privilege {
        let is_own = |name| access(self.folder.join(name), Access::WRITE_OK).is_ok();
        if is_own(".") && is_own("blobs/sha256") { Privilege::Unneeded } else { Privilege::Preferred }
    }

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        let folder = self.folder.clone();
        let shown = self.folder.display();
        if tree::find(&folder)? == Found::Nothing
            || by_handle(&tree::open_folder(&folder)?).read_dir()?.next().is_none()
        {
            return Ok(Plan::nothing(format!("{shown} holds no cache yet")));
        }
        if let Some(pid) = exporters::exporting_to(&folder) {
            return Ok(Plan::nothing(format!(
                "spared all of {shown}: the build with pid {pid} exports to it"
            )));
        }
        // Blobs are listed before the index is read, so every blob seen is one that the index could name.
        let blobs = self.blobs()?;
        let read = self.read("index.json").and_then(|index| {
            Ok((graph::entries(&index, |blob| self.read(&format!("blobs/{blob}")))?, index))
        });
        let (entries, index) = match read {
            Ok(read) => read,
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::PermissionDenied) =>
            {
                return Err(error);
            }
            Err(error) => refuse!(
                "cannot tell what {shown}/index.json still needs, so nothing is deleted: {error:#}; check that this is a buildx cache, or export to it again"
            ),
        };
        let uploads = self.uploads()?;
        let listed = reached(&entries);
        let unlisted = blobs.iter().filter(|(blob, _)| !listed.contains(*blob)).map(|(_, blob)| blob.written);
        // An export reuses any blob that is there already, however old, and leaves no mark on it.
        if unlisted.chain(uploads.iter().map(|(_, written)| *written)).any(|written| written > self.cutoff) {
            return Ok(Plan::nothing(format!(
                "spared all of {shown}: it has recent writes, and a running export may need any blob; see --grace"
            )));
        }
        let stored = |blob: &str| blobs.get(blob).copied().unwrap_or_default();
        // BuildKit moves a tag to the end of the index each time that it exports it.
        let newest_first = entries.iter().rev();
        let fitting =
            graph::how_many_fit(newest_first, |blob| stored(blob).bytes, self.max_size.unwrap_or(u64::MAX));
        let (dropped, kept) = entries.split_at(entries.len() - fitting);

        let mut plan = Plan::default();
        if !dropped.is_empty() {
            let mut after: Index = serde_json::from_str(&index)?;
            after.manifests.drain(..dropped.len());
            let folder = folder.clone();
            let number = dropped.len();
            plan.steps.push(Step::DropEntries {
                folder,
                number,
                before: index,
                after: serde_json::to_string(&after)?,
            });
        }
        let needed = reached(kept);
        let doomed =
            blobs.keys().filter(|blob| !needed.contains(*blob)).map(|blob| folder.join("blobs").join(blob));
        let paths: Vec<_> = doomed.chain(uploads.into_iter().map(|(path, _)| path)).collect();
        if !paths.is_empty() {
            plan.steps.push(Step::Delete { bytes: tree::measure(&paths)?.bytes, folder, paths });
        }
        Ok(plan)
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        match step {
            Step::DropEntries { before, after, .. } => self.replace_index(before, after),
            Step::Delete { paths, bytes, .. } => {
                tree::remove(paths, &0.into(), &0.into()).map(|()| self.freed += bytes)
            }
        }
    }

    fn freed(&self) -> u64 {
        self.freed
    }

    fn forecast(&self, plan: &mut Plan<Step>) -> Result<Vec<Gain>> {
        let Some(Step::Delete { bytes, .. }) = plan.steps.last() else { return Ok(Vec::new()) };
        Ok(vec![Gain { disk: host::disk_of(&self.folder)?.mount, bytes: *bytes }])
    }
}
