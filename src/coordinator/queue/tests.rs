use super::{admission::SETTLING_SECS, *};
use crate::{
    cache::MissReason,
    compiler::{events::Planned, protocol::Pool},
    cuda::arch::Arch,
    govern::history::Timing,
};
use proptest::prelude::*;

const NINJA: Option<Pool> = Some(Pool { id: 1, jobs: 3 });

fn queue(shard: Option<&str>, deadline_at: Option<f64>, timed: &[(&str, f64)]) -> Queue {
    let timing = |(name, work_secs): &(&str, f64)| {
        (name.to_string(), vec![Timing { arch: Arch::parse("80"), work_secs: *work_secs }])
    };
    Queue::new(
        Rules { cpus: 2, deadline_at, shard: shard.map(|text| text.parse().unwrap()) },
        timed.iter().map(timing).collect(),
    )
}

impl Queue {
    fn plan(&mut self, names: &[&str]) {
        let planned = names.iter().map(|name| Planned { name: format!("{name}.cu"), bytes: 0, is_due: true });
        self.note(0, &WrapperEvent::Planned(planned.collect()));
    }

    fn call(&mut self, name: &str, pool: Option<Pool>) {
        let number = self.newest_number + 1;
        let name = format!("{name}.cu");
        self.note(
            number,
            &WrapperEvent::Called { source: name.clone(), name: name.clone(), targets: Vec::new() },
        );
        let archs = vec!["80".into()];
        self.arrive(
            number,
            Ticket { name, is_kernel: true, key: Some(String::new()), archs, pool, ..Ticket::default() },
        );
    }

    fn ninja(&mut self, names: &[&str]) {
        self.plan(names);
        for name in names {
            self.call(name, NINJA);
        }
    }

    fn running(&mut self) -> Vec<String> {
        self.advance_to(self.now + SETTLING_SECS * 2.0);
        self.admit();
        self.compiles
            .values()
            .filter(|compile| !compile.is_waiting())
            .map(|compile| compile.short_name.clone())
            .collect()
    }

    fn finish(&mut self, name: &str, exit_code: i32, work_secs: f64) {
        let number = *self.compiles.iter().find(|(_, compile)| compile.short_name == name).unwrap().0;
        if exit_code == 0 {
            self.note(number, &WrapperEvent::Missed(MissReason::NewSource.with("")));
        }
        self.note(number, &WrapperEvent::Ended { exit_code, work_secs });
    }

    /// Returns the files that it compiled before it stalled.
    fn work_off(&mut self) -> Vec<String> {
        let mut compiled = Vec::new();
        while let Some(name) = self.running().pop() {
            self.finish(&name, 0, 10.0);
            compiled.push(name);
        }
        compiled
    }
}

#[test]
fn the_longest_start_first_and_no_more_than_the_builder_was_given() {
    let mut queue = queue(None, None, &[("a", 1.0), ("b", 50.0), ("c", 2.0), ("d", 40.0), ("e", 30.0)]);
    queue.ninja(&["a", "b", "c", "d", "e"]);
    assert_eq!(queue.running(), ["b", "d", "e"]);
    queue.finish("e", 0, 30.0);
    assert_eq!(queue.running(), ["b", "c", "d"]);
}

#[test]
fn what_cannot_finish_waits_and_is_counted_and_every_run_stores_something() {
    let mut queue = queue(None, Some(100.0), &[("a", 500.0), ("b", 300.0), ("c", 400.0)]);
    queue.plan(&["a", "b", "c"]);
    queue.call("a", NINJA);
    queue.call("b", NINJA);
    assert_eq!((queue.running().len(), queue.resolve_stall(), queue.running()), (0, None, vec!["b".into()]));
    queue.finish("b", 0, 300.0);
    assert_eq!((queue.running().len(), queue.resolve_stall()), (0, Some(Stop::NoTime)));
    assert_eq!(queue.left(), Left { own: 2, for_other_shards: 0, work_secs: Some(900.0) });
}

#[test]
fn near_the_deadline_no_more_files_begin_than_there_are_cpus() {
    let timed = [("a", 12.0), ("b", 11.0), ("c", 10.0)];
    for (deadline_at, begun) in [(50.0, ["a", "b"].as_slice()), (500.0, &["a", "b", "c"])] {
        let mut queue = queue(None, Some(deadline_at), &timed);
        queue.ninja(&["a", "b", "c"]);
        assert_eq!(queue.running(), begun);
        queue.finish("b", 0, 11.0);
        assert_eq!(queue.running(), ["a", "c"]);
    }
}

