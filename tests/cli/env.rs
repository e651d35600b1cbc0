use crate::sandbox::{Sandbox, ran};

const MACHINE: &str = "--cuda 12.8 --torch 2.8 --cpus 16 --memory 64G";

#[test]
fn one_list_becomes_each_projects_own_variable() {
    let sandbox = Sandbox::with(&[]);
    for (project, variable, value) in [
        ("torch", "TORCH_CUDA_ARCH_LIST", "8.0;9.0+PTX"),
        ("Flash_Attn", "FLASH_ATTN_CUDA_ARCHS", "80;90"),
        ("flashinfer", "FLASHINFER_CUDA_ARCH_LIST", "8.0 9.0a"),
        ("cmake", "CUDAARCHS", "80-real;90"),
    ] {
        let variables =
            sandbox.run(&format!("env --json {MACHINE} --for {project} --arch ' sm_80, 90+ptx'")).json();
        assert_eq!(variables[variable], value, "{variables}");
    }
}

#[test]
fn the_project_is_recognised_and_each_value_explained() {
    let sandbox = Sandbox::with(&["vllm/envs.py"]);
    sandbox.run(&format!("env {MACHINE} --explain")).exits(0, "project vllm").exits(0, "64 GiB");
}

#[test]
fn a_conflict_fails_at_once_with_its_fix() {
    let sandbox = Sandbox::with(&[]);
    sandbox.run("env --cuda 12.4 --arch 12.0").exits(3, "12.8");
    sandbox.run("env --cuda 13.0 --torch 2.8.0+cu128").exits(3, "--no-check");
}

#[test]
fn a_container_is_told_its_memory() {
    let sandbox = Sandbox::with(&[]);
    sandbox.run(&format!("env {MACHINE} --format docker-run")).exits(0, "--shm-size=32768m -e MAX_JOBS=");
    sandbox
        .run(&format!("env {MACHINE} --format docker-build"))
        .exits(0, "--build-arg BUILDPREP_MEMORY=65536M");
    let capped =
        ran(sandbox.command("env --json --cuda 12.8 --cpus 8 --job-memory 1G").env("BUILDPREP_MEMORY", "1G"));
    assert_eq!(capped.json()["MAX_JOBS"], "1");
}

#[test]
fn a_later_step_remembers_the_project_and_renews_what_was_picked() {
    let sandbox = Sandbox::with(&[]);
    let after = |first: &str, second: &str| {
        let exported = sandbox.run(&format!("env --json {MACHINE} {first}")).json();
        let pairs = exported.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        ran(sandbox.command(&format!("env --json {MACHINE} {second}")).envs(pairs)).json()
    };
    assert_eq!(after("--for flash-attn", "--arch 9.0")["FLASH_ATTN_CUDA_ARCHS"], "90");
    assert_eq!(after("--arch 9.0", "--arch 8.0,8.6")["CUDA_COMPUTE_CAP"], "80");
}

#[test]
fn the_users_list_beats_the_configs_and_one_that_loses_is_pointed_out() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("config.toml", "[env]\narch = ['8.0', '9.0']");
    let with = |list| {
        ran(sandbox.command(&format!("env --json {MACHINE}")).env("TORCH_CUDA_ARCH_LIST", list)).json()
    };
    assert_eq!(["", "8.6"].map(|list| with(list)["TORCH_CUDA_ARCH_LIST"].clone()), ["8.0;9.0", "8.6"]);
    let both = [("TORCH_CUDA_ARCH_LIST", "9.0"), ("FLASH_ATTN_CUDA_ARCHS", "80")];
    ran(sandbox.command(&format!("env {MACHINE} --for flash-attn")).envs(both)).exits(0, "wins over");
    ran(sandbox.command("env").env("CUDA_HOME", sandbox.root())).exits(0, "correct CUDA_HOME");
}

#[test]
fn lists_and_job_counts_are_taken_as_people_type_them() {
    let variables =
        Sandbox::with(&[]).run(&format!("env --arch 8.0 RTX 4090 h100 -j4 --json {MACHINE}")).json();
    assert_eq!([&variables["TORCH_CUDA_ARCH_LIST"], &variables["MAX_JOBS"]], ["8.0;8.9;9.0", "4"]);
}

#[test]
fn a_repositorys_recipe_is_read_by_env_and_never_by_maximize() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("pyproject.toml", "[tool.buildprep]\r\nconstants = { WITH_CUDA = 'yes' }\r\n");
    assert_eq!(sandbox.run(&format!("env --json {MACHINE}")).json()["WITH_CUDA"], "yes");
    sandbox.write("pyproject.toml", "[tool.buildprep]\njobs = 4");
    sandbox.run(&format!("env {MACHINE}")).exits(2, "[tool.buildprep]");
    sandbox.run(&format!("maximize --dry-run {MACHINE}")).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn a_slurm_allocation_limits_the_jobs() {
    let sandbox = Sandbox::with(&[]);
    let jobs = |options: &str, share: [(&str, &str); 2]| {
        let mut command =
            sandbox.command(&format!("env --json --cuda 12.8 --arch 8.0 --job-memory 256M {options}"));
        ran(command.env("SLURM_JOB_ID", "7").envs(share)).json()["MAX_JOBS"].clone()
    };
    assert_eq!(jobs("--cpus 64", [("SLURM_MEM_PER_CPU", "768"), ("SLURM_CPUS_ON_NODE", "2")]), "2");
    assert_eq!(jobs("--memory 16G", [("SLURM_MEM_PER_NODE", "0"), ("SLURM_CPUS_PER_TASK", "1")]), "1");
}
