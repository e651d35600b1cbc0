use super::{Order::*, *};
use proptest::prelude::*;

/// A stage that climbs 100 MiB a second, and has worked in proportion to its size. Sizes are in MiB.
fn stage(resident: u64, peak: u64) -> Stage {
    let expected_usage = ExpectedUsage {
        peak_bytes: peak * MIB,
        climb_left_secs: (peak - resident) as f64 / 100.0,
        bytes_after_peak: peak / 3 * MIB,
        stage_left_secs: 200.0,
    };
    let worked = resident as f64 / 100.0;
    let outlook = Outlook {
        resident_bytes: resident * MIB,
        peak_bytes: peak * MIB,
        tick_growth_bytes: 50 * MIB,
        expected_usage,
        worked_secs: worked,
        work_left_secs: 200.0,
        is_guess: false,
    };
    Stage { outlook, can_pause: true, can_redo: true, can_page_out: true, ..Stage::default() }
}

fn lasting(seconds: f64) -> Stage {
    let mut stage = stage(0, 100);
    stage.outlook.work_left_secs = seconds;
    stage
}

fn room(memory: u64, cpus: u32) -> Room {
    Room { memory_bytes: memory * MIB, cpus, ..Room::default() }
}

fn orders(stages: &[Stage], rooms: &[Room]) -> Vec<Order> {
    orders_of(stages, &[Build::default(); 3], rooms)
}

fn orders_of(stages: &[Stage], builds: &[Build], rooms: &[Room]) -> Vec<Order> {
    decide(stages.into(), builds, rooms, &Disks::default()).iter().map(|decision| decision.order).collect()
}

fn explained(stages: &[Stage], room: Room) -> Vec<String> {
    let decisions = decide(stages.into(), &[Build::default()], &[room], &Disks::default());
    decisions.iter().map(|decision| format!("{}: {}", decision.order, decision.reason)).collect()
}

#[test]
fn the_stage_nearest_its_peak_keeps_its_room() {
    assert_eq!(orders(&[stage(2000, 6000), stage(5000, 6000)], &[room(8000, 8)]), [Pause, Run]);
    assert_eq!(orders(&[stage(1000, 6000), stage(5000, 6000)], &[room(9000, 8)]), [Run, Run]);
}

#[test]
fn the_decision_in_the_architecture_page_comes_out_as_it_says() {
    let stages = [stage(5000, 6000), stage(2000, 6000)];
    let page = include_str!("../../../docs/architecture.md");
    for line in explained(&stages, room(8000, 2)) {
        assert!(page.contains(&line), "{line}");
    }
}

/// A disk with room for `places` more compiles, beside one that is at work.
fn disks(places: u64, is_being_freed: bool) -> Disks {
    let disk =
        Disk { free_bytes: places * GIB + MIB, is_being_freed, bytes_per_compile: GIB, promised_bytes: 0 };
    Disks { all: vec![Disk { free_bytes: 100 * GIB, ..disk }, disk], has_compile_at_work: true }
}

fn of_compile(compile: u64, compile_has_begun: bool) -> Stage {
    Stage { compile, compile_has_begun, ..lasting(100.0) }
}

fn orders_on(disks: &Disks, stages: &[Stage]) -> Vec<Order> {
    let decisions = decide(stages.into(), &[Build::default()], &[room(8000, 8)], disks);
    decisions.iter().map(|decision| decision.order).collect()
}

#[test]
fn a_stage_that_waits_for_a_disk_says_so_and_leaves_its_cpu_to_another() {
    let stages = vec![lasting(900.0), of_compile(1, true)];
    let decisions = decide(stages, &[Build::default()], &[room(8000, 1)], &disks(0, false));
    assert_eq!(decisions[0], Decision::pause(Reason::NoDiskSpace { disk: 1, free_bytes: MIB }));
    assert_eq!(decisions[1].order, Run);
}

#[test]
fn a_disks_places_go_to_whole_compiles_and_one_begins_if_none_is_at_work() {
    let stages = [of_compile(0, true), of_compile(1, false), of_compile(2, false), of_compile(1, false)];
    assert_eq!(orders_on(&disks(1, false), &stages), [Run, Run, Pause, Run]);
    assert_eq!(orders_on(&disks(0, false), &stages), [Run, Pause, Pause, Pause]);
    let stuck = Disks { has_compile_at_work: false, ..disks(0, false) };
    assert_eq!(orders_on(&stuck, &stages), [Run, Run, Pause, Run]);
    assert_eq!(orders_on(&disks(0, true), &stages), [Pause; 4]);
}

