//! Every HTTP request to a store goes through here, which bounds its time and size, retries it, and honours `Retry-After`.

use futures_util::stream;
use http::{Method, Request, Response, StatusCode, header};
use opendal_core::{
    Buffer, Error, ErrorKind, HttpBody, HttpTransport, Result,
    raw::{Operation, oio::ReadStream},
};
use opendal_http_transport_reqwest::ReqwestTransport;
use reqwest::redirect::Policy;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tokio::time::{sleep, timeout};

pub const LARGEST_BYTES: u64 = crate::units::GIB;
/// A transfer gets this long, and the time for its bytes at the slowest rate.
const PATIENCE: Duration = Duration::from_secs(3);
pub const SLOWEST_BYTES_PER_SEC: f64 = 500_000.0;
/// An answer that states no length may never end.
const MOST_EARNING_BYTES_WITH_NO_LENGTH: u64 = 2_000_000;
/// A request is tried again only while it has taken less than this.
const RETRYING: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(150);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Transport {
    inner: ReqwestTransport,
    /// The store has asked for no request before then.
    not_before: Arc<Mutex<Instant>>,
}

fn time_for(bytes: u64) -> Duration {
    PATIENCE + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SEC)
}

fn timed_out() -> Error {
    Error::new(ErrorKind::Unexpected, "").set_source(anyhow::anyhow!("it does not answer in time"))
}

impl Transport {
    pub fn new() -> anyhow::Result<Self> {
        #[expect(
            deprecated,
            reason = "the other provider, aws-lc, spends up to 50 ms on entropy in each process"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A bare container has no certificates of its own.
        let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| reqwest::Certificate::from_der(root).ok());
        let client = reqwest::Client::builder()
            .tls_certs_merge(roots)
            // A 303 turns a PUT into a GET, and a sign-in page would then pass for an upload that went well.
            .redirect(Policy::custom(|attempt| {
                if attempt.status() == StatusCode::SEE_OTHER {
                    attempt.stop()
                } else {
                    Policy::default().redirect(attempt)
                }
            }))
            .user_agent(concat!("buildprep/", env!("CARGO_PKG_VERSION")));
        Ok(Self { inner: client.build()?.into(), not_before: Arc::new(Instant::now().into()) })
    }

    pub fn asked_to_wait(&self) -> Duration {
        self.not_before.lock().expect("a panic ends the process").saturating_duration_since(Instant::now())
    }

    async fn once(&self, request: Request<Buffer>) -> Result<Response<HttpBody>> {
        let has_body = request.method() != Method::HEAD;
        // A store may take long over a page of a listing, which no build waits for.
        let is_listing = request.extensions().get() == Some(&Operation::List);
        let patience = if is_listing { 10 * PATIENCE } else { time_for(request.body().len() as u64) };
        let (mut parts, mut body) =
            timeout(patience, self.inner.fetch(request)).await.map_err(|_| timed_out())??.into_parts();
        let bytes =
            parts.headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        let too_large = || Error::new(ErrorKind::NotFound, "the entry is too large");
        if has_body && bytes.is_some_and(|bytes: u64| bytes > LARGEST_BYTES) {
            return Err(too_large());
        }
        // Only the bytes that have come earn it time, and none of that may be spent in silence.
        let (started, mut pieces, mut received_bytes) = (Instant::now(), Vec::new(), 0);
        loop {
            let earning_bytes = received_bytes.min(bytes.unwrap_or(MOST_EARNING_BYTES_WITH_NO_LENGTH));
            let left = (patience + time_for(earning_bytes) - PATIENCE).saturating_sub(started.elapsed());
            let piece = timeout(left.min(patience), body.read()).await.map_err(|_| timed_out())??;
            received_bytes += piece.len() as u64;
            if piece.is_empty() {
                break;
            } else if received_bytes > LARGEST_BYTES {
                return Err(too_large());
            }
            pieces.extend(piece);
        }
        let content = Buffer::from(pieces);
        // The library refuses an answer that came in chunks, with no length.
        if has_body {
            parts.headers.insert(header::CONTENT_LENGTH, content.len().into());
        }
        Ok(Response::from_parts(parts, HttpBody::new(stream::iter([Ok(content)]), None)))
    }

    fn note_retry_after(&self, response: &Response<HttpBody>) {
        let text = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let until_then = || {
            let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            std::time::SystemTime::from(time).duration_since(std::time::SystemTime::now()).ok()
        };
        if let Some(wait) = text.trim().parse().ok().map(Duration::from_secs).or_else(until_then) {
            *self.not_before.lock().expect("a panic ends the process") =
                Instant::now() + wait.min(LONGEST_RETRY_AFTER);
        }
    }
}

impl HttpTransport for Transport {
    async fn fetch(&self, request: Request<Buffer>) -> Result<Response<HttpBody>> {
        let started = Instant::now();
        let mut backoff = FIRST_BACKOFF;
        loop {
            if started.elapsed() + self.asked_to_wait() > RETRYING + FIRST_BACKOFF {
                return Err(Error::new(ErrorKind::RateLimited, "the store has asked for a pause"));
            }
            sleep(self.asked_to_wait()).await;
            let result = self.once(request.clone()).await;
            let may_pass = match &result {
                Ok(response) => {
                    let is_busy = [429, 500, 502, 503, 504]
                        .map(StatusCode::from_u16)
                        .into_iter()
                        .flatten()
                        .any(|status| status == response.status());
                    if is_busy {
                        self.note_retry_after(response);
                    }
                    is_busy
                }
                Err(error) => error.is_temporary(),
            };
            if !may_pass || (started.elapsed() + backoff > RETRYING && self.asked_to_wait().is_zero()) {
                return result;
            }
            sleep(backoff).await;
            backoff *= 3;
        }
    }
}
