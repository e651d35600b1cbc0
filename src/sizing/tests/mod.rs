//! Each case named after a project and a number is a public bug report against that project.

mod commands;
mod recipes;

use super::*;
use crate::{
    cuda::{arch, host_compiler::Gcc, toolkit::Toolkit},
    units::GIB,
    version::Version,
};
use proptest::prelude::*;
use std::collections::BTreeMap;

struct Case {
    project: Project,
    facts: Facts,
    choices: Choices,
}

fn case(project: &str, cpus: u32, gib: u64) -> Case {
    let project = Projects::with(&BTreeMap::new()).named(project).unwrap().clone();
    Case {
        project,
        facts: Facts { cpus, memory: gib * GIB, ..Facts::default() },
        choices: Choices::default(),
    }
}

impl Case {
    fn tools(mut self, cuda: &str, torch: &str) -> Self {
        self.facts.toolkit = Some(Toolkit::named(cuda.parse().unwrap()).unwrap());
        self.facts.torch = torch.parse().ok();
        self
    }

    fn arch(mut self, list: &str) -> Self {
        self.choices.arch = Some(list.parse().unwrap());
        self
    }

    fn gpus(mut self, gpus: &[&str]) -> Self {
        self.facts.gpus = gpus.iter().map(|gpu| gpu.parse().unwrap()).collect();
        self
    }

    fn set(mut self, name: &str, value: &str) -> Self {
        self.facts.inherited.0.insert(name.into(), value.into());
        self
    }

    fn command(mut self, line: &str) -> Self {
        let words: Vec<_> = shlex::split(line).unwrap().into_iter().map(Into::into).collect();
        self.facts.build = BuildCommand::read(&words, ".".as_ref());
        self
    }

    fn sizing(&self) -> Sizing {
        size(std::slice::from_ref(&self.project), &self.facts, &self.choices).unwrap()
    }

    fn get(&self, name: &str) -> String {
        let sizing = self.sizing();
        assert_eq!(sizing.findings.conflicts, [""; 0]);
        sizing
            .variables
            .into_iter()
            .find(|variable| variable.name == name)
            .map_or("unset".into(), |variable| variable.value)
    }

    fn compiles(&self, threads: &str) -> u64 {
        self.get("MAX_JOBS").parse::<u64>().unwrap() * self.get(threads).parse::<u64>().unwrap()
    }

    #[track_caller]
    fn warns(&self, text: &str) {
        let warnings = self.sizing().findings.warnings;
        assert!(warnings.iter().any(|warning| warning.contains(text)), "{warnings:?}");
    }

    #[track_caller]
    fn conflicts(&self, text: &str) {
        let conflicts = self.sizing().findings.conflicts;
        assert!(conflicts.iter().any(|conflict| conflict.contains(text)), "{conflicts:?}");
    }
}

const LIST: &str = "TORCH_CUDA_ARCH_LIST";
const INSTALL: &str = "pip install --no-build-isolation .";

#[test]
fn flash_attention_2493_2079_317_389_1811_all_peaks_fit_with_a_reserve() {
    for (cpus, gib, expected) in
        [(96, 880, 96), (192, 880, 128), (48, 616, 48), (16, 128, 16), (32, 128, 18), (16, 32, 4)]
    {
        let compiles = case("flash-attn", cpus, gib).arch("8.0 9.0 10.0 12.0").compiles("NVCC_THREADS");
        assert_eq!(compiles, expected, "{cpus} CPUs, {gib} GiB");
    }
}

#[test]
fn vllm_20079_its_division_by_threads_is_undone() {
    let case = case("vllm", 16, 256).arch("8.0 9.0").set("NVCC_THREADS", "8");
    assert_eq!(case.get("MAX_JOBS"), "64");
}

#[test]
fn vllm_56717_and_clang_builder_119_jobs_follow_the_memory_and_not_the_swap() {
    let mut small = case("vllm", 16, 16).arch("8.9");
    small.facts.swap = 64 * GIB;
    assert_eq!([small.get("MAX_JOBS"), case("vllm", 16, 64).arch("8.9").get("MAX_JOBS")], ["2", "11"]);
}

