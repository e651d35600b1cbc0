//! The URL of a remote store.

use crate::failure::usage;
use anyhow::Result;
use percent_encoding::percent_decode_str;
use std::fmt;
use url::Url;

const SCHEMES: &str = "write s3://BUCKET/PREFIX, gha://NAME or https://HOST/PATH, or name a folder";

#[derive(Clone, PartialEq)]
pub enum Location {
    S3 {
        bucket: String,
        prefix: String,
    },
    GitHub {
        name: String,
    },
    /// WebDAV, or a plain web server.
    Web {
        origin: String,
        path: String,
        user: Option<String>,
        password: Option<String>,
    },
}

impl Location {
    /// `None` for what is no URL. An error never quotes the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else {
            let start = text.split(['/', '\\']).next().unwrap_or_default().to_lowercase();
            let has_a_login = text
                .split(['/', '\\'])
                .any(|part| part.split_once(':').is_some_and(|(_, rest)| rest.contains('@')));
            if has_a_login
                || start
                    .split_once(':')
                    .is_some_and(|(scheme, _)| ["s3", "gha", "http", "https"].contains(&scheme))
            {
                usage!("the cache looks like a URL without its `://`; {SCHEMES}, which may begin with ./");
            }
            return Ok(None);
        };
        let rest = rest.trim_matches('/');
        if rest.contains(['?', '#']) || rest.split('/').any(|part| part == "..") {
            usage!("the cache's URL has a query, a fragment or a `..`; {SCHEMES}");
        }
        Ok(Some(match scheme.to_lowercase().as_str() {
            "s3" => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
                {
                    usage!(
                        "the cache's URL names no bucket; write s3://BUCKET/PREFIX, and give the service in AWS_ENDPOINT_URL and the keys in AWS_ACCESS_KEY_ID"
                    );
                }
                Self::S3 { bucket: bucket.into(), prefix: prefix.into() }
            }
            "gha" if rest.len() > 200 || rest.contains(',') => {
                usage!("a name in GitHub's cache has at most 200 characters, and no comma")
            }
            "gha" => Self::GitHub { name: rest.into() },
            "https" | "http" => {
                let Ok(url) = Url::parse(text) else {
                    usage!(
                        "the cache's URL is not understood; {SCHEMES}. In a password, write / as %2F and # as %23"
                    )
                };
                if url.path().contains('@') {
                    usage!(
                        "the cache's URL has an @ after its first slash; in a password write a slash as %2F, and in a path write @ as %40"
                    );
                }
                let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
                Self::Web {
                    origin: url.origin().ascii_serialization(),
                    path: decoded(url.path().trim_end_matches('/')),
                    user: Some(decoded(url.username())).filter(|user| !user.is_empty()),
                    password: url.password().map(decoded),
                }
            }
            other => usage!("a cache cannot be at a {other:.20}:// URL; {SCHEMES}"),
        }))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::S3 { bucket, prefix } => {
                write!(f, "s3://{}", format!("{bucket}/{prefix}").trim_end_matches('/'))
            }
            Self::GitHub { name } => write!(f, "gha://{name}"),
            Self::Web { origin, path, .. } => write!(f, "{origin}{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn shown(text: &str) -> String {
        Location::parse(text).map_or_else(
            |error| error.to_string(),
            |found| found.map_or("a folder".into(), |location| location.to_string()),
        )
    }

    #[test]
    fn a_url_is_read_as_people_type_it_and_shown_without_its_password() {
        for (text, part) in [
            (" S3://bucket/a/b/ ", "s3://bucket/a/b"),
            ("gha://", "gha://"),
            ("https://me:hunter%402@Example.com:8443/my%20cache/", "https://example.com:8443/my cache"),
            ("C:\\cache", "a folder"),
            ("s3:/bucket", "without its `://`"),
            ("me:hunter2@host/cache", "without its `://`"),
            ("http//me:hunter2@host/cache", "without its `://`"),
            ("http://me:12/hunter2@host", "as %2F"),
            ("ftp://me:hunter2@host", "ftp:// URL"),
            ("s3://me:hunter2@host/bucket", "names no bucket"),
            ("https://host/a?token=hunter2", "a query"),
        ] {
            assert!(shown(text).contains(part) && !shown(text).contains("hunter"), "{}", shown(text));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_shown_names_the_same_store(text in "(s3|gha|https)://[a-c/.:@%-]{0,12}") {
            if let Ok(Some(location)) = Location::parse(&text) {
                prop_assume!(!text.contains('%'));
                prop_assert_eq!(shown(&location.to_string()), location.to_string());
            }
        }
    }
}
