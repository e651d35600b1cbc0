//! Architecture lists: how people write them, and which GPUs the result runs on.

use super::gpu_names;
use crate::version::Version;
use std::{collections::BTreeMap, fmt, str::FromStr};

const LONGEST_LIST: usize = 1024;

/// torch's names, each with what it means in the newest torch.
const NAMES: &[(&str, &str)] = &[
    ("kepler", "3.5+PTX"),
    ("kepler+tesla", "3.7"),
    ("maxwell", "5.0 5.2+PTX"),
    ("maxwell+tegra", "5.3"),
    ("pascal", "6.0 6.1+PTX"),
    ("volta", "7.0+PTX"),
    ("volta+tegra", "7.2"),
    ("turing", "7.5+PTX"),
    ("ampere", "8.0 8.6+PTX"),
    ("ampere+tegra", "8.7"),
    ("ada", "8.9+PTX"),
    ("hopper", "9.0+PTX"),
    ("blackwell", "10.0 10.3 12.0 12.1+PTX"),
    ("blackwell+tegra", "11.0"),
    ("rubin", "10.7+PTX"),
];

/// Jetson and Drive parts. NVIDIA promises no binary compatibility to or from them.
const TEGRA: &[Version] = &[
    Version(5, 3),
    Version(6, 2),
    Version(7, 2),
    Version(8, 7),
    Version(8, 8),
    Version(10, 1),
    Version(11, 0),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Variant {
    Plain,
    /// `f`: features of one family, for its later members too.
    Family,
    /// `a`: features of exactly this GPU.
    Exact,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch {
    pub capability: Version,
    pub variant: Variant,
    pub ptx: bool,
}

impl Arch {
    pub fn plain(capability: Version) -> Self {
        Self { capability, variant: Variant::Plain, ptx: false }
    }

    pub fn is_tegra(self) -> bool {
        TEGRA.contains(&self.capability)
    }

    /// Whether its machine code runs on `gpu`, with no compiling at load time.
    pub fn runs_on(self, gpu: Version) -> bool {
        let later_in_family =
            gpu.0 == self.capability.0 && gpu > self.capability && !self.is_tegra() && !TEGRA.contains(&gpu);
        gpu == self.capability || (later_in_family && self.variant != Variant::Exact)
    }

    /// Whether it runs on `gpu`, either as machine code or through the driver compiling its PTX.
    pub fn serves(self, gpu: Version) -> bool {
        self.runs_on(gpu) || (self.ptx && self.variant == Variant::Plain && gpu >= self.capability)
    }

    pub fn suffix(self) -> &'static str {
        match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Exact => "a",
        }
    }

    /// As nvcc numbers it, such as `90a`.
    pub fn number(self) -> String {
        format!("{}{}{}", self.capability.0, self.capability.1, self.suffix())
    }

    /// One item in lower case, as in `8.6+ptx`, `sm_90a` or `compute_80`.
    pub fn parse(item: &str) -> Option<Self> {
        let (item, ptx) = ["+ptx", "-virtual"]
            .iter()
            .find_map(|end| item.strip_suffix(end))
            .map_or((item, false), |rest| (rest, true));
        let item = item.strip_suffix("-real").unwrap_or(item);
        let (item, ptx) = item.strip_prefix("compute_").map_or((item, ptx), |rest| (rest, true));
        let item = ["sm_", "sm-", "sm"].iter().find_map(|start| item.strip_prefix(start)).unwrap_or(item);
        let (digits, variant) = match item.split_at_checked(item.len().checked_sub(1)?)? {
            (digits, "a") => (digits, Variant::Exact),
            (digits, "f") => (digits, Variant::Family),
            _ => (item, Variant::Plain),
        };
        let (major, minor) =
            digits.split_once('.').or_else(|| digits.split_at_checked(digits.len().checked_sub(1)?))?;
        let numeric = minor.len() == 1
            && [major, minor].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        let capability = Version(
            major.parse().ok().filter(|major| numeric && (3..30).contains(major))?,
            minor.parse().ok()?,
        );
        Some(Self { capability, variant, ptx })
    }
}

/// torch's spelling.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.capability, self.suffix(), if self.ptx { "+PTX" } else { "" })
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

impl TryFrom<String> for Arch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text.trim().to_lowercase())
            .ok_or_else(|| format!("{text:.40} is not a CUDA architecture"))
    }
}

