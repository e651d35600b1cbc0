//! How each kind of project wants an architecture list written.

use crate::{
    cuda::{
        arch::{Arch, ArchRequest, Variant, normalise},
        releases,
    },
    text::join,
    version::Version,
};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grammar {
    /// `8.0;9.0a+PTX`, from a fixed list, for cpp_extension.
    #[default]
    Torch,
    /// The same spelling, for torch's CMake package.
    TorchCmake,
    /// `8.0;9.0+PTX`, with no suffixes.
    DottedPtx,
    /// `8.0;9.0`
    Dotted,
    /// `arch=compute_80,code=sm_80;arch=compute_90,code=sm_90`
    Gencode,
    /// `80;90`
    Numbers,
    /// `8.0 9.0a 12.0f`
    Flashinfer,
    /// `80-real;90`, for CMake itself.
    Cmake,
    /// The project takes no list.
    None,
}

impl Grammar {
    pub fn has_ptx(self) -> bool {
        matches!(self, Self::Torch | Self::TorchCmake | Self::Cmake | Self::DottedPtx | Self::Gencode)
    }

    pub fn has_suffixes(self) -> bool {
        !matches!(self, Self::Numbers | Self::Dotted | Self::DottedPtx)
    }

    /// Whether `text` is no list, but a word that the project gives a meaning of its own.
    pub fn is_keyword(self, text: &str) -> bool {
        self == Self::Cmake
            && ["RAPIDS", "OFF", "FALSE", "NO", "0"].contains(&text.trim().to_uppercase().as_str())
    }

    pub fn read(self, text: &str) -> Result<ArchRequest, String> {
        if self != Self::Gencode {
            return text.parse();
        }
        let codes = text.split([';', ',']).filter(|part| !part.trim().starts_with("arch="));
        join(codes, " ").replace("code=", "").replace("current", "native").parse()
    }

    fn item(self, arch: Arch) -> String {
        let number = arch.capability.packed() + arch.suffix();
        match self {
            Self::Numbers => number,
            Self::Cmake => number + if arch.ptx { "" } else { "-real" },
            Self::Gencode if arch.ptx => {
                format!("arch=compute_{number},code=sm_{number};arch=compute_{number},code=compute_{number}")
            }
            Self::Gencode => format!("arch=compute_{number},code=sm_{number}"),
            _ => arch.to_string(),
        }
    }

    fn separators(self) -> &'static [char] {
        match self {
            Self::Torch | Self::TorchCmake | Self::DottedPtx => &[';', ' '],
            Self::Flashinfer => &[' '],
            _ => &[';'],
        }
    }

    pub fn write(self, archs: &[Arch]) -> String {
        join(archs.iter().map(|arch| self.item(*arch)), &self.separators()[0].to_string())
    }

    /// Whether the project's parser takes `text` as it stands, and reads `archs` from it.
    pub fn already_says(self, text: &str, archs: &[Arch]) -> bool {
        if self == Self::Gencode {
            return text.starts_with("arch=")
                && self.read(text).is_ok_and(|request| normalise(request.archs) == archs);
        }
        let read = |item: &str| {
            let arch = *item.parse::<ArchRequest>().ok()?.archs.first()?;
            // In CMake a bare number means PTX too, and `-virtual` means PTX alone.
            let cmake_form = self == Self::Cmake
                && self.item(Arch { ptx: true, ..arch }) == item.trim_end_matches("-virtual");
            (self.item(arch) == item || cmake_form).then_some(arch)
        };
        text.split(self.separators())
            .map(read)
            .collect::<Option<Vec<_>>>()
            .is_some_and(|read| normalise(read) == archs)
    }

    /// Why torch's parser would reject `arch`. Where torch is unknown, its newest is assumed.
    pub fn objection(self, arch: Arch, torch: Option<Version>) -> Option<String> {
        let version = torch.unwrap_or(Version(u32::MAX, 0));
        let advice = match self {
            Self::Torch if !releases::torch().archs(version)?.contains(&Arch { ptx: false, ..arch }) => {
                releases::torch().advice(arch, version)
            }
            Self::TorchCmake if version < releases::torch_cmake_since(arch) => {
                Some(format!("{} or later", releases::torch_cmake_since(arch)))
            }
            _ => return None,
        };
        let name = format!("{}{}", arch.capability, arch.suffix());
        match (torch, advice) {
            (Some(torch), Some(advice)) => {
                Some(format!("torch {torch} does not accept {name}; use torch {advice}"))
            }
            (None, Some(_)) => None,
            (_, None) if arch.variant == Variant::Family => {
                Some(format!("torch's extension builder takes no f suffix, as in {name}"))
            }
            (_, None) => Some(format!("no torch that buildprep knows accepts {name}")),
        }
    }
}
