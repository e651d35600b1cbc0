//! `run` and `free`, where Windows differs.

use crate::{
    sandbox::{BUILDPREP, Sandbox, ran},
    stand_in::*,
};

#[test]
fn a_script_is_found_without_its_extension() {
    let sandbox = Sandbox::with(&["tools/compile"]);
    sandbox.write("tools/compile.cmd", "@echo got %1\r\n@exit /b 5\r\n");
    for name in ["compile", "tools/compile"] {
        let mut command = sandbox.command(&format!("run --cuda 12.8 -- {name} word"));
        ran(command.env("PATH", sandbox.path("tools")).env("PATHEXT", ".EXE;.BAT;.CMD")).exits(5, "got word");
    }
}

#[test]
fn the_exported_job_count_is_the_safe_one_and_an_inner_run_raises_none() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("jobs.cmd", "@echo %MAX_JOBS%\r\n");
    let run = "run --cuda 12.8 --arch 8.0 --cpus 2 --job-memory 100M --";
    assert_eq!(sandbox.run(&format!("{run} cmd /c jobs.cmd")).exits(0, "get 6 jobs").out.trim(), "2");
    let inside =
        ran(sandbox.command(run).arg(BUILDPREP).args(run.split(' ')).args(["cmd", "/c", "jobs.cmd"]));
    assert_eq!(inside.exits(0, "an outer `buildprep run` governs").out.trim(), "2");
}

#[test]
fn a_stage_that_ends_for_lack_of_commit_explains_the_failure() {
    let sandbox = with_jobs("cicc a.cu -o a.log 100 1 && exit -1073741801");
    ran(&mut make(&sandbox, "")).exits(0xC000_0017_u32 as i32, "ran out of memory");
}

#[test]
fn a_job_of_many_processes_is_listed_whole() {
    let jobs: String = (0..18).map(|file| format!("cicc {file}.cu -o {file}.log 50 1 lock\n")).collect();
    let sandbox = with_jobs(&jobs);
    let lock = hold_lock(&sandbox);
    let buildprep = start(make(&sandbox, "--no-govern").env("MAX_JOBS", "18"));
    await_stages_seen(&sandbox, 18);
    drop(lock);
    assert_eq!(outlast(buildprep), Some(0));
    let profile = sandbox.read("cache/buildprep/profile.json");
    assert!((0..18).all(|file| profile.contains(&format!("\"{file}\":"))), "{profile}");
}

#[test]
fn llvm_and_haskell_are_found_in_each_of_their_places() {
    let studio = |year| format!("Program Files/Microsoft Visual Studio/{year}/Enterprise/VC/Tools");
    let doomed = [
        format!("{}/Llvm/clang", studio("2022")),
        format!("{}/Llvm/clang", studio("18")),
        "Program Files/LLVM/bin/clang".into(),
        "cabal/bin/alex".into(),
    ];
    let msvc = format!("{}/MSVC/cl", studio("18"));
    let sandbox = Sandbox::with(&doomed.iter().chain([&msvc]).map(String::as_str).collect::<Vec<_>>());
    sandbox.run("free --remove llvm,haskell --disposable").ok();
    assert!(sandbox.has(&msvc) && !doomed.iter().any(|file| sandbox.has(file)));
}

/// The 8.3 spelling of a path, or the path itself on a volume that makes no short names.
fn short_name(sandbox: &Sandbox, name: &str) -> String {
    sandbox.write("short.cmd", "@echo %~s1\r\n");
    let mut command = sandbox.program("cmd");
    ran(command.args(["/c", "short.cmd"]).arg(sandbox.path(name))).ok().out.trim().to_owned()
}

#[test]
fn a_keep_holds_however_it_and_the_path_are_spelled() {
    let (folder, kept, other) = ("Long Folder", r"Long Folder\Precious File.lib", r"Long Folder\other");
    let sandbox = Sandbox::with(&[kept]);
    let spellings = |name: &str| {
        let long = sandbox.path(name).display().to_string();
        [
            short_name(&sandbox, name),
            long.to_uppercase(),
            long.replace('\\', "/"),
            format!(r"\\?\{long}"),
            long.clone(),
            format!(r"\\localhost\{}", long.replacen(':', "$", 1)),
        ]
    };
    let pattern = sandbox.path(r"Long Folder\*.LIB").display().to_string();
    let (paths, keeps) = (spellings(folder), spellings(kept));
    let pairs = paths
        .iter()
        .map(|path| (path, &keeps[4]))
        .chain(keeps.iter().chain([&pattern]).map(|keep| (&paths[4], keep)));
    // Without --root the run is dry, so that nothing outside the sandbox can change.
    let dry_run = |path: &str, keep: &str| {
        let mut dry = sandbox.program(BUILDPREP);
        ran(dry.args(["free", "--dry-run", "--path", path, "--keep", keep, "--config", "config.toml"]))
    };
    assert!(dry_run(&paths[0], r".\unrelated").out.contains("would remove"));
    let mut lost = Vec::new();
    for (path, keep) in pairs {
        let plan = dry_run(path, keep);
        if plan.code != Some(0) || plan.out.contains("would remove") {
            lost.push(format!("--path {path} --keep {keep}: {}{}", plan.out, plan.err));
        }
    }
    for keep in keeps.iter().chain([&pattern]) {
        sandbox.write(kept, "");
        sandbox.write(other, "");
        ran(sandbox.command("free --path '/Long Folder'").args(["--keep", keep])).ok();
        if !sandbox.has(kept) || sandbox.has(other) {
            lost.push(format!("--root with --keep {keep}"));
        }
    }
    assert!(lost.is_empty(), "{lost:#?}");
}
