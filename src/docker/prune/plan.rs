//! Decides what a prune removes, and in which order. Pure.

use super::{
    builders::{Registry, node_of},
    inventory::{Inventory, Object},
    policy::{Claim, Policy},
    step::{Kind, Step},
};
use crate::{converge::Plan, flags::IsOn, text::join};
use std::collections::BTreeMap;

const NAMED_BUILDER: &str =
    "a builder with a chosen name may have been kept on purpose; --builders removes it";
const NOT_A_RUNNERS: &str =
    "no CI runner made this container, so it may hold somebody's work; --containers removes it";
const UNTAGGED: &str = "somebody may have built it, and use it by its ID; --dangling removes it";
const BY_HAND: &str = "neither Compose nor a GitHub runner made this network";
const BY_DIGEST: &str = "it may be pinned by its digest; --all removes it";
const FOR_AN_ACTION: &str = "a GitHub runner built it for a later step of its job";
const BUILDING: &str = "a build is running, and may be about to use it";
const UNDATED: &str =
    "Docker does not tell when it was pulled; run as root on Docker's host, or pass --older-than 0";
const RECORDS_HIDDEN: &str = "only root can see every user's builders";

struct Planner<'a> {
    policy: &'a Policy,
    inventory: &'a Inventory,
    registry: &'a Registry,
    steps: Vec<Step>,
    /// For each reason, the unused objects that stay because of it.
    spared: BTreeMap<&'static str, Vec<String>>,
    /// What the containers that stay are using.
    held: Vec<&'a String>,
}

pub fn plan(policy: &Policy, inventory: &Inventory, registry: &Registry) -> Plan<Step> {
    let mut planner =
        Planner { policy, inventory, registry, steps: Vec::new(), spared: BTreeMap::new(), held: Vec::new() };
    planner.containers();
    planner.volumes();
    planner.networks();
    planner.images();
    planner.build_cache();
    planner.steps.sort_by_key(|step| (step.kind, step.object.used));
    let notes = planner.spared.iter().map(|(reason, names)| match names.as_slice() {
        [first, .., _] if names.len() > 3 => format!("spared {first} and {} more: {reason}", names.len() - 1),
        few => format!("spared {}: {reason}", join(few, ", ")),
    });
    Plan { notes: notes.collect(), ..Plan::of(planner.steps) }
}

