//! The ways in which each build system is brought to call the wrapper, with no edit to the project.

use super::{
    call::{COMPILER_CACHES, NINJA_WORD, NVCC_WORD, is_named},
    config::{self, WrapperConfig},
    journal::Reader,
    makefile,
};
use crate::{
    host::{self, caller, files},
    text::join,
    version::Version,
};
use anyhow::{Context, Result};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};
use tempfile::TempDir;

/// From this version on, torch puts a ccache or sccache that it finds in front of nvcc.
const TORCH_FINDS_CACHES: Version = Version(2, 12);
/// Builds look for these beside the nvcc that they find.
const TOOLKIT_PROGRAMS: [&str; 8] =
    ["bin2c", "cu++filt", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "nvprune", "ptxas"];
const SCRIPTS_FOLDER: &str = "wrappers";
/// Comes before the tag in CMake's launcher, which CMake puts in front of compiles and not of device links.
pub(super) const CMAKE_TAG_PREFIX: &str = "cmake_";

/// What the build would use if the wrapper were not there.
pub struct UnwrappedTools<'a> {
    pub nvcc: Option<&'a Path>,
    pub torch: Option<Version>,
    /// A folder that lasts, since CMake and meson remember where they found a program.
    pub lasting_folder: Option<PathBuf>,
    /// Where the build's Makefile may be.
    pub project_folders: Vec<PathBuf>,
}

/// The variables that lead a build to the wrapper. Dropping this deletes the folder with the config and the journal.
pub struct WrapperEnv {
    folder: TempDir,
    launcher: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl WrapperEnv {
    pub fn open(mut config: WrapperConfig, tools: &UnwrappedTools) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("buildprep-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let launcher = launcher(&config.tag()).context("buildprep's own path is not UTF-8; move it")?;
        let nvcc = tools.nvcc.and_then(Path::to_str).map_or("nvcc".into(), quoted);
        let before = |start: String, own: Option<String>| format!("{start} {}", own.unwrap_or(nvcc.clone()));
        let found_by_torch = || {
            let finds =
                tools.torch? >= TORCH_FINDS_CACHES && caller::var("TORCH_NO_COMPILER_WRAPPER").is_none();
            let cache =
                COMPILER_CACHES.into_iter().find(|name| finds && cfg!(unix) && caller::which(name).is_some());
            Some(format!("{} {nvcc}", cache?))
        };
        let for_cmake =
            [launcher[0].clone(), launcher[1].clone(), format!("{CMAKE_TAG_PREFIX}{}", launcher[2])];
        let for_cmake = for_cmake.into_iter().chain(caller::var("CMAKE_CUDA_COMPILER_LAUNCHER"));
        let mut variables = vec![
            (config::VARIABLE, std::path::absolute(folder.path())?.display().to_string()),
            ("CMAKE_CUDA_COMPILER_LAUNCHER", join(for_cmake, ";")),
        ];
        // With no toolkit in sight, a build that brings its own must be left to find it.
        if let Some(start) = launcher_for_ninja(&config.tag())
            && tools.nvcc.is_some()
        {
            variables
                .push(("PYTORCH_NVCC", before(start, caller::var("PYTORCH_NVCC").or_else(found_by_torch))));
        }
        // `-k` keeps make going after a link fails. Not on Windows: nmake reads MAKEFLAGS too, and refuses GNU's flags.
        if config.may_leave_compiles_out() && cfg!(unix) {
            variables.push(("MAKEFLAGS", format!("{} -k", caller::var("MAKEFLAGS").unwrap_or_default())));
        }

        let home = tools.lasting_folder.iter().map(PathBuf::as_path).chain([folder.path()]);
        let shims = home.into_iter().find_map(|home| Shims::write(home, &launcher, tools.nvcc).ok());
        if let Some(shims) = &shims {
            let path = std::env::join_paths([shims.on_path.clone()].into_iter().chain(caller::search_path()));
            variables.extend(path.ok().and_then(|path| Some(("PATH", path.into_string().ok()?))));
        }
        // Makefiles expect NVCC to be a single path with the toolkit beside it, so they get a script, not a launcher.
        let for_make = shims.as_ref().and_then(|shims| Some(shims.for_make.as_ref()?.to_str()?.to_owned()));
        variables.extend(match caller::var("NVCC") {
            Some(own) => {
                Some(("NVCC", before(join(launcher.iter().map(|word| quoted(word)), " "), Some(own))))
            }
            None => for_make
                .filter(|_| makefile::takes_nvcc_variable(&tools.project_folders))
                .map(|path| ("NVCC", quoted(&path))),
        });
        // Without CUDA_HOME, torch would take the folder of the wrapper's nvcc script for the toolkit.
        let toolkit = tools.nvcc.and_then(|nvcc| nvcc.ancestors().nth(2)?.to_str());
        let is_named = caller::var("CUDA_HOME").or_else(|| caller::var("CUDA_PATH")).is_some();
        variables.extend(toolkit.filter(|_| !is_named).map(|home| ("CUDA_HOME", home.to_owned())));

        config.shims = shims.map(|shims| shims.on_path);
        config.write(folder.path()).context("cannot write to the temporary folder")?;
        let variables = variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Self { folder, launcher, variables })
    }

