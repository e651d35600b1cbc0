//! Picks the architectures to build, and checks each one against the project, nvcc and torch.

use super::{facts::Facts, grammar::Grammar, outcome::Findings, project::Project};
use crate::{
    cuda::{
        arch::{Arch, ArchRequest, Variant, normalise, shrink, with_ptx_on_last},
        releases,
        toolkit::Toolkit,
    },
    text::join,
    version::Version,
};

#[derive(Clone, Copy)]
pub struct Picker<'a> {
    pub project: &'a Project,
    pub facts: &'a Facts,
    pub toolkit: Option<&'a Toolkit>,
    /// What the project does not offer is built all the same.
    pub is_forced: bool,
    /// The list is the one that the user gave the project itself, so nothing is added to it.
    pub is_projects_own: bool,
}

impl Picker<'_> {
    /// What the project builds for `wanted`, or why it cannot.
    fn translate(&self, wanted: Arch) -> Result<Vec<Arch>, String> {
        let name = &self.project.name;
        let grammar = self.project.grammar;
        let lowest = self.project.lowest_arch(self.toolkit.map(|toolkit| toolkit.version));
        if let Some(lowest) = lowest.filter(|lowest| wanted.capability < *lowest && !self.is_forced) {
            return Err(format!("{name} needs architecture {lowest} or later, not {}", wanted.capability));
        }
        let needed = self.project.min_cuda_by_arch.get(&wanted.capability);
        if let Some((needed, toolkit)) =
            needed.zip(self.toolkit).filter(|(needed, toolkit)| toolkit.version < **needed)
        {
            return Err(format!(
                "{name} cannot build for {} with CUDA {}; use CUDA {needed} or later",
                wanted.capability, toolkit.version
            ));
        }
        let mut arch = Arch { ptx: wanted.ptx && grammar.has_ptx(), ..wanted };
        if let Some(targets) = &self.project.targets {
            match targets.archs.iter().rfind(|target| target.runs_on(wanted.capability)) {
                Some(target) if self.project.keeps_suffixes && target.capability == arch.capability => {}
                Some(target) => arch = *target,
                None if self.is_forced => {}
                None => {
                    let targets = join(&targets.archs, " ");
                    return Err(format!(
                        "{name} builds only {targets}, and none of those runs on {}",
                        wanted.capability
                    ));
                }
            }
        }
        let with = |variant| Arch { variant, ..arch };
        match (grammar, arch.variant) {
            _ if !grammar.has_suffixes() && !self.project.keeps_suffixes => arch = with(Variant::Plain),
            // FlashInfer's kernels need the suffixes, and only its newer releases add them by themselves.
            (Grammar::Flashinfer, Variant::Plain) if arch.capability.0 >= 9 => {
                let family =
                    arch.capability == Version(12, 0) && self.objection(with(Variant::Family)).is_none();
                arch = with(if family { Variant::Family } else { Variant::Exact });
            }
            // Where the `f` suffix is refused, an `a` target for each family member gives the same features and GPUs.
            (_, Variant::Family) if grammar.objection(arch, self.facts.torch).is_some() => {
                let members = (arch.capability.1..10)
                    .map(|minor| Version(arch.capability.0, minor))
                    .filter(|gpu| arch.runs_on(*gpu));
                let exact = members
                    .map(|capability| Arch { capability, ..with(Variant::Exact) })
                    .filter(|member| self.objection(*member).is_none());
                let members: Vec<Arch> = exact.collect();
                if members.first().is_some_and(|first| first.capability == arch.capability) {
                    return Ok(members);
                }
            }
            _ => {}
        }
        self.objection(arch).map_or_else(|| Ok(self.as_the_project_needs(arch)), Err)
    }

    fn as_the_project_needs(&self, arch: Arch) -> Vec<Arch> {
        let entries = self.project.builds_as.get(&arch.capability).map(|request| request.archs.clone());
        let can_be_built = |entries: &Vec<Arch>| entries.iter().all(|entry| self.objection(*entry).is_none());
        match entries
            .filter(can_be_built)
            .filter(|_| !self.is_projects_own && arch.variant != Variant::Family)
        {
            Some(entries) if arch.ptx => with_ptx_on_last(entries),
            Some(entries) => entries,
            None => vec![arch],
        }
    }

    fn objection(&self, arch: Arch) -> Option<String> {
        let bare = Arch { ptx: false, ..arch };
        let by_nvcc = self.toolkit.filter(|toolkit| !toolkit.archs.contains(&bare)).map(|toolkit| {
            let advice = releases::cuda()
                .advice(bare, toolkit.version)
                .map_or(String::new(), |advice| format!("; use CUDA {advice}"));
            format!("CUDA {} cannot build {bare}{advice}", toolkit.version)
        });
        by_nvcc.or_else(|| self.project.grammar.objection(arch, self.facts.torch))
    }

    /// Where the build may bring another toolkit, what this one lacks is only a warning.
    fn translate_for_the_build(&self, wanted: Arch, findings: &mut Findings) -> Result<Vec<Arch>, String> {
        let translated = self.translate(wanted);
        if let Err(objection) = &translated
            && self.facts.build.changes_tools
            && let Ok(built) = (Self { toolkit: None, ..*self }).translate(wanted)
        {
            findings.warnings.push(format!("if anything is compiled with these tools: {objection}"));
            return Ok(built);
        }
        translated
    }

    /// Translates a list that the user gave. Each item that cannot be built is a conflict. It is only a warning if the
    /// list is `borrowed`, meaning written for another project, and some of it suits this one.
    pub fn given(&self, request: &ArchRequest, borrowed: bool, findings: &mut Findings) -> Vec<Arch> {
        let mut archs = Vec::new();
        let mut objections = Vec::new();
        for wanted in &request.archs {
            match self.translate_for_the_build(*wanted, findings) {
                Ok(built) => archs.extend(built),
                Err(objection) => objections.push(objection),
            }
        }
        for (name, members) in &request.named {
            let mut built: Vec<Arch> =
                members.iter().filter_map(|member| self.translate(*member).ok()).flatten().collect();
            if members.iter().any(|member| member.ptx) {
                built = self.finish(built);
            }
            objections.extend(
                self.translate(members[0])
                    .err()
                    .filter(|_| built.is_empty())
                    .map(|objection| format!("for {name}, {objection}")),
            );
            archs.extend(built);
        }
        if borrowed && !(archs.is_empty() && self.project.takes_a_list()) {
            findings
                .warnings
                .extend(objections.into_iter().map(|objection| format!("left out of the list: {objection}")))
        } else {
            findings.conflicts.extend(
                objections.into_iter().map(|objection| with_remedy(&objection, "take it out of the list")),
            )
        }
        if request.native && self.facts.gpus.is_empty() {
            findings.conflicts.push(
                "the list asks for the native architecture, and no GPU is visible; name the architectures"
                    .into(),
            );
        }
        if (request.all || request.all_major) && self.toolkit.is_none() {
            findings
                .conflicts
                .push("the list asks for all architectures, and no toolkit is found; pass --cuda".into());
        }
        archs.extend(if request.native { self.for_gpus(findings) } else { Vec::new() });
        archs.extend(if request.all { self.supported() } else { Vec::new() });
        archs.extend(if request.all_major { self.finish(shrink(&self.supported())) } else { Vec::new() });
        let archs = normalise(archs);
        for family in archs.iter().filter(|arch| arch.variant == Variant::Family) {
            if archs
                .iter()
                .any(|other| other.capability == family.capability && other.variant == Variant::Plain)
            {
                findings.conflicts.push(format!(
                    "nvcc cannot build {0} and {0}f together; keep one of them",
                    family.capability
                ));
            }
        }
        archs
    }

    /// The GPUs that a list is for, whatever the project makes of them. Empty for all of them.
    pub fn gpus_of(&self, request: &ArchRequest) -> Vec<Arch> {
        if request.all || request.all_major {
            return Vec::new();
        }
        let known = self.toolkit.map_or_else(|| releases::cuda().gpus(), |toolkit| toolkit.archs.clone());
        request.explicit(&known, &self.facts.gpus)
    }

    /// The `supported` architectures, without the oldest ones where torch or the project has no use for them.
    pub fn usual(&self) -> Vec<Arch> {
        let cuda = self.facts.torch_cuda.or(self.toolkit.map(|toolkit| toolkit.version));
        let of_torch =
            self.facts.torch.zip(cuda).and_then(|(torch, cuda)| releases::torch_lowest_arch(torch, cuda));
        let lowest = of_torch.max(self.project.usual_min_arch);
        self.supported().into_iter().filter(|arch| Some(arch.capability) >= lowest).collect()
    }

    pub fn for_gpus(&self, findings: &mut Findings) -> Vec<Arch> {
        let mut archs = Vec::new();
        let mut objections = Vec::new();
        for gpu in normalise(self.facts.gpus.iter().copied().map(Arch::plain)) {
            let objection = match self.translate(gpu) {
                Ok(built) => {
                    archs.extend(built);
                    continue;
                }
                Err(objection) => objection,
            };
            // The tools are older than the GPU: the newest code that they make may still run on it.
            match self.supported().into_iter().rfind(|arch| arch.serves(gpu.capability)) {
                Some(older) => {
                    findings
                        .warnings
                        .push(format!("building {older} for the {gpu} GPU, because {objection}"));
                    archs.push(older);
                }
                None => objections.push(format!("nothing built would run on the {gpu} GPU: {objection}")),
            }
        }
        if archs.is_empty() {
            findings.conflicts.extend(
                objections
                    .into_iter()
                    .map(|objection| with_remedy(&objection, "build for other GPUs with --arch")),
            )
        } else {
            findings.warnings.extend(objections)
        }
        self.finish(normalise(archs))
    }

    /// Every desktop and server GPU that the project, the toolkit and torch all know.
    pub fn supported(&self) -> Vec<Arch> {
        let known = self
            .toolkit
            .map(|toolkit| toolkit.archs.clone())
            .or_else(|| releases::torch().archs(self.facts.torch?));
        let plain =
            known.into_iter().flatten().filter(|arch| arch.variant == Variant::Plain && !arch.is_tegra());
        self.finish(normalise(plain.filter_map(|arch| self.translate(arch).ok()).flatten()))
    }

    pub fn finish(&self, archs: Vec<Arch>) -> Vec<Arch> {
        if self.project.grammar.has_ptx() {
            with_ptx_on_last(archs)
        } else {
            archs.into_iter().map(|arch| Arch { ptx: false, ..arch }).collect()
        }
    }
}

/// Appends `remedy` to `objection`, as an alternative if the objection already ends in a remedy of its own.
fn with_remedy(objection: &str, remedy: &str) -> String {
    format!("{objection}{} {remedy}", if objection.contains("; ") { ", or" } else { ";" })
}
