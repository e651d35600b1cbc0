//! A compile of one source into one file, in terms that hold for every compiler.

use crate::compiler::{
    call::Program,
    source_name::{is_in_a_project, name_in_project},
};
use anyhow::{Result, ensure};
use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

/// Stands for the target in a stored dependency file.
pub const TARGET_PLACEHOLDER: &str = "THE_TARGET_OF_THIS_COMPILE";

#[cfg_attr(windows, expect(dead_code, reason = "only what the hook observed is moved to another folder"))]
pub struct Compile {
    pub program: Program,
    /// Its command line, without the output and without the dependency file's name and target.
    pub arguments: Vec<String>,
    /// All that its command line and the compiler's own variables say of the result.
    pub words: Vec<Word>,
    pub source: PathBuf,
    /// The source's path in its project.
    pub name: String,
    pub output: PathBuf,
    pub dependencies: Option<Dependencies>,
    pub is_cuda: bool,
    /// A debugger will look for paths that are compressed in the object, where they cannot be changed.
    pub hides_debug_paths: bool,
}

#[derive(Debug, PartialEq)]
pub enum Word {
    Text(String),
    /// A folder that is searched for headers.
    Folder {
        flag: String,
        path: String,
    },
    /// A file that is read. The flag is empty for the source.
    File {
        flag: String,
        path: String,
    },
}

#[derive(Debug, PartialEq)]
pub struct Dependencies {
    pub file: PathBuf,
    /// As it is to stand in the file.
    pub target: String,
}

impl Compile {
    /// Its flags, other than those that name a folder of headers or a file to read.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .filter_map(|word| if let Word::Text(text) = word { Some(text.as_str()) } else { None })
    }

    /// gcc and clang do so on a terminal, which they cannot see from behind the cache.
    pub fn would_colour_its_messages(&self) -> bool {
        let is_left_to_the_compiler =
            !self.texts().any(|text| text.contains("color") || text.starts_with("-fdiagnostics-"));
        let is_a_terminal =
            std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        cfg!(target_os = "linux") && !self.is_cuda && is_left_to_the_compiler && is_a_terminal
    }

    /// Relocatable device code, and code for link-time optimisation, have names in them that must differ between two
    /// objects of one link. Those therefore get an entry for each output.
    pub fn with_own_entry(mut self, is_relocatable: bool) -> Result<Self> {
        if is_relocatable || self.texts().any(|text| text.contains("-flto")) {
            let here = std::env::current_dir()?;
            let whole = here.join(&self.output);
            let names_each_object = ["build.ninja", "CMakeFiles"].iter().any(|name| here.join(name).exists());
            // With no project's top to go by, x/a.o and y/a.o would both be a.o.
            let output = if names_each_object && is_in_a_project(&here.join(&self.source)) {
                whole.strip_prefix(&here).unwrap_or(&whole).to_owned()
            } else if is_in_a_project(&whole) {
                name_in_project(&whole).into()
            } else {
                whole
            };
            self.words.push(Word::Text(format!("-o {}", output.display())));
        }
        Ok(self)
    }

    /// A pipe or a device can be neither hashed nor replaced.
    pub fn with_plain_files(self) -> Result<Self> {
        let is_odd = |path: &Path| path.symlink_metadata().is_ok_and(|found| !found.is_file());
        ensure!(self.source.is_file() && !is_odd(&self.output), "its source or its output is no plain file");
        let is_the_source = self.output.canonicalize().ok() == self.source.canonicalize().ok();
        ensure!(
            !is_the_source && self.output != Path::new("-"),
            "its output is its source, or standard output"
        );
        ensure!(
            !self
                .dependencies
                .iter()
                .any(|dependencies| is_odd(&dependencies.file) || dependencies.file == Path::new("-")),
            "its dependency file is no plain file"
        );
        Ok(self)
    }
}
