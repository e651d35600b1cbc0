//! The report as one page, with no script and nothing to fetch.

use super::{charts, figures::Report, summary::Table};
use crate::text::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

impl Report {
    pub fn html(&self) -> String {
        let title = format!("{} build: {}", printable(&self.project), self.status);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
                h1 { (title) }
                code { (printable(&self.command.join(" "))) }
                @if let Some(diagnosis) = &self.diagnosis { p.failure { (printable(&diagnosis.message)) } }
                @for advice in &self.advice { p.advice { (printable(advice)) } }
                dl {
                    @for (name, value) in self.figures() { div { dt { (printable(&name)) } dd { (printable(&value)) } } }
                }
                (heading("Memory", &[("memory", "in use"), ("budget", "budget"), ("swap", "swap")]))
                (charts::memory(self))
                (heading("CPUs", &[("other", "stages running"), ("paused", "waiting"), ("budget", "CPUs")]))
                (charts::cpus(self))
                (heading("Compiles", &[("memory", "cicc"), ("other", "other stages"), ("paused", "paused")]))
                @if self.stages.is_empty() { p { "No compiler was seen." } } @else { (charts::timeline(self)) }
                @if let Some(cache) = &self.cache {
                    (heading("Cache", &[("other", "hit"), ("memory", "missed"), ("paused", "bypassed"), ("rule", "left")]))
                    (charts::cache(cache))
                }
                @for content in self.tables() { (table(&content)) }
                p { code { (self.platform) ", " (self.start) " to " (self.end) } }
            }
        };
        page.into_string() + "\n"
    }
}

/// `keys` are a chart's colours, and what each stands for.
fn heading(title: &str, keys: &[(&str, &str)]) -> Markup {
    html! {
        h2 { (title) @for (colour, meaning) in keys { span style={ "--key:var(--" (colour) ")" } { (meaning) } } }
    }
}

fn table(Table { heads, rows }: &Table) -> Markup {
    html! {
        table {
            tr { @for head in *heads { th { (head) } } }
            @for row in rows { tr { @for cell in row { td { (printable(cell)) } } } }
        }
    }
}