/// A list as somebody typed it.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "crate::units::Scalar")]
pub struct ArchRequest {
    pub archs: Vec<Arch>,
    /// What each name in the list stands for. Older tools know only some of a name's members.
    pub named: Vec<(String, Vec<Arch>)>,
    /// `native` or `auto`: the visible GPUs.
    pub native: bool,
    /// `all` or `common`: whatever the tools support.
    pub all: bool,
    /// `all-major`: the first of each family that they support.
    pub all_major: bool,
}

crate::units::parse_from_scalar!(ArchRequest);

impl ArchRequest {
    /// The list with each name spelled out as those of its members that are `known`, and `native` as the `visible` GPUs.
    pub fn explicit(&self, known: &[Arch], visible: &[Version]) -> Vec<Arch> {
        // torch's names add PTX unasked, and whoever says Ampere means those GPUs and no later ones.
        let members = self.named.iter().flat_map(|(_, members)| members);
        let named =
            members.map(|member| Arch { ptx: false, ..*member }).filter(|member| known.contains(member));
        let native = visible.iter().filter(|_| self.native).copied().map(Arch::plain);
        normalise(self.archs.iter().copied().chain(named).chain(native))
    }
}

/// The GPUs that a list stands for. `9.0a` is the GPU 9.0, and `10.0f` is each `known` member of that family.
pub fn gpus_meant(list: &[Arch], known: &[Arch]) -> Vec<Arch> {
    let mut gpus = Vec::new();
    for arch in list {
        let ptx = arch.ptx && arch.variant == Variant::Plain;
        gpus.push(Arch { ptx, ..Arch::plain(arch.capability) });
        if arch.variant == Variant::Family {
            let members = known.iter().map(|member| member.capability).filter(|gpu| arch.runs_on(*gpu));
            gpus.extend(members.map(Arch::plain));
        }
    }
    normalise(gpus)
}

impl FromStr for ArchRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_LIST {
            return Err(format!("an architecture list is at most {LONGEST_LIST} characters long"));
        }
        let words: Vec<&str> = text
            .split(|c: char| c.is_whitespace() || ",;\"'[]\u{feff}".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        let folded = words.join(" ").to_lowercase().replace(" +", "+").replace("+ ", "+");
        // YAML reads 8.0 as a number and writes it as 8. In a longer list, `8,6` is more likely a slip.
        let folded = if matches!(folded.parse(), Ok(3..20_u8)) { folded + ".0" } else { folded };
        let items: Vec<&str> = folded.split(' ').filter(|item| !item.is_empty()).collect();
        let mut request = Self::default();
        let mut rest = items.as_slice();
        while let Some(item) = rest.first().copied() {
            if Arch::parse(item).is_none()
                && let Some(gpu) = gpu_names::starting(rest)
            {
                request.archs.push(Arch { ptx: gpu.wants_ptx, ..Arch::plain(gpu.capability) });
                rest = &rest[gpu.words..];
                continue;
            }
            rest = &rest[1..];
            let name = item.strip_suffix("+ptx").unwrap_or(item);
            match (item, NAMES.iter().find(|(known, _)| *known == name)) {
                ("native" | "auto", _) => request.native = true,
                ("all" | "common", _) => request.all = true,
                ("all-major", _) => request.all_major = true,
                (_, Some((_, members))) => {
                    let mut members: Vec<Arch> = members.to_lowercase().split(' ').filter_map(Arch::parse).collect();
                    if let Some(last) = members.last_mut() {
                        last.ptx |= name != item;
                    }
                    request.named.push((name.into(), members));
                }
                _ => request.archs.push(Arch::parse(item).ok_or_else(|| {
                    format!("{item:.40} is not a CUDA architecture or a known GPU; write it like 8.0, 9.0a, sm_120, 8.6+PTX, H100, Hopper or native")
                })?),
            }
        }
        if request == Self::default() {
            return Err("the architecture list is empty; write it like \"8.0 9.0+PTX\"".into());
        }
        Ok(request)
    }
}

/// Sorted by number, with each target once.
pub fn normalise(archs: impl IntoIterator<Item = Arch>) -> Vec<Arch> {
    let mut targets = BTreeMap::new();
    for arch in archs {
        *targets.entry((arch.capability, arch.variant)).or_default() |= arch.ptx;
    }
    targets.into_iter().map(|((capability, variant), ptx)| Arch { capability, variant, ptx }).collect()
}

/// Gives the last plain target PTX, for GPUs that are newer than the list.
pub fn with_ptx_on_last(mut archs: Vec<Arch>) -> Vec<Arch> {
    if let Some(last) = archs.iter_mut().rfind(|arch| arch.variant == Variant::Plain) {
        last.ptx = true;
    }
    archs
}