    pub fn journal(&self) -> Reader {
        Reader::of(self.folder.path())
    }

    /// Returns the build's command, with the wrapper put in front if the command is nvcc itself.
    pub fn command(&self, command: &[OsString]) -> Vec<OsString> {
        let launcher = self.launcher.iter().filter(|_| is_named(&command[0], "nvcc"));
        launcher.map(OsString::from).chain(command.iter().cloned()).collect()
    }
}

fn launcher(tag: &str) -> Option<Vec<String>> {
    Some(vec![std::env::current_exe().ok()?.to_str()?.into(), NVCC_WORD.into(), tag.into()])
}

/// The words that call the wrapper, escaped for a ninja file and for the shell that then runs the command.
pub(super) fn launcher_for_ninja(tag: &str) -> Option<String> {
    Some(join(launcher(tag)?.iter().map(|word| quoted(word)), " ").replace('$', "$$"))
}

fn quoted(word: &str) -> String {
    match cfg!(windows) {
        true if word.contains(' ') => format!("\"{word}\""),
        true => word.into(),
        false => shlex::try_quote(word).unwrap_or_default().into_owned(),
    }
}

/// Scripts with the names of real programs. Each outlives the run, and then only passes calls on.
struct Shims {
    on_path: PathBuf,
    for_make: Option<PathBuf>,
}

impl Shims {
    fn write(home: &Path, launcher: &[String], nvcc: Option<&Path>) -> Result<Self> {
        if cfg!(windows) {
            return Ok(Self { on_path: super::ninja_shim_windows::write(home)?, for_make: None });
        }
        let on_path: Vec<PathBuf> =
            ["nvcc", "ninja"].iter().chain(&COMPILER_CACHES).filter_map(|name| caller::which(name)).collect();
        let beside = on_path.iter().find(|program| is_named(program.as_os_str(), "nvcc"));
        // A link on PATH must not hide another program of that name.
        let beside: Vec<PathBuf> = beside
            .into_iter()
            .flat_map(|nvcc| programs_beside(nvcc))
            .filter(|program| {
                let name = program.file_name().unwrap_or_default().to_string_lossy();
                caller::which(&name).is_some_and(|found| found == *program)
            })
            .collect();
        let digest =
            blake3::hash(format!("{launcher:?} {on_path:?} {nvcc:?} {beside:?}").as_bytes()).to_hex();
        let root = std::path::absolute(home.join(SCRIPTS_FOLDER).join(&digest[..16]))?;
        for program in &on_path {
            write_script(&root.join("path"), launcher, program)?;
        }
        let for_make = nvcc.map(|nvcc| write_script(&root.join("make"), launcher, nvcc)).transpose()?;
        link_into(&root.join("path/bin"), beside);
        link_into(&root.join("make/bin"), nvcc.into_iter().flat_map(programs_beside));
        Ok(Self { on_path: root.join("path/bin"), for_make })
    }
}

/// Whether `program` is a script that this run or an earlier one wrote.
pub(super) fn is_script(program: &Path) -> bool {
    program.ancestors().nth(4).is_some_and(|folder| folder.ends_with(SCRIPTS_FOLDER))
}

fn programs_beside(nvcc: &Path) -> impl Iterator<Item = PathBuf> {
    TOOLKIT_PROGRAMS.iter().map(|name| nvcc.with_file_name(name)).filter(|program| program.is_file())
}

/// A link that an earlier run made stays as it is.
#[cfg(unix)]
fn link_into(folder: &Path, paths: impl IntoIterator<Item = PathBuf>) {
    for path in paths.into_iter().flat_map(std::path::absolute) {
        let _ = std::os::unix::fs::symlink(&path, folder.join(path.file_name().unwrap_or_default()));
    }
}

#[cfg(windows)]
fn link_into(_: &Path, _: impl IntoIterator<Item = PathBuf>) {}

fn write_script(root: &Path, launcher: &[String], program: &Path) -> Result<PathBuf> {
    let program = std::path::absolute(program)?;
    let script = root.join("bin").join(program.file_name().unwrap_or_default());
    let word = if is_named(program.as_os_str(), "ninja") { NINJA_WORD } else { NVCC_WORD };
    let [own, tag, real] = [&launcher[0], &launcher[2], program.to_str().context("not UTF-8")?].map(quoted);
    // ccache tells compilers apart by their file's time, so a script that is there stays as it is.
    if !host::is_program(&script) {
        files::write_atomically(
            &script,
            &format!(
                "#!/bin/sh\n[ -x {own} ] && exec {own} {word} {tag} {real} \"$@\"\nexec {real} \"$@\"\n"
            ),
        )?;
    }
    #[cfg(unix)]
    {
        std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        // Builds look for the headers and libraries beside the folder of the nvcc that they find.
        let toolkit = program.ancestors().nth(2).filter(|_| is_named(program.as_os_str(), "nvcc"));
        let parts = toolkit.map(std::fs::read_dir).transpose()?.into_iter().flatten().flatten();
        link_into(root, parts.map(|part| part.path()));
        rustix::fs::access(&script, rustix::fs::Access::EXEC_OK)?;
    }
    Ok(script)
}
