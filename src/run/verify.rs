//! Compares what nvcc really compiled with what was asked for, and warns as soon as they are known to differ.

use crate::{
    cuda::arch::{Arch, Variant, normalise},
    text::join,
};
use std::collections::BTreeSet;

/// Some projects compile each file for one GPU, so a GPU is reported missing only once this many files lack it.
const FILES_BEFORE_DOUBT: usize = 3;

#[derive(Default)]
pub struct Verifier {
    /// The GPUs that the result is meant for. Empty if it is for all of them.
    wanted: Vec<Arch>,
    /// The list as the project was given it, which may name other targets than the GPUs' own.
    announced: Vec<Arch>,
    is_enforced: bool,
    built: Vec<Arch>,
    files: BTreeSet<String>,
    has_told_of_extra: bool,
    doubted: Vec<Arch>,
    /// False where the targets are known only from the stages that were seen.
    pub knows_command_lines: bool,
    pub advice: Vec<String>,
}

impl Verifier {
    pub fn new(wanted: &[Arch], announced: &[Arch], is_enforced: bool) -> Self {
        Self { wanted: wanted.into(), announced: announced.into(), is_enforced, ..Self::default() }
    }

    pub fn has_seen_a_compile(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn built(&self) -> Vec<String> {
        self.built.iter().map(Arch::to_string).collect()
    }

    /// Returns the warnings that this compile gives cause for.
    pub fn compiled(&mut self, source: &str, archs: &[Arch]) -> Vec<String> {
        self.files.insert(source.into());
        self.built = normalise(self.built.iter().chain(archs).copied());
        let mut warnings = Vec::from_iter(self.extra_in(source, archs));
        let unserved = self.unserved();
        if self.files.len() >= FILES_BEFORE_DOUBT && self.doubted.is_empty() && !unserved.is_empty() {
            let files = self.files.len();
            let list = join(&unserved, " ");
            warnings
                .push(format!("none of the first {files} files is compiled for {list}; {}", self.remedy()));
            self.doubted = unserved;
        }
        warnings
    }

    fn extra_in(&mut self, source: &str, archs: &[Arch]) -> Option<String> {
        let is_asked_for = |arch: &Arch| {
            let is_later = |wanted: &Arch| wanted.ptx && arch.capability > wanted.capability;
            let is_member =
                |wanted: &Arch| wanted.variant == Variant::Family && wanted.runs_on(arch.capability);
            self.announced.iter().any(|other| other.capability == arch.capability)
                || self
                    .wanted
                    .iter()
                    .any(|wanted| arch.serves(wanted.capability) || is_later(wanted) || is_member(wanted))
        };
        let extra = normalise(archs.iter().filter(|arch| !is_asked_for(arch)).copied());
        // Trimming leaves each file at least one target, even an unwanted one, or the file would not compile.
        let is_its_last = self.is_enforced && extra.len() == 1 && normalise(archs.iter().copied()).len() == 1;
        if self.wanted.is_empty()
            || extra.is_empty()
            || is_its_last
            || std::mem::replace(&mut self.has_told_of_extra, true)
        {
            return None;
        }
        let name = source.rsplit(['/', '\\']).next().unwrap_or(source);
        let wanted = join(&self.wanted, ",");
        let found = format!("{name} is compiled for {}, which nobody asked for", join(&extra, " "));
        if self.is_enforced {
            self.advice.push(format!(
                "{found}: this call of nvcc is beyond buildprep's reach or cannot be trimmed safely, or a script, NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS adds them"
            ));
            return self.advice.last().cloned();
        }
        let share = extra.len() * 100 / normalise(archs.iter().copied()).len();
        let advice =
            format!("`buildprep run --arch {wanted}` drops such targets, about {share}% of that file's work");
        self.advice.push(format!("{found}; {advice}"));
        self.advice.last().cloned()
    }

    fn unserved(&self) -> Vec<Arch> {
        // nvcc's default target is not known here, so a build that names none is not judged.
        let is_served = |wanted: &&Arch| {
            self.built.is_empty() || self.built.iter().any(|arch| arch.serves(wanted.capability))
        };
        let unserved = self.wanted.iter().filter(|wanted| !is_served(wanted));
        normalise(unserved.map(|wanted| Arch { variant: Variant::Plain, ptx: false, ..*wanted }))
    }

    pub fn remedy(&self) -> String {
        format!("`--arch {} --arch-policy force` adds what is missing", join(&self.wanted, ","))
    }

    /// Says which of the wanted GPUs no compile was for, if there are any.
    pub fn shortfall(&self) -> Option<String> {
        let unserved = self.unserved();
        let built = join(&self.built, " ");
        (!unserved.is_empty()).then(|| {
            format!("the result will not run on {}, since it holds only {built}", join(unserved, " "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::arch::tests::list;

    #[test]
    fn unwanted_targets_are_told_of_once_and_at_the_first_file() {
        let mut verifier = Verifier::new(&list("8.6"), &[], false);
        let said = verifier.compiled("dir/a.cu", &list("7.5 8.0 9.0 10.0")).concat();
        assert!(
            said.starts_with("a.cu is compiled for 7.5 9.0 10.0")
                && said.contains("--arch 8.6")
                && said.contains("75%"),
            "{said}"
        );
        assert_eq!((verifier.compiled("b.cu", &list("7.5 8.0")), verifier.shortfall()), (vec![], None));
        assert_eq!(verifier.built(), ["7.5", "8.0", "9.0", "10.0"]);
    }

    #[test]
    fn a_gpu_is_missed_only_when_no_file_serves_it() {
        let mut verifier = Verifier::new(&list("8.0"), &[], true);
        let said: Vec<_> =
            ["a", "b", "c", "d"].map(|file| verifier.compiled(file, &list("9.0a")).len()).into();
        assert_eq!(said, [0, 0, 1, 0]);
        assert!(verifier.shortfall().unwrap().contains("will not run on 8.0"));
        verifier.compiled("e", &list("7.5+PTX"));
        assert_eq!(verifier.shortfall(), None);
    }
}
