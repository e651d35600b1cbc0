//! Windows has many spellings for one path. This picks one, so that paths can be compared.
#![allow(unsafe_code)]

use super::sys::{text_from, wide};
use std::path::{Component, Path, PathBuf, Prefix};
use windows_sys::Win32::Storage::FileSystem::GetLongPathNameW;

/// Writes `\\?\C:\a` and `\\.\C:\a` as `C:\a`, and `\\?\UNC\server\share` as `\\server\share`.
pub fn without_device_prefix(path: &Path) -> PathBuf {
    let text = path.to_str().unwrap_or_default().replace('/', r"\");
    match text.strip_prefix(r"\\?\").or(text.strip_prefix(r"\\.\")) {
        Some(rest) if rest.get(1..2) == Some(":") => rest.into(),
        Some(rest) if rest.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(r"UNC\")) => {
            format!(r"\\{}", &rest[4..]).into()
        }
        _ => path.to_owned(),
    }
}

/// Writes `\\localhost\C$\a`, this machine's own share of a whole drive, as `C:\a`.
fn without_own_share(path: PathBuf) -> PathBuf {
    let mut parts = path.components();
    if let Some(Component::Prefix(prefix)) = parts.next()
        && let Prefix::UNC(server, share) = prefix.kind()
        && let [letter, b'$'] = share.as_encoded_bytes()
        && (["localhost", "127.0.0.1"].iter().any(|name| server.eq_ignore_ascii_case(name))
            || std::env::var_os("COMPUTERNAME").is_some_and(|name| server.eq_ignore_ascii_case(name)))
    {
        return Path::new(&format!(r"{}:\", char::from(*letter))).join(parts);
    }
    path
}

/// Spells an absolute path with long names, on the drive that really holds it. No link or junction is
/// followed, since deletion must see those. The part that does not exist stays as it was written.
pub fn usual_spelling(path: &Path) -> PathBuf {
    let path = without_own_share(without_device_prefix(path));
    let path = respelled(&path, |start| {
        let name = wide(start);
        // SAFETY: the name ends in NUL, and the buffer has the length given.
        text_from(|text, length| unsafe { GetLongPathNameW(name.as_ptr(), text, length) })
            .ok()
            .map(PathBuf::from)
    });
    respelled(&path, |start| {
        let has_link = start.ancestors().any(Path::is_symlink);
        if has_link { None } else { Some(without_device_prefix(&start.canonicalize().ok()?)) }
    })
}

/// Replaces the longest start of `path` for which `spell` has an answer. The top of a drive is left as it
/// is, so that it is still refused as one when `subst` has made it out of a folder.
fn respelled(path: &Path, spell: impl Fn(&Path) -> Option<PathBuf>) -> PathBuf {
    if path.parent().is_some() {
        for start in path.ancestors() {
            if let Some(mut spelled) = spell(start) {
                spelled.extend(path.components().skip(start.components().count()));
                return spelled;
            }
        }
    }
    path.to_owned()
}
