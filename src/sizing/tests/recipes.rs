//! Lists that a project accepts and then cannot build, each as its own source has it.

use super::*;

#[test]
fn sageattention_builds_hopper_alone() {
    let sage = || case("sageattention", 2, 64).tools("12.8", "2.8");
    assert_eq!([sage().get(LIST), sage().arch("H100").get(LIST)], ["8.0;8.6;8.9;12.0", "9.0"]);
    assert_eq!(sage().get("EXT_PARALLEL"), "1");
    sage().warns("9.0 is left out");
    sage().arch("8.6 9.0").conflicts("build once with --arch 9.0");
}

#[test]
fn transformer_engine_keeps_an_entry_for_cmake_and_xformers_gets_hoppers_suffix() {
    let list = |project, name, arch| case(project, 2, 64).tools("12.8", "2.8").arch(arch).get(name);
    assert_eq!(list("transformer-engine", "NVTE_CUDA_ARCHS", "B200"), "100;100a");
    assert_eq!(list("xformers", LIST, "H100"), "8.0;9.0a");
    assert!(list("xformers", LIST, "all").contains("9.0a"));
}

#[test]
fn a_gpu_may_need_a_newer_toolkit_than_its_project() {
    case("sageattention", 2, 64).tools("12.1", "2.4").arch("8.9").conflicts("12.4");
}

#[test]
fn a_project_with_kernels_for_exact_gpus_is_never_shrunk() {
    let mut vllm = case("vllm", 8, 8).tools("12.8", "2.8").arch("8.0 8.6 8.9");
    vllm.choices.arch_policy = ArchPolicy::Fit;
    assert_eq!(vllm.get(LIST), "8.0;8.6;8.9");
}
