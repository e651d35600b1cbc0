use super::{
    builders::{Node, Registry},
    inventory::{CacheRecord, Container, Image, Inventory, Network, Object},
    plan::plan,
    policy::{DAY, Policy},
    step::Kind,
};
use crate::{converge::permissions::Permissions, docker::settings::PruneSettings, units::Age};
use proptest::prelude::*;
use std::time::Duration;

const NOW: i64 = 1_000_000;
const ONE_JOB: &str = "builder-0a1b2c3d-0000-4000-8000-123456789abc";
const BOTH: [Kind; 2] = [Kind::Builder, Kind::BuilderState];

/// Returns a disposable runner's policy, under which no object is spared merely for being new.
fn policy(flags: &str) -> Policy {
    let has = |flag| Some(flags.split(' ').any(|given| given == flag));
    let settings = PruneSettings {
        containers: has("containers").filter(|given| *given),
        dangling: has("dangling").filter(|given| *given),
        all: has("all"),
        volumes: has("volumes"),
        builders: has("builders"),
        ..PruneSettings::default()
    };
    Policy {
        settings,
        permissions: Permissions {
            prune_fresh_objects: true,
            prune_anybodys_objects: true,
            ..Permissions::default()
        },
        now: NOW,
    }
}

fn object(name: &str, used: i64) -> Object {
    Object { id: name.into(), names: vec![name.into()], used, bytes: 1 }
}

fn empty() -> Inventory {
    Inventory { containers: Some(Vec::new()), cache: Some(Vec::new()), ..Inventory::default() }
}

fn with_builder(builder: &str, used: i64, busy: bool) -> Inventory {
    let name = format!("buildx_buildkit_{builder}0");
    let state = format!("{name}_state");
    let volumes = vec![object(&state, used)];
    let container =
        Container { object: object(&name, used), busy, holds: vec![state], ..Container::default() };
    Inventory { volumes, containers: Some(vec![container]), ..empty() }
}

fn with_image(object: Object) -> Inventory {
    Inventory { images: vec![Image { object, is_undated: false }], ..empty() }
}

fn record(builder: &str, used: i64) -> Registry {
    Registry {
        nodes: vec![Node { name: format!("{builder}0"), builder: builder.into(), used }],
        is_partial: false,
    }
}

fn kinds(policy: &Policy, inventory: &Inventory) -> Vec<Kind> {
    kinds_given(policy, inventory, &Registry::default())
}

fn kinds_given(policy: &Policy, inventory: &Inventory, registry: &Registry) -> Vec<Kind> {
    plan(policy, inventory, registry).steps.iter().map(|step| step.kind).collect()
}

#[test]
fn a_builder_with_a_chosen_name_goes_only_when_asked_for_and_unclaimed() {
    let idle = with_builder("ci2", 0, false);
    assert_eq!(kinds(&policy("all volumes"), &idle), []);
    assert!(plan(&policy(""), &idle, &Registry::default()).notes[0].contains("--builders"));
    let mut asking = policy("builders");
    assert_eq!(kinds(&asking, &idle), BOTH);
    assert_eq!(kinds(&asking, &with_builder("ci2", 0, true)), []);
    assert_eq!(kinds_given(&asking, &idle, &record("ci2", 0)), []);
    asking.settings.keep.push("ci2".into());
    assert_eq!(kinds(&asking, &idle), []);
}

#[test]
fn state_that_was_kept_for_a_later_builder_stays() {
    let state = Inventory { containers: Some(Vec::new()), ..with_builder("ci", 0, false) };
    assert_eq!(kinds(&policy("all"), &state), []);
    assert_eq!(kinds(&policy("volumes"), &state), [Kind::BuilderState]);
}

#[test]
fn a_jobs_builder_goes_only_once_the_job_must_have_ended() {
    let old = with_builder(ONE_JOB, 0, false);
    let recent = with_builder(ONE_JOB, NOW - 3600, false);
    assert_eq!(kinds(&policy(""), &old), BOTH);
    assert_eq!(kinds_given(&policy(""), &old, &record(ONE_JOB, 0)), BOTH);
    assert_eq!(kinds_given(&policy("builders"), &old, &record(ONE_JOB, NOW - 3600)), []);
    assert_eq!(kinds(&policy("all volumes"), &recent), []);
    assert_eq!(kinds(&policy(""), &with_builder(ONE_JOB, 0, true)), []);
}

