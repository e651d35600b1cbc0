//! Puts this build's paths in the place of those of the build that stored an entry.

use crate::cache::Outputs;
use memchr::memmem;

/// Each old path with its new one, the longest first.
pub struct Moves(Vec<(String, String)>);

impl Moves {
    pub fn between(old: &[String], new: &[String]) -> Self {
        let mut pairs: Vec<_> = old.iter().cloned().zip(new.iter().cloned()).collect();
        pairs.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        Self(pairs)
    }

    pub fn is_needed(&self) -> bool {
        self.0.iter().any(|(old, new)| old != new)
    }

    #[cfg(target_os = "linux")]
    pub fn change(&self, text: &[u8]) -> bool {
        self.0.iter().any(|(old, new)| old != new && mentions(text, old).next().is_some())
    }

    /// Leaves the object as it is.
    pub fn in_messages_and_dependencies(&self, outputs: Outputs) -> Outputs {
        let escape = |path: &String| path.replace(' ', "\\ ");
        let escaped = Self(self.0.iter().map(|(old, new)| (escape(old), escape(new))).collect());
        Outputs {
            stdout: self.in_text(&outputs.stdout),
            stderr: self.in_text(&outputs.stderr),
            dependencies: escaped.in_text(&outputs.dependencies),
            object: outputs.object,
        }
    }

    pub fn in_text(&self, text: &[u8]) -> Vec<u8> {
        let mut found: Vec<_> =
            self.0.iter().flat_map(|(old, new)| mentions(text, old).map(move |at| (at, old, new))).collect();
        found.sort_by_key(|(at, ..)| *at);
        let mut moved = Vec::with_capacity(text.len());
        let mut copied = 0;
        for (at, old, new) in found {
            if at >= copied {
                moved.extend(&text[copied..at]);
                moved.extend(new.as_bytes());
                copied = at + old.len();
            }
        }
        moved.extend(&text[copied..]);
        moved
    }
}

/// Where `path` stands in `text` as a whole path, or as the start of a longer one.
pub fn mentions<'a>(text: &'a [u8], path: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+".contains(byte) || !byte.is_ascii();
    memmem::find_iter(text, path).filter(move |at| {
        let before = &text[..*at];
        // A path may follow a colour code, which ends in K, or a flag such as -I.
        let starts = before.last().is_none_or(|last| !is_in_a_name(last) && *last != b'/')
            || before.ends_with(b"[K")
            || before.ends_with(b"-I");
        starts && !text.get(at + path.len()).is_some_and(is_in_a_name)
    })
}

#[cfg(test)]
#[test]
fn only_whole_folders_move_and_the_innermost_wins() {
    let moves = Moves::between(&["/old".into(), "/old/build".into()], &["/my new".into(), "/b".into()]);
    let text = b"/old/a.h:1: /older/a.h /x/old/a.h /old/build/x '/old'";
    let moved = moves.in_messages_and_dependencies(Outputs {
        stderr: text.into(),
        dependencies: b"t: /old/a.h".into(),
        ..Outputs::default()
    });
    assert_eq!(
        String::from_utf8(moved.stderr).unwrap(),
        "/my new/a.h:1: /older/a.h /x/old/a.h /b/x '/my new'"
    );
    assert_eq!(moved.dependencies, b"t: /my\\ new/a.h");
}
