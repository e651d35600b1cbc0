//! Tells from a process's name and arguments whether it is a stage, and of which file.

use serde::Deserialize;
use std::{path::Path, sync::LazyLock};

const SOURCES: &[&str] = &["cu", "cpp", "cc", "cxx", "c", "ii", "ptx", "rs", "f", "f90"];
const LONGEST_NAME: usize = 120;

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
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub stage: String,
    /// The source, and after a space the architecture if the stage has one.
    pub file: String,
}

#[derive(Debug)]
pub struct Identity {
    pub kind: &'static Kind,
    pub program: String,
    /// The source's name without its folder or extension.
    pub source: String,
    pub key: Key,
    /// Its kind may be redone, and it names its output and takes nothing from its standard input.
    pub looks_repeatable: bool,
}

impl Kind {
    pub fn of(program: &str) -> Option<&'static Self> {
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
        let is_source = |word: &&str| {
            !word.starts_with('-')
                && Path::new(word).extension().is_some_and(|end| SOURCES.iter().any(|source| end == *source))
        };
        let output = after(&["-o", "--gen_c_file_name"]);
        let path = after(&["--orig_src_file_name", "--crate-name"]).or_else(|| words().find(is_source));
        let source = source_name(path.or(output).unwrap_or(program));

        let arch = after(&["-arch"])
            .or_else(|| words().find_map(|word| word.strip_prefix("-arch=")))
            .and_then(|arch| arch.rsplit('_').next());
        let key = Key {
            stage: if words().any(|word| word == "-E") { format!("{program} -E") } else { program.into() },
            file: arch.map_or(source.clone(), |arch| format!("{source} {arch:.8}")),
        };
        let looks_repeatable = kind.redo && output.is_some() && words().all(|word| word != "-");
        Some(Self { kind, program: program.into(), source, key, looks_repeatable })
    }
}

pub fn source_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    // nvcc's own files are named tmpxft_<pid>_<number>-<number>_<source>.<more>.
    let name = name.strip_prefix("tmpxft_").and_then(|rest| rest.splitn(3, '_').nth(2)).unwrap_or(name);
    name.chars().take_while(|c| *c != '.').take(LONGEST_NAME).collect()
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
                "my_fwd 90a",
                true,
            ),
            (
                "ptxas -arch=sm_80 -m64 /tmp/tmpxft_000001f3_00000000-6_my_fwd.compute_80.ptx -o /tmp/x.cubin",
                "my_fwd 80",
                true,
            ),
            ("cc1plus -quiet /tmp/tmpxft_0a_00-6_my_fwd.cudafe1.cpp -o -", "my_fwd", false),
            ("ld -shared -o build/ext.so a.o", "ext", true),
            ("rustc --crate-name regex src/lib.rs -o x", "regex", false),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let identity = Identity::of(&words[0], &words[1..]).unwrap();
            assert_eq!((identity.key.file.as_str(), identity.looks_repeatable), (file, repeatable));
        }
        let is_stage = |name| Kind::of(name).is_some();
        assert!(is_stage("clang++-18") && is_stage("clang-18.1") && is_stage("cc1") && !is_stage("ninja"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_arguments_give_a_short_name(words in prop::collection::vec("-o|-arch|tmpxft_\\PC{0,9}|\\PC{0,300}", 0..6)) {
            let identity = Identity::of("cicc", &words).unwrap();
            prop_assert!(identity.key.file.chars().count() <= LONGEST_NAME + 9);
        }
    }
}
