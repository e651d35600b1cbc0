//! What the build's command changes about the list and the checks.

use super::*;

#[test]
fn a_projects_own_list_is_narrowed_unasked_only_for_an_install() {
    let list = |command| {
        case("flash-attn", 2, 64)
            .tools("12.8", "2.8")
            .gpus(&["9.0"])
            .command(command)
            .get("FLASH_ATTN_CUDA_ARCHS")
    };
    assert_eq!(
        [INSTALL, "uv pip install --no-build-isolation .", "python setup.py develop"].map(list),
        ["90"; 3]
    );
    for keeps in [
        "",
        "pip wheel --no-build-isolation .",
        "python -m build --no-isolation",
        "python setup.py bdist_wheel",
        "sh -c 'pip install ninja && ./build.sh'",
    ] {
        assert_eq!(list(keeps), "unset", "{keeps}");
    }
}

#[test]
fn an_old_driver_refuses_only_an_install_that_compiles() {
    let with_old_driver = |command| {
        let mut case = case("mamba-ssm", 2, 64).tools("13.0", "2.9").gpus(&["9.0"]).command(command);
        case.facts.driver = Some(Version(570, 26));
        case
    };
    with_old_driver(INSTALL).conflicts("needs driver 580");
    let wheel = with_old_driver("pip wheel --no-build-isolation .");
    wheel.warns("needs driver 580");
    assert_eq!(wheel.sizing().findings.conflicts, [""; 0]);
}

#[test]
fn nothing_is_refused_where_nothing_may_be_built_or_the_tools_may_change() {
    let conflicts = |command| {
        let mut case = case("flash-attn", 2, 64).tools("13.0", "2.8").arch("9.0").command(command);
        case.facts.torch_cuda = Some(Version(12, 8));
        case.sizing().findings.conflicts
    };
    assert!(conflicts(INSTALL).concat().contains("torch refuses"));
    for command in [
        "docker buildx build .",
        "sudo docker run --rm image make",
        "pip install --only-binary :all: flash-attn",
        "pip install flash_attn-2.8.3-cp311-cp311-linux_x86_64.whl",
        "sh -c 'pip install torch && pip install --no-build-isolation .'",
    ] {
        assert_eq!(conflicts(command), [""; 0], "{command}");
    }
}

#[test]
fn the_command_says_where_its_results_go() {
    let folders = |command| {
        let build = case("torch", 2, 64).command(command).facts.build;
        [build.output_folders, build.build_folders].map(|folders| folders.len())
    };
    assert_eq!(["pip wheel x", "uv build", "pip install -t out x"].map(folders), [[1, 0]; 3]);
    assert_eq!(["make -j4", "cmake --build src", "python setup.py build_ext -i"].map(folders), [[0, 1]; 3]);
    assert_eq!(["pip install x", "cmake -B src", "./build.sh"].map(folders), [[0, 0]; 3]);
}
