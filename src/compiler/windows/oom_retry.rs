//! Runs a compile again, alone, when Windows refused it memory. There a stage cannot be redone, and
//! pausing the others frees none of their commit, so the compile waits until they have ended.

use crate::compiler::{
    call::Call, command_line::CommandLine, config::WrapperConfig, connection::Connection,
    events::WrapperEvent, options::Role,
};
use memchr::memmem;
use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    process::{Command, ExitStatus, Output},
};
use windows_sys::Win32::Foundation::{STATUS_COMMITMENT_LIMIT, STATUS_NO_MEMORY};

/// What cl, link, cudafe++, cicc, ptxas and nvcc itself print when they are refused memory, in lower
/// case. A false match costs one extra compile.
const COMPLAINTS: &[&str] = &[
    "error c1002",
    "error c1060",
    "error c1076",
    "error c3859",
    "out of memory",
    "memory allocation failure",
    "bad_alloc",
    "bad allocation",
    "paging file is too small",
    "status 0xc0000017",
    "status 0xc000012d",
];

/// Runs a compile that does not go through the cache.
pub fn status(call: &Call) -> io::Result<ExitStatus> {
    // A source that comes through a pipe can be read only once.
    if !call.line.inputs().all(|input| Path::new(input).is_file()) {
        return call.command(&call.line).status();
    }
    let output = output(call.config, call.connection, &call.line, |line| call.command(line))?;
    let _ = io::stdout().write_all(&output.stdout).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(&output.stderr);
    Ok(output.status)
}

/// Runs the compile, and runs it again alone if it was refused memory. Only the last try's messages are
/// returned, since a build tool may take any error in them for a failure.
pub fn output(
    config: &WrapperConfig,
    connection: &Connection,
    line: &CommandLine,
    command: impl Fn(&CommandLine) -> Command,
) -> io::Result<Output> {
    let first = {
        let _among_others = take_turn(&config.scratch_folder, File::lock_shared).map(|(_door, room)| room);
        command(line).output()?
    };
    if !was_refused_memory(&first) {
        return Ok(first);
    }
    connection.note(WrapperEvent::Repeated(line.inputs().collect()));
    let _alone = take_turn(&config.scratch_folder, File::lock);
    command(&line.without(&[Role::Threads])).output()
}

/// Takes two file locks, `door` and then `room`. Ordinary compiles hold `room` shared and release
/// `door` at once. A compile that must run alone holds `door` while it waits for `room`, so that no new
/// compile can start. Where files cannot be locked, the compile goes ahead all the same.
fn take_turn(folder: &Path, enter: fn(&File) -> io::Result<()>) -> io::Result<(File, File)> {
    let open = |name| File::options().create(true).truncate(false).write(true).open(folder.join(name));
    let door = open("door")?;
    let room = open("room")?;
    door.lock()?;
    enter(&room)?;
    Ok((door, room))
}

fn was_refused_memory(output: &Output) -> bool {
    let said = [&output.stdout[..], &output.stderr].concat().to_ascii_lowercase();
    match output.status.code() {
        Some(0) => false,
        Some(STATUS_NO_MEMORY | STATUS_COMMITMENT_LIMIT) => true,
        _ => COMPLAINTS.iter().any(|complaint| memmem::find(&said, complaint.as_bytes()).is_some()),
    }
}

#[cfg(test)]
#[test]
fn only_a_failure_for_memory_is_worth_another_try() {
    use std::os::windows::process::ExitStatusExt;
    let is_worth_it = |code: u32, said: &str| {
        was_refused_memory(&Output {
            status: ExitStatusExt::from_raw(code),
            stdout: vec![],
            stderr: said.into(),
        })
    };
    assert!(is_worth_it(1, "LLVM ERROR: out of memory"));
    assert!(is_worth_it(255, "ptxas fatal   : Memory allocation failure"));
    assert!(is_worth_it(0xC000_012D, ""));
    assert!(!is_worth_it(2, "a.cu(3): error: identifier \"x\" is undefined"));
    assert!(!is_worth_it(0, "a.cu(3): warning: puts(\"out of memory\")"));
}
