//! Files in one remote store, behind calls that block. OpenDAL speaks each service's protocol.

use super::{location::Location, transport::Transport, trouble::Trouble};
use crate::{
    failure::refuse,
    host::{caller, files},
    units::KIB,
};
use anyhow::{Result, anyhow};
use opendal_core::{ErrorKind, HttpTransporter, OperationContext, Operator};
use opendal_service_ghac::Ghac;
use opendal_service_s3::S3;
use opendal_service_webdav::Webdav;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};
use tokio::runtime::Runtime;

/// GitHub allows a repository 1,500 downloads and 200 uploads a minute.
const GITHUB_READS_A_MINUTE: usize = 1400;
const GITHUB_WRITES_A_MINUTE: usize = 180;
/// The runner gives its token only to actions, so buildprep's action leaves it in this file in `RUNNER_TEMP`.
const GITHUB_ACCESS_FILE: &str = "buildprep/github-cache.json";
const GITHUB_V2: &str = "ACTIONS_CACHE_SERVICE_V2";

pub struct Service {
    pub location: Location,
    operator: Operator,
    /// For a public bucket, once it has turned out that this machine has no credentials.
    anonymous: Option<Operator>,
    is_anonymous: AtomicBool,
    transport: Transport,
    reads: RateLimit,
    writes: RateLimit,
}

pub struct Listed {
    pub path: String,
    pub bytes: u64,
    pub written: SystemTime,
}

struct RateLimit {
    a_minute: Option<usize>,
    times: Mutex<VecDeque<Instant>>,
}

impl RateLimit {
    fn take(&self) -> Result<(), Trouble> {
        let Some(most) = self.a_minute else { return Ok(()) };
        let mut times = self.times.lock().expect("a panic ends the process");
        while times.pop_front_if(|time| time.elapsed() > Duration::from_secs(60)).is_some() {}
        if times.len() >= most {
            return Err(Trouble::Throttled);
        }
        times.push_back(Instant::now());
        Ok(())
    }
}

/// It is never dropped, since that would wait for a name server that does not answer.
fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).enable_all().on_thread_start(crate::host::threads::leave_signals_to_others);
        builder.build().expect("a thread can be started")
    })
}

impl Service {
    /// It makes no request. Call it before any thread is started.
    pub fn open(location: Location) -> Result<Self> {
        let failed = |error: opendal_core::Error| anyhow!("cannot use {location}: {}", error.message());
        let (operator, anonymous) = match &location {
            Location::S3 { bucket, prefix } => {
                (Operator::new(s3(bucket, prefix)), Some(Operator::new(s3(bucket, prefix).skip_signature())))
            }
            Location::GitHub { name } => (Operator::new(github(name)?), None),
            Location::Web { origin, path, user, password } => {
                (Operator::new(webdav(origin, path, user.clone(), password.clone())), None)
            }
        };
        let transport = Transport::new()?;
        let context = OperationContext::new().with_http_transport(HttpTransporter::new(transport.clone()));
        let limit = |most| RateLimit {
            a_minute: matches!(location, Location::GitHub { .. }).then_some(most),
            times: Mutex::default(),
        };
        Ok(Self {
            operator: operator.map_err(failed)?.with_context(context.clone()),
            anonymous: anonymous.transpose().map_err(failed)?.map(|operator| operator.with_context(context)),
            is_anonymous: false.into(),
            transport,
            reads: limit(GITHUB_READS_A_MINUTE),
            writes: limit(GITHUB_WRITES_A_MINUTE),
            location,
        })
    }

    pub fn is_githubs(&self) -> bool {
        matches!(self.location, Location::GitHub { .. })
    }

    pub fn asked_to_wait(&self) -> Duration {
        self.transport.asked_to_wait()
    }

