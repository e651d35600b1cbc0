//! The report as one page, with no script and nothing to fetch.

use super::{figures::Report, summary::clock};
use crate::{
    govern::events::{StageRecord, Usage},
    text::{html, join},
    units::{MIB, Size},
};

const WIDTH: f64 = 1000.0;
/// Room for the memory axis, which the timeline leaves too so that the two line up.
const LEFT: f64 = 64.0;
const PLOT_HEIGHT: f64 = 200.0;

impl Report {
    pub fn html(&self) -> String {
        let cells = |row: &[&str]| {
            format!("<tr>{}</tr>", join(row.iter().map(|cell| format!("<td>{}</td>", html(cell))), ""))
        };
        let key = |colour: &str, name: &str| format!("<span style='--key:var(--{colour})'>{name}</span>");
        let figures = join(
            self.figures()
                .iter()
                .map(|(name, value)| format!("<div><dt>{}</dt><dd>{}</dd></div>", html(name), html(value))),
            "",
        );
        let failure = self
            .diagnosis
            .as_ref()
            .map_or(String::new(), |diagnosis| format!("<p class=failure>{}</p>", html(&diagnosis.message)));
        let advice = join(self.advice.iter().map(|advice| format!("<p>{}</p>", html(advice))), "");
        let heaviest = join(
            self.heaviest_files
                .iter()
                .map(|heavy| cells(&[&heavy.file, &heavy.stage, &Size(heavy.peak_bytes).to_string()])),
            "",
        );
        let compiles = match self.stages.is_empty() {
            true => "<p>No compiler was seen.</p>".to_owned(),
            false => format!("{}\n<h2>Heaviest files</h2><table>{heaviest}</table>", self.timeline()),
        };
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n\
             <title>{title}</title><style>{style}</style>\n<h1>{title}</h1><code>{command}</code>{failure}{advice}\n<dl>{figures}</dl>\n\
             <h2>Memory{memory_keys}</h2>{chart}\n<h2>Compiles{stage_keys}</h2>{compiles}\n\
             <h2>Variables</h2><table>{variables}</table>\n<p><code>{platform}, {start} to {end}</code></html>\n",
            title = format!("{} build: {}", html(&self.project), self.status),
            style = include_str!("page.css"),
            command = html(&self.command.join(" ")),
            memory_keys = [key("memory", "in use"), key("budget", "budget"), key("swap", "swap")].concat(),
            stage_keys =
                [key("memory", "cicc"), key("other", "other stages"), key("paused", "paused")].concat(),
            chart = self.memory_chart(),
            variables = join(self.variables.iter().map(|(name, value)| cells(&[name, value])), ""),
            platform = self.platform,
            start = self.start,
            end = self.end,
        )
    }

    fn x(&self, seconds: f64) -> f64 {
        LEFT + (WIDTH - LEFT) * seconds / self.duration_seconds.max(0.001)
    }

    fn memory_chart(&self) -> String {
        let highest = self
            .samples
            .iter()
            .map(|sample| sample.memory.max(sample.budget).max(sample.swap))
            .max()
            .unwrap_or(0)
            .max(MIB);
        let y = |bytes: u64| 10.0 + PLOT_HEIGHT * (1.0 - bytes as f64 / highest as f64);
        let points = |figure: fn(&Usage) -> u64| {
            join(
                self.samples
                    .iter()
                    .map(|sample| format!("{:.1},{:.1}", self.x(sample.at), y(figure(sample)))),
                " ",
            )
        };
        let mut svg = format!(
            "<svg viewBox='0 0 {WIDTH} {}' role=img aria-label='Memory against the budget over time'>",
            PLOT_HEIGHT + 32.0
        );
        for bytes in (0..=highest).step_by((highest / 5).next_power_of_two() as usize) {
            svg += &format!(
                "<line x1='{LEFT}' x2='{WIDTH}' y1='{0:.1}' y2='{0:.1}'/><text x='{1}' y='{0:.1}' dy='4' text-anchor='end'>{2}</text>",
                y(bytes),
                LEFT - 6.0,
                Size(bytes)
            );
        }
        let steps = [0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0];
        let step = steps
            .into_iter()
            .find(|step| self.duration_seconds / step <= 10.0)
            .unwrap_or(self.duration_seconds / 10.0);
        for seconds in
            (1..).map(|tick| f64::from(tick) * step).take_while(|seconds| self.x(*seconds) < WIDTH - 30.0)
        {
            svg += &format!(
                "<text x='{:.1}' y='{}' text-anchor='middle'>{}</text>",
                self.x(seconds),
                PLOT_HEIGHT + 27.0,
                clock(seconds).replace(" 0 s", "")
            );
        }
        let (floor, last) = (y(0), self.x(self.samples.last().map_or(0.0, |sample| sample.at)));
        svg += &format!(
            "<polygon points='{LEFT},{floor} {} {last:.1},{floor}' fill='var(--memory)' opacity='.75'/>",
            points(|sample| sample.memory)
        );
        svg += &format!(
            "<polyline points='{}' fill='none' stroke='var(--budget)' stroke-width='2'/>",
            points(|sample| sample.budget)
        );
        if self.peak_swap_bytes > 0 {
            svg += &format!(
                "<polyline points='{}' fill='none' stroke='var(--swap)' stroke-width='2'/>",
                points(|sample| sample.swap)
            );
        }
        svg + "</svg>"
    }

    /// Each stage takes a free lane, that of its file's previous stage if it can.
    fn timeline(&self) -> String {
        let mut lanes: Vec<Vec<&StageRecord>> = Vec::new();
        for stage in &self.stages {
            let is_free = |lane: &Vec<&StageRecord>| lane[lane.len() - 1].end <= stage.start + 0.01;
            let same_file =
                lanes.iter().position(|lane| is_free(lane) && lane[lane.len() - 1].file == stage.file);
            match same_file.or_else(|| lanes.iter().position(is_free)) {
                Some(lane) => lanes[lane].push(stage),
                None => lanes.push(vec![stage]),
            }
        }
        let pitch = (600.0 / lanes.len() as f64).clamp(4.0, 20.0);
        let mut svg = format!(
            "<svg viewBox='0 0 {WIDTH} {}' role=img aria-label='The compiles over time'>",
            pitch * lanes.len() as f64
        );
        for (lane, stage) in
            lanes.iter().enumerate().flat_map(|(lane, stages)| stages.iter().map(move |stage| (lane, stage)))
        {
            let bar = |(start, end): (f64, f64), colour: &str| {
                let width = (self.x(end) - self.x(start) - 0.5).max(0.3);
                format!(
                    "<rect x='{:.1}' y='{:.1}' width='{width:.1}' height='{:.1}' fill='var(--{colour})'/>",
                    self.x(start),
                    lane as f64 * pitch,
                    pitch * 0.8
                )
            };
            let redone = if stage.redone > 0 { ", started again" } else { "" };
            svg += &format!(
                "<g><title>{} of {}: {}, {}{redone}</title>",
                html(&stage.stage),
                html(&stage.file),
                Size(stage.peak_bytes),
                clock(stage.end - stage.start)
            );
            svg += &bar((stage.start, stage.end), if stage.stage == "cicc" { "memory" } else { "other" });
            svg.extend(stage.pauses.iter().map(|pause| bar(*pause, "paused")));
            svg += "</g>";
        }
        svg + "</svg>"
    }
}
