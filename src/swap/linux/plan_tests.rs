//! The swap planner, over facts that each test makes up.

use super::plan::*;
use crate::{
    failure::Failure,
    host::{Disk, SwapArea, SwapKind},
    swap::settings::SwapSettings,
    testing::disk_backed,
    units::{GIB, MIB, Size},
};
use proptest::prelude::*;
use std::path::PathBuf;

fn area(path: &str, size_bytes: u64, used_bytes: u64) -> SwapArea {
    SwapArea { path: path.into(), kind: SwapKind::File, size_bytes, used_bytes, priority: None }
}

fn host(disks: &[(&str, &str, u64)]) -> Facts {
    let place = |&(mount, filesystem, free): &(&str, &str, u64)| {
        (
            PathBuf::from(mount).join("new"),
            Disk {
                mount: mount.into(),
                filesystem: filesystem.into(),
                total_bytes: 200 * GIB,
                free_bytes: free * GIB,
                ..Disk::default()
            },
        )
    };
    Facts { places: disks.iter().map(place).collect(), available_memory: GIB, ..Facts::default() }
}

fn wanting(gib: u64) -> SwapSettings {
    SwapSettings { size: Some(Size(gib * GIB)), ..SwapSettings::default() }
}

/// In the report below, /swapfile was active, so it could not be made again.
/// <https://github.com/gpu-eda/Jacquard/pull/32>
#[test]
fn others_swap_is_counted_and_a_second_disk_preferred() {
    let facts = Facts {
        areas: vec![area("/swapfile", 4 * GIB, 0)],
        ..host(&[("/", "ext4", 90), ("/mnt", "ext4", 66)])
    };
    assert_eq!(
        plan(&wanting(32), &facts).unwrap().steps,
        [Step::Create { path: "/mnt/new".into(), size: 28 * GIB }]
    );
}

/// In the reports below, swap filled the root disk.
/// <https://github.com/easimon/maximize-build-space/issues/29>
/// <https://github.com/Oefenweb/ansible-swapfile/issues/15>
#[test]
fn the_root_disk_keeps_its_floor() {
    let error = plan(&wanting(13), &host(&[("/", "ext4", 14)])).unwrap_err().to_string();
    assert!(error.contains("14 GiB is free and 2 GiB must stay"), "{error}");
}

#[test]
fn filesystems_without_swap_are_named() {
    for filesystem in ["tmpfs", "overlay", "zfs", "nfs4"] {
        assert!(
            plan(&wanting(1), &host(&[("/", filesystem, 50)])).unwrap_err().to_string().contains(filesystem)
        );
    }
}

/// In the report below, swapoff was killed for memory.
/// <https://github.com/util-linux/util-linux/issues/3095>
#[test]
fn a_swapoff_that_cannot_be_absorbed_is_refused() {
    let facts = Facts { areas: vec![area("/old", 8 * GIB, 5 * GIB)], ..host(&[("/", "ext4", 50)]) };
    let replace = |gib| plan(&SwapSettings { replace: Some(true), ..wanting(gib) }, &facts);
    assert!(replace(2).unwrap_err().to_string().contains("it holds 5 GiB"));
    assert!(matches!(replace(6).unwrap().steps[..], [Step::Create { .. }, Step::Replace(_)]));
}

fn replacing(gib: u64) -> SwapSettings {
    SwapSettings { replace: Some(true), ..wanting(gib) }
}

fn told(settings: &SwapSettings, facts: &Facts) -> Vec<String> {
    match plan(settings, facts) {
        Ok(plan) => plan.steps.iter().map(Step::to_string).chain(plan.notes).collect(),
        Err(error) => vec![error.to_string()],
    }
}

#[test]
fn replacing_deletes_neither_a_partition_nor_a_file_that_fstab_names() {
    let partition = SwapArea { kind: SwapKind::Partition, ..area("/dev/sdb2", GIB, 0) };
    let areas = vec![partition, area("/in-fstab", GIB, 0), area("/loose", GIB, 0)];
    let facts = Facts { areas, in_fstab: vec!["/in-fstab".into()], ..host(&[]) };
    assert_eq!(
        told(&replacing(0), &facts),
        [
            "turn off the swap at /dev/sdb2",
            "turn off the swap at /in-fstab",
            "turn off and delete the swap at /loose"
        ]
    );
    assert_eq!(
        told(&wanting(2), &facts),
        ["3 GiB of swap is not buildprep's and stays; --replace takes it over"]
    );
    assert!(told(&wanting(3), &facts).is_empty());
}