#[test]
fn flashinfer_3634_1589_jobs_times_threads_is_budgeted() {
    assert_eq!(case("flashinfer", 20, 40).gpus(&["12.1"]).compiles("FLASHINFER_NVCC_THREADS"), 4);
    let wide = case("flashinfer", 64, 150).arch("7.5 8.0 8.9 9.0").set("FLASHINFER_NVCC_THREADS", "32");
    assert_eq!(wide.get("MAX_JOBS"), "4");
}

#[test]
fn sglang_10123_its_32_threads_are_lowered() {
    let case = case("sgl-kernel", 32, 32).set("CMAKE_ARGS", "-DA=1");
    assert_eq!(
        [case.get("CMAKE_ARGS"), case.get("CMAKE_BUILD_PARALLEL_LEVEL")],
        ["-DA=1 -DSGL_KERNEL_COMPILE_THREADS=1", "4"]
    );
}

#[test]
fn xformers_fixed_threads_are_overridden_only_where_they_do_not_fit() {
    let archs = "7.5 8.0 8.6 9.0";
    assert_eq!(case("xformers", 4, 16).arch(archs).get("NVCC_APPEND_FLAGS"), "--threads=1");
    let roomy = case("xformers", 8, 128).tools("12.8", "2.8").arch(archs);
    assert_eq!(
        [roomy.get("NVCC_APPEND_FLAGS"), roomy.get("MAX_JOBS"), roomy.get("FORCE_CUDA")],
        ["unset", "2", "1"]
    );
}

#[test]
fn apex_builds_at_once_divide_the_jobs() {
    assert_eq!(case("apex", 16, 256).set("APEX_PARALLEL_BUILD", "4").get("MAX_JOBS"), "4");
}

#[test]
fn where_nothing_fits_the_swap_that_would_do_is_named() {
    case("flash-attn", 2, 4).warns("4 GiB more swap would do");
}

#[test]
fn training_690_without_a_gpu_the_list_comes_from_the_tools_or_is_explained() {
    assert_eq!(
        case("torch", 2, 64).tools("13.0", "2.9").get(LIST),
        "7.5;8.0;8.6;8.9;9.0;10.0;10.3;12.0;12.1+PTX"
    );
    assert_eq!(case("torch", 2, 64).get(LIST), "unset");
    case("torch", 2, 64).warns("pass --cuda");
}

#[test]
fn pytorch_166120_a_target_that_nvcc_and_torch_name_differently_is_a_conflict() {
    case("torch", 2, 64).tools("12.8", "2.9").arch("10.1").conflicts("use torch older than 2.9");
    case("torch", 2, 64).tools("12.8", "2.9").arch("11.0").conflicts("use CUDA 13.0 or later");
}

#[test]
fn vllm_49904_and_20207_lists_are_explicit_and_whole() {
    assert_eq!(case("vllm", 2, 64).tools("13.0", "2.9").gpus(&["12.1"]).get(LIST), "12.1+PTX");
    assert_eq!(
        case("vllm", 2, 64).tools("13.0", "2.9").arch("10.0a 9.0a 12.0f").get(LIST),
        "9.0a;10.0a;12.0f"
    );
}

#[test]
fn xformers_1344_a_family_is_spelled_out_for_the_python_parser() {
    assert_eq!(case("xformers", 2, 64).tools("13.0", "2.9").arch("10.0f").get(LIST), "10.0a;10.3a");
}

#[test]
fn pytorch_113948_the_list_matches_the_parsers_version() {
    assert_eq!(case("vllm", 2, 64).tools("12.1", "2.1").gpus(&["9.0"]).get(LIST), "9.0+PTX");
    case("vllm", 2, 64).tools("12.1", "2.1").arch("9.0a").conflicts("use torch 2.2 or later");
}

#[test]
fn dynamo_310_a_single_architecture_reaches_rust_build_scripts() {
    assert_eq!(case("torch", 2, 64).arch("8.9").get("CUDA_COMPUTE_CAP"), "89");
}

