//! The start checks look at the Python that the command will use, which need not be the first on PATH.

use crate::sandbox::{Ran, Sandbox, ran};
use std::{fs, os::unix::fs::PermissionsExt};

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, text);
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A Python that describes itself as having a torch for that CUDA, or none.
fn python(sandbox: &Sandbox, folder: &str, cuda: Option<&str>) {
    let torch = cuda.map(|_| "2.8.0");
    let found = serde_json::json!({"version": "3.12", "pip": "25.0", "torch": torch, "torch_cuda": cuda, "sites": []});
    script(sandbox, &format!("{folder}/python"), &format!("#!/bin/sh\necho '{found}'\n"));
}

/// nvcc is 12.8, and the first Python on PATH has a torch that suits it.
fn with_tools() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let nvcc =
        "#!/bin/sh\ncase $1 in --version | -V) echo 'release 12.8, V12.8.0' ;; *) echo sm_90 ;; esac\n";
    script(&sandbox, "bin/nvcc", nvcc);
    script(&sandbox, "bin/ninja", "#!/bin/sh\n");
    python(&sandbox, "bin", Some("12.8"));
    sandbox
}

fn dry_run(sandbox: &Sandbox, installer: &str) -> Ran {
    let line = format!("run --dry-run --arch 9.0 -- {installer} --no-build-isolation causal-conv1d");
    ran(sandbox.command(&line).env("PATH", sandbox.path("bin")).env("CUDA_HOME", sandbox.root()))
}

#[test]
fn a_bare_pip_is_judged_by_the_python_in_its_first_line() {
    let sandbox = with_tools();
    python(&sandbox, "other", Some("13.0"));
    script(&sandbox, "bin/pip", &format!("#!{}\n", sandbox.path("other/python").display()));
    dry_run(&sandbox, "pip wheel").exits(3, "torch was built for CUDA 13.0");
    dry_run(&sandbox, "python -m pip wheel").ok();
}

#[test]
fn the_python_in_pips_variable_comes_first() {
    let sandbox = with_tools();
    python(&sandbox, "other", Some("13.0"));
    let mut run =
        sandbox.command("run --dry-run --arch 9.0 -- python -m pip wheel --no-build-isolation causal-conv1d");
    run.env("PATH", sandbox.path("bin")).env("CUDA_HOME", sandbox.root());
    ran(run.env("PIP_PYTHON", sandbox.path("other/python"))).exits(3, "torch was built for CUDA 13.0");
}

#[test]
fn uv_is_asked_for_its_python() {
    let sandbox = with_tools();
    python(&sandbox, ".venv/bin", None);
    script(&sandbox, "bin/uv", "#!/bin/sh\n[ \"$1 $2\" = 'python find' ] && echo .venv/bin/python\n");
    dry_run(&sandbox, "uv pip install").exits(3, ".venv/bin/python has none");
}

#[test]
fn a_cmake_that_may_have_another_toolkit_is_warned_and_not_refused() {
    let sandbox = with_tools();
    sandbox.write("configured/CMakeCache.txt", "");
    let dry_run = |cmake: &str| {
        let mut run = sandbox.command(&format!("run --dry-run --arch 7.0 -- cmake {cmake}"));
        ran(run.env("PATH", sandbox.path("bin")).env("CUDA_HOME", sandbox.root()))
    };
    dry_run("-B fresh").exits(3, "cannot build 7.0");
    for cmake in ["--build configured", "--preset old", "-B fresh --toolchain old.cmake"] {
        dry_run(cmake).exits(0, "cannot build 7.0");
    }
}

#[test]
fn a_missing_nvcc_is_named() {
    let sandbox = with_tools();
    fs::remove_file(sandbox.path("bin/nvcc")).unwrap();
    let has_usual_toolkit = std::path::Path::new("/usr/local/cuda/bin/nvcc").exists();
    let said = dry_run(&sandbox, "python -m pip wheel").err;
    assert_eq!(said.contains("there is no nvcc in CUDA_HOME or on PATH"), !has_usual_toolkit, "{said}");
}