#[test]
fn an_interrupted_replacement_is_finished_only_when_asked_for_again_and_undo_restores_first() {
    let replaced =
        |path: &str, deleting| Replaced { path: path.into(), size_bytes: GIB, priority: None, deleting };
    let mut facts = host(&[]);
    facts.record.replaced = vec![replaced("/half-gone", true), replaced("/in-fstab", false)];
    assert_eq!(told(&replacing(0), &facts), ["turn off and delete the swap at /half-gone"]);
    assert!(told(&wanting(0), &facts).is_empty());

    facts.record.files.push("/ours".into());
    facts.areas.push(area("/ours", 4 * GIB, 2 * GIB));
    assert!(matches!(
        plan_undo(&facts).unwrap().steps[..],
        [Step::Restore(_), Step::Restore(_), Step::Remove { .. }]
    ));
    facts.record.replaced.clear();
    assert!(plan_undo(&facts).is_err());
}

#[test]
fn an_idle_file_that_goes_makes_room_on_its_own_disk_only() {
    let with_idle_file_on = |disk: &str| Facts {
        record: Record { files: vec!["/idle".into()], ..Record::default() },
        dormant: vec![("/idle".into(), 20 * GIB, disk.into())],
        ..host(&[("/", "ext4", 3)])
    };
    assert_eq!(
        told(&wanting(10), &with_idle_file_on("/")),
        ["remove the swap at /idle", "create 10 GiB of swap at /new"]
    );
    let error = plan(&wanting(10), &with_idle_file_on("/mnt")).unwrap_err();
    assert!(error.to_string().contains("lower the size"), "{error}");
    assert!(
        matches!(error.downcast(), Ok(Failure::Shortage { missing, .. }) if missing == 9 * GIB + TOLERANCE)
    );
}

#[test]
fn a_read_only_disk_a_loop_device_and_memory_get_no_swap() {
    let mut facts = host(&[("/", "ext4", 50), ("/", "ext4", 50), ("/", "tmpfs", 50)]);
    facts.places[0].1.read_only = true;
    facts.places[1].1.device = "/dev/loop3".into();
    for reason in ["is read-only", "is itself a file", "is in memory"] {
        assert!(told(&wanting(1), &facts)[0].contains(reason), "{reason}");
        facts.places.remove(0);
    }
}

#[test]
fn a_swapoff_counts_on_other_swap_but_not_on_zram_or_the_last_of_memory() {
    let may_turn_off = |used_mib: u64, other: SwapKind| {
        let areas =
            vec![area("/old", 8 * GIB, used_mib * MIB), SwapArea { kind: other, ..area("/other", GIB, 0) }];
        let facts = Facts { areas, ..host(&[]) };
        check_swapoff(&[&facts.areas[0]], &facts, 0).is_ok()
    };
    assert!(may_turn_off(1920, SwapKind::File) && !may_turn_off(1921, SwapKind::File));
    assert!(may_turn_off(896, SwapKind::Zram) && !may_turn_off(897, SwapKind::Zram));
}

fn for_a_build(gib: u64) -> SwapSettings {
    SwapSettings { is_for_a_build: true, ..wanting(gib) }
}