#[test]
fn each_project_gets_its_own_grammar() {
    for (project, name, expected) in [
        ("flash-attn", "FLASH_ATTN_CUDA_ARCHS", "80;90;120"),
        ("flashinfer", "FLASHINFER_CUDA_ARCH_LIST", "8.6 9.0a 12.0f"),
        ("transformer-engine", "NVTE_CUDA_ARCHS", "86;90;120;120a"),
        ("cmake", "CUDAARCHS", "86-real;90-real;120"),
        ("flash-attn", LIST, "unset"),
    ] {
        assert_eq!(
            case(project, 2, 64).tools("13.0", "2.9").arch("8.6, sm_90, 12.0+ptx").get(name),
            expected
        );
    }
}

#[test]
fn no_gpu_is_dropped_silently() {
    let newer = case("torch", 2, 64).tools("12.4", "2.5").gpus(&["12.0"]);
    assert_eq!(newer.get(LIST), "9.0+PTX");
    newer.warns("for the 12.0 GPU");
    case("torch", 2, 64)
        .tools("13.0", "2.9")
        .gpus(&["7.0", "8.0"])
        .warns("nothing built would run on the 7.0 GPU");
    case("flash-attn", 2, 64).gpus(&["7.5"]).command(INSTALL).conflicts("none of those runs on 7.5");
    case("torch", 2, 64).gpus(&["9.0"]).arch("8.0").warns("add 9.0");
}

#[test]
fn mismatched_tools_are_conflicts_with_a_fix() {
    let mut case = case("torch", 2, 64).tools("13.0", "2.8").gpus(&["9.0"]).command(INSTALL);
    case.facts.torch_cuda = Some(Version(12, 8));
    case.facts.gcc = Some(Gcc { path: "/usr/bin/gcc".into(), major: 16 });
    case.facts.driver = Some(Version(570, 26));
    for fix in ["point CUDA_HOME at a CUDA 12", "install gcc-15", "needs driver 580"] {
        case.conflicts(fix);
    }
    case.arch("8.0").warns("needs driver 580");
}

#[test]
fn the_users_values_win_and_ours_are_picked_afresh() {
    let mine = case("torch", 8, 8).set("MAX_JOBS", " 8").set(LIST, "9.0 8.0 8.6");
    assert_eq!([mine.get("MAX_JOBS"), mine.get(LIST)], ["8", "9.0 8.0 8.6"]);
    mine.warns("8 compiles and the rest of the system may need 25 GiB");
    assert_eq!(case("torch", 8, 8).set(LIST, "8.0, 90").get(LIST), "8.0;9.0");

    let exported = case("torch", 8, 8).sizing().variables;
    let later = || {
        exported.iter().fold(case("torch", 8, 64), |case, variable| case.set(&variable.name, &variable.value))
    };
    assert_eq!([later().get("MAX_JOBS"), later().set("MAX_JOBS", "3").get("MAX_JOBS")], ["8", "3"]);
    let unlimited = case("torch", 8, 8).set("MAX_JOBS", "auto");
    assert!(size(&[unlimited.project], &unlimited.facts, &unlimited.choices).is_err());
}

#[test]
fn only_the_fit_policy_shrinks_a_given_list() {
    let mut case = case("torch", 8, 8).arch("8.0 8.6 8.9");
    assert_eq!(case.get(LIST), "8.0;8.6;8.9");
    case.choices.arch_policy = ArchPolicy::Fit;
    assert_eq!(case.get(LIST), "8.0+PTX");
}

#[test]
fn an_automatic_list_starts_where_torch_does_and_never_shrinks() {
    let vllm = case("vllm", 4, 16).tools("12.9", "2.9");
    assert_eq!(vllm.get(LIST), "7.5;8.0;8.6;8.9;9.0;10.0;10.3;12.0;12.1+PTX");
    assert!(case("torch", 2, 8).tools("12.8", "2.8").get(LIST).starts_with("7.0;7.5;"));
    assert!(case("torch", 2, 8).tools("12.6", "2.8").get(LIST).starts_with("5.0;"));
    assert!(case("deepspeed", 2, 8).tools("12.8", "2.8").get(LIST).starts_with("8.0;"));
}

