//! The Engine API over a local socket.
//!
//! Requests are HTTP/1.0, so a reply is never chunked and ends when the socket closes. That
//! leaves less code than fitting a Unix socket under an HTTP client would take.

use super::{api, endpoint};
use crate::{failure::refuse, version::Version};
use anyhow::{Context, Result, anyhow, bail};
use serde::de::{DeserializeOwned, IgnoredAny};
use std::{
    io::{ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

/// The API of Docker 20.10. It measures every image and container too when asked for its build cache, which
/// only makes a prune slower.
const OLDEST_API: Version = Version(1, 41);
/// A later version's replies may differ, so one is asked for only if the daemon speaks nothing older.
const NEWEST_API: Version = Version(1, 51);

/// Deleting a builder's volume has been seen to take minutes, and giving up leaks it.
pub const PATIENCE: Duration = Duration::from_secs(1800);
const LARGEST_REPLY: u64 = 256 << 20;

pub const NOT_FOUND: u16 = 404;

pub struct Engine {
    pub socket: PathBuf,
    /// The version to ask for. With none, the daemon takes requests to be in its own version.
    api: Option<Version>,
    patience: Duration,
}

/// The daemon's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("Docker says: {message}")]
pub struct Declined {
    pub status: u16,
    pub message: String,
}

pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().map(|declined: &Declined| declined.status)
}

impl Engine {
    /// `None` where there is no Docker, or only the socket of a daemon that has stopped.
    pub fn connect(patience: Duration) -> Result<Option<Self>> {
        endpoint::socket()?.map_or(Ok(None), |socket| Self::at(socket, patience))
    }

    pub fn at(socket: PathBuf, patience: Duration) -> Result<Option<Self>> {
        let mut engine = Self { socket, api: None, patience };
        let versions: api::Versions = match engine.get("/version") {
            Err(error)
                if error.downcast_ref().is_some_and(|io: &std::io::Error| {
                    matches!(io.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
                }) =>
            {
                return Ok(None);
            }
            Err(error) if status_of(&error).is_some() => return Ok(Some(engine)),
            versions => versions?,
        };
        let oldest = versions.oldest.and_then(|version| version.parse().ok());
        let newest =
            versions.newest.parse::<Version>().ok().context("Docker does not tell its API version")?;
        if newest < OLDEST_API {
            refuse!(
                "this Docker speaks API {newest}, and buildprep needs {OLDEST_API}; upgrade to Docker 20.10 or later"
            );
        }
        engine.api = Some(newest.min(NEWEST_API).max(oldest.unwrap_or(OLDEST_API)));
        Ok(Some(engine))
    }

    /// For a request whose reply says only whether it was carried out.
    pub fn call(&self, method: &str, path: &str) -> Result<()> {
        self.exchange::<IgnoredAny>(method, path).map(drop)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange("GET", path)?.pop().with_context(|| format!("Docker's answer to {path} is empty"))
    }

    /// For a reply that is a list, which Docker may write as null when it is empty.
    pub fn get_list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(self.get::<Option<_>>(path)?.unwrap_or_default())
    }

    /// For a reply that is a series of values, as a list of events is.
    pub fn get_series<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.exchange("GET", path)
    }

    fn exchange<T: DeserializeOwned>(&self, method: &str, path: &str) -> Result<Vec<T>> {
        let path = self.api.map_or(path.to_owned(), |api| format!("/v{api}{path}"));
        tracing::debug!("asking Docker: {method} {path}");
        let mut reply = Vec::new();
        let mut talk = || {
            let mut stream = UnixStream::connect(&self.socket)?;
            stream.set_read_timeout(Some(self.patience))?;
            stream.write_all(
                format!("{method} {path} HTTP/1.0\r\nHost: docker\r\nContent-Length: 0\r\n\r\n").as_bytes(),
            )?;
            stream.take(LARGEST_REPLY).read_to_end(&mut reply)
        };
        talk().with_context(|| format!("cannot talk to Docker at {}", self.socket.display()))?;
        read_reply(&reply, &self.socket, &path)
    }
}

/// The JSON values in a whole HTTP reply. `socket` and `path` are for messages.
pub fn read_reply<T: DeserializeOwned>(reply: &[u8], socket: &Path, path: &str) -> Result<Vec<T>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Response::new(&mut headers);
    let (Ok(httparse::Status::Complete(length)), Some(status)) = (head.parse(reply), head.code) else {
        bail!("what listens at {} does not answer as Docker does", socket.display());
    };
    let body = &reply[length..];
    if status >= 400 {
        let message = match serde_json::from_slice::<api::ErrorReply>(body) {
            Ok(error) => error.message,
            Err(_) => String::from_utf8_lossy(body).trim().into(),
        };
        return Err(Declined { status, message }.into());
    }
    // A daemon that dies after the headers would otherwise seem to have sent an empty list.
    let announced = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let announced = announced.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    if announced.is_some_and(|length| body.len() < length) {
        bail!("Docker's answer to {path} is cut short; see `journalctl -u docker`");
    }
    let values = serde_json::Deserializer::from_slice(body).into_iter().collect::<Result<_, _>>();
    values.map_err(|error| {
        anyhow!("Docker's answer to {path} is cut short, or not what its API describes: {error}")
    })
}

/// Makes text safe inside a request's path or query. Image names keep their `/` and `:`.
pub fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/:@".contains(&byte);
    text.bytes()
        .map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
