//! Tells from a process's name and arguments whether it is a compiler stage, and of which file.

use crate::govern::policy::Key;
use std::path::Path;

/// Programs that read files and write files, so that starting one again does no harm.
const REPEATABLE: &[&str] =
    &["cicc", "ptxas", "cudafe++", "cc1plus", "cc1", "nvlink", "ld", "ld.bfd", "ld.gold", "ld.lld"];
/// Safe to pause, but they have children or hold jobserver tokens, which a restart would lose.
const PAUSABLE: &[&str] = &["lto1", "lto1-ltrans", "rustc", "clang", "clang++"];

const SOURCES: &[&str] = &["cu", "cpp", "cc", "cxx", "c", "ii", "ptx", "rs"];

pub struct Identity {
    pub key: Key,
    /// The source's name without its folder or extension.
    pub file: String,
    pub repeatable: bool,
}

pub fn is_stage(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('-').unwrap_or(name);
    REPEATABLE.contains(&name) || PAUSABLE.contains(&unversioned)
}

pub fn identify(name: &str, arguments: &[String]) -> Identity {
    let after = |flags: &[&str]| {
        arguments.windows(2).find(|pair| flags.contains(&pair[0].as_str())).map(|pair| pair[1].as_str())
    };
    let is_source = |word: &&str| {
        !word.starts_with('-')
            && Path::new(word).extension().is_some_and(|end| SOURCES.iter().any(|source| end == *source))
    };
    let words = || arguments.iter().skip(1).map(String::as_str);
    let output = after(&["-o", "--gen_c_file_name"]);
    let path =
        after(&["--orig_src_file_name"]).or_else(|| words().find(is_source)).or(output).unwrap_or(name);
    let stem = Path::new(path).file_name().map_or(name.into(), |file| file.to_string_lossy());
    // nvcc's own files are named tmpxft_<pid>_<number>-<number>_<source>.<more>.
    let stem = stem.strip_prefix("tmpxft_").and_then(|rest| rest.splitn(3, '_').nth(2)).unwrap_or(&stem);
    let file: String = stem.split('.').next().unwrap_or(stem).chars().take(120).collect();

    let arch = after(&["-arch"])
        .or_else(|| words().find_map(|word| word.strip_prefix("-arch=")))
        .and_then(|arch| arch.rsplit('_').next());
    let stage = if words().any(|word| word == "-E") { format!("{name} -E") } else { name.into() };
    // What has gone through a pipe cannot be read or written a second time.
    let piped = words().any(|word| word == "-") || output.is_none_or(|file| file.starts_with("/dev/"));
    let key = Key { stage, file: arch.map_or(file.clone(), |arch| format!("{file} {arch}")) };
    Identity { key, file, repeatable: REPEATABLE.contains(&name) && !piped }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        ] {
            let arguments: Vec<String> = line.split(' ').map(Into::into).collect();
            let identity = identify(&arguments[0], &arguments);
            assert_eq!((identity.key.file.as_str(), identity.repeatable), (file, repeatable));
        }
        assert!(is_stage("clang++-18") && is_stage("cc1") && !is_stage("ninja"));
    }
}
