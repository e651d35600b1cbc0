//! A remote store, as one build uses it. No trouble with it fails or holds up the build: `health` ends the reading.
//!
//! ```text
//! v2/objects/AB/KEY.0           the first entry for a key, as in a local folder
//! v2/objects/AB/KEY.vVARIANT    one for other headers; see `Name`
//! v2/builds/DIGEST-SHARD        a `summary`
//! v2/claims/KEY                 the shard that is compiling it
//! ```

mod health;
mod location;
mod service;
mod summary;
mod transport;
mod trouble;
mod upkeep;

pub use location::Location;
pub use service::Service;

use super::{claims::Claim, key::Key, shard::Shard};
use crate::{failure::refuse, host::threads, text::count};
use anyhow::Result;
use health::Health;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};
use transport::{LARGEST_BYTES, SLOWEST_BYTES_PER_SEC};
use trouble::Trouble;

const READS_AT_ONCE: usize = 8;
const WRITES_AT_ONCE: usize = 4;
/// What is fetched ahead waits in memory, so this much and no more.
const MOST_BYTES_AHEAD: usize = 128 << 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Nothing shows whether an upload's bytes still move.
const LONGEST_WAIT_FOR_AN_UPLOAD: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(10);
/// Each claim is an upload, so these last longer than those in a folder.
pub const LEASE: Duration = Duration::from_secs(180);

/// An entry's name. A lookup begins with variant 0. If that entry was made from other headers, what this build has in
/// their place gives the next variant. So any number of entries share a key, and none is ever replaced or listed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub key: String,
    pub variant: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct RemoteFigures {
    pub hits: u32,
    pub stored: u32,
    pub errors: u32,
}

#[derive(Clone)]
pub struct Remote(Arc<Shared>);

type Fetched = Arc<OnceLock<Option<Vec<u8>>>>;

struct Shared {
    service: Service,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    health: Health,
    reading: usize,
    ahead: HashMap<Name, Fetched>,
    bytes_ahead: usize,
    /// What has been asked for already, and so is not fetched ahead any more.
    asked: BTreeSet<Name>,
    used: BTreeSet<Name>,
    uploads: VecDeque<Upload>,
    /// By their keys, the claims whose entries have not been stored.
    open_claims: HashMap<String, Shard>,
    /// The uploads that wait or are under way, and their size.
    pending: usize,
    pending_bytes: u64,
    hits: u32,
    offered: u32,
    stored: u32,
    last_stored_at: Instant,
}

enum Upload {
    Entry { key: String, path: String, file: PathBuf, bytes: u64 },
    Replacement { path: String, content: Vec<u8> },
}

impl Name {
    pub fn first(key: Key) -> Self {
        Self { key: key.to_string(), variant: 0 }
    }

    pub fn next(&self, difference: blake3::Hash) -> Self {
        let digest = blake3::keyed_hash(difference.as_bytes(), &self.variant.to_le_bytes());
        Self {
            key: self.key.clone(),
            variant: digest.as_bytes()[..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)) | 1,
        }
    }

    /// `None` if it is no key, as a container or a forged summary could send.
    fn path(&self) -> Option<String> {
        let key = self.key.parse::<Key>().ok()?.to_hex();
        let ending = if self.variant == 0 { "0".into() } else { format!("v{:016x}", self.variant) };
        Some(format!("v2/objects/{}/{key}.{ending}", &key[..2]))
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    fn read(&self, request: impl FnOnce(&Service) -> Result<Option<Vec<u8>>, Trouble>) -> Option<Vec<u8>> {
        let is_crowded = |state: &mut State| state.reading >= READS_AT_ONCE && state.health.reads;
        let mut state =
            self.changed.wait_while(self.state(), is_crowded).ok().filter(|state| state.health.reads)?;
        state.reading += 1;
        drop(state);
        let started = Instant::now();
        let result = request(&self.service);
        let mut state = self.state();
        state.reading -= 1;
        self.changed.notify_all();
        let content = result.map_err(|trouble| state.health.note_failed_read(trouble)).ok().flatten();
        state.health.note_lookup(started, content.as_ref().map(Vec::len));
        content
    }

    fn read_entry(&self, name: &Name) -> Option<Vec<u8>> {
        let path = name.path()?;
        self.read(|service| service.read(&path))
    }

    /// A store that is down may come back, so an upload is tried for as long as the build lasts.
    fn upload_for_ever(&self) {
        while let Some(upload) = self
            .changed
            .wait_while(self.state(), |state| state.uploads.is_empty())
            .ok()
            .and_then(|mut state| state.uploads.pop_front())
        {
            let mut is_stored = false;
            while !is_stored && self.state().health.writes {
                let result = match &upload {
                    Upload::Entry { path, file, .. } => {
                        std::fs::read(file).map(|content| self.service.write(path, content))
                    }
                    Upload::Replacement { path, content } => Ok(self.service.replace(path, content.clone())),
                };
                match result {
                    Ok(Ok(())) => is_stored = true,
                    Ok(Err(trouble)) => {
                        let may_pass = trouble.may_pass();
                        self.state().health.note_failed_write(trouble);
                        if !may_pass {
                            break;
                        }
                        thread::sleep(PAUSE_AFTER_FAILURE.max(self.service.asked_to_wait()));
                    }
                    Err(_) => break,
                }
            }
            let mut state = self.state();
            state.pending -= 1;
            state.health.write_trouble.take_if(|_| is_stored);
            if let Upload::Entry { key, bytes, .. } = upload {
                if is_stored {
                    state.open_claims.remove(&key);
                    state.last_stored_at = Instant::now();
                }
                state.pending_bytes -= bytes;
                state.stored += u32::from(is_stored);
            }
        }
    }
}

