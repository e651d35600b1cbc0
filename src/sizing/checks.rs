//! The mismatches between tools that would end a build hours in.

use super::{
    certainty::Compiles,
    choices::Choices,
    facts::Facts,
    grammar::Grammar,
    isolation,
    outcome::{Findings, Sizing},
    project::Project,
};
use crate::cuda::{
    arch::{self, Arch},
    releases,
};

/// Checks the architecture list against the project's cautions and this machine's GPUs.
pub fn check_list(project: &Project, facts: &Facts, archs: &[Arch], is_given: bool, findings: &mut Findings) {
    let cautions =
        project.cautions.iter().filter(|(about, _)| archs.iter().any(|arch| arch.capability == **about));
    findings.warnings.extend(cautions.map(|(about, caution)| format!("{about} is in the list: {caution}")));
    let cuda = facts.toolkit.as_ref().map(|toolkit| toolkit.version);
    for gpu in arch::normalise(facts.gpus.iter().copied().map(Arch::plain)) {
        if archs.is_empty() || archs.iter().any(|arch| arch.runs_on(gpu.capability)) {
            continue;
        }
        if !archs.iter().any(|arch| arch.serves(gpu.capability)) {
            findings.warnings.extend(is_given.then(|| {
                format!("nothing in the list runs on this machine's {gpu} GPU; add {gpu} if the result is to run here")
            }));
        } else if let Some((cuda, known)) = cuda.zip(facts.driver_cuda).filter(|(cuda, known)| cuda > known) {
            findings.warnings.push(format!(
                "only PTX serves this machine's {gpu} GPU, and a driver for CUDA {known} cannot read the PTX of CUDA {cuda}; add {gpu} to the list, or upgrade the driver"
            ));
        }
    }
}

pub fn check_tools(project: &Project, facts: &Facts, compiles: Compiles, findings: &mut Findings) {
    let mut found = Findings::default();
    find_mismatches(project, facts, &mut found);
    match compiles {
        Compiles::Never => return,
        Compiles::Perhaps => findings.warnings.extend(
            found
                .conflicts
                .into_iter()
                .map(|conflict| format!("if anything is compiled with these tools: {conflict}")),
        ),
        Compiles::Surely => findings.conflicts.extend(found.conflicts),
    }
    findings.warnings.extend(found.warnings);
}

fn find_mismatches(project: &Project, facts: &Facts, findings: &mut Findings) {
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
        Some(built) if built != cuda && project.same_cuda_as_torch => {
            let is_turned_off = project.constants.iter().any(|(name, on)| facts.inherited.users(&name.0).is_some_and(|own| own != on));
            if is_turned_off { &mut findings.warnings } else { &mut findings.conflicts }.push(format!(
                "torch was built for CUDA {built} and nvcc is {cuda}, and {} needs them equal; point CUDA_HOME at CUDA {built}, or install a torch built for {cuda}",
                project.name
            ));
        }
        None if facts.torch_is_cpu_only && project.uses_torch() => {
            findings.warnings.push(format!("the torch here was built without CUDA; install one built for CUDA {}", cuda.0));
        }
        _ => {}
    }
    if let Some(gcc) = &facts.gcc {
        let below = |wanted: Option<u32>, verb| {
            let wanted = wanted.filter(|wanted| gcc.major < *wanted)?;
            Some(format!(
                "{} {verb} gcc {wanted} or later, and {} is {}; install a newer one and set CC, CXX and CUDAHOSTCXX",
                project.name,
                gcc.path.display(),
                gcc.major
            ))
        };
        match below(project.min_gcc, "needs") {
            Some(conflict) => findings.conflicts.push(conflict),
            None => findings.warnings.extend(below(project.advised_gcc, "may need")),
        }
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
    if let Some((msvc, newest)) = facts.msvc.zip(release.msvc).filter(|(msvc, newest)| msvc > newest) {
        findings.conflicts.push(format!(
            "CUDA {cuda} takes MSVC up to 19.{newest}, and the active one is 19.{msvc}; choose an older toolset with `vcvarsall -vcvars_ver=14.{}`, or install a newer toolkit",
            newest / 10
        ));
    }
}