#[test]
fn a_stage_that_was_redone_twice_waits_for_the_other_unless_that_one_is_blocked() {
    let redone = Stage { redone_twice_for: Some(1), ..lasting(10.0) };
    assert_eq!(orders(&[redone, lasting(10.0)], &[room(8000, 8)]), [Pause, Run]);
    assert_eq!(
        orders(&[redone, Stage { mode: Mode::Blocked, ..lasting(10.0) }], &[room(8000, 8)]),
        [Run, Run]
    );
}

#[test]
fn a_pause_for_memory_says_how_much_is_missing() {
    assert_eq!(
        explained(&[stage(7990, 9000)], Room { worth_waiting: true, ..room(8000, 8) }),
        ["pause: it could grow by 50 MiB before the next tick, and 10 MiB is free"]
    );
    assert_eq!(
        explained(&[stage(0, 6000), stage(0, 6000)], room(9072, 2))[1],
        "pause: it is likely to reach 5.9 GiB, which is 2.9 GiB more than others will leave it"
    );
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
fn a_blocked_stage_takes_neither_a_reservation_nor_a_cpu() {
    let linker = Stage { mode: Mode::Blocked, ..stage(100, 2400) };
    assert_eq!(orders(&[linker, stage(20, 2300)], &[room(2500, 1)]), [Run, Run]);
}

#[test]
fn at_the_wall_the_youngest_goes_to_swap_or_starts_again() {
    let stages = [stage(500, 6000), stage(1500, 6000), stage(6000, 7500)];
    assert_eq!(orders(&stages, &[Room { swap_bytes: 4000 * MIB, ..room(8000, 8) }]), [PageOut, Pause, Pause]);
    assert_eq!(orders(&stages, &[room(8000, 8)]), [Redo, Pause, Pause]);
}

#[test]
fn paused_stages_do_not_idle_a_cpu_for_minutes_behind_one_that_is_past_its_peak() {
    let past_its_peak = |stage_left_secs| {
        let mut stage = stage(2000, 2000);
        stage.outlook.tick_growth_bytes = 0;
        stage.outlook.expected_usage.stage_left_secs = stage_left_secs;
        stage.outlook.work_left_secs = stage_left_secs;
        stage
    };
    let beside = |other, cpus| orders(&[other, stage(3500, 4000), stage(2490, 4000)], &[room(8000, cpus)]);
    assert_eq!(beside(past_its_peak(200.0), 8), [Run, Pause, Redo]);
    assert_eq!(beside(past_its_peak(5.0), 8), [Run, Pause, Pause]);
    assert_eq!(beside(past_its_peak(150.0), 1), [Run, Pause, Pause]);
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
    let stuck = |room, resident, peak, max_growth_per_tick| {
        let mut stage = Stage { room, build: room, can_redo: false, ..stage(resident, peak) };
        stage.outlook.tick_growth_bytes = max_growth_per_tick * MIB;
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
    let builds = [Build::default(), Build { stalled_secs: 30.0, is_ending: false }];
    assert_eq!(orders_of(&[0, 1].map(of_build), &builds, &[room(8000, 1)]), [Pause, Run]);
}

#[test]
fn the_margin_and_the_time_to_fill_follow_the_machine() {
    assert_eq!([GIB, 40 * GIB, 1024 * GIB].map(margin), [48 * MIB, GIB, 8 * GIB]);
    assert_eq!(time_to_fill(24 * GIB, 3), 2.0);
    assert_eq!(tightest(&[room(900, 1), Room { parent: Some(0), ..room(5000, 1) }], 1), 900 * MIB);
}

#[test]
fn only_as_many_make_way_as_the_oldest_needs_and_each_redo_names_it() {
    let mut stages = [30, 40, 60, 7870].map(|resident| stage(resident, 7900));
    assert_eq!(orders(&stages, &[room(8000, 8)]), [Redo, Redo, Pause, Pause]);
    let decisions = decide(stages.into(), &[Build::default()], &[room(8000, 8)], &Disks::default());
    assert_eq!(
        [decisions[0].reason, decisions[1].reason],
        [50, 20].map(|mib| Reason::MemoryNeededBy { stage: 3, missing_bytes: mib * MIB })
    );
    // Swap for the first leaves too little for the second.
    assert_eq!(
        orders(&stages, &[Room { swap_bytes: 60 * MIB, ..room(8000, 8) }]),
        [PageOut, Redo, Pause, Pause]
    );
    assert_eq!(
        orders(&stages, &[Room { swap_bytes: 70 * MIB, ..room(8000, 8) }]),
        [PageOut, PageOut, Pause, Pause]
    );
    assert_eq!(orders(&stages, &[room(7950, 8)]), [Redo, Redo, Redo, Pause]);
    stages[0].can_redo = false;
    stages[1].mode = Mode::Blocked;
    assert_eq!(orders(&stages, &[room(8000, 8)]), [Pause, Run, Redo, Pause]);
}

#[test]
fn a_stride_that_fits_exactly_is_granted_and_then_counts_against_the_next() {
    let at_peak = stage(100, 100);
    assert_eq!(orders(&[at_peak; 3], &[room(400, 8)]), [Run, Run, Pause]);
    // The first needs 200 MiB more, which leaves the others two strides between them.
    let behind = Stage { has_had_a_turn: true, ..stage(0, 300) };
    let mut stages = [stage(800, 1000), behind, behind, behind];
    for stage in stages.iter_mut() {
        stage.outlook.expected_usage = ExpectedUsage::default();
    }
    assert_eq!(orders(&stages, &[room(1100, 8)]), [Run, Run, Run, Pause]);
}

#[test]
fn nothing_new_starts_while_a_stalled_build_waits_for_memory() {
    let stages = [stage(5000, 6000), Stage { build: 1, ..stage(0, 7000) }, lasting(10.0)];
    let given = |stalled| {
        orders_of(
            &stages,
            &[Build::default(), Build { stalled_secs: stalled, is_ending: false }],
            &[room(6500, 8)],
        )
    };
    assert_eq!(given(0.0), [Run, Pause, Run]);
    assert_eq!(given(30.0), [Run, Pause, Pause]);
}

#[test]
fn of_two_nearly_equal_stages_the_running_one_stays_until_the_other_has_waited_long() {
    let running = Stage { has_had_a_turn: true, ..lasting(100.0) };
    let paused = |paused_for| Stage { has_had_a_turn: true, paused_secs: paused_for, ..lasting(102.0) };
    assert_eq!(orders(&[paused(1.0), running], &[room(8000, 1)]), [Pause, Run]);
    assert_eq!(orders(&[paused(100.0), running], &[room(8000, 1)]), [Run, Pause]);
    // Between builds, too, the CPU stays where it is.
    assert_eq!(orders(&[Stage { build: 1, ..paused(100.0) }, running], &[room(8000, 1)]), [Pause, Run]);
}

#[test]
fn at_a_builds_end_its_longest_file_displaces_others_unless_they_hold_too_much() {
    let under_way = |paused_for| Stage { paused_secs: paused_for, ..stage(1000, 1000) };
    let at_the_end = |stages: &[Stage], memory| {
        orders_of(stages, &[Build { stalled_secs: 0.0, is_ending: true }], &[room(memory, 2)])
    };
    let stages = [under_way(0.0), under_way(0.0), under_way(1.0), under_way(1.0), lasting(900.0)];
    assert_eq!(at_the_end(&stages, 12_000)[4], Run);
    assert_eq!(at_the_end(&stages, 8000)[4], Pause);
    assert_eq!(orders(&stages, &[room(12_000, 2)])[4], Pause);
    // This one is the longest too, but can end with the others although it starts late.
    let mut stages = [stages[0], stages[1], stages[2], stages[3], lasting(500.0)];
    assert_eq!(at_the_end(&stages, 12_000)[4], Pause);
    // A file that was never timed may take much longer than the guess.
    stages[4].outlook.is_guess = true;
    assert_eq!(at_the_end(&stages, 12_000)[4], Run);
}

#[test]
fn a_compile_that_is_over_half_done_goes_before_a_new_one() {
    let later_stage = |seconds| Stage { earlier_work_secs: 50.0, ..lasting(seconds) };
    assert_eq!(orders(&[lasting(100.0), later_stage(40.0)], &[room(8000, 1)]), [Pause, Run]);
    assert_eq!(orders(&[lasting(100.0), later_stage(60.0)], &[room(8000, 1)]), [Run, Pause]);
    assert_eq!(orders(&[lasting(100.0), lasting(20.0)], &[room(8000, 1)]), [Run, Pause]);
}

#[test]
fn a_stage_starts_only_with_room_to_spare_for_the_doubt_about_anothers_peak() {
    let mut doubtful = stage(1000, 3000);
    doubtful.outlook.expected_usage = ExpectedUsage {
        peak_bytes: 1000 * MIB,
        climb_left_secs: 0.0,
        bytes_after_peak: 1000 * MIB,
        stage_left_secs: 200.0,
    };
    assert_eq!(orders(&[doubtful, stage(0, 1000)], &[room(2500, 8)]), [Run, Pause]);
    assert_eq!(orders(&[doubtful, stage(0, 1000)], &[room(2700, 8)]), [Run, Run]);
}

#[test]
fn a_slow_climber_starts_if_the_memory_that_it_needs_will_be_free_in_time() {
    let beside_one_that_ends_in = |seconds_left| {
        let mut stages = [stage(3000, 3000), stage(0, 3000)];
        stages[0].outlook.expected_usage = ExpectedUsage {
            peak_bytes: 3000 * MIB,
            climb_left_secs: 0.0,
            bytes_after_peak: 3000 * MIB,
            stage_left_secs: seconds_left,
        };
        stages[1].outlook.expected_usage.climb_left_secs = 300.0;
        orders(&stages, &[room(4000, 8)])[1]
    };
    assert_eq!([50.0, 150.0].map(beside_one_that_ends_in), [Run, Pause]);
}

#[test]
fn a_stage_is_under_way_from_a_quarter_of_its_peak_unless_that_is_almost_nothing() {
    let stages = [stage(249, 1000), stage(250, 1000), stage(15, 20), stage(16, 20)];
    assert_eq!(stages.map(|stage| stage.is_under_way()), [false, true, false, true]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn every_order_has_a_reason_that_suits_it(
        sizes in prop::collection::vec((0..4000u64, 0..4000u64, 0..3usize, any::<bool>()), 1..12),
        memory in 0..20_000u64, cpus in 1..6u32, swap in 0..3000u64, places in 0..12u64,
    ) {
        let modes = [Mode::Ready, Mode::Blocked, Mode::Unpausable];
        let mut stages: Vec<Stage> = sizes.iter().zip(0..).map(|(&(resident, need, mode, compile_has_begun), compile)| {
            Stage { mode: modes[mode], can_pause: mode < 2, compile, compile_has_begun, ..stage(resident, resident + need) }
        }).collect();
        stages.push(Stage { compile: 99, redone_twice_for: Some(0), ..stage(0, 100) });
        let room = Room { swap_bytes: swap * MIB, ..room(memory, cpus) };
        let decisions = decide(stages.clone(), &[Build::default()], &[room], &disks(places, false));
        let begin = stages.iter().zip(&decisions).filter(|(stage, decision)| stage.can_pause && !stage.compile_has_begun && decision.order == Run);
        prop_assert!(begin.count() as u64 <= places);
        for (stage, Decision { order, reason }) in stages.iter().zip(decisions) {
            let suits = match reason {
                Reason::Fits { .. } | Reason::Stalemate => order == Run && stage.mode == Mode::Ready,
                Reason::Blocked => order == Run && stage.mode == Mode::Blocked,
                Reason::Unpausable => order == Run && stage.mode == Mode::Unpausable,
                Reason::MemoryNeededBy { missing_bytes, .. } => matches!(order, PageOut | Redo) && missing_bytes > 0,
                Reason::NoMemory { growth_bytes, free_bytes } => order == Pause && growth_bytes > free_bytes,
                Reason::Reserved { growth_bytes, free_bytes, reserved_bytes } => {
                    order == Pause && growth_bytes + reserved_bytes > free_bytes
                }
                Reason::NoDiskSpace { .. } => order == Pause && stage.can_pause && !stage.compile_has_begun,
                Reason::RedoneTwice => order == Pause && stage.redone_twice_for.is_some(),
                _ => order == Pause,
            };
            prop_assert!(suits, "{:?} for {:?}", reason, stage);
        }
    }

    #[test]
    fn something_always_happens_and_only_a_lone_stage_may_overshoot_a_room(
        sizes in prop::collection::vec((0..4000u64, 0..4000u64, any::<bool>(), 0..3usize), 1..12),
        memory in prop::array::uniform3(0..20_000u64), cpus in 1..6u32, swap in 0..3000u64, nested in any::<bool>(),
    ) {
        let parents = [None, Some(0), Some(usize::from(nested))];
        let rooms: Vec<Room> = parents.iter().zip(memory).map(|(&parent, memory)| Room { parent, swap_bytes: swap * MIB, ..room(memory, cpus) }).collect();
        let stages: Vec<Stage> = sizes.iter().map(|&(resident, need, can_redo, room)| Stage { can_redo, room, build: room, ..stage(resident, resident + need) }).collect();
        let orders = orders(&stages, &rooms);
        prop_assert!(orders.iter().any(|order| *order != Pause));
        for (index, room) in rooms.iter().enumerate() {
            let inside = || stages.iter().zip(&orders).filter(|(stage, _)| path(&rooms, stage.room).any(|above| above == index));
            let running = inside().filter(|(_, order)| **order == Run).count() as u64;
            let worst = inside().map(|(stage, _)| stage.outlook.resident_bytes).sum::<u64>() + running * 50 * MIB;
            prop_assert!(worst <= room.memory_bytes || running <= 1);
            // Each inner room may break a stalemate of its own, with or without a free CPU.
            prop_assert!(running <= u64::from(cpus) + 2 - index as u64);
        }
    }
}