impl Remote {
    pub fn open(location: Location, is_read_only: bool) -> Result<Self> {
        let state = State {
            health: Health::new(location.to_string(), !is_read_only),
            reading: 0,
            ahead: HashMap::new(),
            bytes_ahead: 0,
            asked: BTreeSet::new(),
            used: BTreeSet::new(),
            uploads: VecDeque::new(),
            open_claims: HashMap::new(),
            pending: 0,
            pending_bytes: 0,
            hits: 0,
            offered: 0,
            stored: 0,
            last_stored_at: Instant::now(),
        };
        let shared = Arc::new(Shared {
            service: Service::open(location)?,
            state: state.into(),
            changed: Condvar::new(),
        });
        for _ in 0..if is_read_only { 0 } else { WRITES_AT_ONCE } {
            let shared = shared.clone();
            threads::spawn(move || shared.upload_for_ever())?;
        }
        Ok(Self(shared))
    }

    /// A shard makes nothing but entries.
    pub fn check_that_it_can_be_written(&self, shard: Shard) -> Result<()> {
        let service = &self.0.service;
        match service.replace(
            &claim_path(blake3::hash(shard.to_string().as_bytes())),
            Claim::text(shard, Duration::ZERO),
        ) {
            Err(trouble) if trouble != Trouble::Throttled => {
                refuse!("a shard cannot store its share in {}, since {trouble}", service.location)
            }
            _ => Ok(()),
        }
    }

    pub fn fetch(&self, name: &Name) -> Option<Vec<u8>> {
        let ahead = {
            let mut state = self.0.state();
            state.asked.insert(name.clone());
            state.ahead.remove(name)
        };
        let Some(content) = ahead.and_then(|fetched| fetched.wait().clone()) else {
            return self.0.read_entry(name);
        };
        let mut state = self.0.state();
        state.bytes_ahead = state.bytes_ahead.saturating_sub(content.len());
        Some(content)
    }

    /// Whether there is such an entry. The next `fetch` gets it at once.
    pub fn has(&self, name: &Name) -> bool {
        let Some(content) = self.fetch(name) else { return false };
        self.0.state().ahead.insert(name.clone(), Arc::new(OnceLock::from(Some(content))));
        true
    }

    fn fetch_ahead(&self, names: BTreeSet<Name>) {
        let names = Arc::new(Mutex::new(names));
        for _ in 0..READS_AT_ONCE / 2 {
            let (shared, names) = (self.0.clone(), names.clone());
            let _ = threads::spawn(move || {
                while let Some(name) = names.lock().ok().and_then(|mut names| names.pop_first()) {
                    let fetched = Fetched::default();
                    let mut state = shared.state();
                    if state.asked.contains(&name) || state.bytes_ahead > MOST_BYTES_AHEAD {
                        continue;
                    }
                    state.ahead.insert(name.clone(), fetched.clone());
                    drop(state);
                    let content = shared.read_entry(&name);
                    shared.state().bytes_ahead += content.as_ref().map_or(0, Vec::len);
                    let _ = fetched.set(content);
                }
            });
        }
    }

