//! Keeps other people's text inert wherever it is shown.

/// One line that neither a terminal nor a CI runner takes for a command.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    // GitHub's runner obeys `::name::` at the start of a line and `##[name]` anywhere in it.
    if line.trim_start().starts_with("::") {
        line = line.replacen("::", "\\::", 1);
    }
    line.replace("##[", "##\\[")
}

pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if "\\`*_[]<>|&#~!$@:".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// `1 job`, `2 jobs`.
pub fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// An enum's variant, as the JSON output names it.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| Some(name.as_str()?.to_owned())).unwrap_or_default()
}

/// Matches a name against a pattern with `*`, `?` and `[..]`. A malformed pattern is a plain name.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_in_text_are_defused() {
        assert_eq!(printable("a\n::error::b\x1b[2J"), "a\\n::error::b\\u{1b}[2J");
        assert_eq!(printable("  ::stop-commands::x ##[error]"), "  \\::stop-commands::x ##\\[error]");
        assert_eq!(markdown("a|<b>[c](d)"), "a\\|\\<b\\>\\[c\\](d)");
    }
}
