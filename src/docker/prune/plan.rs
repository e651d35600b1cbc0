//! Decides what a prune removes, and in which order. Pure.

use super::{
    builders::{Registry, is_for_one_job, node_of},
    inventory::{Inventory, Object},
};
use crate::{converge::Plan, text::matches, units::Size};
use std::fmt;

/// No hosted job runs this long, so a one-job builder that was idle for it has lost its job.
const LONGEST_JOB: i64 = 24 * 3600;

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub all: bool,
    pub volumes: bool,
    pub keep: Vec<String>,
    /// Seconds.
    pub older_than: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
/// In the order of removal: what is cheapest to lose first, and holders before what they hold.
pub enum Kind {
    Container,
    Builder,
    BuilderState,
    Network,
    DanglingImage,
    BuildCache,
    Image,
    Volume,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub kind: Kind,
    pub object: Object,
    /// Only root can tell whether another user still has this builder.
    pub needs_root: bool,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Object { id, names, bytes, .. } = &self.object;
        let short_id: String = id.trim_start_matches("sha256:").chars().take(12).collect();
        let name = names.first().unwrap_or(&short_id);
        match self.kind {
            Kind::Container => write!(f, "remove stopped container {name}"),
            Kind::Builder => write!(f, "remove orphaned builder {name}"),
            Kind::BuilderState => write!(f, "remove orphaned builder state {name}"),
            Kind::Network => write!(f, "remove network {name}"),
            Kind::DanglingImage => write!(f, "remove dangling image {short_id}"),
            Kind::BuildCache => write!(f, "remove build cache"),
            Kind::Image => write!(f, "remove image {name}"),
            Kind::Volume => write!(f, "remove volume {name}"),
        }?;
        if !matches!(self.kind, Kind::Builder | Kind::Network) {
            write!(f, ", {}", Size(*bytes))?;
        }
        f.write_str(if self.needs_root { ", unless another user has it" } else { "" })
    }
}

impl Policy {
    /// `deps` stands for every tag of that image, and `deps:*` for its digests too.
    fn keeps(&self, name: &str) -> bool {
        let untagged = |name: &str| name.rsplit_once(':').map(|(repository, _)| repository.to_owned());
        let repository = name.split_once('@').map(|(repository, _)| repository.to_owned()).or(untagged(name));
        let spellings = repository.into_iter().flat_map(|repository| [format!("{repository}:"), repository]);
        spellings.chain([name.to_owned()]).any(|name| self.keep.iter().any(|pattern| matches(pattern, &name)))
    }

    fn releases(&self, object: &Object, now: i64) -> bool {
        object.used <= now - self.older_than && !object.names.iter().any(|name| self.keeps(name))
    }

    fn is_orphan(&self, node: &str, registry: &Registry, now: i64) -> bool {
        let names = [
            node,
            node.trim_end_matches(|c: char| c.is_ascii_digit()),
            node.strip_suffix('0').unwrap_or(node),
        ];
        let mut records = registry.nodes.iter().filter(|record| record.name == node);
        !names.iter().any(|name| self.keeps(name) || self.keeps(&format!("buildx_buildkit_{name}")))
            && records.all(|record| {
                is_for_one_job(&record.builder)
                    && !self.keeps(&record.builder)
                    && record.used <= now - self.older_than.max(LONGEST_JOB)
            })
    }
}

pub fn plan(policy: &Policy, inventory: &Inventory, registry: &Registry, now: i64) -> Plan<Step> {
    let mut plan = Plan::default();
    let mut remove = |kind, object: &Object| {
        let needs_root = registry.is_partial && matches!(kind, Kind::Builder | Kind::BuilderState);
        plan.steps.push(Step { kind, object: object.clone(), needs_root });
    };
    let node = |object: &Object| object.names.iter().find_map(|name| node_of(name)).map(str::to_owned);

    let mut held: Vec<&String> = Vec::new();
    for container in &inventory.containers {
        let kind = match node(&container.object) {
            Some(node) => {
                (!container.busy && policy.is_orphan(&node, registry, now)).then_some(Kind::Builder)
            }
            None => (container.stopped && (policy.all || !container.is_service)).then_some(Kind::Container),
        };
        // A build's next step is created a moment before it is started.
        let fresh = inventory.is_building && container.object.used > now - 60;
        match kind.filter(|_| policy.releases(&container.object, now) && !fresh) {
            Some(kind) => remove(kind, &container.object),
            None => held.extend(&container.holds),
        }
    }
    let is_spare = |object: &&Object| policy.releases(object, now) && !held.contains(&&object.id);
    for volume in inventory.volumes.iter().filter(is_spare) {
        match node(volume) {
            Some(node) if policy.is_orphan(&node, registry, now) => remove(Kind::BuilderState, volume),
            None if policy.volumes => remove(Kind::Volume, volume),
            _ => {}
        }
    }
    for network in inventory.networks.iter().filter(is_spare) {
        if policy.all || network.id.starts_with("github_network_") {
            remove(Kind::Network, network);
        }
    }
    let (mut spared_for_build, mut frees_layers) = (false, false);
    for image in inventory.images.iter().filter(is_spare) {
        let is_tagged = image.names.iter().any(|name| !name.contains('@'));
        if is_tagged && !policy.all {
        } else if inventory.is_building {
            spared_for_build = true;
        } else {
            frees_layers = true;
            remove(if is_tagged { Kind::Image } else { Kind::DanglingImage }, image);
        }
    }
    let stale: Vec<_> = inventory
        .cache
        .iter()
        .filter(|record| record.used <= now - policy.older_than)
        .filter(|record| policy.all || (!record.needs_all && (!record.shared || frees_layers)))
        .collect();
    if !stale.is_empty() {
        let bytes = stale.iter().filter(|record| !record.shared).map(|record| record.bytes).sum();
        remove(Kind::BuildCache, &Object { bytes, ..Object::default() });
    }
    if spared_for_build {
        plan.notes.push("spared unused images: a build is running, and may be about to use them".into());
    }
    plan.steps.sort_by_key(|step| (step.kind, step.object.used));
    plan
}

