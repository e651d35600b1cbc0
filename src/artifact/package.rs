//! Opens whatever holds binaries: a wheel, a folder, a list of installed files, or one binary alone.

use super::binary::{self, Binary};
use crate::units::{GIB, MIB, Size};
use anyhow::{Context, Result, bail, ensure};
use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};
use tempfile::SpooledTempFile;
use walkdir::WalkDir;
use zip::ZipArchive;

const MAX_MEMBER_BYTES: u64 = 8 * GIB;
const MAX_UNPACKED_BYTES: u64 = 64 * GIB;
/// A member that is larger is unpacked to a temporary file, and not into memory.
const MAX_MEMBER_BYTES_IN_MEMORY: usize = 128 * MIB as usize;
const ZIP_SIGNATURE: &[u8] = b"PK";

/// One thing that is installed or shipped as a whole.
#[derive(Debug, Clone)]
pub struct Artifact {
    pub path: PathBuf,
    /// Only those with GPU code.
    pub binaries: Vec<Binary>,
    /// It carries CUDA sources, as a package does that compiles its kernels when they are first used.
    pub has_cuda_sources: bool,
}

impl Artifact {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || match path.metadata()? {
            found if found.is_dir() => Self::of_folder(path),
            found if found.is_file() => Self::of_content(path, &mut File::open(path)?),
            // Opening a pipe would wait for a writer.
            _ => bail!("it is neither a file nor a folder"),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn of_content<R: Read + Seek>(path: &Path, content: &mut R) -> Result<Self> {
        let mut artifact = Self::empty(path);
        if first_bytes(content)?.starts_with(ZIP_SIGNATURE) {
            artifact.add_zip(content, &path.to_string_lossy(), &mut 0)?;
        } else {
            let binary = Binary::read(&path.file_name().unwrap_or_default().to_string_lossy(), content)?;
            artifact.add(binary.context("it is not a wheel, a library, an archive, an object or a program")?);
        }
        Ok(artifact.without_vendored())
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        let mut artifact = Self::empty(folder);
        let real_folder = folder.canonicalize()?;
        let mut linked = BTreeSet::new();
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            // Links such as libk.so and libk.so.1 name one file, which counts once.
            let target = entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten();
            let is_first_link_out = target.is_some_and(|target| {
                target.is_file() && !target.starts_with(&real_folder) && linked.insert(target)
            });
            if entry.file_type().is_file() || is_first_link_out {
                artifact.add_file(folder, entry.path().strip_prefix(folder)?)?;
            }
        }
        Ok(artifact.without_vendored())
    }

    /// The installed package at `path`, whose `files` are relative to `folder`.
    pub fn of_files(path: &Path, folder: &Path, files: &[PathBuf]) -> Result<Self> {
        let mut artifact = Self::empty(path);
        for file in files.iter().filter(|file| folder.join(file).is_file()) {
            artifact.add_file(folder, file).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(artifact.without_vendored())
    }

    fn empty(path: &Path) -> Self {
        Self { path: path.into(), binaries: Vec::new(), has_cuda_sources: false }
    }

    fn add_file(&mut self, folder: &Path, relative: &Path) -> Result<()> {
        let name = relative.to_string_lossy().replace('\\', "/");
        self.note_name(&name);
        let mut read = || {
            let mut file = File::open(folder.join(relative))?;
            if name.ends_with(".whl") {
                self.add_zip(&mut file, &name, &mut 0)?;
            } else if let Some(binary) = Binary::read(&name, &mut file)? {
                self.add(binary);
            }
            anyhow::Ok(())
        };
        read().with_context(|| format!("in {name}"))
    }

    /// CI systems hand out wheels inside a zip file. A wheel inside a wheel is only data, and is not opened.
    fn add_zip<R: Read + Seek>(
        &mut self,
        content: &mut R,
        zip_name: &str,
        unpacked_bytes: &mut u64,
    ) -> Result<()> {
        let mut zip = ZipArchive::new(content)?;
        for index in 0..zip.len() {
            let mut member = zip.by_index(index)?;
            let name = member.name()?.into_owned();
            let size = member.size();
            self.note_name(&name);
            let start = first_bytes(&mut member).with_context(|| format!("in {name}"))?;
            let is_wheel = name.ends_with(".whl") && !zip_name.ends_with(".whl");
            if !is_wheel && !binary::is_likely(&name, &start) {
                continue;
            }
            if size > MAX_MEMBER_BYTES {
                bail!("{name} unpacks to {}, and the limit is {}", Size(size), Size(MAX_MEMBER_BYTES));
            }
            *unpacked_bytes += size;
            if *unpacked_bytes > MAX_UNPACKED_BYTES {
                bail!("its binaries unpack to more than {}, which is the limit", Size(MAX_UNPACKED_BYTES));
            }
            let read = || {
                let mut copy = unpacked(start.as_slice().chain(member), size)?;
                if is_wheel {
                    self.add_zip(&mut copy, &name, unpacked_bytes)?;
                } else if let Some(binary) = Binary::read(&name, &mut copy)? {
                    self.add(binary);
                }
                anyhow::Ok(())
            };
            read().with_context(|| format!("in {name}"))?;
        }
        Ok(())
    }

    fn add(&mut self, binary: Binary) {
        if !binary.modules.is_empty() {
            self.binaries.push(binary);
        }
    }

    fn note_name(&mut self, name: &str) {
        self.has_cuda_sources |= name.ends_with(".cu") || name.ends_with(".cuh");
    }

    /// auditwheel and delvewheel copy others' libraries, such as cuBLAS, into `NAME.libs`. Those serve every
    /// GPU, and would hide that the package's own code does not.
    fn without_vendored(mut self) -> Self {
        let is_own =
            |binary: &Binary| !binary.name.split('/').rev().skip(1).any(|part| part.ends_with(".libs"));
        if self.binaries.iter().any(is_own) {
            self.binaries.retain(is_own);
        }
        self
    }
}

/// An ELF file's table of sections is at its end, and a compressed member cannot be read backwards.
fn unpacked(member: impl Read, size: u64) -> Result<SpooledTempFile> {
    let mut copy = tempfile::spooled_tempfile(MAX_MEMBER_BYTES_IN_MEMORY);
    // Asking for a byte more reaches the member's end, where its checksum is tested.
    let copied = io::copy(&mut member.take(size + 1), &mut copy).context("cannot unpack it")?;
    ensure!(copied == size, "it is not of the size that the wheel states");
    Ok(copy)
}

fn first_bytes(content: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    content.take(8).read_to_end(&mut start)?;
    Ok(start)
}
