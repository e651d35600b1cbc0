//! `make FILE` runs each line of FILE as a job, `MAX_JOBS` at once. A job is programs from make's
//! own folder with ` && ` between them, and these steps:
//!
//! - `after FILE` waits until that file has something in it.
//! - `exit CODE` writes a file named `left`, ends make at once, and leaves the other jobs running.

use super::Result;
use std::{
    env, fs,
    process::{self, Command, ExitCode},
    sync::Mutex,
    thread,
    time::Duration,
};

pub fn main(arguments: &[String]) -> Result<ExitCode> {
    let text = fs::read_to_string(arguments.first().ok_or("name a file of jobs")?)?;
    let jobs = Mutex::new(text.lines());
    let next = || jobs.lock().unwrap().next();
    let at_once: usize = env::var("MAX_JOBS")?.parse()?;
    thread::scope(|scope| {
        let work = || std::iter::from_fn(next).flat_map(|job| job.split(" && ")).try_for_each(step);
        let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn step(line: &str) -> Result<()> {
    match &line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {}
        ["exit", code] => {
            fs::write("left", "")?;
            process::exit(code.parse()?)
        }
        ["after", file] => {
            while !fs::metadata(file).is_ok_and(|found| found.len() > 0) {
                thread::sleep(Duration::from_millis(20));
            }
        }
        [program, arguments @ ..] => {
            let program = env::current_exe()?.with_file_name(format!("{program}{}", env::consts::EXE_SUFFIX));
            if !Command::new(program).args(arguments).status()?.success() {
                return Err(format!("`{line:.60}` failed").into());
            }
        }
    }
    Ok(())
}
