//! Finds the file that a stage works on, in the spellings of Microsoft's tools too.

use crate::{
    govern::{
        model::stage::{Identity, Key},
        os::StageId,
    },
    host::processes::Launch,
    units::MIB,
};
use std::path::Path;

/// The prefix of the made-up name that a stage gets when its file cannot be identified.
const UNNAMED: &str = "unnamed-";

/// Whether what was learned under this key is of any use to a later build.
pub fn is_named(key: &Key) -> bool {
    !key.file.starts_with(UNNAMED)
}

pub fn identity(launch: &Launch, id: StageId) -> Option<Identity> {
    let words = launch.command.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
    let expand = |word: String| {
        let listed = word.strip_prefix('@').and_then(|file| response_file(&launch.folder.join(file)));
        listed.unwrap_or_else(|| vec![word])
    };
    let arguments: Vec<String> = words.flat_map(expand).flat_map(in_gnu_spelling).collect();
    // Each unidentified file gets its own name. If they shared one, a light file's peak would be trusted
    // for a heavy one.
    Identity::of(&launch.program, &arguments)
        .filter(Identity::names_a_file)
        .or_else(|| Identity::of(&launch.program, &["-o".into(), format!("{UNNAMED}{id}")]))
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

/// Returns the words of a response file. MSBuild writes such files in UTF-16; nvcc and ninja do not.
fn response_file(path: &Path) -> Option<Vec<String>> {
    // Reading a pipe would take the stage's own arguments from it.
    let is_device = path.to_string_lossy().starts_with(r"\\.\");
    if is_device || !path.metadata().is_ok_and(|found| found.is_file() && found.len() <= 4 * MIB) {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(wide) => String::from_utf16_lossy(
            &wide.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>(),
        ),
        None => String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned(),
    };
    let mut is_quoted = false;
    let words = text.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    Some(words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    fn key(line: &str, folder: &Path, id: StageId) -> Key {
        let words: Vec<&str> = line.split(' ').collect();
        let command = words.iter().map(Into::into).collect();
        identity(&Launch { pid: 0, program: words[0].into(), command, folder: folder.into() }, id)
            .unwrap()
            .key
    }

    #[test]
    fn names_the_file_behind_each_stage() {
        let folder = folder_with(&[("nvcc.res", "-nologo -E -TP\r\n-I\"C:/a b\" \"C:/my src/my fwd.cu\" ")]);
        let wide = "\u{feff}/c /Fo\"x64\\Release\\\\\" ops.cpp".encode_utf16().flat_map(u16::to_le_bytes);
        std::fs::write(folder.path().join("msbuild.rsp"), wide.collect::<Vec<u8>>()).unwrap();
        for (line, stage, file) in [
            (r"cicc --orig_src_file_name C:/src/fwd.cu -arch compute_80 -o C:\T\x.ptx", "cicc", "fwd 80"),
            (r"cl /showIncludes /FIpch.cpp /c /Tpcsrc\api.cpp /Fobuild\other.obj", "cl", "api"),
            ("cl @nvcc.res", "cl -E", "my fwd"),
            ("cl @msbuild.rsp", "cl", "ops"),
            (r"link /DLL a.obj /OUT:build\_C.cp312-win_amd64.pyd", "link", "_C"),
        ] {
            assert_eq!(key(line, folder.path(), 1), Key { stage: stage.into(), file: file.into() }, "{line}");
        }
    }

    #[test]
    fn stages_whose_files_cannot_be_told_are_not_taken_for_each_other() {
        let [first, second] = [1, 2].map(|id| key("cl @missing.rsp", Path::new(""), id));
        assert!(first != second && !is_named(&first));
    }
}