/// The driver plays no part in a build, so it refuses only an install of code for this machine's own GPU.
pub fn check_driver(facts: &Facts, compiles: Compiles, archs: &[Arch], findings: &mut Findings) {
    let Some(cuda) = facts.toolkit.as_ref().map(|toolkit| toolkit.version) else { return };
    // With cuda-compat, the library that programs load is newer than the kernel's driver.
    let has_new_library = facts.driver_cuda.is_some_and(|known| known.0 >= cuda.0);
    let oldest = releases::cuda().at(cuda).and_then(|release| release.driver);
    let Some((driver, oldest)) = facts.driver.zip(oldest) else { return };
    if driver.0 >= oldest || has_new_library || compiles == Compiles::Never {
        return;
    }
    let message = format!(
        "code from CUDA {cuda} needs driver {oldest} or later, and this one is {}; upgrade it, or use an older toolkit",
        driver.0
    );
    let is_for_this_gpu = facts.gpus.iter().any(|gpu| archs.iter().any(|arch| arch.runs_on(*gpu)));
    if compiles == Compiles::Surely && facts.build.only_installs() && is_for_this_gpu {
        findings.conflicts.push(message);
    } else {
        findings.warnings.push(message);
    }
}

/// `has_named_toolkit` says that the list's own warning already names the missing toolkit.
pub fn check_missing_tools(
    project: &Project,
    facts: &Facts,
    has_named_toolkit: bool,
    findings: &mut Findings,
) {
    let build = &facts.build;
    if build.words.is_empty() || build.changes_tools {
        return;
    }
    if facts.toolkit.is_none() && !has_named_toolkit {
        findings.warnings.push(
            "there is no nvcc in CUDA_HOME or on PATH; install a CUDA toolkit, or pass --cuda if it is in a container".into(),
        );
    }
    let Some(python) = facts.python.as_ref().filter(|python| python.torch.is_none()) else { return };
    if !build.runs_python() || facts.is_isolated() {
        return;
    }
    let message = format!(
        "the build needs torch, and {} has none; install it there first, with `pip install torch`",
        python.program.display()
    );
    let is_imported = build.folders.iter().any(|folder| isolation::imports_torch(folder))
        || (project.has_no_wheels() && !build.has_other_sources && !build.requirements.is_empty());
    if is_imported && build.installer.is_some() && !build.has_other_commands {
        findings.conflicts.push(message);
    } else if !project.packages.is_empty() || project.is_in(&build.working_folder) {
        findings.warnings.push(message);
    }
}

/// Without ninja, torch compiles one file at a time, and calls nvcc where nothing can stand in front of it.
pub fn check_ninja(
    project: &Project,
    facts: &Facts,
    choices: &Choices,
    compiles: Compiles,
    sizing: &mut Sizing,
) {
    let is_torchs_builder =
        project.uses_torch() && !project.uses_cmake && project.grammar != Grammar::TorchCmake;
    if !facts.lacks_ninja || !is_torchs_builder || !facts.build.runs_python() || facts.is_isolated() {
        return;
    }
    // Only on Windows does the way to the wrapper lead through ninja.
    let loss = if cfg!(windows) { ", with no trimming and no cache" } else { "" };
    let message = format!(
        "ninja is not on PATH, so torch will compile one file at a time{loss}; run `pip install ninja`, and activate that environment"
    );
    let needs_trimming = sizing.enforces_its_list(choices) && !project.takes_a_list();
    // The stand-in for an unknown project may not use torch at all.
    let has_torch = facts.python.as_ref().is_some_and(|python| python.torch.is_some());
    let is_known =
        !project.packages.is_empty() || facts.build.folders.iter().any(|folder| project.is_in(folder));
    match compiles {
        Compiles::Never => {}
        Compiles::Surely if cfg!(windows) && has_torch && is_known && (choices.caches || needs_trimming) => {
            sizing.findings.conflicts.push(message)
        }
        _ => sizing.findings.warnings.push(message),
    }
}
