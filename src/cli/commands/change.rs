//! Carries out any command that changes the host, with no more privilege than it needs.

use super::{
    env,
    outcome::{Outcome, Snapshot},
    request::Request,
};
use crate::{
    cli::{
        args::Change,
        config::{Config, Source},
        github, leave_root, output,
    },
    converge::{Ledger, Lock, Privilege, Run},
    host,
    reclaim::{listing, trash},
    text::join,
    units::Size,
};
use anyhow::Result;
use std::{path::Path, process::ExitCode};

pub fn main(command: Change, config_file: Option<&Path>, elevated: bool) -> Result<ExitCode> {
    let source = match elevated {
        #[cfg(target_os = "linux")]
        true => crate::cli::elevate::receive()?,
        _ => Source::read(config_file)?,
    };
    let config = source.parse()?;
    let lists = matches!(command, Change::Free { list: true, .. });
    let request = Request::new(command, &config)?;
    if lists {
        return list(&request, &config).map(|()| ExitCode::SUCCESS);
    }
    if let Some(options) = &request.wanted.env {
        env::check_ahead(options, &config)?;
    }

    let working_folder = std::env::current_dir();
    let mut outcome = carry_out(&request, &config, source)?;
    // A pool may have replaced it with another of the same name.
    let _ = working_folder.and_then(std::env::set_current_dir);
    if elevated {
        return output::json(&outcome).map(|()| ExitCode::SUCCESS);
    }
    if request.name == "maximize" {
        let exported = leave_root().and_then(|()| export(&request, &config, &mut outcome));
        outcome.fail_with(exported);
    }
    outcome.print(request.mode.json)
}

fn carry_out(request: &Request, config: &Config, source: Source) -> Result<Outcome> {
    let mut run = request.resources(config)?;
    let mut outcome = Outcome::new(request.mode.dry_run, Snapshot::take(&request.system)?);
    let ledger = || {
        if request.system.is_foreign { Ok(Ledger::default()) } else { Ledger::load(&host::state_folder()) }
    };
    if request.name == "wait" && !request.mode.dry_run {
        let goal = request.wanted.free.as_ref().and_then(|free| free.free);
        trash::wait(&request.system, || {
            goal.map_or(Ok(false), |goal| Ok(host::space(&request.system.root)?.free >= goal.0))
        })?;
    }

    let result = if request.mode.dry_run {
        ledger().and_then(|ledger| run.dry_run(&ledger)).map(|bytes| outcome.freed_bytes = bytes)
    } else if host::is_root() || run.privilege() == Privilege::Unneeded {
        apply(request, &mut run, ledger)
    } else {
        // What cannot even be seen without privilege is left for root to judge.
        match ledger().and_then(|ledger| run.has_work(&ledger)) {
            Ok(false) => Ok(()),
            Err(error) if crate::failure::is_final(&error) => Err(error),
            _ => match as_root(source)? {
                Some(elevated) => return Ok(elevated),
                None if run.privilege() == Privilege::Preferred => apply(request, &mut run, ledger),
                None => {
                    Err(crate::failure::Failure::Refused(format!("{} {NO_PRIVILEGE}", request.name)).into())
                }
            },
        }
    };
    outcome.finish(run, result, request)?;
    if host::is_root() && !request.mode.dry_run && !request.system.is_foreign {
        super::last_run::note(request.name, &outcome);
    }
    Ok(outcome)
}

const NO_PRIVILEGE: &str = match cfg!(windows) {
    true => "needs elevation; run it from an administrator's prompt",
    false => {
        "needs root, and sudo is missing or said no; run it as root, or allow this user to sudo without a password"
    }
};

#[cfg(target_os = "linux")]
use crate::cli::elevate::through_sudo as as_root;

#[cfg(windows)]
fn as_root(_: Source) -> Result<Option<Outcome>> {
    Ok(None)
}

fn apply(request: &Request, run: &mut Run, ledger: impl Fn() -> Result<Ledger>) -> Result<()> {
    let _lock = match request.system.is_foreign {
        true => Lock::on_folder(&request.system.root)?,
        false => host::is_root().then(|| Lock::take(&host::runtime_folder().join("lock"))).transpose()?,
    };
    // Only now, so that it holds what the previous holder of the lock did.
    let mut ledger = ledger()?;
    let more_space = |disk: &Path, missing| trash::wait_for_space(&request.system, disk, missing);
    // At boot and from a timer, one user's busy folder or broken cache must not cancel the rest.
    if request.wanted.undo || request.wanted.before_docker || request.name == "docker prune" {
        run.apply_each(&mut ledger, &more_space)
    } else {
        run.apply(&mut ledger, &more_space)
    }
}

fn export(request: &Request, config: &Config, outcome: &mut Outcome) -> Result<()> {
    if let Some(options) = request.wanted.env.as_ref().filter(|_| outcome.error.is_none()) {
        // What was done is reported, even if this fails.
        let picked = env::for_later_steps(options, config)
            .map(|pairs| outcome.variables = crate::cli::formats::object(&pairs));
        outcome.fail_with(picked);
    }
    if !request.mode.dry_run {
        github::export(&outcome.variable_pairs())?;
        github::set_outputs(&outcome.step_outputs())?;
        github::add_summary(&outcome.markdown())?;
    }
    Ok(())
}

fn list(request: &Request, config: &Config) -> Result<()> {
    let groups = request.free(config)?.as_ref().map_or(Ok(Vec::new()), listing::list)?;
    if request.mode.json {
        return output::json(&serde_json::json!({ "schema": 1, "groups": groups }));
    }
    let row = |group: &listing::Entry| {
        let size = if group.paths.is_empty() && group.packages.is_empty() {
            "-".into()
        } else {
            Size(group.bytes).to_string()
        };
        [group.name.clone(), size, join(group.default.then_some("yes"), ""), group.breaks.clone()]
    };
    let header = ["GROUP", "SIZE", "DEFAULT", "REMOVING IT BREAKS"].map(String::from);
    output::table(&[header].into_iter().chain(groups.iter().map(row)).collect::<Vec<_>>())
}