    fn reader(&self) -> &Operator {
        self.anonymous
            .as_ref()
            .filter(|_| self.is_anonymous.load(Ordering::Relaxed))
            .unwrap_or(&self.operator)
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Trouble> {
        self.reads.take()?;
        let was_anonymous = self.is_anonymous.load(Ordering::Relaxed);
        match runtime().block_on(self.reader().read(path)) {
            Ok(content) => Ok(Some(content.to_vec())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => match Trouble::from(error) {
                Trouble::NoCredentials if !was_anonymous => {
                    self.is_anonymous.store(true, Ordering::Relaxed);
                    self.read(path)
                }
                Trouble::Denied if was_anonymous => Err(Trouble::NoCredentials),
                trouble => Err(trouble),
            },
        }
    }

    pub fn write(&self, path: &str, content: Vec<u8>) -> Result<(), Trouble> {
        self.writes.take()?;
        match runtime().block_on(self.reader().write(path, content)) {
            Ok(_) => Ok(()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => match Trouble::from(error) {
                // GitHub gives the same answer where another job has just stored it.
                Trouble::Denied if self.is_githubs() && matches!(self.read(path), Ok(Some(_))) => Ok(()),
                trouble => Err(trouble),
            },
        }
    }

    /// For a file that changes. GitHub replaces nothing, but answers a name with the newest entry that begins with it.
    pub fn read_latest(&self, path: &str) -> Result<Option<Vec<u8>>, Trouble> {
        self.read(&format!("{path}{}", if self.is_githubs() { "." } else { "" }))
    }

    pub fn replace(&self, path: &str, content: Vec<u8>) -> Result<(), Trouble> {
        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.write(&if self.is_githubs() { format!("{path}.{moment}") } else { path.into() }, content)
    }

    /// Every file below `folder`, which ends in a slash.
    pub fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        if self.is_githubs() {
            refuse!("GitHub's cache cannot be listed from a job; use `gh cache list` and `gh cache delete`");
        }
        let is_recursive = self.operator.info().capability().list_with_recursive;
        let entries =
            match runtime().block_on(self.operator.list_with(folder).recursive(is_recursive).into_future()) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                listed => listed
                    .map_err(|error| anyhow!("cannot list {}: {}", self.location, Trouble::from(error)))?,
            };
        if entries.iter().any(|entry| !entry.path().starts_with(folder)) {
            refuse!(
                "cannot list {}, since it names its files by other paths than those asked for; use its own address, and no proxy's",
                self.location
            );
        }
        let mut files = Vec::new();
        for entry in entries.iter().filter(|entry| entry.path() != folder) {
            let about = entry.metadata();
            if about.is_file() {
                let written = about.last_modified().map_or(SystemTime::now(), Into::into);
                files.push(Listed { path: entry.path().into(), bytes: about.content_length(), written });
            } else if !is_recursive && entry.path().matches('/').count() <= 3 {
                files.extend(self.list(entry.path())?);
            }
        }
        Ok(files)
    }

    pub fn delete(&self, paths: Vec<String>) -> Result<(), Trouble> {
        Ok(runtime().block_on(self.operator.delete_iter(paths))?)
    }
}

fn s3(bucket: &str, prefix: &str) -> S3 {
    let region =
        caller::var("AWS_REGION").or_else(|| caller::var("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into());
    let builder = S3::default().bucket(bucket).root(&format!("/{prefix}")).region(region.trim());
    match caller::var("AWS_ENDPOINT_URL_S3") {
        Some(endpoint) => builder.endpoint(endpoint.trim()),
        None => builder,
    }
}

fn github(name: &str) -> Result<Ghac> {
    let file = caller::path("RUNNER_TEMP")
        .and_then(|folder| files::read_text(&folder.join(GITHUB_ACCESS_FILE), 64 * KIB).ok()?);
    let left: BTreeMap<String, String> =
        file.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let value =
        |name: &str| caller::var(name).or_else(|| left.get(name).cloned()).filter(|value| !value.is_empty());
    let version_2 = value(GITHUB_V2);
    let endpoint =
        value("ACTIONS_CACHE_URL").filter(|_| version_2.is_none()).or_else(|| value("ACTIONS_RESULTS_URL"));
    let Some((endpoint, token)) = endpoint.zip(value("ACTIONS_RUNTIME_TOKEN")) else {
        refuse!(
            "gha:// needs the job's token, which GitHub gives only to actions; put buildprep's action, with `cache: true`, before this step"
        );
    };
    // The library reads this one from the environment alone.
    if let Some(flag) = version_2 {
        caller::set(GITHUB_V2, flag.as_ref());
    }
    Ok(Ghac::default()
        .root(&format!("/buildprep/{name}"))
        .version("buildprep")
        .endpoint(&endpoint)
        .runtime_token(&token))
}

fn webdav(origin: &str, path: &str, user: Option<String>, password: Option<String>) -> Webdav {
    let builder = Webdav::default().endpoint(origin).root(&format!("{path}/"));
    let user = user.or_else(|| caller::var("BUILDPREP_CACHE_USER"));
    let password = password.or_else(|| caller::var("BUILDPREP_CACHE_PASSWORD"));
    match (user, password, caller::var("BUILDPREP_CACHE_TOKEN")) {
        (Some(user), Some(password), _) => builder.username(&user).password(&password),
        (_, _, Some(token)) => builder.token(token.trim()),
        (None, None, None) => builder,
        // A fork's pull request has the name and not the secret, and may still read.
        _ => {
            tracing::warn!(
                "{origin} gets no credentials, since they lack a user or a password; set BUILDPREP_CACHE_USER and BUILDPREP_CACHE_PASSWORD, or BUILDPREP_CACHE_TOKEN"
            );
            builder
        }
    }
}