#[cfg(test)]
mod tests {
    use super::{
        super::{builders::Node, inventory::Container},
        *,
    };
    use proptest::prelude::*;

    const NOW: i64 = 1_000_000;
    const ONE_JOB: &str = "builder-0a1b2c3d-0000-4000-8000-123456789abc";

    fn object(name: &str, used: i64) -> Object {
        Object { id: name.into(), names: vec![name.into()], used, bytes: 1 }
    }

    fn with_builder(node: &str, busy: bool) -> Inventory {
        let (name, state) = (format!("buildx_buildkit_{node}"), format!("buildx_buildkit_{node}_state"));
        Inventory {
            volumes: vec![object(&state, 0)],
            containers: vec![Container {
                object: object(&name, 0),
                busy,
                holds: vec![state],
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn kinds(policy: &Policy, inventory: &Inventory, registry: &Registry) -> Vec<Kind> {
        plan(policy, inventory, registry, NOW).steps.iter().map(|step| step.kind).collect()
    }

    #[test]
    fn a_builder_goes_with_its_state_only_when_nobody_has_a_use_for_it() {
        let everything = Policy { all: true, volumes: true, ..Policy::default() };
        let record = |builder: &str, used| Registry {
            nodes: vec![Node { name: format!("{builder}0"), builder: builder.into(), used }],
            is_partial: false,
        };
        let (nobody, both) = (Registry::default(), vec![Kind::Builder, Kind::BuilderState]);
        assert_eq!(kinds(&Policy::default(), &with_builder("ci0", false), &nobody), both);
        assert_eq!(kinds(&everything, &with_builder("ci0", true), &nobody), []);
        assert_eq!(kinds(&everything, &with_builder("ci0", false), &record("ci", 0)), []);
        let keeping = Policy { keep: vec!["ci2".into()], ..everything.clone() };
        assert_eq!(kinds(&keeping, &with_builder("ci20", false), &nobody), []);
        let leftover = with_builder(&format!("{ONE_JOB}0"), false);
        assert_eq!(kinds(&everything, &leftover, &record(ONE_JOB, NOW - 3600)), []);
        assert_eq!(kinds(&everything, &leftover, &record(ONE_JOB, 0)), both);
    }

    #[test]
    fn a_running_build_keeps_its_layers() {
        let images = vec![Object { id: "sha256:1".into(), ..Object::default() }];
        let mut inventory = Inventory { images, ..Default::default() };
        assert_eq!(kinds(&Policy::default(), &inventory, &Registry::default()), [Kind::DanglingImage]);
        inventory.is_building = true;
        assert_eq!(kinds(&Policy::default(), &inventory, &Registry::default()), []);
    }

    #[test]
    fn a_kept_name_covers_tags_and_digests() {
        for pattern in ["r:5000/deps", "r:5000/deps:*", "*/deps"] {
            let policy = Policy { keep: vec![pattern.into()], ..Policy::default() };
            assert!(policy.keeps("r:5000/deps:v1") && policy.keeps("r:5000/deps@sha256:ab"), "{pattern}");
            assert!(!policy.keeps("r:5000/deps2:v1"), "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn nothing_kept_young_running_or_held_goes(
            (all, volumes, older_than) in (any::<bool>(), any::<bool>(), 0..NOW),
            times in prop::collection::vec(0..NOW, 8),
            holders in prop::collection::vec((any::<bool>(), 0..8usize, 0..NOW), 0..6),
        ) {
            let name = |index: usize| format!("{}{index}:v", ["image", "volume"][index / 4]);
            let objects: Vec<_> = times.iter().enumerate().map(|(index, used)| object(&name(index), *used)).collect();
            let containers = holders.iter().enumerate().map(|(index, (stopped, held, used))| Container {
                object: object(&format!("c{index}"), *used), stopped: *stopped, holds: vec![name(*held)], ..Default::default()
            });
            let inventory = Inventory {
                images: objects[..4].into(), volumes: objects[4..].into(), containers: containers.collect(), ..Default::default()
            };
            let policy = Policy { all, volumes, older_than, keep: vec!["*0".into()] };
            let steps = plan(&policy, &inventory, &Registry::default(), NOW).steps;
            let place = |id: &String| steps.iter().position(|step| step.object.id == *id);
            for step in &steps {
                prop_assert!(step.object.used <= NOW - older_than && !step.object.id.contains('0'));
                prop_assert!((step.kind != Kind::Image || all) && (step.kind != Kind::Volume || volumes));
            }
            for container in &inventory.containers {
                let own = place(&container.object.id);
                prop_assert!(container.stopped || own.is_none());
                prop_assert!(place(&container.holds[0]).is_none_or(|held| own.is_some_and(|own| own < held)));
            }
        }
    }
}
