//! Reads TOML as people type it: `cpus = "8"`, `cuda = 12.8`, `explain = Yes` or `remove = "android"`.

use serde::de::DeserializeOwned;
use std::ops::Range;

/// More than a config has values. Each respelling reads the whole text again.
const MOST_RESPELLINGS: usize = 100;

/// Only a value that is refused as it stands is tried in other spellings. An error comes with its line.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, (usize, toml::de::Error)> {
    let mut text = text.to_owned();
    let mut respellings = 0;
    loop {
        let error = match toml::from_str(&text) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let span = error.span().unwrap_or_default();
        match respelled::<T>(&text, span.clone()).filter(|_| respellings < MOST_RESPELLINGS) {
            Some(better) => text = better,
            None => {
                return Err((text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1, error));
            }
        }
        respellings += 1;
    }
}

fn respelled<T: DeserializeOwned>(text: &str, span: Range<usize>) -> Option<String> {
    let typed = text.get(span.clone()).filter(|typed| !typed.is_empty() && !typed.contains('\n'))?;
    let bare = typed.trim_matches(['"', '\'', '[', ']', ' ']).to_lowercase();
    let plain = match bare.as_str() {
        "yes" | "on" => "true",
        "no" | "off" => "false",
        other => other,
    };
    [plain.to_owned(), format!("\"{bare}\""), format!("[{typed}]")].into_iter().find_map(|spelling| {
        let changed = format!("{}{spelling}{}", &text[..span.start], &text[span.end..]);
        let is_here =
            |other: Range<usize>| other.start < span.start + spelling.len() && span.start < other.end;
        let is_accepted = match toml::from_str::<T>(&changed) {
            Ok(_) => true,
            Err(error) => {
                error.span().is_some_and(|other| !is_here(other)) && changed.parse::<toml::Table>().is_ok()
            }
        };
        is_accepted.then_some(changed)
    })
}