#[test]
fn timings_from_a_slower_machine_are_corrected_by_the_first_file() {
    let mut queue = queue(None, Some(100.0), &[("a", 90.0), ("b", 300.0)]);
    queue.ninja(&["a", "b"]);
    assert_eq!(queue.running(), ["a"]);
    queue.finish("a", 0, 9.0);
    assert_eq!(queue.running(), ["b"]);
}

#[test]
fn a_feature_test_is_run_and_its_failure_is_forgiven_and_a_real_one_is_not() {
    for shard in ["1/2", "2/2"] {
        let mut queue = queue(Some(shard), None, &[]);
        queue.call("have_library", None);
        assert!(queue.running().len() == 1 || queue.resolve_stall().is_none());
        assert_eq!(queue.running(), ["have_library"]);
        queue.finish("have_library", 1, 1.0);
        queue.ninja(&["a", "b", "c", "d"]);
        assert_eq!(queue.failure(), None);
        let own = queue.running();
        queue.finish(&own[0], 2, 1.0);
        queue.work_off();
        assert_eq!(queue.resolve_stall(), Some(Stop::Failed(2)));
    }
}

#[test]
fn a_shard_compiles_a_small_extension_whole_to_get_to_a_large_one() {
    for (later, stop) in [(1, Some(Stop::ShareDone)), (8, None)] {
        let mut queue = queue(Some("1/2"), None, &[]);
        queue.note(
            0,
            &WrapperEvent::Foreseen((0..later).map(|number| format!("later_{number}.cu")).collect()),
        );
        queue.ninja(&["a", "b", "c", "d"]);
        assert_eq!((queue.work_off().len(), queue.resolve_stall()), (2, stop));
        assert_eq!(queue.work_off().len(), if stop.is_some() { 0 } else { 2 });
    }
}

#[test]
fn with_a_shared_cache_a_shard_takes_what_is_unclaimed_and_waits_only_for_its_own() {
    let mut queue = queue(Some("1/2"), None, &[]);
    queue.ninja(&["a", "b", "c", "d"]);
    let first = |is_ours| {
        *queue
            .compiles
            .iter()
            .find(|(_, compile)| queue.files.is_ours(&compile.ticket.name) == is_ours)
            .unwrap()
            .0
    };
    let (own, other) = (first(true), first(false));
    queue.set_claimed_elsewhere(own, true);
    queue.set_claimed_elsewhere(other, true);
    assert_eq!((queue.work_off().len(), queue.resolve_stall()), (2, None));
    queue.remove(own);
    assert_eq!(queue.resolve_stall(), Some(Stop::ShareDone));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn shards_compile_each_file_once(lengths in prop::collection::vec(prop::option::of(1.0..400.0), 2..24), count in 2..5usize) {
        let names: Vec<String> = (0..lengths.len()).map(|number| format!("k{number:02}")).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let timed: Vec<(&str, f64)> = names.iter().zip(&lengths).filter_map(|(name, length)| Some((*name, (*length)?))).collect();
        let mut compiled = Vec::new();
        for number in 1..=count {
            let mut queue = queue(Some(&format!("{number}/{count}")), None, &timed);
            queue.ninja(&names);
            compiled.extend(queue.work_off());
            prop_assert!(queue.waiting() == 0 || queue.resolve_stall() == Some(Stop::ShareDone));
        }
        compiled.sort();
        prop_assert_eq!(compiled, names);
    }
}

#[test]
fn a_shard_runs_what_may_be_a_threads_test_and_a_silenced_failure_is_none() {
    let mut queue = queue(Some("1/256"), None, &[]);
    let ticket = |name: &str| Ticket {
        name: format!("{name}.cu"),
        is_kernel: true,
        key: Some(String::new()),
        threaded_caller: Some(1),
        is_silenced: true,
        ..Ticket::default()
    };
    queue.note(0, &WrapperEvent::Foreseen(vec!["kernel.cu".into()]));
    for (number, name) in [(1, "probe"), (2, "kernel")] {
        queue.arrive(number, ticket(name));
    }
    assert_eq!(queue.running(), ["probe"]);
    queue.finish("probe", 1, 1.0);
    assert_eq!(queue.failure(), None);
    queue.stop();
    queue.arrive(3, ticket("queued"));
    assert_eq!(queue.running(), ["queued"]);
}
