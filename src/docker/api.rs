//! The parts of the Engine API's replies that buildprep reads.
//!
//! A key is required wherever its absence would make an object look unused, so a reply of another
//! shape is an error and deletes nothing.

use serde::{Deserialize, Deserializer, de::IgnoredAny};
use std::{collections::BTreeMap, path::PathBuf};

pub type Labels = BTreeMap<String, String>;

/// Docker writes an empty list or map as null.
fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(reply: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(reply)?.unwrap_or_default())
}

/// One of Docker's times, which it writes as a number or in RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(from = "WrittenTime")]
pub enum Time {
    /// Seconds since 1970.
    At(i64),
    Never,
    #[default]
    Unreadable,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenTime {
    Seconds(i64),
    Text(String),
    Null(()),
    Other(IgnoredAny),
}

impl From<WrittenTime> for Time {
    fn from(written: WrittenTime) -> Self {
        let seconds = match written {
            WrittenTime::Seconds(seconds) => seconds,
            WrittenTime::Text(text) => match text.parse::<jiff::Timestamp>() {
                Ok(time) => time.as_second(),
                Err(_) => return Self::Unreadable,
            },
            WrittenTime::Null(()) => return Self::Never,
            WrittenTime::Other(_) => return Self::Unreadable,
        };
        // Go's unset time is in the year 1.
        if seconds < 0 { Self::Never } else { Self::At(seconds) }
    }
}

impl Time {
    /// The time of an event that must have happened, such as a creation. An unknown one counts as `now`.
    pub fn or(self, now: i64) -> i64 {
        match self {
            Self::At(seconds) => seconds,
            Self::Never | Self::Unreadable => now,
        }
    }

    /// The time of an event that may never have happened. An unreadable one counts as `now`.
    pub fn if_ever(self, now: i64) -> Option<i64> {
        (self != Self::Never).then(|| self.or(now))
    }
}

#[derive(Deserialize)]
pub struct ErrorReply {
    pub message: String,
}

#[derive(Deserialize)]
pub struct Versions {
    #[serde(rename = "ApiVersion")]
    pub newest: String,
    #[serde(rename = "MinAPIVersion")]
    pub oldest: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Info {
    pub docker_root_dir: PathBuf,
    pub server_version: String,
    pub driver: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub driver_status: Vec<(String, String)>,
    pub containerd: Option<Containerd>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Containerd {
    pub address: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    pub id: String,
    #[serde(deserialize_with = "null_as_empty")]
    names: Vec<String>,
    pub state: String,
    #[serde(default)]
    pub created: Time,
    #[serde(rename = "ImageID")]
    pub image_id: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub labels: Labels,
    #[serde(deserialize_with = "null_as_empty")]
    pub mounts: Vec<Mount>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub network_settings: NetworkSettings,
}

impl Container {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| name.trim_start_matches('/'))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Mount {
    /// Only a volume has one.
    pub name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NetworkSettings {
    #[serde(default, deserialize_with = "null_as_empty")]
    pub networks: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ContainerDetails {
    pub state: ContainerState,
    pub config: ContainerConfig,
    pub host_config: HostConfig,
    #[serde(rename = "ExecIDs", deserialize_with = "null_as_empty")]
    exec_ids: Vec<String>,
    pub size_rw: Option<i64>,
}

impl ContainerDetails {
    /// Whether a client is running something in the container.
    pub fn is_busy(&self) -> bool {
        !self.exec_ids.is_empty()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ContainerState {
    #[serde(default)]
    pub started_at: Time,
    #[serde(default)]
    pub finished_at: Time,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ContainerConfig {
    pub image: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub env: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostConfig {
    pub restart_policy: RestartPolicy,
    pub auto_remove: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct RestartPolicy {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Image {
    pub id: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub repo_tags: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub repo_digests: Vec<String>,
    #[serde(default)]
    pub created: Time,
    pub size: i64,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub labels: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ImageDetails {
    pub id: String,
    pub size: u64,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub metadata: ImageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ImageMetadata {
    /// Newer daemons leave it out for an image that was never tagged here.
    pub last_tag_time: Option<Time>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Network {
    pub name: String,
    pub driver: String,
    pub scope: String,
    #[serde(default)]
    pub created: Time,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub labels: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volumes {
    #[serde(deserialize_with = "null_as_empty")]
    pub volumes: Vec<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volume {
    pub name: String,
    pub driver: String,
    #[serde(default)]
    pub created_at: Time,
    pub usage_data: Option<VolumeUsage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct VolumeUsage {
    /// -1 if it is unknown.
    pub size: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CacheRecord {
    pub r#type: String,
    pub size: i64,
    pub in_use: bool,
    pub shared: bool,
    #[serde(default)]
    pub created_at: Time,
    #[serde(default)]
    pub last_used_at: Time,
}

/// The report of `/system/df`. API 1.52 moved each list into a `..Usage`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DiskUsage {
    volumes: Option<Vec<Volume>>,
    volume_usage: Option<Usage<Volume>>,
    build_cache: Option<Vec<CacheRecord>>,
    build_cache_usage: Option<Usage<CacheRecord>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Usage<T> {
    items: Option<Vec<T>>,
}

impl DiskUsage {
    pub fn into_lists(self) -> (Vec<Volume>, Vec<CacheRecord>) {
        (
            self.volume_usage.and_then(|usage| usage.items).or(self.volumes).unwrap_or_default(),
            self.build_cache_usage.and_then(|usage| usage.items).or(self.build_cache).unwrap_or_default(),
        )
    }
}

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "Actor")]
    pub actor: Actor,
    #[serde(default)]
    pub time: Time,
}

#[derive(Deserialize)]
pub struct Actor {
    #[serde(rename = "ID")]
    pub id: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn time(written: Value) -> Time {
        serde_json::from_value(written).unwrap()
    }

    #[test]
    fn reads_times_in_any_zone() {
        for text in
            ["1970-01-02T00:00:00.123456789Z", "1970-01-02T05:30:00+05:30", "1970-01-01T16:00:00.5-08:00"]
        {
            assert_eq!(time(json!(text)), Time::At(86_400), "{text}");
        }
    }

    #[test]
    fn tells_never_from_unreadable() {
        for never in [json!("0001-01-01T00:00:00Z"), json!(-62_135_596_800_i64), Value::Null] {
            assert_eq!(time(never).if_ever(7), None);
        }
        for unreadable in [json!(""), json!("2020-01-01T00:00:00"), json!(1.5), json!({})] {
            assert_eq!(time(unreadable).if_ever(7), Some(7));
        }
    }

    #[test]
    fn reads_disk_usage_as_api_1_52_writes_it() {
        let volume = json!({"Name": "data", "Driver": "local", "UsageData": {"Size": -1}});
        let reply = json!({"VolumeUsage": {"Items": [volume]}, "BuildCacheUsage": {}});
        let (volumes, cache) = serde_json::from_value::<DiskUsage>(reply).unwrap().into_lists();
        assert_eq!((volumes[0].name.as_str(), cache.len()), ("data", 0));
    }
}
