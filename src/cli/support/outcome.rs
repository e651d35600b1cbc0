//! The result of a command that changes the host, in each form that it is shown in.

use super::{exit, output};
use crate::{
    converge::{Convergence, ResourceOutcome},
    daemon::State,
    host,
    node::variables::{self, Pairs},
    reclaim::{System, trash},
    text::{count, markdown},
    units::Size,
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::process::ExitCode;

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    schema: u32,
    dry_run: bool,
    changed: bool,
    resources: Vec<ResourceOutcome>,
    /// The bytes that were freed or, in a dry run, that would be.
    pub freed_bytes: u64,
    before: Snapshot,
    after: Snapshot,
    pub background: Option<trash::Progress>,
    pub variables: Map<String, Value>,
    pub error: Option<Error>,
}

#[derive(Serialize, Deserialize)]
pub struct Error {
    exit_code: u8,
    message: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// The free space on the root disk.
    free_bytes: u64,
    swap_bytes: u64,
    disks: Vec<DiskSpace>,
}

#[derive(Clone, Serialize, Deserialize)]
struct DiskSpace {
    mount: String,
    free_bytes: u64,
}

impl Snapshot {
    pub fn take(system: &System) -> Result<Self> {
        let disks = host::disks()?.into_iter().filter(|disk| !disk.read_only);
        Ok(Self {
            free_bytes: host::space(&system.root)?.free,
            swap_bytes: host::swap_areas()?.iter().map(|area| area.size_bytes).sum(),
            disks: disks
                .map(|disk| DiskSpace {
                    mount: disk.mount.display().to_string(),
                    free_bytes: disk.free_bytes,
                })
                .collect(),
        })
    }
}

impl Outcome {
    pub fn new(dry_run: bool, before: Snapshot) -> Self {
        let after = before.clone();
        Self {
            schema: 1,
            dry_run,
            changed: false,
            resources: Vec::new(),
            freed_bytes: 0,
            before,
            after,
            background: None,
            variables: Map::new(),
            error: None,
        }
    }

    pub fn finish(&mut self, resources: Convergence, result: Result<()>, system: &System) -> Result<()> {
        self.changed = resources.changed() && !self.dry_run;
        self.freed_bytes += resources.freed();
        self.resources = resources.outcomes;
        self.after = Snapshot::take(system)?;
        self.background = trash::progress(system).filter(|progress| progress.running);
        self.fail_with(result);
        Ok(())
    }

    /// Keeps the first failure. Status 3 promises that nothing changed, so after a change it is 1.
    pub fn fail_with(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.error.get_or_insert(Error {
                exit_code: if self.changed { 1 } else { exit::code_for(&error) },
                message: format!("{error:#}"),
            });
        }
    }

    pub fn variable_pairs(&self) -> Pairs {
        self.variables
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().unwrap_or("").to_owned()))
            .collect()
    }

    fn shown_variables(&self) -> impl Iterator<Item = (String, String)> {
        variables::shown(&self.variable_pairs()).into_iter()
    }

    fn started_governor(&self) -> bool {
        self.resources.iter().any(|resource| resource.name == State::RESOURCE && !resource.steps.is_empty())
    }

    pub fn step_outputs(&self) -> Pairs {
        let figures = [
            ("freed_bytes", self.freed_bytes),
            ("free_bytes", self.after.free_bytes),
            ("swap_bytes", self.after.swap_bytes),
        ];
        let all = ("variables".to_owned(), Value::Object(self.variables.clone()).to_string());
        figures
            .into_iter()
            .map(|(name, bytes)| (name.into(), bytes.to_string()))
            .chain([all, ("governor_started".into(), self.started_governor().to_string())])
            .chain(variables::public(&self.variable_pairs()))
            .collect()
    }

    pub fn markdown(&self) -> String {
        let mut text = "### buildprep\n\n".to_owned();
        text.extend(self.error.iter().map(|error| format!("**Failed: {}**\n\n", markdown(&error.message))));
        text += "| | Before | After |\n|---|---|---|\n";
        for disk in &self.after.disks {
            let before = self
                .before
                .disks
                .iter()
                .find(|before| before.mount == disk.mount)
                .map_or("-".into(), |before| Size(before.free_bytes).to_string());
            text +=
                &format!("| Free on {} | {before} | {} |\n", markdown(&disk.mount), Size(disk.free_bytes));
        }
        text += &format!("| Swap | {} | {} |\n", Size(self.before.swap_bytes), Size(self.after.swap_bytes));
        text.extend(
            self.shown_variables()
                .map(|(name, value)| format!("| {} | | {} |\n", markdown(&name), markdown(&value))),
        );
        text += "\n";
        text.extend(
            self.resources
                .iter()
                .flat_map(|resource| resource.steps.iter().chain(&resource.notes))
                .map(|line| format!("- {}\n", markdown(line))),
        );
        text
    }

    pub fn print(&self, json: bool) -> Result<ExitCode> {
        if json { output::json(self) } else { self.print_text() }?;
        let Some(error) = &self.error else { return Ok(ExitCode::SUCCESS) };
        tracing::error!("{}", error.message);
        Ok(ExitCode::from(error.exit_code))
    }

    fn print_text(&self) -> Result<()> {
        for resource in &self.resources {
            // A real run has logged each step as it took it.
            if self.dry_run {
                print_plan(resource)?;
            }
            resource.notes.iter().try_for_each(|note| output::line(&format!("{}: {note}", resource.name)))?;
        }
        if let Some(progress) = &self.background {
            output::line(&format!("background deletion: {progress}"))?;
        }
        let steps: usize = self.resources.iter().map(|resource| resource.steps.len()).sum();
        let freed = if self.freed_bytes > 0 {
            format!(", freeing {}", Size(self.freed_bytes))
        } else {
            String::new()
        };
        let state = format!(
            "{} is free on the root disk, and there is {} of swap",
            Size(self.after.free_bytes),
            Size(self.after.swap_bytes)
        );
        match steps {
            0 if self.error.is_some() => {}
            0 if self.background.is_some() => output::line(&state)?,
            0 => output::line(&format!("nothing to do; {state}"))?,
            _ if self.dry_run => {
                output::line(&format!("dry run: {}{freed}; nothing was changed", count(steps, "step")))?
            }
            _ => output::line(&format!("took {}{freed}; {state}", count(steps, "step")))?,
        }
        self.shown_variables().try_for_each(|(name, value)| output::line(&format!("{name}={value}")))
    }
}

fn print_plan(resource: &ResourceOutcome) -> Result<()> {
    for place in 0..=resource.steps.len() {
        for refusal in resource.refusals.iter().filter(|refusal| refusal.after_steps == place) {
            output::line(&format!("{}: refused: {}", resource.name, refusal.message))?;
        }
        resource.steps.get(place).map_or(Ok(()), |step| output::line(&format!("would {step}")))?;
    }
    Ok(())
}
