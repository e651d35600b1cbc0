//! What a newcomer types is answered with the right command. None of these lines parses, so none acts.

use crate::sandbox::{BUILDPREP, Sandbox, ran};

#[test]
fn a_wrong_line_is_answered_with_the_one_that_was_meant() {
    let sandbox = Sandbox::with(&[]);
    for (typed, meant) in [
        ("free android", "free --remove android"),
        ("free android dotnet --dry-run", "free --remove android --remove dotnet --dry-run"),
        ("free /opt/old", "free --path /opt/old"),
        ("free 30G", "free --free 30G"),
        ("prune", "docker prune"),
        ("-q prune --all -f", "-q docker prune --all"),
        ("docker system prune -f", "docker prune"),
        ("stop", "govern stop"),
        ("swap off", "swap 0"),
        ("probe gpu", "probe --require gpu"),
        ("version", "--version"),
        ("./build.sh -f x", "run -- ./build.sh -f x"),
        ("govern -- make", "run -- make"),
    ] {
        ran(sandbox.program(BUILDPREP).args(typed.split(' ')))
            .exits(2, &format!("did you mean `buildprep {meant}`?"));
    }
}

#[test]
fn a_second_word_after_keep_is_not_taken_for_something_to_remove() {
    let said = Sandbox::with(&[]).run("free --dry-run --keep android dotnet").exits(2, "dotnet").err;
    assert!(!said.contains("--remove"), "{said}");
}

#[test]
fn a_refused_line_does_not_repeat_a_password() {
    for line in [
        "run --cache-read-only=https://me:secret@host/kernels -- make",
        "cache status kernels https://me:secret@host/kernels",
        "status https://me:secret@host/kernels",
    ] {
        let said = Sandbox::with(&[]).run(line).exits(2, "error: ").err;
        assert!(!said.contains("secret"), "{said}");
    }
}
