//! `cicc SOURCE -o OUTPUT TIME STEP..` holds the memory that a compiler's stage would.
//!
//! Each step is a size in MiB, which it moves to evenly over `TIME` (see `pacing`), or one of these:
//!
//! - `lock` waits for a lock on the file of that name, and keeps it.
//! - `until-go` works on at its size until a file named `go` exists.
//! - `fork` leaves a sleeping copy that shares its memory.
//!
//! It appends `start` and `done` to OUTPUT. If `STAND_IN_SIZES` names a file, it appends its source and its
//! size there at each move, and a size of 0 at its end. The lines of all stages are then in their true order.

use super::{Result, memory::Memory, pacing::Pacing};
use std::{
    env,
    fs::File,
    io::Write,
    path::Path,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

pub fn main(arguments: &[String]) -> Result<ExitCode> {
    let [source, _, output, time, steps @ ..] = arguments else {
        return Err("give a source, an output, a time and sizes".into());
    };
    let sizes_file = env::var_os("STAND_IN_SIZES");
    let note_size =
        |mib: usize| sizes_file.as_ref().map_or(Ok(()), |file| append(file, &format!("{source} {mib}")));
    let mut memory = Memory::new()?;
    let mut pacing = Pacing::new(time)?;
    let mut locks = Vec::new();
    let mut from = 0.0;
    let started = Instant::now();
    append(output, "start")?;
    for step in steps.iter().filter(|step| !step.starts_with('-')) {
        if step == "lock" {
            let lock = File::options().create(true).truncate(false).write(true).open("lock")?;
            lock.lock()?;
            locks.push(lock);
        } else if step == "until-go" {
            while !Path::new("go").exists() {
                thread::sleep(Duration::from_millis(2));
                // A stage that kept its size would be taken for a blocked one.
                memory.resize(from as usize + 2 * (started.elapsed().as_secs() as usize % 2));
            }
        } else if step == "fork" {
            memory.share_with_a_fork();
        } else {
            let to: f64 = step.parse()?;
            for done in 1..=pacing.moves {
                let mib = (from + (to - from) * f64::from(done) / f64::from(pacing.moves)) as usize;
                memory.resize(mib);
                note_size(mib.max(1))?;
                pacing.wait();
            }
            from = to;
        }
    }
    if !memory.is_intact() {
        return Err("its memory is not as it left it".into());
    }
    note_size(0)?;
    append(output, "done")?;
    Ok(ExitCode::SUCCESS)
}

pub fn append(path: impl AsRef<Path>, line: &str) -> Result<()> {
    Ok(File::options().create(true).append(true).open(path)?.write_all(format!("{line}\n").as_bytes())?)
}
