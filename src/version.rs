//! Version numbers, as people and tools write them.

use serde::{Deserialize, Serialize, Serializer};
use std::{fmt, str::FromStr};

/// The major and minor number of a toolkit, of torch, of a driver, of an API or of a compute capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "crate::units::Scalar")]
pub struct Version(pub u32, pub u32);

crate::units::parse_from_scalar!(Version);

impl FromStr for Version {
    type Err = String;

    /// Takes `12.8`, `12`, `v12.8.1`, `2.8.0+cu128`, `2.9.0a0` and `cu128`.
    fn from_str(text: &str) -> Result<Self, String> {
        let folded = text.trim().to_lowercase();
        let number = |digits: &str| digits.parse::<u16>().ok().map(u32::from);
        let parsed = match folded.strip_prefix("cu").and_then(number) {
            Some(packed) => Some(Self::unpacked(packed)),
            None => {
                let mut parts = folded.trim_start_matches('v').split(['.', '+']);
                let major = parts.next().and_then(number);
                let minor = parts.next().map_or(Some(0), |part| {
                    part.split(|c: char| !c.is_ascii_digit()).next().and_then(number)
                });
                major.zip(minor).map(|(major, minor)| Self(major, minor))
            }
        };
        parsed.ok_or_else(|| format!("{text:.40} is not a version; write it like 12.8 or 2.8.0"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Version {
    /// The reverse of `packed`.
    pub fn unpacked(number: u32) -> Self {
        Self(number / 10, number % 10)
    }

    /// Without the dot: `128`, `90`.
    pub fn packed(self) -> String {
        format!("{}{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn reads_versions_as_tools_print_them() {
        for text in ["12.8", " v12.8.93", "cu128", "12.8.0a0+git1"] {
            assert_eq!(text.parse(), Ok(Version(12, 8)), "{text}");
        }
        assert!("2.10".parse::<Version>().unwrap() > Version(2, 9));
        assert!(["", "x", "12.x", "-1"].iter().all(|text| text.parse::<Version>().is_err()));
    }
}