    pub fn note_hit(&self, name: Name) {
        let mut state = self.0.state();
        state.hits += 1;
        state.used.extend([Name { variant: 0, ..name.clone() }, name]);
    }

    /// Uploads an entry of the local folder, in the background.
    pub fn store(&self, name: Name, file: PathBuf, bytes: u64) {
        let mut state = self.0.state();
        state.offered += 1;
        if let Some(path) = name.path().filter(|_| state.health.writes && bytes <= LARGEST_BYTES) {
            let key = name.key.clone();
            state.used.extend([Name { variant: 0, ..name.clone() }, name]);
            state.pending_bytes += bytes;
            self.enqueue(state, Upload::Entry { key, path, file, bytes });
        }
    }

    fn replace_later(&self, path: String, content: Vec<u8>) {
        let state = self.0.state();
        if state.health.writes {
            self.enqueue(state, Upload::Replacement { path, content });
        }
    }

    fn enqueue(&self, mut state: MutexGuard<State>, upload: Upload) {
        state.pending += 1;
        state.uploads.push_back(upload);
        self.0.changed.notify_all();
    }

    pub fn is_claimed_by_another(&self, key: Key, shard: Shard) -> bool {
        self.0
            .read(|service| service.read_latest(&claim_path(key)))
            .is_some_and(|text| Claim::is_anothers(&text, shard))
    }

    pub fn claim(&self, key: Key, shard: Shard) {
        self.0.state().open_claims.insert(key.to_string(), shard);
        self.replace_later(claim_path(key), Claim::text(shard, LEASE));
    }

    /// Other shards would wait for them to run out. A store that does not answer at once is not waited for.
    fn release_open_claims(&self) {
        let (sender, receiver) = mpsc::channel::<()>();
        for (key, shard) in std::mem::take(&mut self.0.state().open_claims) {
            let (shared, sender) = (self.0.clone(), sender.clone());
            let _ = threads::spawn(move || {
                let _ = shared.service.replace(&claim_path(key), Claim::text(shard, Duration::ZERO));
                drop(sender);
            });
        }
        drop(sender);
        let _ = receiver.recv_timeout(Duration::from_secs(1));
    }

    /// Waits for the last uploads, for as long as a store in good health would take and never longer than `at_most`.
    /// A shard waits all of `at_most`. Returns how many entries were not stored.
    pub fn finish(&self, at_most: Duration, is_shard: bool) -> u32 {
        let started = Instant::now();
        let state = self.0.state();
        let due_secs = 2.5 + 0.1 * state.pending as f64 + state.pending_bytes as f64 / SLOWEST_BYTES_PER_SEC;
        drop(state);
        let is_worth_waiting = |state: &State| {
            is_shard
                || (state.health.reads
                    && state.health.write_trouble.is_none()
                    && started.elapsed().as_secs_f64() < due_secs
                    && started.max(state.last_stored_at).elapsed() < LONGEST_WAIT_FOR_AN_UPLOAD)
        };
        while Some(self.0.state()).is_some_and(|state| state.pending > 0 && is_worth_waiting(&state))
            && started.elapsed() < at_most
        {
            thread::sleep(POLL);
        }
        let mut state = self.0.state();
        let missing = state.offered - state.stored;
        if missing > 0 && state.health.writes {
            let why =
                state.health.write_trouble.as_ref().map_or("it is too slow".into(), ToString::to_string);
            state.health.say(&format!("did not take {} in time, since {why}", count(missing, "compile")));
        } else if state.health.denied_reads > 0 && state.hits + state.stored == 0 {
            state.health.say("has denied every read; check this user's rights");
        }
        state.health.writes = false;
        drop(state);
        self.release_open_claims();
        missing
    }

    pub fn figures(&self) -> RemoteFigures {
        let state = self.0.state();
        RemoteFigures { hits: state.hits, stored: state.stored, errors: state.health.errors }
    }
}

fn claim_path(key: impl std::fmt::Display) -> String {
    format!("v2/claims/{key}")
}
