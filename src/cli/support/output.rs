//! Results to stdout, and the log to stderr.

use crate::text::printable;
use anyhow::{Context, Result};
use std::io::{ErrorKind, Write};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

/// Writes `text` as it is. A reader that has seen enough, such as `head`, is no failure.
pub fn raw(text: &str) -> Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub fn line(text: &str) -> Result<()> {
    raw(&(printable(text) + "\n"))
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    // A CI runner takes `##[` for a command. The JSON escape hides it, and reads back as the same text.
    raw(&(serde_json::to_string_pretty(value)?.replace("##[", "##\\u005b") + "\n"))
}

pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    rows.iter().try_for_each(|row| {
        line(
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect::<String>()
                .trim_end(),
        )
    })
}

pub fn start_logging(quiet: bool, verbose: bool) {
    let level = match (quiet, verbose) {
        (_, true) => Level::DEBUG,
        (true, _) => Level::WARN,
        _ => Level::INFO,
    };
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(|| crate::host::log::Writer)
        .log_internal_errors(false)
        .event_format(Prefixed)
        .init();
}

/// Starts every line with our name: it stands out among a build's own output, and no line can
/// begin with a CI runner's command.
struct Prefixed;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Prefixed
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        let severity = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        message.lines().try_for_each(|line| writeln!(out, "buildprep: {severity}{}", printable(line)))
    }
}
