//! Marks compose's builds and containers. It has no flag for that, so it is given its own resolved file with the marks added.

use super::{
    line::{Line, value_in},
    reach,
};
use crate::containers::{claim::Terms, mark};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;

const FILE_FLAGS: [&str; 2] = ["-f", "--file"];
/// On a container that was made with a mark.
const LABEL: &str = "buildprep.marked";

/// `folder` is private, and outlasts the command.
pub fn mark(line: &mut Line, terms: &Terms, folder: &Path) -> Result<()> {
    let value = terms.token.after(&terms.name);
    if ["run", "exec"].contains(&line.verb()) {
        line.insert_after_verb(format!("--env={}={value}", mark::VARIABLE));
    }
    if line.verb() == "exec" || !(terms.trims() || terms.has_cache) {
        return Ok(());
    }
    ensure!(
        FILE_FLAGS.iter().all(|flag| value_in(line.before_verb(), flag) != Some("-")),
        "compose reads its file from a pipe"
    );
    let resolved = reach::ask(&line.words[..line.verb_at], &["--profile=*", "config", "--format=json"], "");
    let mut project: Value =
        resolved.and_then(|text| serde_json::from_str(&text).ok()).context("`compose config` fails")?;
    // A new variable makes compose replace a container, which a service that is to outlast the build must be spared.
    let marks_services = line.verb() == "up"
        && !line.after_verb().iter().any(|word| ["-d", "--detach", "--wait"].contains(&word.as_str()));
    let spared = if marks_services { services_from_before(line)? } else { Vec::new() };
    for (name, service) in project["services"].as_object_mut().context("it has no services")? {
        if let Some(build) = service.get_mut("build").and_then(Value::as_object_mut) {
            let hosts = build.entry("extra_hosts").or_insert(Value::Array(Vec::new()));
            hosts
                .as_array_mut()
                .context("its extra hosts are no list")?
                .push(format!("{}={}", terms.name, terms.token.address()).into());
        }
        let is_a_table = |key: &str| service[key].is_null() || service[key].is_object();
        if marks_services && !spared.contains(name) && is_a_table("environment") && is_a_table("labels") {
            service["labels"][LABEL] = "true".into();
            service["environment"][mark::VARIABLE] = value.clone().into();
        }
    }
    let file = folder.join(format!("compose-{}.json", std::process::id()));
    fs_err::write(&file, project.to_string())?;

    let mut given = line.words[line.group_at + 1..line.verb_at].iter();
    let mut options = vec![format!("--file={}", file.display())];
    while let Some(word) = given.next() {
        if FILE_FLAGS.contains(&word.as_str()) {
            given.next();
        } else if !word.starts_with("--file=") && !word.starts_with("-f") {
            options.push(word.clone());
        }
    }
    line.words.splice(line.group_at + 1..line.verb_at, options);
    Ok(())
}

/// Those that have a container which no `run` made.
fn services_from_before(line: &Line) -> Result<Vec<String>> {
    let listing =
        reach::ask(&line.words[..line.verb_at], &["ps", "--all", "--format={{.Service}} {{.Labels}}"], "");
    let listing = listing.context("`compose ps` fails")?;
    let unmarked = listing.lines().filter(|line| !line.contains(LABEL));
    Ok(unmarked.filter_map(|line| line.split(' ').next()).map(Into::into).collect())
}
