//! Runs before the real runc, with its arguments, and edits the description of a container that a build has marked.
//! Nobody sees its output or its status. Where anything is amiss it changes nothing.

use super::{
    bundle,
    claim::{Folder, Terms},
    mark::{self, Mark},
    running,
    spec::{self, Process},
};
use crate::{
    hook::variables,
    host::files::{self, Readers},
    units::MIB,
};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use serde_json::Value;
use std::{
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
    process::ExitCode,
};

pub const WORD: &str = "__runc";
/// An image without this has no glibc for this CPU, and so can load neither the hook nor nvcc.
const LOADER: &str =
    if cfg!(target_arch = "aarch64") { "/lib/ld-linux-aarch64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" };
/// The hook links to this, and a program whose preloaded library lacks one of its own does not start.
const NEEDED: &str = "libdl.so.2";
const LIBRARY_FOLDERS: [&str; 6] = [
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
    if cfg!(target_arch = "aarch64") { "/lib/aarch64-linux-gnu" } else { "/lib/x86_64-linux-gnu" },
    if cfg!(target_arch = "aarch64") { "/usr/lib/aarch64-linux-gnu" } else { "/usr/lib/x86_64-linux-gnu" },
];

pub fn prepare(claims: &Path, arguments: &[OsString]) -> ExitCode {
    let words: Vec<&str> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let value = |flags: [&str; 2]| {
        let joined = words.iter().find_map(|word| word.strip_prefix(flags[0])?.strip_prefix('='));
        joined.or_else(|| Some(words.windows(2).find(|pair| flags.contains(&pair[0]))?[1])).map(PathBuf::from)
    };
    let id = words.last().copied().unwrap_or_default();
    match words.iter().find(|word| ["create", "run", "exec"].contains(word)) {
        Some(&"exec") => {
            value(["--process", "-p"]).and_then(|file| prepare_exec(claims, &file, value(["--root"; 2]), id))
        }
        Some(_) => prepare_container(claims, &value(["--bundle", "-b"]).unwrap_or(".".into()), id),
        None => None,
    };
    ExitCode::SUCCESS
}

fn prepare_container(claims: &Path, bundle: &Path, id: &str) -> Option<()> {
    let file = bundle.join("config.json");
    let mut spec = read(&file)?;
    if spec::is_a_builder(&spec) {
        spec::mount_in_builder(&mut spec, claims.parent().filter(|home| bundle::exists(home))?)?;
        return write(&file, &spec);
    }
    let in_mounts =
        spec::mount_points(&spec).into_iter().find_map(|point| Mark::in_name(point.strip_prefix("/dev/")?));
    let hosts = spec::hosts_file(&spec).unwrap_or("".as_ref());
    // Docker's old builder runs each step as an ordinary container, and leaves extra hosts out of its cache key.
    let is_ordinary = hosts.ends_with(Path::new("containers").join(id).join("hosts"));
    let in_hosts = files::read_regular_text(hosts, MIB).ok().flatten().and_then(|text| Mark::in_hosts(&text));
    // In a step, the variable could only come from the image.
    let is_a_step = id.len() < 64;
    let mark =
        in_hosts.or(in_mounts).or_else(|| mark_in_variable(&mut spec["process"]).filter(|_| !is_a_step))?;
    let claim = Folder::of(claims, mark.token)?;
    let terms = claim.terms()?;
    claim.add_container(id);
    if Process(&mut spec["process"]).is_emulated()
        || !can_load_the_hook(&bundle.join(spec["root"]["path"].as_str()?), &claim)
    {
        return None;
    }
    let trims = terms.trims() && mark.name == terms.name && !(mark.is_of_a_build && is_ordinary);
    let mounts: Vec<String> = spec::mount_points(&spec).into_iter().map(Into::into).collect();
    lead_to_the_claim(Process(&mut spec["process"]), &terms, trims, &mounts);
    Process(&mut spec["process"]).set(variables::STEP, mark.is_of_a_build.then_some("1"));
    spec::mount_claim(&mut spec, &claim.mount())?;
    write(&file, &spec)
}

fn prepare_exec(claims: &Path, file: &Path, runtime_root: Option<PathBuf>, id: &str) -> Option<()> {
    let mut process = read(file)?;
    let mark = mark_in_variable(&mut process)?;
    let claim = Folder::of(claims, mark.token)?;
    let terms = claim.terms()?;
    let container = running::Container::find(runtime_root.as_deref(), id)?;
    if !can_load_the_hook(&container.root(), &claim) {
        return None;
    }
    // The dot keeps this from passing for a container that the build has started, and may end.
    claim.add_container(&format!("{id}."));
    container.mount(&claim)?;
    lead_to_the_claim(
        Process(&mut process),
        &terms,
        terms.trims() && mark.name == terms.name,
        &container.mount_points(),
    );
    write(file, &process)
}

fn mark_in_variable(process: &mut Value) -> Option<Mark> {
    Mark::in_name(&Process(process).variable(mark::VARIABLE)?)
}

fn lead_to_the_claim(mut process: Process, terms: &Terms, trims: bool, mounts: &[String]) {
    process.set(mark::VARIABLE, None);
    process.preload_the_hook();
    for (name, value) in Folder::hook_variables(terms, trims) {
        process.set(&name, Some(&value));
    }
    process.set_defaults(&terms.job_variables);
    if trims {
        process.set_defaults(&terms.list_variables);
        process
            .give_installers_own_caches(&mounts.iter().map(String::as_str).collect::<Vec<_>>(), &terms.name);
    }
}

/// The image's links are followed only inside its own root.
fn can_load_the_hook(root: &Path, claim: &Folder) -> bool {
    let Ok(root) = File::open(root) else { return false };
    let has = |path: &str| {
        openat2(&root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::IN_ROOT).is_ok()
    };
    bundle::exists(&claim.mount())
        && has(LOADER)
        && LIBRARY_FOLDERS.iter().any(|folder| has(&format!("{folder}/{NEEDED}")))
}

fn read(file: &Path) -> Option<Value> {
    let described: Value = serde_json::from_str(&files::read_regular_text(file, 16 * MIB).ok()??).ok()?;
    described.is_object().then_some(described)
}

fn write(file: &Path, described: &Value) -> Option<()> {
    files::write_for(Readers::Unchanged, file, serde_json::to_vec(described).ok()?).ok()
}
