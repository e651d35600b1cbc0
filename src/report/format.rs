//! The forms that a report is written in.

use super::figures::Report;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Json,
    Html,
    Markdown,
}

impl Format {
    #[cfg(target_os = "linux")]
    pub const ALL: [Self; 3] = [Self::Json, Self::Html, Self::Markdown];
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