/// The fewest targets that run on the same GPUs: the lowest plain one of each family. Targets
/// with a suffix stay, since the source may need their instructions.
pub fn shrink(archs: &[Arch]) -> Vec<Arch> {
    let stands_in = |other: &Arch, arch: &Arch| {
        [other, arch].iter().all(|one| one.variant == Variant::Plain) && other.runs_on(arch.capability)
    };
    let lowest = |arch: &Arch| Arch {
        ptx: arch.ptx,
        ..*archs.iter().filter(|other| stands_in(other, arch)).min().unwrap_or(arch)
    };
    with_ptx_on_last(normalise(archs.iter().map(lowest)))
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::text::join;
    use proptest::prelude::*;

    pub fn list(text: &str) -> Vec<Arch> {
        let request: ArchRequest = text.parse().unwrap();
        normalise(request.archs.into_iter().chain(request.named.into_iter().flat_map(|(_, members)| members)))
    }

    #[test]
    fn reads_lists_as_people_type_them() {
        for text in [
            "8.0;9.0+PTX",
            " 80, 90 +ptx ;",
            "sm_80 sm_90 compute_90",
            "\"8.0\",\r\nHopper",
            "80-real;90-real;90-virtual",
            "[9.0+Ptx, SM80]",
        ] {
            assert_eq!(join(list(text), " "), "8.0 9.0+PTX", "{text}");
        }
        assert_eq!(join(list("120F 12.0a 8.6 100"), " "), "8.6 10.0 12.0f 12.0a");
        for (text, expected) in [
            ("8", "8.0"),
            ("12", "12.0"),
            ("h100, RTX 4090 a10g", "8.6 8.9 9.0"),
            ("NVIDIA H100 80GB HBM3;NVIDIA A100-SXM4-40GB 7.5", "7.5 8.0 9.0"),
            ("GeForce RTX 3080 Ti 90", "8.6 9.0"),
            ("RTX 6000 Ada Generation, Quadro RTX 6000", "7.5 8.9"),
            ("T4 Ada B200+PTX", "7.5 8.9+PTX 10.0+PTX"),
        ] {
            assert_eq!(join(list(text), " "), expected, "{text}");
        }
        for text in ["", ";", "8,6", "RTX", "H101", "8.00", "8.0b", "+8.0", "sm_", "8,0", "é", "9.0+"] {
            assert!(text.parse::<ArchRequest>().is_err(), "{text}");
        }
    }

    /// Guards against losing one of 9.0a and 10.0a from a list with both. In vllm 20207, one overwrote the other.
    #[test]
    fn shrinking_keeps_one_per_family_and_every_suffix() {
        assert_eq!(
            join(shrink(&list("7.5 8.0 8.6 8.7 8.9 9.0a 10.0a 12.0 12.1")), " "),
            "7.5 8.0 8.7 9.0a 10.0a 12.0+PTX"
        );
    }

    fn archs() -> impl Strategy<Value = Vec<Arch>> {
        let variant =
            prop::sample::select(vec![Variant::Plain, Variant::Plain, Variant::Family, Variant::Exact]);
        let arch = (7..13u32, 0..10u32, variant, any::<bool>()).prop_map(|(major, minor, variant, ptx)| {
            Arch { capability: Version(major, minor), variant, ptx }
        });
        prop::collection::vec(arch, 1..10).prop_map(normalise)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_shrunk_list_covers_the_same_gpus(archs in archs()) {
            let shrunk = shrink(&archs);
            prop_assert!(shrunk.len() <= archs.len());
            for gpu in (7..14).flat_map(|major| (0..10).map(move |minor| Version(major, minor))) {
                prop_assert_eq!(archs.iter().any(|arch| arch.runs_on(gpu)), shrunk.iter().any(|arch| arch.runs_on(gpu)));
                prop_assert!(!archs.iter().any(|arch| arch.serves(gpu)) || shrunk.iter().any(|arch| arch.serves(gpu)));
            }
        }

        #[test]
        fn a_written_list_reads_back(archs in archs()) {
            prop_assert_eq!(list(&join(&archs, ";")), archs);
        }

        #[test]
        fn any_text_gives_real_architectures_or_an_error(text in "[0-9.;af+ _-]{0,20}|\\PC{0,40}") {
            let parsed = text.parse::<ArchRequest>().map_or(Vec::new(), |request| request.archs);
            prop_assert!(parsed.iter().all(|arch| arch.capability.0 >= 3 && arch.capability.1 < 10));
        }
    }
}
