//! Sizes and ages, as people type them and as buildprep shows them.

use serde::Deserialize;
use std::{fmt, str::FromStr, time::Duration};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Far above any real disk, and low enough that sums of sizes cannot overflow.
const LARGEST_SIZE: u64 = 1 << 50;
const LONGEST_AGE: Duration = Duration::from_secs(100 * 366 * 86_400);
const LONGEST_TEXT: usize = 40;

/// A number of bytes. Units are binary however they are spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Size(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Age(pub Duration);

/// A config value, quoted or not, so that `size = 32` gets the same hint as `--swap 32`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a value in quotes")]
pub enum Scalar {
    Text(String),
    Whole(i64),
    Words(Vec<Word>),
}

/// An item of a list, such as an architecture.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Word {
    Text(String),
    Whole(i64),
    Decimal(f64),
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Whole(number) => write!(f, "{number}"),
            Self::Decimal(number) => write!(f, "{number:?}"),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Whole(number) => write!(f, "{number}"),
            Self::Words(words) => f.write_str(&crate::text::join(words, " ")),
        }
    }
}

/// Lets a config key take whatever the matching flag takes.
macro_rules! parse_from_scalar {
    ($($kind:ty),*) => {$(
        impl TryFrom<$crate::units::Scalar> for $kind {
            type Error = String;
            fn try_from(value: $crate::units::Scalar) -> Result<Self, String> {
                value.to_string().parse()
            }
        }
    )*};
}
pub(crate) use parse_from_scalar;
parse_from_scalar!(Size, Age);

/// Returns the trimmed text, or `None` for a bare zero, which needs no unit. Any other bare number is an error.
fn with_unit<'a>(text: &'a str, what: &str, unit: char) -> Result<Option<&'a str>, String> {
    let text = text.trim();
    if text.len() > LONGEST_TEXT {
        return Err(format!("{what} is at most {LONGEST_TEXT} characters long, as in 32{unit}"));
    }
    let numeric = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    match text.parse::<f64>() {
        Ok(0.0) if numeric => Ok(None),
        Ok(_) if numeric => Err(format!("{text} has no unit; did you mean {text}{unit}?")),
        _ => Ok(Some(text)),
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(text) = with_unit(text, "a size", 'G')? else { return Ok(Self(0)) };
        let has_unit = text.ends_with(|c: char| c.is_ascii_alphabetic());
        let plain = text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(['e', 'E']);
        match parse_size::Config::new().with_binary().parse_size(text) {
            Ok(bytes) if has_unit && plain && bytes <= LARGEST_SIZE => Ok(Self(bytes)),
            _ => Err(format!("{text:?} is not a size from 0 to 1 PiB; write it like 32G, 1.5T or 10240M")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = humansize::format_size(self.0, humansize::BINARY.decimal_places(1));
        f.write_str(&text.replace(".0 ", " "))
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(text) = with_unit(text, "an age", 'h')? else { return Ok(Self(Duration::ZERO)) };
        // humantime reads a capital M as months, so that one letter keeps its case.
        let unit = text.trim_start_matches(|c: char| !c.is_alphabetic());
        let folded = if unit == "M" { text.to_owned() } else { text.to_lowercase() };
        match humantime::parse_duration(&folded) {
            Ok(age) if age <= LONGEST_AGE => Ok(Self(age)),
            _ => Err(format!("{text:?} is not an age up to 100 years; write it like 90m, 24h or 14d")),
        }
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(Duration::from_secs(self.0.as_secs())).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn sizes_are_binary_however_typed() {
        for text in ["32G", "32g", "32GB", "32gb", "32 GiB", " 32Gi ", "32768M", "32G\r\n"] {
            assert_eq!(text.parse(), Ok(Size(32 * GIB)), "{text}");
        }
        assert_eq!("1.5T".parse(), Ok(Size(1536 * GIB)));
        assert_eq!("0".parse(), Ok(Size(0)));
        assert_eq!(Size(32 * GIB - 4 * KIB).to_string(), "32 GiB");
    }

    #[test]
    fn unclear_sizes_are_refused_with_a_hint() {
        assert!("32".parse::<Size>().unwrap_err().contains("did you mean 32G"));
        for text in ["", "G", "-1G", "1,5G", "1e3", "1_000", "9999P", "32X", "nan"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn ages_take_any_case_and_need_a_unit() {
        assert_eq!("14 Days".parse(), Ok(Age(Duration::from_secs(14 * 86_400))));
        assert_eq!("24H".parse(), Ok(Age(Duration::from_secs(86_400))));
        assert!("24".parse::<Age>().unwrap_err().contains("24h"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whole_mebibytes_round_trip(count in 0..1u64 << 30) {
            prop_assert_eq!(format!("{count}M").parse(), Ok(Size(count * MIB)));
        }

        #[test]
        fn any_text_is_within_limits_or_an_error(text in "[0-9.eE _-]{0,30}[a-zA-Zµ]{0,4}|\\PC{0,60}") {
            prop_assert!(text.parse::<Size>().map_or(true, |size| size.0 <= LARGEST_SIZE));
            prop_assert!(text.parse::<Age>().map_or(true, |age| age.0 <= LONGEST_AGE));
        }
    }
}
