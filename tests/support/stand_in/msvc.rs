//! As much of cl.exe as the real nvcc needs, since MSVC cannot be shipped with the tests.
//!
//! Its preprocessor follows `#include "FILE"`, and `#has FILE` stands for `__has_include`. Its object is the text that it was
//! given with the device code that nvcc made. While a file named `short-of-memory` exists, the next
//! compile takes it away and fails as cl does when it is refused memory. It notes the source of
//! each call in `cl.log`.

use super::Result;
use std::{
    env, fs,
    io::Write,
    path::{self, Path, PathBuf},
    process::ExitCode,
};

/// What nvcc asks the preprocessor first.
const PROPERTIES: &str = "__NV_CPLUSPLUS 199711L\n__NV_X86_64__\n__NV_MSC_VER 1940\n__NV_MSVC_LANG 201402L\n__NV_MSC_FULL_VER 194033811";

pub fn main(arguments: &[String]) -> Result<ExitCode> {
    let mut words = Vec::new();
    for argument in arguments {
        match argument.strip_prefix('@') {
            Some(file) => words.extend(split(&fs::read_to_string(file)?)),
            None => words.push(argument.clone()),
        }
    }
    let after = |flag: &'static str| {
        words.iter().filter_map(move |word| word.strip_prefix(['-', '/'])?.strip_prefix(flag))
    };
    let source = Path::new(words.iter().rfind(|word| Path::new(word).is_file()).ok_or("name a source")?);
    let text = fs::read_to_string(source)?;
    // cl names each file that it works on, and on its standard output unless that is the result.
    let name = source.file_name().unwrap_or_default().display();
    if !text.contains("__NV_MSC_VER") {
        let stem =
            name.to_string().rsplit('_').next().and_then(|end| Some(end.split_once('.')?.0.to_owned()));
        let mut log = fs::File::options().create(true).append(true).open("cl.log")?;
        log.write_all(format!("{}\n", stem.unwrap_or_default()).as_bytes())?;
    }
    let by_variable = env::split_paths(&env::var_os("INCLUDE").unwrap_or_default()).collect::<Vec<_>>();
    let mut preprocessor = Preprocessor {
        folders: after("I").map(PathBuf::from).chain(by_variable).collect(),
        shows_includes: after("showIncludes").next().is_some(),
        ..Preprocessor::default()
    };
    let is_for_nvcc = name.to_string().contains(".cu");
    if let Some(object) = after("Fo").next() {
        println!("{name}");
        if fs::remove_file("short-of-memory").is_ok() {
            println!("{name}(1): fatal error C1060: compiler is out of heap space");
            return Ok(ExitCode::from(2));
        }
        if is_for_nvcc {
            fs::write(object, text + &device_code(source)?)?;
        } else {
            preprocessor.add(source)?;
            print!("{}", preprocessor.notes);
            fs::write(object, preprocessor.text)?;
        }
    } else if text.contains("__NV_MSC_VER") {
        println!("{PROPERTIES}");
    } else {
        preprocessor.mark(source, 1);
        if is_for_nvcc {
            preprocessor.mark(&preprocessor.find("cuda_runtime.h", source)?, 1);
        }
        preprocessor.add(source)?;
        eprint!("{name}\n{}", preprocessor.notes);
        print!("{}", preprocessor.text);
    }
    Ok(ExitCode::SUCCESS)
}

fn split(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

#[derive(Default)]
struct Preprocessor {
    folders: Vec<PathBuf>,
    shows_includes: bool,
    text: String,
    notes: String,
}

impl Preprocessor {
    fn mark(&mut self, file: &Path, line: usize) {
        self.text += &format!("#line {line} \"{}\"\n", file.display().to_string().replace('\\', r"\\"));
    }

    fn find(&self, name: &str, from: &Path) -> Result<PathBuf> {
        let folders = from.parent().into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        let found = folders.map(|at| at.join(name)).find(|path| path.is_file());
        Ok(path::absolute(found.ok_or(format!("cannot open {name}"))?)?)
    }

    fn add(&mut self, file: &Path) -> Result<()> {
        self.mark(file, 1);
        for (index, line) in fs::read_to_string(file)?.lines().enumerate() {
            if let Some(name) = line.strip_prefix("#include ") {
                let header = self.find(name.trim_matches('"'), file)?;
                if self.shows_includes {
                    self.notes += &format!("Note: including file: {}\n", header.display());
                }
                self.add(&header)?;
                self.mark(file, index + 2);
            } else if let Some(name) = line.strip_prefix("#has ") {
                self.text += &format!("enum {{ HAS = {} }};\n", self.find(name, file).is_ok());
            } else {
                self.text += &format!("{line}\n");
            }
        }
        Ok(())
    }
}

/// nvcc's files for one compile lie together, and their names begin alike.
fn device_code(source: &Path) -> Result<String> {
    let start = source.to_str().and_then(|path| Some(path.rsplit_once('-')?.0)).ok_or("not nvcc's file")?;
    let mut files: Vec<PathBuf> =
        fs::read_dir(source.parent().ok_or("not nvcc's file")?)?.flatten().map(|file| file.path()).collect();
    let start = format!("{}-", Path::new(start).file_name().unwrap_or_default().display());
    files.retain(|file| {
        file.file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| name.starts_with(&start) && name.ends_with(".ptx"))
    });
    files.sort();
    files.iter().map(|file| Ok(fs::read_to_string(file)?)).collect()
}
