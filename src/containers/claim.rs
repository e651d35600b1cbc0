//! One build's claim on the containers that it starts: a folder that only its user and root can enter.
//!
//! ```text
//! terms.json     what a marked container gets
//! containers     the runc wrapper adds the ID of each
//! clients        the client wrapper adds the words that reach their daemon
//! mount/         what a container sees at /dev/.buildprep: the coordinator's socket, the hooks and the bundle
//! ```

use super::{
    bundle, install,
    mark::{self, Token},
};
use crate::{
    compiler::protocol::Stream,
    hook::{self, variables},
    host::{self, caller, files},
    text::count,
    units::MIB,
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

const VERSION: u32 = 1;
const TERMS: &str = "terms.json";
const CONTAINERS: &str = "containers";
const CLIENTS: &str = "clients";
const MOUNT: &str = "mount";
const SOCKET: &str = "coordinator";
/// A claim that has had no socket for this long was left by a kill.
const ABANDONED: Duration = Duration::from_secs(60);
const LONGEST_KILL: Duration = Duration::from_secs(20);

/// What `run` wants of its containers.
pub struct Wishes<'a> {
    /// The tag of the list, if targets are trimmed.
    pub trim_tag: Option<String>,
    pub has_cache: bool,
    /// The build's variables: those that only say how many jobs to run, and those that bear on the result.
    pub job_variables: Vec<(String, String)>,
    pub list_variables: Vec<(String, String)>,
    pub lasting_folder: Option<&'a Path>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Terms {
    version: u32,
    pub token: Token,
    /// The mark's name. It differs whenever a layer would.
    pub name: String,
    pub has_cache: bool,
    pub job_variables: Vec<(String, String)>,
    pub list_variables: Vec<(String, String)>,
    /// Where Podman's runtime wrapper may be kept.
    pub lasting_folder: Option<PathBuf>,
}

/// Dropping this ends the claim.
pub struct Claim(Folder);

pub(super) struct Folder(pub PathBuf);

impl Terms {
    pub fn trims(&self) -> bool {
        self.name != mark::WHOLE
    }
}

impl Claim {
    /// `None` on a machine where no container could be reached.
    pub fn open(wishes: Wishes) -> Result<Option<Self>> {
        let user = nix::unistd::geteuid().as_raw();
        let parent = if install::is_installed() {
            install::claims_folder()
        } else if caller::which("podman").is_some() {
            hook::private_folder_in("/var/tmp".into())?.join("claims")
        } else {
            return Ok(None);
        };
        fs::create_dir_all(&parent)?;
        remove_abandoned(&parent, user);
        let token = Token::new(user)?;
        let folder = parent.join(token.folder_name());
        host::make_private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let claim = Self(Folder(folder));
        bundle::make_folder(&claim.0.mount(), 0o755)?;
        let Wishes { trim_tag, has_cache, job_variables, list_variables, lasting_folder } = wishes;
        let name = trim_tag.map_or(mark::WHOLE.into(), |tag| name_for(&tag, &list_variables));
        let lasting_folder = lasting_folder.map(std::path::absolute).transpose()?;
        let terms =
            Terms { version: VERSION, token, name, has_cache, job_variables, list_variables, lasting_folder };
        for (name, content) in
            [(TERMS, serde_json::to_string(&terms)?), (CONTAINERS, String::new()), (CLIENTS, String::new())]
        {
            fs_err::write(claim.folder().join(name), content)?;
        }
        Ok(Some(claim))
    }

    pub fn folder(&self) -> &Path {
        &self.0.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.socket()
    }

    pub fn containers(&self) -> Vec<String> {
        self.0.lines(CONTAINERS).into_iter().collect()
    }

