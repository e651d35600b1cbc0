//! Tells from a process's name and arguments whether it is a stage, and of which file.

use crate::cuda::arch::Arch;
use serde::{Deserialize, Serialize};
use std::{fmt, path::Path, sync::LazyLock};

const SOURCES: &[&str] = &[
    "cu", "cpp", "cc", "cxx", "c++", "cp", "c", "ii", "i", "ptx", "rs", "f", "f90", "s", "m", "mm", "hip",
    "cppm",
];
/// A header is taken for the source only when no other source is named, as for a precompiled header.
const HEADERS: &[&str] = &["h", "hh", "hpp", "hxx", "cuh"];
/// What nvcc puts between a source's name and the extension of a file that it makes from it.
const NVCC_MARKS: &[&str] = &["cpp1", "cpp4", "cudafe1", "stub", "reg", "fatbin", "compute_", "sm_"];
/// Flags whose value may look like a source, and is not the one being compiled.
const TAKE_A_FILE: &[&str] = &["-o", "-include", "-imacros", "--gen_c_file_name", "--stub_file_name"];
/// nvcc's own files are named tmpxft_<pid>_<number>-<number>_<source>.<more>.
const NVCC_FILE_MARK: &str = "tmpxft_";
const LONGEST_NAME: usize = 120;
/// No file's name has a slash.
const DIGEST_MARK: char = '/';
const STANDARD_INPUT: &str = "(standard input)";
const NO_FILE: &str = "(no file)";

/// One entry of stages.toml, which explains the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    names: Vec<String>,
    redo: bool,
    pub share: f64,
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Catalogue {
        stage: Vec<Kind>,
    }
    toml::from_str::<Catalogue>(include_str!("stages.toml")).expect("a test reads it").stage
});

/// What history knows a stage by.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StageKey {
    /// With ` -E` after it if the stage only preprocesses.
    pub program: String,
    /// The source's `short_name`, or a digest that stands for it.
    pub source: String,
    pub arch: Option<Arch>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    /// The share of the project's stated peak that such a stage is likely to hold.
    pub share: f64,
    pub program: String,
    /// The source's name without its folder or extension.
    pub source: String,
    /// The source as its arguments spell it, or else the output. Empty if they name neither.
    pub path: String,
    /// Its working folder, or empty if that is not known.
    pub folder: String,
    /// How the temporary files begin that are named in its arguments, as in `tmpxft_01f3`. That is the same
    /// for all the stages of one call of nvcc.
    pub nvcc_prefix: Option<String>,
    /// What to call the source in a log or a report, if it may be another user's.
    pub alias: Option<String>,
    /// It works on a file of the build, unlike a linker or a test of the compiler.
    pub has_source: bool,
    pub key: StageKey,
    /// Its kind may be redone, and it names its output and takes nothing from its standard input.
    pub looks_repeatable: bool,
    /// The size of the PTX that it assembles, or zero.
    pub ptx_bytes: u64,
}

impl Kind {
    pub fn of(program: &str) -> Option<&'static Self> {
        // A cross compiler, or conda's, has its target in front, as in x86_64-conda-linux-gnu-ld.
        let program =
            ["-gnu-", "-musl-"].iter().find_map(|end| Some(program.rsplit_once(end)?.1)).unwrap_or(program);
        let without_version = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let name = without_version.strip_suffix('-').unwrap_or(program);
        KINDS.iter().find(|kind| kind.names.iter().any(|known| known == name))
    }
}

