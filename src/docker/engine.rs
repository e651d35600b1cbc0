//! The Engine API over a local socket.
//!
//! Requests are HTTP/1.0, so a reply is never chunked and ends when the socket closes. That
//! leaves less code than fitting a Unix socket under an HTTP client would take.

use super::endpoint;
use crate::{failure::refuse, version::Version};
use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;
use std::{
    io::{ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

/// Below 1.42 the daemon cannot list its build cache alone. Above the newest, replies may differ.
const OLDEST_API: Version = Version(1, 41);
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
        let about = match engine.get("/version") {
            Err(error)
                if error.downcast_ref().is_some_and(|io: &std::io::Error| {
                    matches!(io.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
                }) =>
            {
                return Ok(None);
            }
            Err(error) if status_of(&error).is_some() => return Ok(Some(engine)),
            about => about?,
        };
        let stated = |key: &str| about[key].as_str().and_then(|version| version.parse::<Version>().ok());
        let newest = stated("ApiVersion").context("Docker does not tell its API version")?;
        if newest < OLDEST_API {
            refuse!(
                "this Docker speaks API {newest}, and buildprep needs {OLDEST_API}; upgrade to Docker 20.10 or later"
            );
        }
        engine.api = Some(newest.min(NEWEST_API).max(stated("MinAPIVersion").unwrap_or(OLDEST_API)));
        Ok(Some(engine))
    }

    pub fn call(&self, method: &str, path: &str) -> Result<Value> {
        Ok(self.exchange(method, path)?.pop().unwrap_or_default())
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path)
    }

    /// For a reply that is a series of values, as a list of events is.
    pub fn get_series(&self, path: &str) -> Result<Vec<Value>> {
        self.exchange("GET", path)
    }

    fn exchange(&self, method: &str, path: &str) -> Result<Vec<Value>> {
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
pub fn read_reply(reply: &[u8], socket: &Path, path: &str) -> Result<Vec<Value>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Response::new(&mut headers);
    let (Ok(httparse::Status::Complete(length)), Some(status)) = (head.parse(reply), head.code) else {
        bail!("what listens at {} does not answer as Docker does", socket.display());
    };
    let body = &reply[length..];
    if status >= 400 {
        let parsed = serde_json::from_slice::<Value>(body).ok();
        let message = parsed.and_then(|error| Some(error["message"].as_str()?.to_owned()));
        let message = message.unwrap_or_else(|| String::from_utf8_lossy(body).trim().into());
        return Err(Declined { status, message }.into());
    }
    // A daemon that dies after the headers would otherwise seem to have sent an empty list.
    let announced = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let announced = announced.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    if announced.is_some_and(|length| body.len() < length) {
        bail!("Docker's answer to {path} is cut short; see `journalctl -u docker`");
    }
    let values = serde_json::Deserializer::from_slice(body).into_iter().collect::<Result<_, _>>();
    values.map_err(|error| anyhow!("Docker's answer to {path} is cut short or not JSON: {error}"))
}

/// Makes text safe inside a request's path or query. Image names keep their `/` and `:`.
pub fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/:@".contains(&byte);
    text.bytes()
        .map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

/// The items of a JSON list, which Docker writes as null when it is empty.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// Seconds since 1970, from a number or from RFC 3339 in any zone. 0 stands for "never".
pub fn time(value: &Value) -> i64 {
    let from_text = || {
        let (local, zone) = text(value).split_at_checked(19)?;
        let seconds = humantime::parse_rfc3339_weak(local).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs();
        let offset = zone.rsplit_once(['+', '-']).and_then(|(_, offset)| {
            let (hours, minutes) = offset.split_once(':')?;
            Some(i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60)
        });
        Some(seconds as i64 - offset.unwrap_or(0) * if zone.contains('-') { -1 } else { 1 })
    };
    value.as_i64().or_else(from_text).unwrap_or(0).max(0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_times_in_any_zone() {
        let time = |text: &str| super::time(&text.into());
        for text in
            ["1970-01-02T00:00:00.123456789Z", "1970-01-02T05:30:00+05:30", "1970-01-01T16:00:00.5-08:00"]
        {
            assert_eq!(time(text), 86_400, "{text}");
        }
        assert_eq!(time("0001-01-01T00:00:00Z"), 0);
    }
}
