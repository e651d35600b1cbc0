//! Reads and edits the description that runc is given of a container, or of a process to add to one.

use super::install::{HOME_IN_A_BUILDER, PROGRAMS_OF_A_BUILDER};
use crate::hook::{self, variables};
use serde_json::{Value, json};
use std::path::Path;

/// An installer's variable, and its folder in ~/.cache.
const INSTALLERS: [(&str, &str); 2] = [("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")];

/// The `process` of a container, or the whole file of an `exec`.
pub struct Process<'a>(pub &'a mut Value);

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl Process<'_> {
    pub fn variable(&self, name: &str) -> Option<String> {
        strings(&self.0["env"])
            .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
            .last()
            .map(Into::into)
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) {
        let start = format!("{name}=");
        let others = strings(&self.0["env"]).filter(|pair| !pair.starts_with(&start)).map(String::from);
        self.0["env"] = others.chain(value.map(|value| format!("{start}{value}"))).collect();
    }

    /// The container's own values win.
    pub fn set_defaults(&mut self, variables: &[(String, String)]) {
        for (name, value) in variables {
            if self.variable(name).is_none() {
                self.set(name, Some(value));
            }
        }
    }

    pub fn preload_the_hook(&mut self) {
        let hook = format!("{}/{}", variables::MOUNT, hook::HOOK_IN_A_CONTAINER);
        let own = self.variable("LD_PRELOAD").filter(|own| !own.is_empty());
        self.set("LD_PRELOAD", Some(&own.map_or(hook.clone(), |own| format!("{own}:{hook}"))));
    }

    /// pip and uv keep the wheels that they build. On a mount, a later build for other GPUs would find those.
    pub fn give_installers_own_caches(&mut self, mounts: &[&str], name: &str) {
        for (variable, folder) in INSTALLERS {
            let usual = |mount: &&str| match mount.rsplit_once('/')? {
                (_, ".cache") => Some(format!("{mount}/{folder}")),
                (above, last) if last == folder && above.ends_with("/.cache") => Some(mount.to_string()),
                _ => (*mount == "/root").then(|| format!("/root/.cache/{folder}")),
            };
            let is_mounted = |cache: &String| mounts.iter().any(|mount| Path::new(cache).starts_with(mount));
            let named = self.variable(variable);
            if let Some(cache) =
                named.map_or_else(|| mounts.iter().find_map(usual), |cache| Some(cache).filter(is_mounted))
            {
                self.set(variable, Some(&format!("{cache}/{name}")));
            }
        }
    }

    /// BuildKit starts a step for another CPU through its own QEMU.
    pub fn is_emulated(&self) -> bool {
        strings(&self.0["args"]).next().is_some_and(|program| program.contains("qemu_emulator"))
    }
}

pub fn mount_points(spec: &Value) -> Vec<&str> {
    spec["mounts"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|mount| Some(mount["destination"].as_str()?.trim_end_matches('/')))
        .collect()
}

pub fn hosts_file(spec: &Value) -> Option<&Path> {
    let mount = spec["mounts"].as_array()?.iter().rfind(|mount| mount["destination"] == "/etc/hosts")?;
    mount["source"].as_str().map(Path::new)
}

/// Both are under /dev, which is no part of any layer.
pub fn mount_claim(spec: &mut Value, source: &Path) -> Option<()> {
    let mounts = spec["mounts"].as_array_mut()?;
    // runc could make no mount point there, and the container would not start.
    if mounts.iter().any(|mount| {
        mount["destination"] == "/dev"
            && mount["type"] == "bind"
            && strings(&mount["options"]).any(|option| ["ro", "rro"].contains(&option))
    }) {
        return None;
    }
    mounts.push(json!({"destination": variables::MOUNT, "type": "bind", "source": source.to_str()?, "options": ["rbind", "ro", "nosuid", "nodev"]}));
    let options = ["nosuid", "nodev", "noexec", "mode=1777", "size=64m"];
    mounts.push(
        json!({"destination": variables::SCRATCH, "type": "tmpfs", "source": "tmpfs", "options": options}),
    );
    Some(())
}

/// Only a privileged one counts, since it gets to see every claim. It could do so anyway.
pub fn is_a_builder(spec: &Value) -> bool {
    let runs_buildkitd = strings(&spec["process"]["args"])
        .take(3)
        .any(|word| word.rsplit('/').next().is_some_and(|name| name.starts_with("buildkitd")));
    let is_privileged = strings(&spec["linux"]["maskedPaths"]).next().is_none()
        && strings(&spec["process"]["capabilities"]["bounding"]).any(|name| name == "CAP_SYS_ADMIN");
    runs_buildkitd && is_privileged
}

/// Has BuildKit find the wrapper in the place of its own runc.
pub fn mount_in_builder(spec: &mut Value, home: &Path) -> Option<()> {
    let mut process = Process(&mut spec["process"]);
    let path = format!("{HOME_IN_A_BUILDER}/{PROGRAMS_OF_A_BUILDER}:{}", process.variable("PATH")?);
    process.set("PATH", Some(&path));
    let mount = json!({"destination": HOME_IN_A_BUILDER, "type": "bind", "source": home.to_str()?, "options": ["rbind", "nosuid", "nodev"]});
    spec["mounts"].as_array_mut()?.push(mount);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_containers_own_values_win_and_only_a_mounted_installer_cache_is_moved() {
        let mut described = json!({"env": ["MAX_JOBS=9", "LD_PRELOAD=/own.so", "UV_CACHE_DIR=/in/image"]});
        let mut process = Process(&mut described);
        process.set_defaults(&[("MAX_JOBS".into(), "2".into()), ("NVCC_THREADS".into(), "1".into())]);
        process.preload_the_hook();
        process.give_installers_own_caches(&["/src", "/root/.cache"], "list");
        let expected = [
            "MAX_JOBS=9",
            "UV_CACHE_DIR=/in/image",
            "NVCC_THREADS=1",
            "LD_PRELOAD=/own.so:/dev/.buildprep/buildprep-hook-plain.so",
            "PIP_CACHE_DIR=/root/.cache/pip/list",
        ];
        assert_eq!(described["env"], json!(expected));
    }

    #[test]
    fn a_container_that_only_calls_itself_buildkitd_is_no_builder() {
        let spec = |masked: Value| json!({"process": {"args": ["/sbin/docker-init", "--", "buildkitd"], "capabilities": {"bounding": ["CAP_SYS_ADMIN"]}}, "linux": {"maskedPaths": masked}});
        assert!(is_a_builder(&spec(Value::Null)) && !is_a_builder(&spec(json!(["/proc/kcore"]))));
    }
}
