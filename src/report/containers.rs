//! Totals for each container that compiled.

use super::figures::ContainerFigures;
use crate::govern::events::StageRecord;
use std::{collections::BTreeMap, rc::Rc};

/// The node's governor runs for months. Past this many containers, the one with the least CPU time is dropped.
const MOST: usize = 200;
const SHOWN_DIGITS: usize = 12;

#[derive(Default)]
pub struct Containers(BTreeMap<Rc<str>, ContainerFigures>);

impl Containers {
    pub fn note(&mut self, build: &Rc<str>) {
        if self.0.len() >= MOST && !self.0.contains_key(build) {
            let least = self.0.iter().min_by(|a, b| a.1.cpu_seconds.total_cmp(&b.1.cpu_seconds));
            if let Some(name) = least.map(|(name, _)| name.clone()) {
                self.0.remove(&name);
            }
        }
        self.0
            .entry(build.clone())
            .or_insert_with(|| ContainerFigures { name: short(build), ..Default::default() });
    }

    pub fn stage_ended(&mut self, stage: &StageRecord) {
        let Some(container) = self.0.get_mut(&stage.compile.build) else { return };
        container.stages += 1;
        container.cpu_seconds = ((container.cpu_seconds + stage.cpu_secs) * 1000.0).round() / 1000.0;
        container.heaviest_stage_bytes = container.heaviest_stage_bytes.max(stage.peak_bytes);
        container.budget_bytes = stage.budget_bytes;
        container.cpus = stage.cpus;
    }

    pub fn figures(&self) -> Vec<ContainerFigures> {
        self.0.values().map(|known| ContainerFigures { name: known.name.clone(), ..*known }).collect()
    }
}

/// The cgroup's last part, with the container's ID as short as `docker ps` has it.
fn short(build: &str) -> String {
    let name = build.rsplit('/').next().unwrap_or(build);
    let id = name.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 64);
    id.map_or(name.into(), |id| name.replace(id, &id[..SHOWN_DIGITS]))
}

#[cfg(test)]
#[test]
fn a_container_goes_by_its_short_id() {
    let cgroup = format!("/system.slice/docker-{}.scope (uid 0)", "0123456789abcdef".repeat(4));
    assert_eq!(short(&cgroup), "docker-0123456789ab.scope (uid 0)");
}
