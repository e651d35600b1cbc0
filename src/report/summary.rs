//! The report in words: one line for the log, and a table for a job summary.

use super::figures::{CacheFigures, ContainerFigures, DiskFigures, HeavyFile, Report};
use crate::{
    artifact::Summary,
    text::{count, join, markdown},
    units::Size,
};

/// A project may link hundreds of test programs. The JSON lists them all.
const MOST_RESULTS_SHOWN: usize = 20;

pub fn clock(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{seconds:.1} s"),
        whole @ ..120 => format!("{whole} s"),
        whole @ ..7200 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// Words an estimated time. No rounding step is over a tenth of the time, the least saving that advice names.
pub fn roughly(seconds: f64) -> String {
    let nearest = |unit: f64| (seconds / unit).round() as u64;
    match seconds {
        ..60.0 => format!("{} s", nearest(1.0).max(1)),
        ..120.0 => format!("{} s", nearest(5.0) * 5),
        ..600.0 if nearest(10.0) % 6 > 0 => format!("{} min {} s", nearest(10.0) / 6, nearest(10.0) % 6 * 10),
        ..7200.0 => format!("{} min", nearest(60.0)),
        _ => format!("{} h {} min", nearest(300.0) / 12, nearest(300.0) % 12 * 5),
    }
}

/// The first of `heads` is also its title.
pub(super) struct Table {
    pub heads: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

impl CacheFigures {
    /// The counts, and up to `most_reasons` of the commonest details of misses and of bypasses.
    pub fn in_words(&self, most_reasons: usize) -> Vec<String> {
        let Self { hits, misses, bypassed, .. } = self;
        let mut lines = vec![format!("cache: {hits} hit, {misses} missed, {bypassed} bypassed")];
        lines.extend(self.remote.map(|remote| {
            format!(
                "remote cache: {} fetched, {} stored, {}",
                remote.hits,
                remote.stored,
                count(remote.errors, "error")
            )
        }));
        for (details, what) in [(&self.miss_details, "missed"), (&self.bypass_details, "bypassed")] {
            let mut details = Vec::from_iter(details);
            details.sort_by_key(|(_, times)| std::cmp::Reverse(**times));
            lines.extend(
                details
                    .iter()
                    .take(most_reasons)
                    .map(|(detail, times)| format!("{times} {what} the cache: {detail}")),
            );
        }
        lines
    }
}

impl Report {
    pub(super) fn figures(&self) -> Vec<(String, String)> {
        let mut figures = vec![
            ("Time", clock(self.duration_seconds)),
            ("Peak memory", format!("{} of {}", Size(self.peak_memory_bytes), Size(self.budget_bytes))),
            ("CPU use", format!("{:.0}% of {}", self.cpu_use * 100.0, count(self.cpus, "CPU"))),
            ("Paused", clock(self.paused_seconds)),
            ("Redone", self.redone.to_string()),
            ("Peak swap", Size(self.peak_swap_bytes).to_string()),
        ];
        figures.extend(
            Some(self.built_archs.join(" ")).filter(|list| !list.is_empty()).map(|list| ("Built for", list)),
        );
        figures.extend(self.cache.as_ref().map(|cache| {
            let left = if cache.left > 0 { format!(", {} left", cache.left) } else { String::new() };
            (
                "Cache",
                format!("{} hit, {} missed, {} bypassed{left}", cache.hits, cache.misses, cache.bypassed),
            )
        }));
        figures.extend(self.image_size_bytes.map(|bytes| ("Image", Size(bytes).to_string())));
        figures.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(self.labels.clone()).collect()
    }

    pub fn headline(&self) -> String {
        let figures = self
            .figures()
            .into_iter()
            .take(if self.governed { 5 } else { 3 })
            .map(|(name, value)| format!("{} {value}", name.to_lowercase().replace("cpu", "CPU")));
        join(figures, ", ")
    }

    /// The report's tables, without those that have no rows.
    pub(super) fn tables(&self) -> Vec<Table> {
        let size = |bytes| Size(bytes).to_string();
        let heavy = |heavy: &HeavyFile| vec![heavy.file.clone(), heavy.stage.clone(), size(heavy.peak_bytes)];
        let container = |container: &ContainerFigures| {
            let ContainerFigures { name, stages, cpu_seconds, heaviest_stage_bytes, budget_bytes, cpus } =
                container;
            let limits = format!("{}, {}", size(*budget_bytes), count(cpus, "CPU"));
            vec![name.clone(), stages.to_string(), clock(*cpu_seconds), size(*heaviest_stage_bytes), limits]
        };
        let disk = |disk: &DiskFigures| {
            vec![
                disk.mount.clone(),
                disk.holds.join(", "),
                size(disk.peak_bytes),
                size(disk.least_free_bytes),
            ]
        };
        let reasons = self.cache.iter().flat_map(|cache| &cache.bypass_details);
        let artifact = |artifact: &Summary| {
            let gpus = artifact.gpus.iter().map(|gpu| format!("{}: {}", gpu.arch, artifact.in_words(gpu)));
            vec![artifact.path.clone(), artifact.targets.join(" "), join(gpus, "; ")]
        };
        let tables = [
            Table {
                heads: &["Results", "Targets", "Runs on"],
                rows: self.artifacts.iter().take(MOST_RESULTS_SHOWN).map(artifact).collect(),
            },
            Table {
                heads: &["Heaviest files", "Stage", "Peak"],
                rows: self.heaviest_files.iter().map(heavy).collect(),
            },
            Table {
                heads: &["Cache bypassed because", "Compiles"],
                rows: reasons.map(|(reason, compiles)| vec![reason.clone(), compiles.to_string()]).collect(),
            },
            Table {
                heads: &["Containers", "Stages", "CPU time", "Heaviest stage", "Budget"],
                rows: self.containers.iter().map(container).collect(),
            },
            Table {
                heads: &["Disks", "Used for", "Filled by", "Least free"],
                rows: self.disks.iter().map(disk).collect(),
            },
            Table {
                heads: &["Variables", "Value"],
                rows: self.variables.iter().map(|(name, value)| vec![name.clone(), value.clone()]).collect(),
            },
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    pub fn markdown(&self) -> String {
        // The node's governor has no command of its own to report on.
        let title = if self.is_of_the_node { "govern".into() } else { format!("run: {}", self.status) };
        let mut text = format!("### buildprep {title}\n");
        text.extend(
            self.diagnosis.iter().map(|diagnosis| format!("\n**{}**\n", markdown(&diagnosis.message))),
        );
        text.extend(self.advice.iter().map(|advice| format!("\n{}\n", markdown(advice))));
        let rows = self.figures().into_iter().map(|(name, value)| vec![name, value]).collect();
        for Table { heads, rows } in
            [Table { heads: &["Figure", "Value"], rows }].into_iter().chain(self.tables())
        {
            text += &format!("\n| {} |\n|{}\n", heads.join(" | "), "---|".repeat(heads.len()));
            text.extend(
                rows.iter()
                    .map(|row| format!("| {} |\n", join(row.iter().map(|cell| markdown(cell)), " | "))),
            );
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_is_no_more_exact_than_it_deserves() {
        let said = [0.2, 47.0, 88.0, 147.0, 183.0, 4080.0, 9100.0].map(roughly);
        assert_eq!(said, ["1 s", "47 s", "90 s", "2 min 30 s", "3 min", "68 min", "2 h 30 min"]);
    }

    #[test]
    fn a_saving_of_a_tenth_always_reads_as_another_time() {
        for seconds in (10..100_000).map(f64::from) {
            assert_ne!(roughly(seconds), roughly(seconds * 0.9), "{seconds}");
        }
    }

    #[test]
    fn both_formats_show_the_cache_and_the_containers_and_keep_their_names_inert() {
        let bypass_details = [("<i>-G|".to_owned(), 3)].into();
        let report = Report {
            cache: Some(CacheFigures {
                hits: 7,
                bypassed: 3,
                left: 2,
                bypass_details,
                ..CacheFigures::default()
            }),
            containers: vec![ContainerFigures { name: "<b>box".into(), ..ContainerFigures::default() }],
            built_archs: vec!["9.0a".into()],
            ..Report::default()
        };
        for (text, parts) in [
            (report.markdown(), [r"| \<i\>-G\| | 3 |", r"| \<b\>box |"]),
            (report.html(), ["<td>&lt;i&gt;-G|</td><td>3</td>", "<td>&lt;b&gt;box</td>"]),
        ] {
            for part in parts.into_iter().chain(["7 hit, 0 missed, 3 bypassed, 2 left", "9.0a"]) {
                assert!(text.contains(part), "{part} is not in {text}");
            }
        }
    }
}
