//! Finds a count of nvcc threads that the user has given as a flag, wherever and however.

use super::{
    facts::Facts,
    project::{Flag, Project},
};

/// The variables that can hold nvcc's flags. nvcc obeys the last flag, so the variable that it sees last is first here.
const VARIABLES: &[&str] =
    &["NVCC_APPEND_FLAGS", "CUDAFLAGS", "NVCCFLAGS", "NVCC_FLAGS", "CMAKE_ARGS", "NVCC_PREPEND_FLAGS"];

pub fn in_users_flags(project: &Project, facts: &Facts) -> Option<u32> {
    let own_flag = project.threads_flag.as_ref().and_then(|flag| after_flag(flag, facts));
    let in_variables = || VARIABLES.iter().find_map(|name| last_in(facts.inherited.users_part(name)));
    // Other programs have a -t too, so the command line counts only if it mentions nvcc or CUDA.
    let line = facts.build.words.join(" ");
    let in_command =
        || last_in(&line).filter(|_| ["nvcc", "cuda"].iter().any(|word| line.to_lowercase().contains(word)));
    // To nvcc, 0 threads means one for each CPU.
    in_variables()
        .or(own_flag)
        .or_else(in_command)
        .map(|threads| if threads == 0 { facts.cpus } else { threads })
}

/// Whether the user has a count of their own where buildprep would put `flag`.
pub fn is_in(flag: &Flag, facts: &Facts) -> bool {
    after_flag(flag, facts).or_else(|| last_in(facts.inherited.users_part(&flag.variable.0))).is_some()
}

fn after_flag(flag: &Flag, facts: &Facts) -> Option<u32> {
    let (_, after) =
        facts.inherited.users_part(&flag.variable.0).rsplit_once(flag.text.trim_end_matches('='))?;
    after.split([' ', '=']).find(|word| !word.is_empty())?.parse().ok()
}

fn last_in(text: &str) -> Option<u32> {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || "=\"';".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    words.iter().enumerate().rev().find_map(|(at, word)| match *word {
        "--threads" | "-t" => words.get(at + 1)?.parse().ok(),
        _ => word.strip_prefix("-t")?.parse().ok(),
    })
}

#[cfg(test)]
#[test]
fn every_spelling_counts_and_the_last_wins() {
    for text in
        ["-t8", "-t 8", "-t=8", "--threads  8", "-t2 -O3 --threads=8", "-DCMAKE_CUDA_FLAGS='--threads 8'"]
    {
        assert_eq!(last_in(text), Some(8), "{text}");
    }
    assert_eq!(last_in("-time x -t name --threads"), None);
}
