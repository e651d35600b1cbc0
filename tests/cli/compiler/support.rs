use crate::{
    sandbox::{Ran, Sandbox, ran},
    stand_in::{install, report},
};
use std::process::Command;

pub const THREE_TARGETS: &str = "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";

/// A toolkit in `cuda`, and a source for each name that holds that name.
pub fn project(sources: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with(&["cuda/bin/nvcc.profile", "cuda/nvvm/libdevice"]);
    sandbox.write("cuda/include/cuda_runtime.h", "");
    install(&sandbox, "cuda/bin/nvcc");
    for name in sources {
        sandbox.write(&format!("{name}.cu"), format!("{name}\n"));
    }
    sandbox
}

pub fn command(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    let mut command = sandbox.command(&format!("run --for cmake --report report.json {options} -- sh -c"));
    let path = format!("{}:/usr/bin:/bin", sandbox.path("cuda/bin").display());
    command.arg(script).env("PATH", path).env("CUDA_HOME", sandbox.path("cuda"));
    command
}

pub fn build(sandbox: &Sandbox, options: &str, script: &str) -> Ran {
    ran(&mut command(sandbox, options, script))
}

/// Compiles the sources side by side, and joins their objects in `all`.
pub fn library_of(sources: &[&str]) -> String {
    let compiles: String =
        sources.iter().map(|name| format!("nvcc -arch=sm_80 -c {name}.cu & jobs=\"$jobs $!\"; ")).collect();
    let objects: String = sources.iter().map(|name| format!("{name}.o ")).collect();
    format!(
        "rm -f *.o all; {compiles} for job in $jobs; do wait $job || exit; done; cat {objects} >new && mv new all"
    )
}

/// The sources that were really compiled since the last call, in the order of their names.
pub fn take_compiled(sandbox: &Sandbox) -> Vec<String> {
    let mut sources: Vec<String> =
        sandbox.read("compiles.log").lines().map(|line| line.replace(".cu", "")).collect();
    sandbox.write("compiles.log", "");
    sources.sort();
    sources
}

pub fn targets_of(sandbox: &Sandbox, object: &str) -> String {
    sandbox.read(object).lines().next().unwrap().into()
}

pub fn cached(sandbox: &Sandbox, key: &str) -> u64 {
    report(sandbox)["cache"][key].as_u64().unwrap()
}