impl Planner<'_> {
    fn remove(&mut self, kind: Kind, object: &Object) {
        self.steps.push(Step { kind, object: object.clone(), doubt: None });
    }

    fn spare(&mut self, object: &Object, reason: &'static str) {
        self.spared.entry(reason).or_default().push(object.name());
    }

    fn is_unused(&self, object: &Object) -> bool {
        self.policy.releases(object) && !self.held.contains(&&object.id)
    }

    /// Plans the removal of a builder's container or state volume, and returns whether it goes.
    /// `is_asked_for` also allows removing a builder whose name somebody chose.
    fn builder_part(&mut self, kind: Kind, object: &Object, node: &str, is_asked_for: bool) -> bool {
        match self.policy.claim_on(node, object.used, self.registry) {
            Claim::Claimed => return false,
            Claim::Unknown if !is_asked_for => {
                self.spare(object, NAMED_BUILDER);
                return false;
            }
            Claim::Unknown | Claim::Abandoned => {}
        }
        let doubt = self.registry.is_partial.then_some("another user has it");
        self.steps.push(Step { kind, object: object.clone(), doubt });
        if doubt.is_some() {
            self.spare(object, RECORDS_HIDDEN);
        }
        true
    }

    fn containers(&mut self) {
        let Self { policy, inventory, .. } = *self;
        for container in inventory.containers.iter().flatten() {
            let object = &container.object;
            // A build's next step is created a moment before it is started.
            let is_next_step = inventory.is_building && object.used > policy.now - 60;
            let goes = match builder_node(object) {
                _ if is_next_step || !policy.releases(object) => false,
                Some(node) => {
                    !container.busy
                        && self.builder_part(Kind::Builder, object, node, policy.settings.builders.is_on())
                }
                None if !container.stopped || container.is_service => false,
                None if container.is_from_a_runner || policy.takes_anybodys_containers() => {
                    self.remove(Kind::Container, object);
                    true
                }
                None => {
                    self.spare(object, NOT_A_RUNNERS);
                    false
                }
            };
            if !goes {
                self.held.extend(&container.holds);
            }
        }
    }

    fn volumes(&mut self) {
        let Self { policy: Policy { settings, .. }, inventory, .. } = *self;
        for volume in &inventory.volumes {
            match builder_node(volume) {
                _ if !self.is_unused(volume) => {}
                Some(node) => {
                    let is_asked_for = settings.builders.is_on() || settings.volumes.is_on();
                    self.builder_part(Kind::BuilderState, volume, node, is_asked_for);
                }
                None if settings.volumes.is_on() => self.remove(Kind::Volume, volume),
                None => {}
            }
        }
    }

    fn networks(&mut self) {
        let inventory = self.inventory;
        // Docker would remove a network that a stopped container needs, so none goes without the container list.
        if inventory.containers.is_some() {
            for network in &inventory.networks {
                match network.is_generated {
                    _ if !self.is_unused(&network.object) => {}
                    true => self.remove(Kind::Network, &network.object),
                    false => self.spare(&network.object, BY_HAND),
                }
            }
        }
    }

    fn images(&mut self) {
        let Self { policy, inventory, .. } = *self;
        for image in &inventory.images {
            let object = &image.object;
            let is_named = !object.names.is_empty();
            // Docker would untag an image in use if it has another tag, so named images need the container list.
            if !self.is_unused(object) || (is_named && inventory.containers.is_none()) {
                continue;
            }
            let kind = if is_named { Kind::Image } else { Kind::DanglingImage };
            if is_named && !policy.takes_named_images() {
                if object.names.iter().all(|name| name.contains('@')) {
                    self.spare(object, BY_DIGEST);
                }
            } else if !is_named && !policy.takes_dangling_images() {
                self.spare(object, UNTAGGED);
            } else if inventory.is_building {
                self.spare(object, BUILDING);
            } else if object.names.iter().any(|name| is_for_an_action(name))
                && !policy.has_outlived_its_job(object.used)
            {
                self.spare(object, FOR_AN_ACTION);
            } else if image.is_undated && policy.least_age() > 0 {
                self.spare(object, UNDATED);
                if inventory.root_sees_more {
                    let doubt = Some("it was pulled recently");
                    self.steps.push(Step { kind, object: object.clone(), doubt });
                }
            } else {
                self.remove(kind, object);
            }
        }
    }

    fn build_cache(&mut self) {
        let Self { policy, inventory, .. } = *self;
        // BuildKit itself spares what is fresh or in use, so it can be asked to prune even without a listing.
        let Some(cache) = &inventory.cache else { return self.remove(Kind::BuildCache, &Object::default()) };
        let frees_layers = self.steps.iter().any(|step| step.kind == Kind::DanglingImage);
        let stale: Vec<_> = cache
            .iter()
            .filter(|record| policy.is_old(record.used))
            .filter(|record| {
                policy.takes_named_images() || (!record.needs_all && (!record.shared || frees_layers))
            })
            .collect();
        if !stale.is_empty() {
            let bytes = stale.iter().filter(|record| !record.shared).map(|record| record.bytes).sum();
            self.remove(Kind::BuildCache, &Object { bytes, ..Object::default() });
        }
    }
}

fn builder_node(object: &Object) -> Option<&str> {
    object.names.iter().find_map(|name| node_of(name))
}

/// A runner builds each Dockerfile action when the job starts, and names it with 6 and 32 hex digits.
fn is_for_an_action(name: &str) -> bool {
    let is_hex =
        |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.split_once(':').is_some_and(|(runner, action)| is_hex(runner, 6) && is_hex(action, 32))
}