#[test]
fn a_running_build_keeps_its_layers() {
    let mut inventory = with_image(Object { id: "sha256:1".into(), ..Object::default() });
    assert_eq!(kinds(&policy(""), &inventory), [Kind::DanglingImage]);
    inventory.is_building = true;
    assert_eq!(kinds(&policy(""), &inventory), []);
}

#[test]
fn on_a_lasting_machine_a_persons_container_and_an_untagged_image_each_take_their_flag() {
    let container = Container { object: object("thesis", 0), stopped: true, ..Container::default() };
    let inventory = Inventory { containers: Some(vec![container]), ..with_image(Object::default()) };
    let taken = |flags| kinds(&Policy { permissions: Permissions::default(), ..policy(flags) }, &inventory);
    assert_eq!(taken("volumes builders"), []);
    assert_eq!(taken("containers"), [Kind::Container]);
    assert_eq!([taken("dangling"), taken("all")], [[Kind::DanglingImage]; 2]);
}

#[test]
fn an_image_that_is_pinned_by_digest_is_not_dangling() {
    let pinned = with_image(object("cuda@sha256:ab", 0));
    assert_eq!(kinds(&policy(""), &pinned), []);
    assert_eq!(kinds(&policy("all"), &pinned), [Kind::Image]);
}

#[test]
fn the_image_of_a_dockerfile_action_stays_for_its_job() {
    let name = format!("5bedb4:{}", "0f".repeat(16));
    assert_eq!(kinds(&policy("all"), &with_image(object(&name, NOW - 60))), []);
    assert_eq!(kinds(&policy("all"), &with_image(object(&name, NOW - DAY))), [Kind::Image]);
    assert_eq!(kinds(&policy("all"), &with_image(object("5bedb4:latest", NOW - 60))), [Kind::Image]);
    assert_eq!(kinds(&policy("all"), &with_image(object("cafe:01", NOW - 60))), [Kind::Image]);
}

#[test]
fn a_kept_name_covers_tags_and_digests() {
    for pattern in ["r:5000/deps", "r:5000/deps:*", "*/deps"] {
        let mut policy = policy("");
        policy.settings.keep.push(pattern.into());
        assert!(policy.keeps("r:5000/deps:v1") && policy.keeps("r:5000/deps@sha256:ab"), "{pattern}");
        assert!(!policy.keeps("r:5000/deps2:v1"), "{pattern}");
    }
}

#[test]
fn unused_volumes_and_generated_networks_go_unless_the_containers_are_unknown() {
    let network = |name, is_generated| Network { object: object(name, 0), is_generated };
    let mut inventory = Inventory {
        volumes: vec![object("data", 0)],
        networks: vec![
            network("ci_default", true),
            network("a", false),
            network("b", false),
            network("c", false),
        ],
        ..with_image(object("app:1", 0))
    };
    assert_eq!(kinds(&policy("all volumes"), &inventory), [Kind::Network, Kind::Image, Kind::Volume]);
    let note = |inventory: &Inventory| plan(&policy(""), inventory, &Registry::default()).notes.concat();
    assert!(note(&inventory).starts_with("spared a, b, c: neither Compose"));
    inventory.networks.push(network("d", false));
    assert!(note(&inventory).starts_with("spared a and 3 more: neither Compose"));
    inventory.containers = None;
    assert_eq!(kinds(&policy("all"), &inventory), []);
}

#[test]
fn a_container_that_a_running_build_has_just_made_stays() {
    let goes = |is_building, age: i64| {
        let container =
            Container { object: object("step", NOW - age), stopped: true, ..Container::default() };
        kinds(&policy(""), &Inventory { containers: Some(vec![container]), is_building, ..empty() })
            == [Kind::Container]
    };
    assert_eq!([goes(true, 59), goes(true, 60), goes(false, 0)], [false, true, true]);
}

