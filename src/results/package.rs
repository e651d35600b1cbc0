//! A wheel or an installed package, and what its metadata says of where it came from.

use crate::{
    artifact::Artifact,
    host::{files, packages},
    units::MIB,
};
use anyhow::Result;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::SystemTime,
};
use zip::ZipArchive;

const MAX_METADATA_BYTES: u64 = 32 * MIB;

pub struct Package {
    /// The wheel, or the `.dist-info` folder.
    pub path: PathBuf,
    pub name: String,
    pub modified: SystemTime,
}

impl Package {
    pub fn at(path: &Path) -> Option<Self> {
        // A build's own `.dist-info` folder has no record of files until it is installed.
        let dated = if path.is_dir() { path.join("RECORD") } else { path.into() };
        let modified = files::modified(&dated)?;
        Some(Self { path: path.into(), name: packages::name_of_file(path), modified })
    }

    pub fn is_wheel(&self) -> bool {
        self.path.extension().is_some_and(|end| end == "whl")
    }

    /// Whether it has the platform tag that a public index demands, and that a plain build does not give.
    pub fn is_published(&self) -> bool {
        let tags = self.metadata("WHEEL");
        tags.contains("-manylinux") || tags.contains("-musllinux")
    }

    /// Whether its installer says that it was built from source.
    pub fn is_built_by_installer(&self) -> bool {
        let is_source = |url: String| !url.ends_with(".whl");
        self.path.join("uv_build.json").exists() || self.direct_url().is_some_and(is_source)
    }

    pub fn is_installed_from(&self, folder: &Path) -> bool {
        let from = self.direct_url().and_then(|url| {
            let path =
                percent_encoding::percent_decode_str(url.strip_prefix("file://")?).decode_utf8().ok()?;
            Path::new(if cfg!(windows) { path.trim_start_matches('/') } else { &path }).canonicalize().ok()
        });
        from.is_some() && from == folder.canonicalize().ok()
    }

    pub fn is_editable(&self) -> bool {
        self.origin().is_some_and(|origin| origin["dir_info"]["editable"] == true)
    }

    /// Whether one of the requirements names it, or the URL that it was installed from.
    pub fn is_among(&self, requirements: &[String]) -> bool {
        let url = self.direct_url();
        requirements.iter().any(|requirement| {
            packages::name_required(requirement) == self.name
                || url.as_ref().is_some_and(|url| requirement.contains(url))
        })
    }

    pub fn dependencies(&self) -> Vec<String> {
        self.requirements().iter().map(|line| packages::name_in(line)).collect()
    }

    pub fn dependencies_without_extras(&self) -> Vec<String> {
        let is_for_an_extra =
            |line: &str| line.split_once(';').is_some_and(|(_, marker)| marker.contains("extra"));
        self.requirements()
            .iter()
            .filter(|line| !is_for_an_extra(line))
            .map(|line| packages::name_in(line))
            .collect()
    }

    fn requirements(&self) -> Vec<String> {
        let text = self.metadata("METADATA");
        let headers = text.lines().take_while(|line| !line.is_empty());
        headers.filter_map(|line| line.strip_prefix("Requires-Dist:")).map(str::to_owned).collect()
    }

    pub fn read(&self) -> Result<Artifact> {
        if self.is_wheel() {
            return Artifact::read(&self.path);
        }
        Artifact::of_files(&self.path, self.site(), &self.recorded_files())
    }

    /// The files of an installed package, by their full paths.
    pub fn installed_files(&self) -> Vec<PathBuf> {
        let files = if self.is_wheel() { Vec::new() } else { self.recorded_files() };
        files.into_iter().map(|file| self.site().join(file)).collect()
    }

    fn site(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Each line is `path,digest,size`, and only the path can hold a comma.
    fn recorded_files(&self) -> Vec<PathBuf> {
        let record = self.metadata("RECORD");
        let paths = record.lines().filter_map(|line| line.rsplitn(3, ',').nth(2));
        paths.map(|path| path.trim_matches('"').into()).collect()
    }

    fn direct_url(&self) -> Option<String> {
        Some(self.origin()?["url"].as_str()?.to_owned())
    }

    fn origin(&self) -> Option<serde_json::Value> {
        serde_json::from_str(&files::read_text(&self.path.join("direct_url.json"), MIB).ok()??).ok()
    }

    /// A file of its `.dist-info` folder. Empty if it cannot be read.
    fn metadata(&self, file: &str) -> String {
        let text = if self.is_wheel() {
            self.metadata_in_wheel(file)
        } else {
            files::read_text(&self.path.join(file), MAX_METADATA_BYTES).ok().flatten()
        };
        text.unwrap_or_default()
    }

    fn metadata_in_wheel(&self, file: &str) -> Option<String> {
        let mut wheel = ZipArchive::new(File::open(&self.path).ok()?).ok()?;
        let is_it = |name: &str| {
            name.split_once('/').is_some_and(|(folder, rest)| folder.ends_with(".dist-info") && rest == file)
        };
        let index = wheel.file_names().position(|name| name.is_ok_and(|name| is_it(&name)))?;
        let mut text = String::new();
        wheel.by_index(index).ok()?.take(MAX_METADATA_BYTES).read_to_string(&mut text).ok()?;
        Some(text)
    }
}