#[test]
fn each_project_gets_the_list_and_the_switches_that_it_reads() {
    for (project, name, expected) in [
        ("deepspeed", LIST, "8.6;9.0+PTX"),
        ("deepspeed", "DS_BUILD_OPS", "1"),
        ("natten", "NATTEN_CUDA_ARCH", "8.6;9.0"),
        ("natten", "NATTEN_N_WORKERS", "2"),
        ("llama-cpp-python", "CMAKE_ARGS", "-DCMAKE_CUDA_ARCHITECTURES=86-real;90a -DGGML_CUDA=on"),
        ("bitsandbytes", "CMAKE_ARGS", "-DCOMPUTE_CAPABILITY=86;90 -DCOMPUTE_BACKEND=cuda"),
        ("tiny-cuda-nn", "TCNN_CUDA_ARCHITECTURES", "86;90"),
        ("transformer-engine", "NVTE_CUDA_ARCHS", "86;90a"),
        ("cudf", "CUDF_CMAKE_CUDA_ARCHITECTURES", "86-real;90a"),
        ("apex", "APEX_CUDA_EXT", "1"),
        ("mamba-ssm", "NVCC_APPEND_FLAGS", "--threads=1"),
        (
            "cupy",
            "CUPY_NVCC_GENERATE_CODE",
            "arch=compute_86,code=sm_86;arch=compute_90a,code=sm_90a;arch=compute_90a,code=compute_90a",
        ),
    ] {
        assert_eq!(
            case(project, 2, 64).tools("12.8", "2.8").arch("8.6 9.0a+PTX").get(name),
            expected,
            "{project}"
        );
    }
    let flashmla = case("flashmla", 2, 64).tools("12.8", "2.8");
    assert_eq!(
        ["FLASH_MLA_DISABLE_SM90", "FLASH_MLA_DISABLE_SM100"].map(|name| flashmla.get(name)),
        ["unset", "1"]
    );
    let notes = case("onnxruntime", 2, 64).arch("9.0a").sizing().findings.notes;
    assert!(
        notes[0]
            .ends_with("--parallel 2 --nvcc_threads 1 --cmake_extra_defines 'CMAKE_CUDA_ARCHITECTURES=90'")
    );
}

#[test]
fn cuda_is_switched_on_only_where_it_can_be_built_and_never_over_the_user() {
    assert_eq!(case("xformers", 2, 64).arch("8.0").get("FORCE_CUDA"), "unset");
    let mut cpu_torch = case("apex", 2, 64).tools("12.8", "2.8").arch("8.0");
    cpu_torch.facts.torch_is_cpu_only = true;
    assert_eq!(cpu_torch.get("APEX_CUDA_EXT"), "unset");
    let llama = || case("llama-cpp-python", 2, 64).tools("12.8", "");
    let exported = llama().set("CMAKE_ARGS", "-DGGML_CUDA=off").arch("8.0").sizing().variables;
    let later = exported.iter().fold(llama(), |case, variable| case.set(&variable.name, &variable.value));
    assert_eq!(later.arch("9.0").get("CMAKE_ARGS"), "-DGGML_CUDA=off -DCMAKE_CUDA_ARCHITECTURES=90-real");
}

#[test]
fn a_source_build_is_forced_only_where_a_prebuilt_wheel_will_not_do() {
    let forced = |command: &str, list: Option<&str>| {
        let mut case = case("mamba-ssm", 2, 64).tools("13.0", "2.9").command(command);
        case.choices.arch = list.map(|list| list.parse().unwrap());
        case.get("MAMBA_FORCE_BUILD") == "TRUE"
    };
    assert!(forced("pip wheel mamba-ssm", Some("9.0")) && forced("pip install mamba-ssm", Some("11.0")));
    assert!(!forced("pip wheel mamba-ssm", None) && !forced("pip install mamba-ssm", Some("9.0")));
}

