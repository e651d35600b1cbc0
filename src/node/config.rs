//! The config file.

use super::settings::Settings;
use crate::{
    cache::remote::Location,
    failure::{Failure, usage},
    host::{self, files},
    reclaim::catalogue::Catalogue,
    sizing::Projects,
    units::MIB,
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

/// The config as it was read. It goes through sudo in this form, so both runs see the same text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn read(named: Option<&Path>) -> Result<Self> {
        let path = named.map_or_else(host::config_file, Path::to_owned);
        let text = files::read_text(&path, MIB).map_err(|error| Failure::Usage(format!("{error:#}")))?;
        if text.is_none() && named.is_some() {
            usage!("there is no config file {}; check the path given to --config", path.display());
        }
        // The config says what root deletes, so unless --config named the file, only root may be able to change it.
        if text.is_some() && named.is_none() && !host::only_admin_can_write(&path) {
            usage!(
                "{} can be changed by users other than root; make root its owner and only writer",
                path.display()
            );
        }
        Ok(Self { name: path.display().to_string(), text: text.unwrap_or_default() })
    }

    /// The keys that are set in one table, as in `[swap] zram`.
    pub fn keys_in(&self, table: &str) -> Vec<String> {
        let tables = self.text.parse::<toml::Table>().unwrap_or_default();
        let keys = tables.get(table).and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
        keys.map(|key| format!("[{table}] {key}")).collect()
    }

    pub fn parse(&self) -> Result<Settings> {
        let config: Settings = match super::respelling::parse(&self.text) {
            Ok(config) => config,
            Err((line, error)) => usage!("{}, line {line}: {:.600}", self.name, error.message()),
        };
        let Some((value, problem)) = config.problem() else { return Ok(config) };
        let line =
            self.text.lines().position(|line| !line.trim_start().starts_with('#') && line.contains(&value));
        usage!("{}, line {}: {problem}", self.name, line.unwrap_or(0) + 1)
    }
}

impl Settings {
    /// A value that parses and still cannot be right, and what is wrong with it.
    fn problem(&self) -> Option<(String, String)> {
        if let Some(version) = self.version.filter(|version| *version != VERSION) {
            return Some((
                "version".into(),
                format!("this buildprep reads config version {VERSION}, not {version}; upgrade it"),
            ));
        }
        if let Some(rule) =
            self.free.caches.iter().find(|rule| rule.older_than.is_none() && rule.max_size.is_none())
        {
            return Some((
                rule.path.display().to_string(),
                "a cache rule needs older_than, max_size or both".into(),
            ));
        }
        if let Some(problem) = self.run.cache.as_deref().and_then(problem_with_cache) {
            return Some(("cache".into(), problem));
        }
        // Paths must be absolute, because the working folder differs between a shell, a job and systemd.
        let paths = self
            .free
            .paths
            .iter()
            .flatten()
            .chain(self.free.caches.iter().map(|rule| &rule.path))
            .chain(&self.swap.path)
            .chain(self.pool.path.iter().chain(self.pool.images.iter().flatten()));
        let group_paths = self.groups.values().flat_map(|group| &group.paths).map(Path::new);
        let mut paths = paths
            .chain(self.docker.caches.iter().map(|cache| &cache.path))
            .map(PathBuf::as_path)
            .chain(group_paths);
        if let Some(path) = paths.find(|path| !path.has_root() && !path.starts_with("~")) {
            return Some((
                format!("{}\"", path.display()),
                format!("{:?} is relative; write the whole path", path.display()),
            ));
        }
        let removed = crate::flags::words(self.free.remove.as_deref().unwrap_or_default());
        let group = |name: &String| {
            Some((
                name.clone(),
                Catalogue::with(&self.groups).select(std::slice::from_ref(name)).err()?.to_string(),
            ))
        };
        let project = |name: &String| {
            Some((name.clone(), Projects::with(&self.projects).named(name).err()?.to_string()))
        };
        removed.iter().find_map(group).or_else(|| self.env.project.as_ref().and_then(project))
    }
}

fn problem_with_cache(place: &Path) -> Option<String> {
    let text = place.to_string_lossy();
    if ["", "true", "false"].contains(&text.trim()) || text.starts_with('$') {
        return Some(
            "the cache is a folder or a URL, with ~ for the home folder; leave the key out for none".into(),
        );
    }
    Location::parse(&text).err().map(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FORMAT_1: &str = include_str!("../../tests/fixtures/formats/config-v1.toml");

    fn parse(text: &str) -> Result<Settings> {
        Source { name: "c.toml".into(), text: text.into() }.parse()
    }

    #[test]
    fn every_key_of_format_1_still_parses() {
        let config = parse(FORMAT_1).unwrap();
        assert_eq!(config.swap.size.unwrap().to_string(), "32 GiB");
        assert_eq!(config.docker.prune.unwrap().keep, ["deps:*"]);
    }

    #[test]
    fn values_work_as_people_type_them() {
        let typed = "version = '1'\n[env]\ncpus = \" 8 \"\ntorch = 2.10\narch = [\n8.0,\n'9.0a',\n]\narch_policy = \"Force\"\nexplain = Yes\n[free]\nkeep = '/Data'";
        let Settings { env, free, .. } = parse(typed).unwrap();
        assert_eq!((env.cpus.map(u16::from), env.explain), (Some(8), Some(true)));
        assert_eq!(free.keep, ["/Data"]);
        assert_eq!(
            format!("{:?}", env.torch),
            format!("{:?}", parse("env.torch = '2.10'").unwrap().env.torch)
        );
    }

    #[test]
    fn errors_name_their_line() {
        for (text, expected) in [
            ("[swap]\n\nsise = \"1G\"", "line 3: unknown field `sise`"),
            ("[swap]\r\nsize = 32\r\n", "line 2: 32 has no unit; did you mean 32G?"),
            ("# andriod\n[free]\nremove = [\"andriod\"]", "line 3: there is no group"),
            ("[free]\npaths = [\"build\"]", "line 2: \"build\" is relative"),
            ("[env]\ncpus = '8'\njobs = 'many'", "line 3: invalid type: string \"many\""),
            ("[run]\ncache = false", "line 2: the cache is a folder or a URL"),
            ("[run]\n\ncache = 'dav://host'", "line 3: a cache cannot be at a dav:// URL"),
            ("version = 2", "line 1: this buildprep reads config version 1"),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn deep_nesting_is_an_error() {
        assert!(parse(&format!("a = {}", "[".repeat(200_000))).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_damaged_config_parses_or_names_a_line(at in 0..FORMAT_1.len(), cut in 0..20usize, insert in "\\PC{0,6}|[\\[\\]\"=.\n]{1,4}") {
            let text = format!("{}{insert}{}", &FORMAT_1[..at], &FORMAT_1[(at + cut).min(FORMAT_1.len())..]);
            prop_assert!(parse(&text).err().is_none_or(|error| error.to_string().starts_with("c.toml, line ")));
        }
    }
}
