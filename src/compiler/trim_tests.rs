//! `tests/support/trim_cases.py` puts the same rules to the real nvcc.

use super::{super::command_line::tests::line, Mode::*, *};
use crate::cuda::arch::tests::list;
use proptest::prelude::*;

const KNOWN: &str = "7.5 8.0 8.6 9.0 9.0a 10.0 10.3";

fn gencodes(codes: &str) -> String {
    let flag = |code: &str| format!("-gencode arch=compute_{},code={code}", code.split_once('_').unwrap().1);
    join(codes.split(' ').map(flag), " ")
}

/// The code that the command makes afterwards, or "untouched".
fn trimmed_in_folder(command: &str, wanted: &str, mode: Mode, folder_tag: &str) -> String {
    let mut line = line(command);
    if (Trim { wanted: list(wanted), mode }).edit(&mut line, &list(KNOWN), folder_tag) {
        join(line.targets(&[]).unwrap().iter().map(|target| target.code), " ")
    } else {
        "untouched".into()
    }
}

fn trimmed(flags: &str, wanted: &str, mode: Mode) -> String {
    trimmed_in_folder(&format!("a.cu {flags}"), wanted, mode, "as_is")
}

#[test]
fn keeps_what_the_gpus_would_load_and_never_nothing() {
    let mamba = gencodes("sm_75 sm_80 sm_87 sm_90 sm_100 sm_120");
    let hopper = "-gencode=arch=compute_90a,code=sm_90a";
    let llama = "--generate-code=arch=compute_75,code=[compute_75] --generate-code=arch=compute_80,code=[compute_80] --generate-code=arch=compute_86,code=[sm_86]";
    for (flags, wanted, mode, expected) in [
        (&*mamba, "9.0", Best, "sm_90"),
        (&mamba, "8.6 9.0a 12.1", Best, "sm_80 sm_90 sm_120"),
        (&mamba, "7.0", Best, "sm_75"),
        (&mamba, "7.0 8.6", Force, "sm_70 sm_80"),
        (&mamba, "9.0+PTX", Best, "sm_90 sm_100 sm_120"),
        (&mamba, "9.0+PTX", Force, "sm_90 compute_90"),
        (hopper, "8.0", Best, "untouched"),
        (hopper, "8.0", Force, "untouched"),
        (llama, "9.0", Best, "compute_80"),
        (llama, "8.9", Best, "sm_86"),
        ("-arch=compute_80 -code=sm_80,sm_86,compute_80", "8.9", Best, "compute_80 sm_86"),
        ("-arch sm_80", "9.0", Force, "sm_90"),
        ("-arch=all", "8.9", Best, "sm_86"),
        ("-arch=all-major", "8.9", Best, "sm_80"),
        ("-arch=native", "8.9 9.0", Best, "sm_89 sm_90"),
        ("", "8.9", Best, "untouched"),
        ("", "8.9", Force, "sm_89"),
    ] {
        assert_eq!(trimmed(flags, wanted, mode), expected, "{flags} for {wanted}");
    }
}

#[test]
fn no_suffix_or_policy_costs_a_gpu_its_only_code() {
    for (codes, wanted, mode, expected) in [
        ("sm_90a sm_100a sm_103a", "10.0f", Best, "sm_100a sm_103a"),
        ("sm_80 sm_100a", "10.0f", Force, "sm_100f sm_100a"),
        ("sm_75 sm_86 sm_90", "8.0 8.6 9.0", Fewest, "sm_86 sm_90"),
        ("sm_80 sm_86 sm_100a sm_103a", "8.0 8.6 10.0 10.3", Fewest, "sm_80 sm_100a sm_103a"),
        ("lto_75 lto_80 lto_100", "9.0", Best, "lto_75 lto_80"),
    ] {
        assert_eq!(trimmed(&gencodes(codes), wanted, mode), expected, "{codes} for {wanted}");
    }
}

#[test]
fn a_command_that_depends_on_its_own_targets_is_left_alone() {
    for flags in [
        "-cubin -arch=sm_90a",
        "-ptx -arch=sm_90a",
        "-dc -dlto -arch=sm_80",
        "-c -arch=lto_80",
        "-run",
        "-dlink b.ptx",
    ] {
        assert_eq!(trimmed(flags, "9.0", Force), "untouched", "{flags}");
    }
}

#[test]
fn relocatable_code_keeps_whatever_a_link_for_those_gpus_may_name() {
    let codes = gencodes("sm_75 sm_80 sm_86 sm_90");
    assert_eq!(trimmed(&format!("-dc {codes}"), "8.9", Best), "sm_80 sm_86");
    assert_eq!(trimmed(&format!("-dc {codes}"), "12.0", Best), "untouched");
    assert_eq!(trimmed(&format!("-rdc=false {codes}"), "8.9", Best), "sm_86");
    assert_eq!(trimmed_in_folder(&format!("-dlink a.o {codes}"), "8.9", Best, ""), "sm_86");
    assert_eq!(trimmed_in_folder(&format!("-dlink a.o {codes}"), "12.0", Best, ""), "untouched");
}

#[test]
fn the_list_that_cmake_remembers_gives_way_and_a_projects_own_does_not() {
    let command = |codes| format!("a.cu {}", gencodes(codes));
    assert_eq!(trimmed_in_folder(&command("sm_90a"), "8.0", Best, "for_9.0a"), "sm_80");
    assert_eq!(trimmed_in_folder(&command("sm_75 sm_90"), "8.0", Best, "for_9.0"), "sm_75");
}

fn archs() -> impl Strategy<Value = Vec<Arch>> {
    let all = list("7.5 8.0 8.6 8.7 8.9 9.0 9.0a 10.0 10.0f 10.0a 10.3 10.3a 12.0 12.0f 12.1 12.1a");
    let arch = (prop::sample::select(all), any::<bool>()).prop_map(|(arch, ptx)| Arch { ptx, ..arch });
    prop::collection::vec(arch, 1..7)
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_wanted_gpu_loses_its_code_and_the_flags_read_back(
        offered in archs(),
        wanted in archs().prop_map(arch::normalise),
        mode in prop::sample::select(vec![Best, Force, Fewest]),
        is_relocatable: bool,
    ) {
        let form = |arch: &Arch| if arch.ptx { Form::Ptx } else { Form::Machine };
        let offered: Vec<Target> = offered.iter().map(|arch| Target::of(*arch, form(arch))).collect();
        let kept = Trim { wanted: wanted.clone(), mode }.choose(&offered, &[], is_relocatable);
        prop_assert!(!kept.is_empty() && (mode == Force || kept.iter().all(|target| offered.contains(target))));
        for gpu in list("7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.3 12.0 12.1").iter().map(|gpu| gpu.capability) {
            let is_meant = |arch: &Arch| {
                let is_member = arch.variant == Variant::Family && arch.runs_on(gpu);
                arch.capability == gpu || is_member || (arch.ptx && gpu > arch.capability)
            };
            let serves = |targets: &[Target]| targets.iter().any(|target| target.code.serves(gpu));
            prop_assert!(serves(&kept) || !serves(&offered) || !wanted.iter().any(is_meant), "{}", gpu);
        }
        let mut line = line("-arch=sm_52 a.cu");
        line.set_targets(&kept);
        prop_assert_eq!(line.targets(&[]), Some(kept));
    }
}