#[test]
fn only_a_list_from_the_flag_or_the_config_is_an_order() {
    let mamba = || case("mamba-ssm", 2, 64).tools("12.8", "2.8");
    let is_order = |case: Case| case.sizing().archs_are_explicit;
    assert!(is_order(mamba().arch("9.0")) && is_order(mamba().gpus(&["9.0"]).arch("native")));
    assert!(
        !is_order(mamba().gpus(&["9.0"]))
            && !is_order(mamba().set(LIST, "9.0"))
            && !is_order(mamba().arch("all"))
    );
    mamba().arch("9.0").warns("fixes its own targets");
}

#[test]
fn threads_in_the_users_flags_count_for_every_project() {
    for (project, name, flags) in
        [("apex", "NVCC_PREPEND_FLAGS", "--threads 4"), ("xformers", "NVCC_APPEND_FLAGS", "-t4")]
    {
        let case = case(project, 8, 256).arch("7.5 8.0 8.6 9.0").set(name, flags);
        assert_eq!([case.get("MAX_JOBS"), case.get(name)], ["2", "unset"], "{project}");
    }
}

#[test]
fn cmakes_own_words_are_understood() {
    let cmake = |text| case("cmake", 2, 64).tools("12.8", "").set("CUDAARCHS", text).get("CUDAARCHS");
    assert_eq!(["RAPIDS", "OFF"].map(cmake), ["RAPIDS", "OFF"]);
    assert_eq!(cmake("all-major"), "50-real;60-real;70-real;80-real;90-real;100-real;120");
    assert_eq!(case("torch", 2, 64).set(LIST, "8").get(LIST), "8.0");
}

#[test]
fn what_is_sure_to_fail_is_refused_and_what_may_is_warned_of() {
    case("flash-attn-3", 2, 64).arch("10.0").conflicts("none of those runs on 10.0");
    case("vllm", 2, 64).tools("12.8", "2.8").arch("7.0").conflicts("7.5 or later");
    case("flash-attn", 2, 64).arch("8.0 11.0").warns("2.8.3");
    let with = |project, change: fn(&mut Facts)| {
        let mut case = case(project, 2, 64).tools("12.6", "2.8").gpus(&["9.0"]);
        change(&mut case.facts);
        case
    };
    with("apex", |facts| facts.torch_cuda = Some(Version(12, 8))).conflicts("needs them equal");
    with("vllm", |facts| facts.gcc = Some(Gcc { path: "gcc".into(), major: 10 })).conflicts("needs gcc 11");
    with("vllm", |facts| facts.gcc = Some(Gcc { path: "gcc".into(), major: 12 })).warns("may need gcc 13");
    with("torch", |facts| facts.msvc = Some(50)).conflicts("MSVC up to 19.49");
    with("torch", |facts| facts.driver_cuda = Some(Version(12, 2)))
        .arch("8.0+PTX")
        .warns("cannot read the PTX");
    let compat = with("torch", |facts| {
        facts.driver = Some(Version(470, 0));
        facts.driver_cuda = Some(Version(12, 6));
    });
    assert_eq!(compat.get(LIST), "9.0+PTX");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn every_visible_gpu_is_served_or_named(
        project in prop::sample::select(vec!["torch", "flash-attn", "vllm", "flashinfer", "transformer-engine", "cmake"]),
        cuda in prop::sample::select(vec!["11.8", "12.4", "12.8", "12.9", "13.0"]),
        torch in prop::sample::select(vec!["2.0", "2.6", "2.8", "2.9", "unknown"]),
        gpus in prop::sample::subsequence(vec!["6.1", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1"], 1..4),
        gib in 4..64u64,
    ) {
        let case = case(project, 8, gib).tools(cuda, torch).gpus(&gpus).command(INSTALL);
        let sizing = case.sizing();
        let name = &case.project.arch_variable.as_ref().unwrap().0;
        let written = sizing.variables.iter().find(|variable| variable.name == *name).map_or(Vec::new(), |variable| arch::tests::list(&variable.value));
        for gpu in &case.facts.gpus {
            let named = sizing.findings.warnings.iter().chain(&sizing.findings.conflicts).any(|text| text.contains(&format!("the {gpu} GPU")));
            prop_assert!(named || written.iter().any(|arch| arch.serves(*gpu)), "{gpu}: {sizing:?}");
        }
    }
}
