//! The converge loop against a model of what is documented of NtCreatePagingFile and of booting.

use super::{plan::*, *};
use crate::{
    converge::Convergence,
    units::{GIB, MIB},
};
use proptest::prelude::*;
use std::{cell::RefCell, rc::Rc};

const AUTOMATIC: &str = r"?:\pagefile.sys";
const MANAGED: Pagefile = Pagefile { size: 1792 * MIB, minimum: 1792 * MIB, maximum: 12 * GIB };

#[derive(Clone)]
struct Model {
    machine: Rc<RefCell<Machine>>,
    /// If set, `create` returns this status and does nothing.
    fault: Option<u32>,
    state: Rc<tempfile::TempDir>,
}

impl Kernel for Model {
    fn observe(&self) -> Result<Machine> {
        Ok(self.now())
    }

    fn create(&self, letter: char, minimum: u64, maximum: u64) -> u32 {
        let mut machine = self.machine.borrow_mut();
        let drive = machine.drives.iter_mut().find(|drive| drive.letter == letter).unwrap();
        let growth = minimum.saturating_sub(drive.pagefile.size);
        match self.fault {
            Some(status) => return status,
            None if minimum < drive.pagefile.minimum.max(MIB) => return 0xC000_00F0,
            None if maximum < drive.pagefile.maximum.max(minimum) => return 0xC000_00F1,
            None if growth > drive.free => return 0xC000_007F,
            None => drive.free -= growth,
        }
        drive.pagefile = Pagefile { size: drive.pagefile.size + growth, minimum, maximum };
        0
    }

    fn set_for_boot(&self, setting: &[String]) -> Result<()> {
        self.machine.borrow_mut().setting = setting.to_vec();
        Ok(())
    }
}

impl Model {
    /// Drives from C: on, with that many GiB free. Windows manages a pagefile on C:.
    fn with(free: &[u64]) -> Self {
        let drive = |(letter, free): (char, &u64)| Drive {
            letter,
            is_system: letter == 'C',
            free: free * GIB,
            pagefile: if letter == 'C' { MANAGED } else { Pagefile::default() },
        };
        let machine =
            Machine { drives: ('C'..).zip(free).map(drive).collect(), setting: vec![AUTOMATIC.into()] };
        Self { machine: Rc::new(machine.into()), fault: None, state: tempfile::tempdir().unwrap().into() }
    }

    fn now(&self) -> Machine {
        self.machine.borrow().clone()
    }

    fn reboot(&self) {
        let Machine { drives, setting } = &mut *self.machine.borrow_mut();
        for drive in drives {
            let is_for_drive =
                |line: &&String| line.starts_with(drive.letter) || (*line == AUTOMATIC && drive.is_system);
            let booted = setting.iter().find(is_for_drive).map_or(Pagefile::default(), |line| {
                match line.split(' ').skip(1).map(|mib| mib.parse::<u64>().unwrap() * MIB).collect::<Vec<_>>()
                    [..]
                {
                    [minimum, maximum] if minimum > 0 => Pagefile { size: minimum, minimum, maximum },
                    _ => MANAGED,
                }
            });
            drive.free = (drive.free + drive.pagefile.size).saturating_sub(booted.size);
            drive.pagefile = booted;
        }
    }

    /// Returns the steps and the notes.
    fn converge(&self, settings: Option<SwapSettings>) -> Result<String> {
        let mut convergence = Convergence::default();
        convergence.add(Pagefiles { kernel: self.clone(), settings });
        convergence.apply(&mut Ledger::load(self.state.path())?, &|_, _| Ok(false))?;
        Ok([convergence.outcomes[0].steps.clone(), convergence.outcomes[0].notes.clone()].concat().join("\n"))
    }

    fn refusal(&self, settings: SwapSettings) -> String {
        let before = self.now();
        let error = self.converge(Some(settings)).unwrap_err();
        assert_eq!(self.now(), before);
        assert_eq!(self.converge(None).unwrap(), "");
        format!("{error:#}")
    }
}

fn gib(size: u64) -> SwapSettings {
    SwapSettings { size: Some(Size(size * GIB)), ..SwapSettings::default() }
}

fn on(path: &str, settings: SwapSettings) -> SwapSettings {
    SwapSettings { path: Some(path.into()), replace: Some(true), ..settings }
}

#[test]
fn uses_a_second_drive_that_has_room_and_otherwise_the_first() {
    for (free, letter) in [(&[90, 14][..], 'D'), (&[90, 4], 'C'), (&[90], 'C')] {
        let model = Model::with(free);
        assert!(model.converge(Some(gib(8))).unwrap().starts_with(&format!("bring {letter}:")));
        assert_eq!((model.now().total(), model.now().setting), (8 * GIB, vec![AUTOMATIC.to_owned()]));
    }
}

