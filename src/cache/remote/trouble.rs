//! What went wrong with a store, in the few ways that call for different answers.
//!
//! The library's own errors quote signed URLs and headers, so none of their text is passed on but the innermost cause.

use opendal_core::{Error, ErrorKind};

const WRONG_CREDENTIALS: &[&str] =
    &["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "RequestTimeTooSkewed"];

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Trouble {
    #[error("it does not accept the credentials; check them, and this machine's clock")]
    WrongCredentials,
    #[error("no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")]
    NoCredentials,
    #[error("the bucket does not exist; check its name, and AWS_ENDPOINT_URL")]
    NoBucket,
    #[error("the bucket is in another region; set AWS_REGION")]
    OtherRegion,
    #[error(
        "its certificate is not trusted; have an authority of your own sign it, and name that in SSL_CERT_FILE"
    )]
    Untrusted,
    #[error("it does not speak TLS; begin its address with http://")]
    NoTls,
    #[error("it denies access")]
    Denied,
    #[error("it is full")]
    Full,
    #[error("it takes no file as large as one of them; raise its limit on a request's size")]
    TooLarge,
    #[error("it asks for fewer requests")]
    Throttled,
    #[error("{0}")]
    Unavailable(String),
}

impl Trouble {
    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Throttled | Self::Full | Self::Unavailable(_))
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        let text = format!("{error:?}");
        let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let status = text.split_once("status: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
        if has(WRONG_CREDENTIALS) || status == Some(401) {
            Self::WrongCredentials
        } else if has(&["signing credential"]) {
            Self::NoCredentials
        } else if has(&["NoSuchBucket"]) {
            Self::NoBucket
        } else if has(&["PermanentRedirect", "AuthorizationHeaderMalformed"]) {
            Self::OtherRegion
        } else if has(&["InvalidCertificate", "invalid peer certificate"]) {
            Self::Untrusted
        } else if has(&["InvalidContentType"]) {
            Self::NoTls
        } else if has(&["QuotaExceeded", "StorageFull"]) || status == Some(507) {
            Self::Full
        } else if has(&["EntityTooLarge"]) || status == Some(413) {
            Self::TooLarge
        } else if error.kind() == ErrorKind::RateLimited || status == Some(429) {
            Self::Throttled
        } else if error.kind() == ErrorKind::PermissionDenied
            || matches!(status, Some(403 | 405 | 501))
            || has(&["returns non-ok"])
        {
            Self::Denied
        } else if let Some(status) = status {
            Self::Unavailable(format!("it answers with status {status}"))
        } else {
            let innermost =
                std::iter::successors(std::error::Error::source(&error), |cause| cause.source()).last();
            let cause = innermost.map(ToString::to_string).filter(|cause| !cause.contains("://"));
            Self::Unavailable(cause.unwrap_or("its answer is not understood".into()))
        }
    }
}