impl Identity {
    /// `arguments` come after the program's own name.
    pub fn of(program: &str, arguments: &[String]) -> Option<Self> {
        let kind = Kind::of(program)?;
        let words = || arguments.iter().map(String::as_str);
        let after = |flags: &[&str]| {
            arguments.windows(2).find(|pair| flags.contains(&pair[0].as_str())).map(|pair| pair[1].as_str())
        };
        let output = after(&["-o", "--gen_c_file_name"]);
        let input = |extensions| {
            let is_input = |(before, word): &(&str, &str)| {
                !word.starts_with('-') && !TAKE_A_FILE.contains(before) && has_extension(word, extensions)
            };
            [""].into_iter().chain(words()).zip(words()).find(is_input).map(|(_, word)| word)
        };
        let path = after(&["--orig_src_file_name", "--crate-name", "-main-file-name"])
            .or_else(|| input(SOURCES))
            .or_else(|| after(&["-dumpbase"]).filter(|name| Path::new(name).extension().is_some()))
            .or_else(|| input(HEADERS));
        let named = path.and_then(source_name);
        let has_source = named.is_some();
        let source = named.or_else(|| source_name(path.or(output)?)).unwrap_or_else(|| {
            let reads_a_pipe = words().filter(|word| *word == "-").count() > usize::from(output == Some("-"));
            if reads_a_pipe { STANDARD_INPUT } else { NO_FILE }.into()
        });

        let arch = after(&["-arch"]).or_else(|| words().find_map(|word| word.strip_prefix("-arch=")));
        let arch = arch.and_then(|arch| Arch::parse(arch.rsplit('_').next()?));
        let key = StageKey {
            program: if words().any(|word| word == "-E") { format!("{program} -E") } else { program.into() },
            source: short_name(&source).into(),
            arch: if takes_an_arch(program) { arch } else { None },
        };
        // clang and rustc are told a bare name beside the path.
        let path = after(&["--orig_src_file_name"]).or_else(|| input(SOURCES)).or(path).or(output);
        Some(Self {
            share: kind.share,
            program: program.into(),
            source,
            path: path.unwrap_or_default().into(),
            folder: String::new(),
            nvcc_prefix: words().find_map(nvcc_prefix),
            alias: None,
            has_source,
            key,
            looks_repeatable: kind.redo && output.is_some() && words().all(|word| word != "-"),
            ptx_bytes: 0,
        })
    }

    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: folder.to_string_lossy().into(), ..self }
    }

    /// Whether `path` is a file that nvcc made from the source.
    pub fn reads_an_intermediate(&self) -> bool {
        nvcc_prefix(&self.path).is_some() || self.path.ends_with(".ptx") || self.path.contains(".cudafe1.")
    }

    /// Whether it only prepares a source for the stages that compile it.
    pub fn is_of_the_front_end(&self) -> bool {
        self.key.program.ends_with(" -E") || self.program == "cudafe++"
    }

    /// Whether it is one of nvcc's stages that cannot be the last on the way to an object.
    pub fn is_always_followed(&self) -> bool {
        self.is_of_the_front_end() || ["cicc", "ptxas"].contains(&self.program.as_str())
    }

    /// The architecture whose device code it compiles. A device link has one too, and compiles nothing.
    pub fn compiled_arch(&self) -> Option<Arch> {
        if self.program == "nvlink" { None } else { self.key.arch }
    }

    /// The only name of the source that may be shown or stored.
    pub fn shown_source(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.source)
    }

    /// A key that no other file of the same name has, on a machine of many users and projects.
    pub fn key_for(&self, owner: &str) -> StageKey {
        // The folder of nvcc's own files says nothing of the source, and may be new each time.
        let subfolder = match self.path.rsplit_once('/') {
            Some((subfolder, _)) if nvcc_prefix(&self.path).is_none() => subfolder,
            _ => "",
        };
        self.key.digested([owner, &self.folder, subfolder, &self.source].join("\0").as_bytes())
    }

    /// Whether its arguments name a source or an output. If not, nothing tells it from a heavier stage of its program.
    pub fn names_a_file(&self) -> bool {
        ![STANDARD_INPUT, NO_FILE].contains(&self.source.as_str())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}", self.program, self.shown_source())
    }
}

impl StageKey {
    /// This key with a digest of `identity` in place of the source's name.
    pub fn digested(&self, identity: &[u8]) -> Self {
        Self { source: format!("{DIGEST_MARK}{}", &blake3::hash(identity).to_hex()[..16]), ..self.clone() }
    }

    pub fn is_digested(&self) -> bool {
        self.source.starts_with(DIGEST_MARK)
    }
}

pub fn takes_an_arch(program: &str) -> bool {
    ["cicc", "ptxas", "nvlink"].contains(&program)
}

fn nvcc_prefix(path: &str) -> Option<String> {
    let (pid, _) = path.rsplit(['/', '\\']).next()?.strip_prefix(NVCC_FILE_MARK)?.split_once('_')?;
    Some(format!("{NVCC_FILE_MARK}{pid:.16}"))
}