/// Guards against an unexplained failure when the pagefile does not fit on its drive
/// (al-cheb/configure-pagefile-action, report 18).
#[test]
fn a_size_beyond_the_drive_is_refused_with_the_figures() {
    let error =
        Model::with(&[90, 12]).refusal(on("D:", SwapSettings { max: Some(Size(16 * GIB)), ..gib(13) }));
    assert!(error.starts_with("D: has 12 GiB free, and the pagefile needs 13 GiB more"), "{error}");
    let shortage = plan(&on("C:", gib(8)), &Model::with(&[7]).now(), None).unwrap_err().downcast();
    assert!(
        matches!(shortage, Ok(crate::failure::Failure::Shortage { missing, .. }) if missing == 1280 * MIB)
    );
}

/// The windows-2025 image lost its D: for a month.
#[test]
fn a_missing_drive_is_named_beside_those_there_are() {
    assert!(Model::with(&[90]).refusal(on(r"d:\", gib(2))).contains("drive D:; use one of [C:]"));
    assert!(Model::with(&[90]).refusal(on(r"C:\swap", gib(2))).contains("write it like D:"));
}

/// A fixed request is below a system-managed file's maximum, and would be refused as a shrink.
#[test]
fn a_managed_file_keeps_its_maximum() {
    let model = Model::with(&[90]);
    model.converge(Some(on("C:", gib(8)))).unwrap();
    assert_eq!(model.now().pagefile_on('C'), Pagefile { size: 8 * GIB, minimum: 8 * GIB, ..MANAGED });
}

#[test]
fn a_failure_gives_the_real_status_and_so_does_a_success_that_changed_nothing() {
    let failing = |status| Model { fault: Some(status), ..Model::with(&[90]) }.refusal(gib(8));
    assert!(failing(0xC000_0061).ends_with("outside any container (status 0xC0000061)"));
    assert!(failing(0xC000_1234).contains("0xC0001234"));
    assert!(failing(0).contains("reported success, yet the pagefile holds 1.8 GiB"));
}

#[test]
fn shrinking_and_undoing_take_a_reboot() {
    let model = Model::with(&[90, 140]);
    model.converge(Some(gib(16))).unwrap();
    assert!(model.converge(Some(gib(4))).unwrap().contains("takes a reboot"));
    assert_eq!(model.now().setting, [r"C:\pagefile.sys 0 0", r"D:\pagefile.sys 2304 2304"]);
    assert_eq!(model.now().total(), 16 * GIB);
    model.reboot();
    assert_eq!(model.now().total(), 4 * GIB);
    assert!(model.converge(None).unwrap().contains("takes a reboot"));
    model.reboot();
    assert_eq!(model.now(), Model::with(&[90, 140]).now());
}

#[test]
fn options_that_windows_cannot_obey_are_refused() {
    let refusal = |settings| Model::with(&[90]).refusal(settings);
    assert!(refusal(SwapSettings { zram: Some(true), ..gib(8) }).contains("only on Linux"));
    assert!(refusal(SwapSettings { max: Some(Size(4 * GIB)), ..gib(8) }).contains("is below the size"));
    assert!(refusal(gib(16 << 10)).contains("less than 16 TiB"));
}

#[test]
fn a_higher_maximum_alone_is_a_change_and_the_same_one_is_not() {
    let model = Model::with(&[90, 140]);
    let up_to =
        |max| model.converge(Some(on("D:", SwapSettings { max: Some(Size(max * GIB)), ..gib(8) }))).unwrap();
    assert!(up_to(8).starts_with("bring D:\\pagefile.sys to 8 GiB\n"));
    assert!(up_to(16).starts_with(r"bring D:\pagefile.sys to 8 GiB, with leave to grow to 16 GiB"));
    assert_eq!(up_to(16), "the other pagefiles stay in use; add --persist to drop them at the next boot");
}

#[test]
fn the_boot_setting_changes_only_with_persist_or_a_shrink() {
    let model = Model::with(&[90, 140]);
    for size in [8, 8, 16] {
        assert!(!model.converge(Some(gib(size))).unwrap().contains("boot"), "{size}");
    }
    model.reboot();
    // The pagefile ended with the boot, so nothing is left to shrink or to keep on that drive.
    assert_eq!(
        model.converge(Some(on("C:", gib(4)))).unwrap(),
        r"bring C:\pagefile.sys to 4 GiB, with leave to grow to 12 GiB"
    );

    let persisting = |settings| {
        Model::with(&[90, 140]).converge(Some(SwapSettings { persist: Some(true), ..settings })).unwrap()
    };
    assert!(persisting(on("D:", gib(8))).ends_with("takes a reboot"));
    assert!(persisting(on("C:", gib(8))).ends_with(r"[C:\pagefile.sys 8192 8192]"));
    assert!(persisting(gib(8)).ends_with(r"[C:\pagefile.sys 0 0, D:\pagefile.sys 6400 6400]"));
}

#[test]
fn a_drive_that_needs_no_change_is_preferred_and_a_tiny_request_is_raised() {
    let model = Model::with(&[90, 140]);
    let replace = SwapSettings { replace: Some(true), ..gib(1) };
    assert_eq!(model.converge(Some(replace)).unwrap(), "");
    model.converge(Some(SwapSettings { size: Some(Size(MANAGED.size + MIB)), ..gib(0) })).unwrap();
    assert_eq!(model.now().pagefile_on('D').size, 16 * MIB);
}

#[test]
fn other_drives_keep_their_lines_of_the_boot_setting() {
    let model = Model::with(&[90, 140, 50]);
    model.machine.borrow_mut().setting =
        [r"C:\pagefile.sys 1792 4096", r"d:\pagefile.sys 0 0", AUTOMATIC].map(String::from).into();
    model.converge(Some(SwapSettings { persist: Some(true), path: Some("D:".into()), ..gib(8) })).unwrap();
    assert_eq!(model.now().setting, [r"C:\pagefile.sys 1792 4096", r"D:\pagefile.sys 6400 6400"]);
    assert!(
        model.converge(Some(on("E:", gib(8)))).unwrap_err().to_string().contains("cannot move a live one")
    );
}

#[test]
fn a_line_that_somebody_added_to_the_boot_setting_since_survives_a_change_and_an_undo() {
    let persisting = |size| SwapSettings { persist: Some(true), path: Some("D:".into()), ..gib(size) };
    let theirs = r"E:\pagefile.sys 4096 4096";
    for grows_first in [false, true] {
        let model = Model::with(&[90, 140, 50]);
        model.converge(Some(persisting(8))).unwrap();
        model.machine.borrow_mut().setting.push(theirs.into());
        if grows_first {
            model.converge(Some(persisting(16))).unwrap();
            assert!(model.now().setting.contains(&theirs.into()));
        }
        model.converge(None).unwrap();
        assert_eq!(model.now().setting, [r"C:\pagefile.sys 0 0", theirs]);
    }
}

#[test]
fn a_jobs_request_leaves_a_larger_pagefile_and_the_boot_setting_alone() {
    let model = Model::with(&[90, 140]);
    model.converge(Some(gib(16))).unwrap();
    let before = model.now();
    for size in [4, 0] {
        assert!(
            model
                .converge(Some(SwapSettings { only_grows: true, ..gib(size) }))
                .unwrap()
                .contains("stays at 16 GiB")
        );
        assert_eq!(model.now(), before);
    }
}

#[test]
fn a_pagefile_for_a_build_takes_half_of_a_small_drive_and_no_more_on_a_rerun() {
    let model = Model::with(&[30]);
    for _ in 0..2 {
        let told = model.converge(Some(SwapSettings { is_for_a_build: true, ..gib(24) })).unwrap();
        assert!(told.contains("for the build"), "{told}");
        assert_eq!(model.now().drives[0].free, 15 * GIB + MIB);
    }
}

#[test]
fn reads_format_1() {
    let record: Option<Record> = crate::testing::ledger_v1().get(NAME).unwrap();
    assert_eq!(record.unwrap().setting_before.unwrap(), [AUTOMATIC]);
}

prop_compose! {
    fn requests()(
        mib in 0..40_000_u64,
        beyond in proptest::option::weighted(0.3, 0..20 * GIB),
        replace in proptest::bool::weighted(0.3),
        persist in proptest::bool::weighted(0.3),
        path in proptest::option::weighted(0.2, "[CDE]:"),
    ) -> SwapSettings {
let size = mib * MIB;
let path = path.map(Into::into);
        SwapSettings {
            size: Some(Size(size)),
            max: beyond.map(|more| Size(size + more)),
            replace: Some(replace),
            persist: Some(persist),
            path,
            ..SwapSettings::default()
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn every_history_meets_its_requests_or_is_refused_and_can_be_undone(
        free in proptest::collection::vec(0..100_u64, 1..4),
        history in proptest::collection::vec((requests(), proptest::bool::weighted(0.3)), 1..5),
    ) {
        let model = Model::with(&free);
        for (settings, then_reboot) in history {
            let before = model.now();
            match model.converge(Some(settings.clone())) {
                Ok(_) => prop_assert!(model.now().total() >= settings.bytes()),
                Err(error) => {
                    prop_assert!(error.is::<crate::failure::Failure>(), "{error:#}");
                    prop_assert_eq!(model.now(), before);
                }
            }
            if then_reboot {
                model.reboot();
            }
        }
        model.converge(None).unwrap();
        prop_assert_eq!(model.now().setting, [AUTOMATIC]);
    }
}
