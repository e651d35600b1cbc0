//! The page's charts. Those over time share one axis.

use super::{
    figures::{CacheFigures, Report},
    summary::clock,
};
use crate::{
    govern::events::{StageRecord, Usage},
    text::{join, printable},
    units::{MIB, Size},
};
use maud::{Markup, html};
use std::ops::Range;

const WIDTH: f64 = 1000.0;
/// Room for the labels of the upright axis.
const LEFT: f64 = 64.0;
const TOP: f64 = 10.0;
const TICK_SECONDS: [f64; 13] =
    [0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0];

fn tenths(number: f64) -> String {
    format!("{number:.1}")
}

fn x(report: &Report, seconds: f64) -> f64 {
    LEFT + (WIDTH - LEFT) * seconds / report.duration_seconds.max(0.001)
}

/// Figures of the report's samples, from 0 up to `highest`.
struct Plot<'a> {
    report: &'a Report,
    height: f64,
    highest: u64,
}

impl Plot<'_> {
    fn y(&self, figure: u64) -> f64 {
        TOP + self.height * (1.0 - figure as f64 / self.highest as f64)
    }

    fn points(&self, figure: fn(&Usage) -> u64) -> String {
        let point =
            |sample: &Usage| format!("{:.1},{:.1}", x(self.report, sample.at), self.y(figure(sample)));
        join(self.report.samples.iter().map(point), " ")
    }

    fn area(&self, colour: &str, figure: fn(&Usage) -> u64) -> Markup {
        let floor = self.y(0);
        let last = x(self.report, self.report.samples.last().map_or(0.0, |sample| sample.at));
        html! { polygon class=(colour) points=(format!("{LEFT},{floor} {} {last:.1},{floor}", self.points(figure))) {} }
    }

    fn line(&self, colour: &str, figure: fn(&Usage) -> u64) -> Markup {
        html! { polyline stroke={ "var(--" (colour) ")" } points=(self.points(figure)) {} }
    }

    fn frame(&self, description: &str, label: fn(u64) -> String, content: Markup) -> Markup {
        let duration = self.report.duration_seconds;
        let step = TICK_SECONDS.into_iter().find(|step| duration / step <= 10.0).unwrap_or(duration / 10.0);
        let ticks =
            (1..).map(|tick| f64::from(tick) * step).take_while(|at| x(self.report, *at) < WIDTH - 30.0);
        let rule_every = (self.highest * 40 / self.height as u64).next_power_of_two();
        html! {
            svg viewBox=(format!("0 0 {WIDTH} {}", self.height + 32.0)) role="img" aria-label=(description) {
                @for figure in (0..=self.highest).step_by(rule_every as usize) {
                    @let y = tenths(self.y(figure));
                    line x1=(LEFT) x2=(WIDTH) y1=(y) y2=(y) {}
                    text x=(LEFT - 6.0) y=(y) dy="4" text-anchor="end" { (label(figure)) }
                }
                @for seconds in ticks {
                    text x=(tenths(x(self.report, seconds))) y=(self.height + 27.0) text-anchor="middle" {
                        (clock(seconds).replace(" 0 s", ""))
                    }
                }
                (content)
            }
        }
    }
}

pub fn memory(report: &Report) -> Markup {
    let highest = report
        .samples
        .iter()
        .map(|sample| sample.used_bytes.max(sample.budget_bytes).max(sample.swapped_bytes));
    let plot = Plot { report, height: 200.0, highest: highest.fold(MIB, u64::max) };
    let content = html! {
        (plot.area("memory", |sample| sample.used_bytes))
        (plot.line("budget", |sample| sample.budget_bytes))
        @if report.peak_swap_bytes > 0 { (plot.line("swap", |sample| sample.swapped_bytes)) }
    };
    plot.frame("Memory against the budget over time", |bytes| Size(bytes).to_string(), content)
}

pub fn cpus(report: &Report) -> Markup {
    let in_sight = |sample: &Usage| (sample.running + sample.paused) as u64;
    let highest = report.samples.iter().map(|sample| in_sight(sample).max(sample.cpus.into()));
    let plot = Plot { report, height: 120.0, highest: highest.fold(1, u64::max) };
    let content = html! {
        (plot.area("paused", in_sight))
        (plot.area("other", |sample| sample.running as u64))
        (plot.line("budget", |sample| sample.cpus.into()))
    };
    plot.frame("Running and waiting stages against the CPUs over time", |stages| stages.to_string(), content)
}

pub fn timeline(report: &Report) -> Markup {
    let lanes = lanes(&report.stages);
    let pitch = (600.0 / lanes.len() as f64).clamp(4.0, 20.0);
    let bar = |lane: usize, Range { start, end }: Range<f64>, colour: &str| {
        let width = (x(report, end) - x(report, start) - 0.5).max(0.3);
        html! {
            rect class=(colour) x=(tenths(x(report, start))) y=(tenths(lane as f64 * pitch))
                width=(tenths(width)) height=(tenths(pitch * 0.8)) {}
        }
    };
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {}", pitch * lanes.len() as f64)) role="img" aria-label="The compiles over time" {
            @for (lane, stages) in lanes.iter().enumerate() {
                @for stage in stages {
                    g {
                        title {
                            (printable(&stage.stage.program)) " of " (printable(stage.stage.shown_source())) ": " (Size(stage.peak_bytes))
                            ", " (clock(stage.ended_at - stage.started_at))
                            @if stage.redone > 0 { ", started again" }
                        }
                        (bar(lane, stage.started_at..stage.ended_at, if stage.stage.program == "cicc" { "memory" } else { "other" }))
                        @for pause in &stage.pauses { (bar(lane, pause.clone(), "paused")) }
                    }
                }
            }
        }
    }
}

/// Each stage takes a free lane, that of its file's previous stage if it can.
fn lanes(stages: &[StageRecord]) -> Vec<Vec<&StageRecord>> {
    let mut lanes: Vec<Vec<&StageRecord>> = Vec::new();
    for stage in stages {
        let is_free = |lane: &Vec<&StageRecord>| lane[lane.len() - 1].ended_at <= stage.started_at + 0.01;
        let same_file =
            lanes.iter().position(|lane| is_free(lane) && lane[lane.len() - 1].compile == stage.compile);
        match same_file.or_else(|| lanes.iter().position(is_free)) {
            Some(lane) => lanes[lane].push(stage),
            None => lanes.push(vec![stage]),
        }
    }
    lanes
}

pub fn cache(cache: &CacheFigures) -> Markup {
    let parts =
        [("other", cache.hits), ("memory", cache.misses), ("paused", cache.bypassed), ("rule", cache.left)];
    html! {
        div.shares {
            @for (colour, compiles) in parts.into_iter().filter(|(_, compiles)| *compiles > 0) {
                div style=(format!("flex:{compiles};background:var(--{colour})")) { (compiles) }
            }
        }
    }
}
