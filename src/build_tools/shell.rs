//! Finds the commands in a POSIX shell's line, as far as that can be done without running it.

use std::path::Path;

const LONGEST_QUOTE_BYTES: usize = 8192;

/// The words of a command. For `sh -c LINE`, they are those of the line.
pub fn words_of(command: &[String]) -> Vec<String> {
    let is_shell = |program: &String| {
        Path::new(program).file_stem().is_some_and(|name| name.as_encoded_bytes().ends_with(b"sh"))
    };
    match inline_scripts(command).next() {
        Some(script) if command.first().is_some_and(is_shell) => words_of_script(script),
        _ => command.into(),
    }
}

/// The arguments that follow an option such as `-c` or `-ec`.
pub fn inline_scripts(command: &[String]) -> impl Iterator<Item = &str> {
    let pairs = command.windows(2).filter(|pair| pair[0].starts_with('-') && pair[0].ends_with('c'));
    pairs.map(|pair| pair[1].as_str())
}

/// A `;` stands between one line and the next.
pub fn words_of_script(script: &str) -> Vec<String> {
    let mut lines: Vec<Vec<String>> = Vec::new();
    let mut text = String::new();
    for line in script.replace("\\\n", " ").split_inclusive('\n') {
        // A quote may go on past the end of a line.
        text += line;
        if let Some(words) = shlex::split(&text) {
            lines.push(words);
            text.clear();
        } else if text.len() > LONGEST_QUOTE_BYTES {
            // It is more likely an apostrophe in a here-document.
            text.clear();
        }
    }
    lines.extend(text.lines().filter_map(shlex::split));
    lines.retain(|line| !line.is_empty());
    lines.join(&";".to_owned())
}

/// Splits words into their commands, without the operators between those.
pub fn commands(words: &[String]) -> Vec<Vec<&str>> {
    let ends_a_command =
        |word: &String| ["&&", "||", "|", "&"].contains(&word.as_str()) || word.ends_with(';');
    let commands = words.split_inclusive(ends_a_command).map(|command| {
        let words = command.iter().map(|word| word.trim_end_matches([';', '&', '|']));
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>()
    });
    commands.filter(|command| !command.is_empty()).collect()
}

#[cfg(test)]
#[test]
fn a_script_falls_into_its_commands() {
    let script = "cd 'a b' && make \\\n -j2; true # don't\n\n# note\nls 'x\ny' | wc &";
    let words = words_of(&["/bin/bash", "-ec", script].map(String::from));
    assert_eq!(commands(&words), [&["cd", "a b"][..], &["make", "-j2"], &["true"], &["ls", "x\ny"], &["wc"]]);
    assert_eq!(words_of(&["nvcc", "-c", "a b.cu"].map(String::from)), ["nvcc", "-c", "a b.cu"]);
}