#[test]
fn swap_for_a_build_stops_short_unless_the_size_is_exact_or_absurd() {
    let facts = host(&[("/", "ext4", 40)]);
    let capped = plan(&for_a_build(32), &facts).unwrap();
    assert_eq!(capped.steps, [Step::Create { path: "/new".into(), size: 20 * GIB - MIB }]);
    assert!(capped.notes[0].starts_with("swap stops at 20 GiB of the 32 GiB"), "{:?}", capped.notes);
    for exact in [
        wanting(32),
        SwapSettings { floor: Some(Size(GIB)), ..for_a_build(32) },
        SwapSettings { replace: Some(true), ..for_a_build(32) },
    ] {
        assert_eq!(told(&exact, &facts), ["create 32 GiB of swap at /new"]);
    }
    assert!(plan(&for_a_build(3200), &facts).is_err());
    assert_eq!(
        told(&for_a_build(32), &host(&[("/", "ext4", 90), ("/mnt", "ext4", 60)])),
        ["create 32 GiB of swap at /mnt/new"]
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn swap_for_a_build_leaves_it_room_on_every_disk_and_a_rerun_adds_nothing(
        free_mib in prop::array::uniform3(0..70_000u64), gib in 1..100u64,
    ) {
        let mut facts = host(&[("/", "ext4", 0), ("/mnt", "ext4", 0), ("/data", "ext4", 0)]);
        for ((_, disk), mib) in facts.places.iter_mut().zip(free_mib) {
            disk.free_bytes = mib * MIB;
        }
        let first = plan(&for_a_build(gib), &facts).unwrap();
        if let Some((_, lacking)) = first.shortfall {
            let mut roomier = facts.clone();
            roomier.places[0].1.free_bytes += lacking;
            prop_assert_eq!(plan(&for_a_build(gib), &roomier).unwrap().shortfall, None);
        }
        for step in first.steps {
            let Step::Create { path, size } = step else { panic!("{step}") };
            let (_, disk) = facts.places.iter_mut().find(|place| place.0 == path).unwrap();
            prop_assert!(disk.free_bytes - size >= (disk.free_bytes / 2).min(25 * GIB));
            disk.free_bytes -= size;
            facts.held.push((disk.mount.clone(), size));
            facts.areas.push(area(path.to_str().unwrap(), size, 0));
            facts.record.files.push(path);
        }
        prop_assert_eq!(disk_backed(&facts.areas) == gib * GIB, first.notes.is_empty());
        prop_assert_eq!(plan(&for_a_build(gib), &facts).unwrap().steps, []);
    }

    #[test]
    fn any_plan_reaches_its_goal_without_a_dip_and_is_then_empty(
        existing in prop::collection::vec((1..9u64, 0..3u8), 0..5), gib in 0..40u64, replace: bool, only_grows: bool,
    ) {
        let mut facts = host(&[("/", "ext4", 100)]);
        for (index, (gib, kind)) in existing.into_iter().enumerate() {
            let path = format!("/{index}");
            facts.record.files.extend((kind > 0).then(|| PathBuf::from(&path)));
            match kind {
                2 => facts.dormant.push((path.into(), gib * GIB, "/".into())),
                _ => facts.areas.push(area(&path, gib * GIB, 0)),
            }
        }
        let settings = SwapSettings { replace: Some(replace), only_grows, ..wanting(gib) };
        let goal = if replace { settings.bytes() } else { settings.bytes().max(facts.others().map(|area| area.size_bytes).sum()) };
        let goal = if only_grows { goal.max(disk_backed(&facts.areas)) } else { goal };
        let lowest = goal.min(disk_backed(&facts.areas));
        for step in plan(&settings, &facts).unwrap().steps {
            match step {
                Step::Create { path, size } => {
                    facts.areas.push(area(path.to_str().unwrap(), size, 0));
                    facts.record.files.push(path);
                }
                Step::Activate { path } => {
                    let (_, size, _) = facts.dormant.remove(facts.dormant.iter().position(|file| file.0 == path).unwrap());
                    facts.areas.push(area(path.to_str().unwrap(), size, 0));
                }
                Step::Remove { path } | Step::Replace(Replaced { path, .. }) => {
                    facts.areas.retain(|area| area.path != path);
                    facts.dormant.retain(|file| file.0 != path);
                    facts.record.files.retain(|file| *file != path);
                }
                Step::Restore(_) => prop_assert!(false),
            }
            prop_assert!(disk_backed(&facts.areas) >= lowest);
        }
        prop_assert_eq!(disk_backed(&facts.areas), goal);
        prop_assert_eq!(plan(&settings, &facts).unwrap().steps, []);
    }
}
