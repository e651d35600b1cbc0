//! The forms that a report is written in.

use super::figures::Report;

const HTML_BEFORE_TITLE: &str = r#"<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>"#;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Json,
    Html,
    Markdown,
}

impl Format {
    #[cfg(target_os = "linux")]
    pub const ALL: [Self; 3] = [Self::Json, Self::Html, Self::Markdown];

    /// Whether this is how a report begins, in any format.
    pub fn begins(text: &str) -> bool {
        let title = text.strip_prefix(HTML_BEFORE_TITLE).and_then(|rest| rest.split_once("</title>"));
        text.starts_with("{\n  \"schema\": 1,\n  \"command\": [")
            || text.starts_with("### buildprep ")
            || title.is_some_and(|(title, _)| title.contains(" build: "))
    }
}

impl Report {
    pub fn text(&self, format: Format) -> anyhow::Result<String> {
        Ok(match format {
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Html => self.html(),
            Format::Markdown => self.markdown(),
        })
    }
}
