//! As much of nvcc 12.8 as buildprep asks of it. It is its own host compiler and its own toolkit.
//!
//! An object is text: a line of its targets, a line of its `-D` options, and the source with its `#include`s followed.
//! `#error` fails the compile, and `#pragma await FILE` holds it until that file exists. Each real compile appends
//! its source to `compiles.log`.

use super::Result;
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

const TARGETS: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];
const TAKE_A_VALUE: [&str; 7] = ["-o", "-MF", "-MT", "-gencode", "-I", "--threads", "-arch"];

#[derive(Default)]
struct Call {
    /// Each option with its value, however the two were joined.
    options: Vec<(String, String)>,
    source: PathBuf,
}

impl Call {
    fn parse(arguments: &[String]) -> Self {
        let mut call = Self::default();
        let mut words = arguments.iter().cloned();
        while let Some(word) = words.next() {
            if TAKE_A_VALUE.contains(&word.as_str()) {
                call.options.push((word, words.next().unwrap_or_default()));
            } else if word.starts_with("-I") || word.starts_with("-D") {
                call.options.push((word[..2].into(), word[2..].into()));
            } else if word.starts_with('-') {
                let (name, value) = word.split_once('=').unwrap_or((&word, ""));
                call.options.push((name.into(), value.into()));
            } else {
                call.source = word.into();
            }
        }
        call
    }

    fn values(&self, name: &str) -> Vec<&str> {
        self.options.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_str()).collect()
    }

    fn has(&self, name: &str) -> bool {
        !self.values(name).is_empty()
    }

    fn targets(&self) -> String {
        let codes =
            self.values("-gencode").into_iter().filter_map(|value| Some(value.split_once("code=")?.1));
        codes.chain(self.values("-arch")).collect::<Vec<_>>().join(" ")
    }

    /// Returns the text, and adds each file that went into it to `files`.
    fn preprocess(&self, file: &Path, files: &mut Vec<PathBuf>) -> Result<String> {
        files.push(file.into());
        let mut text = String::new();
        for line in fs::read_to_string(file)?.lines() {
            let Some(name) = line.strip_prefix("#include ") else {
                text += &format!("{line}\n");
                continue;
            };
            let folders = file.parent().into_iter().chain(self.values("-I").into_iter().map(Path::new));
            let mut places = folders.map(|folder| folder.join(name.trim_matches('"')));
            text += &self.preprocess(
                &places.find(|path| path.is_file()).ok_or(format!("cannot open {name}"))?,
                files,
            )?;
        }
        Ok(text)
    }
}

pub fn main(arguments: &[String]) -> Result<ExitCode> {
    let call = Call::parse(arguments);
    let own = env::current_exe()?;
    let bin = own.parent().ok_or("it is in no folder")?;
    if call.has("--version") {
        println!("Cuda compilation tools, release 12.8, V12.8.93");
    } else if call.has("--list-gpu-code") {
        println!("{}", TARGETS.map(|target| format!("sm_{target}")).join("\n"));
    } else if !call.has("--help") {
        fs::read(bin.join("../nvvm/libdevice"))?;
        return compile(&call, &bin.join("../include/cuda_runtime.h"));
    }
    Ok(ExitCode::SUCCESS)
}

fn compile(call: &Call, runtime_header: &Path) -> Result<ExitCode> {
    let mut files = Vec::new();
    let text = call.preprocess(&call.source, &mut files)? + &call.preprocess(runtime_header, &mut files)?;
    let object = call.values("-o").pop().map_or(call.source.with_extension("o"), PathBuf::from);
    let listed: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let target = call.values("-MT").pop().map_or(object.display().to_string(), String::from);
    let listing = format!("{target} : {}\n", listed.join(" \\\n    "));
    // A compiler that wrote a file of its own would bypass the cache, and a shell's log does not.
    Command::new("/bin/sh").args(["-c", "echo \"$0\" >>compiles.log"]).arg(&call.source).status()?;
    for line in text.lines() {
        if line.starts_with("#error") {
            eprintln!("{}: {line}", call.source.display());
            return Ok(ExitCode::from(2));
        }
        while line.strip_prefix("#pragma await ").is_some_and(|file| !Path::new(file).exists()) {
            thread::sleep(Duration::from_millis(5));
        }
    }
    if let Some(file) = call.values("-MF").pop() {
        fs::write(file, listing)?;
    }
    fs::write(object, format!("{}\n{}\n{text}", call.targets(), call.values("-D").join(" ")))?;
    Ok(ExitCode::SUCCESS)
}
