//! The names of Python packages, as requirements, wheels and installed folders spell them.

use std::path::Path;

/// `Flash_Attn` and `flash.attn` both name `flash-attn`.
pub fn normalised(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.'], "-")
}

/// The package in a requirement such as `flash_attn[dev]>=2.8`.
pub fn name_in(requirement: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    normalised(requirement.trim().split(|c| !is_in_name(c)).next().unwrap_or(""))
}

/// As `name_in`, for a requirement that may also be the path or the URL of a wheel.
pub fn name_required(requirement: &str) -> String {
    if requirement.ends_with(".whl") { name_of_file(requirement.as_ref()) } else { name_in(requirement) }
}

/// The package that a wheel or a `.dist-info` folder is of.
pub fn name_of_file(path: &Path) -> String {
    normalised(path.file_name().unwrap_or_default().to_string_lossy().split('-').next().unwrap_or(""))
}

/// The name and the version of each package in a site-packages folder.
pub fn installed_in(site: &Path) -> Vec<(String, String)> {
    let package = |entry: std::fs::DirEntry| {
        let file_name = entry.file_name().into_string().ok()?;
        let (name, version) = file_name.strip_suffix(".dist-info")?.split_once('-')?;
        Some((normalised(name), version.to_owned()))
    };
    site.read_dir().into_iter().flatten().flatten().filter_map(package).collect()
}
