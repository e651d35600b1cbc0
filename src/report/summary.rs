//! The report in words: one line for the log, and a table for a job summary.

use super::figures::{HeavyFile, Report};
use crate::{
    text::{count, markdown},
    units::Size,
};

pub fn clock(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 10.0 => format!("{seconds:.1} s"),
        whole @ ..120 => format!("{whole} s"),
        whole @ ..7200 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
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
            ("Peak disk", Size(self.peak_disk_bytes).to_string()),
        ];
        figures.extend(
            Some(self.built_archs.join(" ")).filter(|list| !list.is_empty()).map(|list| ("Built for", list)),
        );
        figures.extend(self.cache.as_ref().map(|cache| {
            ("Cache", format!("{} hit, {} missed, {} bypassed", cache.hits, cache.misses, cache.bypassed))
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
        crate::text::join(figures, ", ")
    }

    pub fn markdown(&self) -> String {
        // The node's governor has no command of its own to report on.
        let title = if self.command.is_empty() { "govern".into() } else { format!("run: {}", self.status) };
        let mut text = format!("### buildprep {title}\n\n");
        text.extend(
            self.diagnosis.iter().map(|diagnosis| format!("**{}**\n\n", markdown(&diagnosis.message))),
        );
        text.extend(self.advice.iter().map(|advice| format!("{}\n\n", markdown(advice))));
        text += "| Figure | Value |\n|---|---|\n";
        let rows = self.figures().into_iter().chain(self.variables.clone());
        text.extend(rows.map(|(name, value)| format!("| {} | {} |\n", markdown(&name), markdown(&value))));
        if !self.heaviest_files.is_empty() {
            text += "\n| Heaviest files | Stage | Peak |\n|---|---|---|\n";
            let row = |heavy: &HeavyFile| {
                format!(
                    "| {} | {} | {} |\n",
                    markdown(&heavy.file),
                    markdown(&heavy.stage),
                    Size(heavy.peak_bytes)
                )
            };
            text.extend(self.heaviest_files.iter().map(row));
        }
        text
    }
}
