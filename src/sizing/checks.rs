//! The mismatches between tools that would end a build hours in.

use super::{facts::Facts, project::Project, variable::Findings};
use crate::cuda::releases;

/// `runs_here` says that the build is for this machine's GPUs, which makes its driver matter.
pub fn check_tools(project: &Project, facts: &Facts, runs_here: bool, findings: &mut Findings) {
    let Some(cuda) = facts.toolkit.as_ref().map(|toolkit| toolkit.version) else { return };
    if let Some(lowest) = project.min_cuda.filter(|lowest| cuda < *lowest) {
        findings.conflicts.push(format!(
            "{} needs CUDA {lowest} or later, and this is {cuda}; install a newer toolkit",
            project.name
        ));
    }
    match facts.torch_cuda.filter(|_| project.uses_torch()) {
        Some(built) if built.0 != cuda.0 => findings.conflicts.push(format!(
            "torch was built for CUDA {built} and nvcc is {cuda}, which torch refuses; point CUDA_HOME at a CUDA {} toolkit, or install a torch built for CUDA {}",
            built.0, cuda.0
        )),
        None if facts.torch_is_cpu_only && project.uses_torch() => {
            findings.warnings.push(format!("the torch here was built without CUDA; install one built for CUDA {}", cuda.0));
        }
        _ => {}
    }
    let Some(release) = releases::cuda().at(cuda) else { return };
    if let Some((gcc, newest)) =
        facts.gcc.as_ref().zip(release.gcc).filter(|(gcc, newest)| gcc.major > *newest)
    {
        let message = format!(
            "CUDA {cuda} takes gcc up to {newest}, and {} is {}; install gcc-{newest} and set CC=gcc-{newest} CXX=g++-{newest} CUDAHOSTCXX=g++-{newest}",
            gcc.path.display(),
            gcc.major
        );
        // A toolkit newer than the table may well take a newer gcc.
        if releases::cuda().knows(cuda) { &mut findings.conflicts } else { &mut findings.warnings }
            .push(message);
    }
    if let Some((driver, oldest)) =
        facts.driver.zip(release.driver).filter(|(driver, oldest)| driver.0 < *oldest)
    {
        let message = format!(
            "code from CUDA {cuda} needs driver {oldest} or later, and this one is {}; upgrade it, or use an older toolkit",
            driver.0
        );
        if runs_here { &mut findings.conflicts } else { &mut findings.warnings }.push(message);
    }
}
