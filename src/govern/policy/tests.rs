use super::{Order::*, *};
use proptest::prelude::*;

/// A stage that climbs 100 MiB a second, and has worked in proportion to its size. Sizes are in MiB.
fn stage(resident: u64, peak: u64) -> Stage {
    let course = Course {
        peak: peak * MIB,
        climb_left: (peak - resident) as f64 / 100.0,
        rest: peak / 3 * MIB,
        seconds_left: 200.0,
    };
    let worked = resident as f64 / 100.0;
    let outlook = Outlook {
        resident: resident * MIB,
        peak: peak * MIB,
        stride: 50 * MIB,
        course,
        worked,
        work_left: 200.0,
        is_guess: false,
    };
    Stage { outlook, can_redo: true, can_page_out: true, ..Stage::default() }
}

fn lasting(seconds: f64) -> Stage {
    let mut stage = stage(0, 100);
    stage.outlook.work_left = seconds;
    stage
}

fn room(memory: u64, cpus: u32) -> Room {
    Room { memory: memory * MIB, cpus, ..Room::default() }
}

fn orders(stages: &[Stage], rooms: &[Room]) -> Vec<Order> {
    decide(stages, &[Build::default(); 3], rooms).orders
}

#[test]
fn the_stage_nearest_its_peak_keeps_its_room() {
    assert_eq!(orders(&[stage(2000, 6000), stage(5000, 6000)], &[room(8000, 8)]), [Pause, Run]);
    assert_eq!(orders(&[stage(1000, 6000), stage(5000, 6000)], &[room(9000, 8)]), [Run, Run]);
}

#[test]
fn the_longest_files_get_the_cpus() {
    let stages = [50.0, 300.0, 100.0, 200.0, 150.0].map(lasting);
    assert_eq!(orders(&stages, &[room(8000, 2)]), [Pause, Run, Pause, Run, Pause]);
}

#[test]
fn a_light_stage_starts_where_a_second_heavy_one_would_have_to_wait_half_way() {
    assert_eq!(orders(&[stage(0, 6000), stage(0, 6000), stage(0, 800)], &[room(8000, 2)]), [Run, Pause, Run]);
}

#[test]
fn a_waiting_stage_takes_neither_a_reservation_nor_a_cpu() {
    let linker = Stage { mode: Mode::Waiting, ..stage(100, 2400) };
    assert_eq!(orders(&[linker, stage(20, 2300)], &[room(2500, 1)]), [Run, Run]);
}

#[test]
fn at_the_wall_the_youngest_goes_to_swap_or_starts_again() {
    let stages = [stage(500, 6000), stage(1500, 6000), stage(6000, 7500)];
    assert_eq!(orders(&stages, &[Room { swap: 4000 * MIB, ..room(8000, 8) }]), [PageOut, Pause, Pause]);
    assert_eq!(orders(&stages, &[room(8000, 8)]), [Redo, Pause, Pause]);
}

#[test]
fn a_stage_too_large_alone_runs_unless_memory_may_come_back() {
    assert_eq!(orders(&[stage(8000, 9000)], &[room(8000, 8)]), [Run]);
    assert_eq!(orders(&[stage(8000, 9000)], &[Room { worth_waiting: true, ..room(8000, 8) }]), [Pause]);
}

#[test]
fn a_full_container_is_put_right_without_touching_its_neighbour() {
    let container = Room { parent: Some(0), ..room(1000, 8) };
    let inside = |resident| Stage { room: 1, build: 1, ..stage(resident, 900) };
    let stages = [inside(700), inside(300), stage(50, 900)];
    assert_eq!(orders(&stages, &[room(8000, 8), container]), [Pause, Redo, Run]);
}

#[test]
fn a_build_that_is_stuck_in_its_own_room_does_not_take_what_another_has_reserved() {
    let own_room = Room { parent: Some(0), ..room(8000, 8) };
    let of_build = |build, resident| Stage { room: build, build, ..stage(resident, 7900) };
    let stages = [Stage { room: 1, build: 1, ..stage(3000, 6000) }, of_build(2, 1990), of_build(2, 100)];
    assert_eq!(orders(&stages, &[room(8000, 8), own_room, own_room]), [Run, Pause, Pause]);
}

#[test]
fn a_stage_short_in_its_own_room_runs_although_the_machines_plan_is_against_it() {
    let inner = |memory| Room { parent: Some(0), ..room(memory, 3) };
    let stuck = |room, resident, peak, stride| {
        let mut stage = Stage { room, build: room, can_redo: false, ..stage(resident, peak) };
        stage.outlook.stride = stride * MIB;
        stage
    };
    let stages = [stuck(2, 737, 838, 96), stuck(1, 35, 134, 168)];
    assert_eq!(orders(&stages, &[room(883, 3), inner(163), inner(822)]), [Run, Pause]);
}

#[test]
fn stages_that_cannot_be_paused_do_not_starve_the_others() {
    let unpausable = Stage { mode: Mode::Unpausable, ..stage(100, 100) };
    assert_eq!(
        orders(&[unpausable, unpausable, lasting(9.0), lasting(1.0)], &[room(8000, 2)]),
        [Run, Run, Run, Pause]
    );
}

#[test]
fn builds_share_the_cpus_and_a_stalled_one_is_served_first() {
    let of_build = |build| Stage { build, ..stage(200, 300) };
    assert_eq!(orders(&[0, 0, 0, 1].map(of_build), &[room(8000, 2)]), [Run, Pause, Pause, Run]);
    let builds = [Build::default(), Build { stalled: 30.0, is_ending: false }];
    assert_eq!(decide(&[0, 1].map(of_build), &builds, &[room(8000, 1)]).orders, [Pause, Run]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn something_always_happens_and_only_a_lone_stage_may_overshoot_a_room(
        sizes in prop::collection::vec((0..4000u64, 0..4000u64, any::<bool>(), 0..3usize), 1..12),
        memory in prop::array::uniform3(0..20_000u64), cpus in 1..6u32, swap in 0..3000u64, nested in any::<bool>(),
    ) {
        let parents = [None, Some(0), Some(usize::from(nested))];
        let rooms: Vec<Room> = parents.iter().zip(memory).map(|(&parent, memory)| Room { parent, swap: swap * MIB, ..room(memory, cpus) }).collect();
        let stages: Vec<Stage> = sizes.iter().map(|&(resident, need, can_redo, room)| Stage { can_redo, room, build: room, ..stage(resident, resident + need) }).collect();
        let orders = orders(&stages, &rooms);
        prop_assert!(orders.iter().any(|order| *order != Pause));
        for (index, room) in rooms.iter().enumerate() {
            let inside = || stages.iter().zip(&orders).filter(|(stage, _)| path(&rooms, stage.room).any(|above| above == index));
            let running = inside().filter(|(_, order)| **order == Run).count() as u64;
            let worst = inside().map(|(stage, _)| stage.outlook.resident).sum::<u64>() + running * 50 * MIB;
            prop_assert!(worst <= room.memory || running <= 1);
            // Each inner room may break a stalemate of its own, with or without a free CPU.
            prop_assert!(running <= u64::from(cpus) + 2 - index as u64);
        }
    }
}
