//! A compile of one source into one file, in terms that hold for every compiler.

use crate::compiler::call::Program;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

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

    /// Relocatable device code, and code for link-time optimisation, have names in them that must differ between two
    /// objects of one link. Those therefore get an entry for each output.
    pub fn with_own_entry(mut self, is_relocatable: bool) -> Result<Self> {
        if is_relocatable || self.texts().any(|text| text.contains("-flto")) {
            let output = self.output.strip_prefix(std::env::current_dir()?).unwrap_or(&self.output);
            self.words.push(Word::Text(format!("-o {}", output.display())));
        }
        Ok(self)
    }

    /// A pipe or a device can be neither hashed nor replaced.
    pub fn with_plain_files(self) -> Result<Self> {
        let is_odd = |path: &Path| path.symlink_metadata().is_ok_and(|found| !found.is_file());
        ensure!(self.source.is_file() && !is_odd(&self.output), "its source or its output is no plain file");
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