#[test]
fn an_undated_image_goes_only_when_age_does_not_matter() {
    let mut inventory = with_image(object("app:1", 0));
    inventory.images[0].is_undated = true;
    let mut policy = policy("all");
    assert_eq!(kinds(&policy, &inventory), [Kind::Image]);
    policy.settings.older_than = Some(Age(Duration::from_secs(60)));
    assert_eq!(kinds(&policy, &inventory), []);
}

#[test]
fn build_cache_counts_only_what_buildkit_would_drop() {
    let pruned = |flags, needs_all, shared, has_dangling_image| {
        let mut inventory = if has_dangling_image { with_image(Object::default()) } else { empty() };
        inventory.cache = Some(vec![CacheRecord { used: 0, bytes: 7, needs_all, shared }]);
        let steps = plan(&policy(flags), &inventory, &Registry::default()).steps;
        steps.iter().find(|step| step.kind == Kind::BuildCache).map(|step| step.object.bytes)
    };
    assert_eq!(pruned("", false, false, false), Some(7));
    assert_eq!(pruned("", true, false, false), None);
    assert_eq!(pruned("all", true, false, false), Some(7));
    // A layer of an image can go only with that image, and its bytes count there.
    assert_eq!(pruned("", false, true, false), None);
    assert_eq!(pruned("", false, true, true), Some(0));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn nothing_kept_young_running_held_or_made_on_purpose_goes(
        flags in prop::sample::subsequence(vec!["all", "volumes", "builders", "containers"], 0..=4),
        is_disposable: bool,
        older_than in 0..NOW,
        objects in prop::collection::vec((0..NOW, any::<bool>()), 9),
        holders in prop::collection::vec((any::<bool>(), any::<bool>(), 0..9usize, 0..NOW), 0..6),
    ) {
        let name = |index: usize| format!("{}{}:v", ["image", "volume", "network"][index / 3], index % 3);
        let at = |index: usize| object(&name(index), objects[index].0);
        let containers = holders.iter().enumerate().map(|(index, &(stopped, is_service, held, used))| Container {
            object: object(&format!("c{index}"), used), stopped, is_service, is_from_a_runner: index % 2 == 1, holds: vec![name(held)], ..Container::default()
        });
        let inventory = Inventory {
            images: (0..3).map(|index| Image { object: at(index), is_undated: objects[index].1 }).collect(),
            volumes: (3..6).map(at).collect(),
            networks: (6..9).map(|index| Network { object: at(index), is_generated: objects[index].1 }).collect(),
            containers: Some(containers.collect()),
            ..empty()
        };
        let mut policy = policy(&flags.join(" "));
        policy.settings.older_than = Some(Age(Duration::from_secs(older_than as u64)));
        policy.settings.keep.push("*0".into());
        policy.permissions.prune_anybodys_objects = is_disposable;
        let steps = plan(&policy, &inventory, &Registry::default()).steps;
        let place = |id: &String| steps.iter().position(|step| step.object.id == *id);
        for step in &steps {
            prop_assert!(step.object.used <= NOW - older_than && !step.object.id.contains('0'));
            prop_assert!(step.kind != Kind::Image || flags.contains(&"all"));
            prop_assert!(step.kind != Kind::Volume || flags.contains(&"volumes"));
        }
        for image in &inventory.images {
            prop_assert!(!image.is_undated || older_than == 0 || place(&image.object.id).is_none());
        }
        for network in &inventory.networks {
            prop_assert!(network.is_generated || place(&network.object.id).is_none());
        }
        for container in inventory.containers.iter().flatten() {
            let own = place(&container.object.id);
            prop_assert!((container.stopped && !container.is_service) || own.is_none());
            prop_assert!(container.is_from_a_runner || is_disposable || flags.contains(&"containers") || own.is_none());
            prop_assert!(place(&container.holds[0]).is_none_or(|held| own.is_some_and(|own| own < held)));
        }
    }
}