pub fn is_source(path: &str) -> bool {
    has_extension(path, SOURCES)
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let extension = Path::new(path).extension();
    extension.is_some_and(|end| extensions.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// A source's name, without its folder, its extension or what nvcc adds. Returns `None` for `-` and
/// /dev/null, and for the file on which nvcc tests the host's compiler.
pub fn source_name(path: &str) -> Option<String> {
    if path == "-" || path.starts_with("/dev/null") {
        return None;
    }
    let name = path.rsplit(['/', '\\']).next()?;
    let name = name.strip_prefix(NVCC_FILE_MARK).map_or(Some(name), |rest| rest.splitn(3, '_').nth(2))?;
    let mut stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    while let Some((shorter, mark)) = stem.rsplit_once('.')
        && NVCC_MARKS.iter().any(|known| mark == *known || (known.ends_with('_') && mark.starts_with(known)))
    {
        stem = shorter;
    }
    (!stem.is_empty()).then(|| stem.chars().take(LONGEST_NAME).collect())
}

/// What the profile knows a source by: its name up to the first dot.
pub fn short_name(source: &str) -> &str {
    source.split('.').next().unwrap_or(source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn names_the_file_behind_each_of_nvccs_stages() {
        for (line, file, repeatable) in [
            (
                "cicc --c++17 --orig_src_file_name /a/my_fwd.cu -arch compute_90a /tmp/tmpxft_0a_00-7_my_fwd.cpp1.ii -o /tmp/x.ptx",
                "my_fwd",
                true,
            ),
            (
                "ptxas -arch=sm_80 -m64 /tmp/tmpxft_000001f3_00000000-6_my_fwd.compute_80.ptx -o /tmp/x.cubin",
                "my_fwd",
                true,
            ),
            ("cc1plus -quiet /tmp/tmpxft_0a_00-6_my_fwd.cudafe1.cpp -o -", "my_fwd", false),
            ("ld -shared -o build/ext.so a.o", "ext", true),
            ("rustc --crate-name regex src/lib.rs -o x", "regex", false),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let identity = Identity::of(&words[0], &words[1..]).unwrap();
            assert_eq!((identity.key.source.as_str(), identity.looks_repeatable), (file, repeatable));
        }
        let is_stage = |name| Kind::of(name).is_some();
        assert!(is_stage("clang++-18") && is_stage("clang-18.1") && is_stage("cc1") && !is_stage("ninja"));
        assert!(is_stage("x86_64-conda-linux-gnu-ld") && !is_stage("x86_64-linux-gnu-g++-12"));
    }

    #[test]
    fn only_a_stage_of_device_code_has_an_architecture() {
        for (line, arch) in [
            ("cicc --orig_src_file_name a.cu -arch compute_90a -o x.ptx", Some("90a")),
            ("ptxas -arch=sm_100f a.ptx -o x.cubin", Some("100f")),
            ("nvlink -arch=sm_80 a.o -o x.cubin", None),
            ("cc1plus a.cpp -o a.s", None),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let compiled = Identity::of(&words[0], &words[1..]).unwrap().compiled_arch();
            assert_eq!(compiled.map(Arch::number).as_deref(), arch, "{line}");
        }
    }

    #[test]
    fn a_key_for_an_owner_tells_folders_apart_but_not_nvccs_temporary_names() {
        let key = |path: &str, owner: &str| {
            Identity::of("ptxas", &["-arch=sm_80".into(), path.into()]).unwrap().key_for(owner)
        };
        assert_ne!(key("a/kernel.ptx", "1"), key("b/kernel.ptx", "1"));
        assert_ne!(key("a/kernel.ptx", "1"), key("a/kernel.ptx", "2"));
        assert_eq!(key("/x/tmpxft_0a_00-6_kernel.ptx", "1"), key("/y/tmpxft_0b_00-7_kernel.ptx", "1"));
        assert_eq!(key("a/kernel.ptx", "1").arch, Arch::parse("80"));
    }

    #[test]
    fn every_stage_is_named_after_its_file_or_is_known_to_have_none() {
        for (line, source, has_source) in [
            ("cc1plus -quiet main.C -quiet -dumpbase main.C -dumpbase-ext .C -o /tmp/cc1.s", "main", true),
            ("cc1plus -quiet a/k.inl -dumpbase k.inl -o /tmp/cc1.s", "k", true),
            ("cc1plus -quiet -include first.h -include more.c gemm.v2.cpp -o /tmp/cc1.s", "gemm.v2", true),
            ("cc1plus -E all.hpp -o /tmp/all.ii", "all", true),
            ("ptxas /tmp/tmpxft_0a_00-6_gemm.v2.compute_80.ptx -o x.cubin", "gemm.v2", true),
            ("cc1plus -E -quiet - -dumpbase -", "(standard input)", false),
            ("cc1plus -E -quiet /dev/null -dumpbase null", "(no file)", false),
            ("cc1plus -E /tmp/tmpxft_0a_00000000-2.cpp -o -", "(no file)", false),
            ("ld -shared -o build/ext.so a.o", "ext", false),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let identity = Identity::of(&words[0], &words[1..]).unwrap();
            assert_eq!((identity.source.as_str(), identity.has_source), (source, has_source), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_arguments_give_a_short_name(words in prop::collection::vec("-o|-arch|tmpxft_\\PC{0,9}|\\PC{0,300}", 0..6)) {
            let identity = Identity::of("cicc", &words).unwrap();
            prop_assert!(identity.key.source.chars().count() <= LONGEST_NAME);
        }
    }
}
