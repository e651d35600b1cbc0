//! Finds the file that a stage works on, in the spellings of Microsoft's tools too.

use crate::{
    build_tools::response_file::{self, Quoting},
    govern::model::stage::Identity,
    host::processes::Launch,
};

pub fn identity(launch: &Launch) -> Option<Identity> {
    let words = launch.command.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
    let expand = |word: String| {
        let read = |file: &str| response_file::read(&launch.folder.join(file), Quoting::Msvc);
        word.strip_prefix('@').and_then(read).unwrap_or_else(|| vec![word])
    };
    let arguments: Vec<String> = words.flat_map(expand).flat_map(in_gnu_spelling).collect();
    Some(Identity::of(&launch.program, &arguments)?.in_folder(&launch.folder))
}

fn in_gnu_spelling(word: String) -> Vec<String> {
    let Some(option) = word.strip_prefix(['/', '-']) else { return vec![word] };
    let after = |name: &str| option.strip_prefix(name).filter(|rest| !rest.is_empty());
    if let Some(output) = after("Fo").or(after("OUT:")).or(after("out:")) {
        // A folder names no file.
        if output.ends_with(['\\', '/']) { Vec::new() } else { vec!["-o".into(), output.into()] }
    } else if let Some(source) = after("Tp").or(after("Tc")) {
        vec![source.into()]
    } else {
        vec![format!("-{option}")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;
    use std::path::Path;

    fn identity_of(line: &str, folder: &Path) -> Identity {
        let words: Vec<&str> = line.split(' ').collect();
        let command = words.iter().map(Into::into).collect();
        identity(&Launch { pid: 0, program: words[0].into(), command, folder: folder.into() }).unwrap()
    }

    #[test]
    fn names_the_file_behind_each_stage() {
        let folder = folder_with(&[("nvcc.res", "-nologo -E -TP\r\n-I\"C:/a b\" \"C:/my src/my fwd.cu\" ")]);
        let wide = "\u{feff}/c /Fo\"x64\\Release\\\\\" ops.cpp".encode_utf16().flat_map(u16::to_le_bytes);
        std::fs::write(folder.path().join("msbuild.rsp"), wide.collect::<Vec<u8>>()).unwrap();
        for (line, stage, file) in [
            (r"cicc --orig_src_file_name C:/src/fwd.cu -arch compute_80 -o C:\T\x.ptx", "cicc", "fwd"),
            (r"cl /showIncludes /FIpch.cpp /c /Tpcsrc\api.cpp /Fobuild\other.obj", "cl", "api"),
            ("cl @nvcc.res", "cl -E", "my fwd"),
            ("cl @msbuild.rsp", "cl", "ops"),
            (r"link /DLL a.obj /OUT:build\_C.cp312-win_amd64.pyd", "link", "_C"),
        ] {
            let key = identity_of(line, folder.path()).key;
            assert_eq!((&*key.program, &*key.source), (stage, file), "{line}");
        }
        assert!(!identity_of("cl @missing.rsp", folder.path()).names_a_file());
    }
}