    /// Their clients may be gone, and a container outlives its client.
    pub fn kill_containers(&self) {
        // BuildKit's steps have shorter IDs. They end with their client.
        let ids: Vec<String> = self.containers().into_iter().filter(|id| id.len() == 64).collect();
        let clients = self
            .0
            .lines(CLIENTS)
            .into_iter()
            .filter_map(|line| serde_json::from_str::<Vec<String>>(&line).ok());
        for words in clients.filter(|words| !words.is_empty() && !ids.is_empty()) {
            let mut kill = Command::new(&words[0]);
            kill.args(&words[1..])
                .arg("kill")
                .args(&ids)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let Ok(mut child) = kill.spawn() else { continue };
            let started = Instant::now();
            while matches!(child.try_wait(), Ok(None)) {
                if started.elapsed() > LONGEST_KILL {
                    tracing::warn!(
                        "the daemon has not yet ended the build's {}",
                        count(ids.len(), "container")
                    );
                    break;
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.folder());
    }
}

/// As in `buildprep-for-9-0-1a2b3c4d`. A host's name has at most 63 letters, digits and dashes.
fn name_for(tag: &str, variables: &[(String, String)]) -> String {
    let plain: String = tag
        .chars()
        .take(40)
        .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' })
        .collect();
    format!(
        "{}{plain}-{}",
        mark::PREFIX,
        &blake3::hash(format!("{tag}{variables:?}").as_bytes()).to_hex()[..10]
    )
}

fn remove_abandoned(parent: &Path, user: u32) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_old = |about: fs::Metadata| {
            about.uid() == user
                && about.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED))
        };
        if entry.metadata().is_ok_and(is_old) && Stream::connect(Folder(entry.path()).socket()).is_err() {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

impl Folder {
    /// The claim that a token leads to, if its own user made it.
    pub fn of(claims: &Path, token: Token) -> Option<Self> {
        let folder = Self(claims.join(token.folder_name()));
        // Rootless Podman runs the wrapper as root of a namespace in which the user has that number.
        let is_mapped = fs::read_to_string("/proc/self/uid_map")
            .is_ok_and(|map| map.split_whitespace().take(2).eq(["0", &token.user().to_string()]));
        let owner = if is_mapped { 0 } else { token.user() };
        let is_genuine =
            |path: &Path| path.symlink_metadata().is_ok_and(|about| about.is_dir() && about.uid() == owner);
        (is_genuine(&folder.0) && is_genuine(&folder.mount())).then_some(folder)
    }

    /// `None` if its run has ended, or is of a release with other terms.
    pub fn terms(&self) -> Option<Terms> {
        Stream::connect(self.socket()).ok()?;
        let terms: Terms =
            serde_json::from_str(&files::read_regular_text(&self.0.join(TERMS), MIB).ok()??).ok()?;
        (terms.version == VERSION).then_some(terms)
    }

    pub fn mount(&self) -> PathBuf {
        self.0.join(MOUNT)
    }

    pub fn socket(&self) -> PathBuf {
        self.mount().join(SOCKET)
    }

    /// The first client does this, so that a build with no container pays nothing.
    pub fn fill_mount(&self) -> Result<()> {
        if !bundle::exists(&self.mount()) {
            hook::write_for_a_container(&self.mount())?;
            bundle::write(&self.mount())?;
        }
        Ok(())
    }

    /// The variables that lead a container's hook to this claim, but for `LD_PRELOAD`.
    pub fn hook_variables(terms: &Terms, trims: bool) -> Vec<(String, String)> {
        let inside = |name: &str| format!("{}/{name}", variables::MOUNT);
        let mut all = vec![
            (variables::WRAPPER, inside(&format!("{}/{}", bundle::FOLDER, bundle::PROGRAM))),
            (variables::BUILDERS, inside(SOCKET)),
        ];
        all.extend((trims || terms.has_cache).then(|| (variables::COMPILES, inside(SOCKET))));
        all.extend(terms.has_cache.then(|| (variables::WATCHER, inside(hook::WATCHER_IN_A_CONTAINER))));
        all.extend((!trims).then(|| (variables::WHOLE, "1".into())));
        all.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn add_container(&self, id: &str) {
        self.append(CONTAINERS, id);
    }

    pub fn add_client(&self, words: &[String]) {
        self.append(CLIENTS, &serde_json::to_string(words).unwrap_or_default());
    }

    /// Root may do this in a user's folder, so it writes only to that user's own plain file.
    fn append(&self, name: &str, line: &str) -> Option<()> {
        let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
        let mut file = File::options().append(true).custom_flags(flags).open(self.0.join(name)).ok()?;
        let owner = self.0.symlink_metadata().ok()?.uid();
        file.metadata().ok().filter(|about| about.is_file() && about.uid() == owner)?;
        file.write_all(format!("{line}\n").as_bytes()).ok()
    }

    fn lines(&self, name: &str) -> BTreeSet<String> {
        let text = files::read_regular_text(&self.0.join(name), MIB).ok().flatten().unwrap_or_default();
        text.lines().map(String::from).collect()
    }
}
