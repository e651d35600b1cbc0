//! `maximize`: all that the settings ask for, and then the build variables.

use super::support::{
    formats, github,
    invocation::{Global, Invocation, Mode},
    later_steps::LaterSteps,
    outcome::Outcome,
    sudo,
};
use crate::{
    converge::Convergence,
    failure::{Failure, usage},
    flags::Switch,
    node::{SAY_HOW_MUCH_SWAP, Settings, variables},
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
// Each subject spells its flags as its own command does. Side by side, some need the subject's name.
#[command(
    mut_arg("size", |arg| arg.long("swap").display_order(0).help("Have SIZE of swap in all, as far as the disk can spare it beside the build")),
    mut_arg("swap_path", |arg| arg.long("swap-path")),
    mut_arg("pool_path", |arg| arg.long("pool").display_order(0).help("Join the disks' spare space at PATH")),
    mut_arg("containers", |arg| arg.long("docker-containers")),
    mut_arg("dangling", |arg| arg.long("docker-dangling")),
    mut_arg("all", |arg| arg.long("docker-all").short(None)),
    mut_arg("volumes", |arg| arg.long("docker-volumes")),
    mut_arg("builders", |arg| arg.long("docker-builders")),
    mut_arg("docker_keep", |arg| arg.long("docker-keep")),
    mut_arg("docker_free", |arg| arg.long("docker-free")),
)]
pub struct MaximizeArgs {
    #[command(flatten)]
    settings: Settings,
    /// Govern every compiler on this machine, in any container [default: on a disposable runner]
    #[arg(long, switch(), help_heading = "Governor")]
    govern: Option<bool>,
    /// Wrap runc, so that the containers of a build can be reached [default: on a disposable runner]
    #[arg(long = "containers", switch(), help_heading = "Governor")]
    wraps_runc: Option<bool>,
    #[command(flatten)]
    later_steps: LaterSteps,
    /// Pick and export no variables
    #[arg(long, help_heading = "Build variables")]
    no_env: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(mut args: MaximizeArgs, global: &Global) -> Result<ExitCode> {
    args.settings.govern.start = args.govern;
    args.settings.govern.wraps_runc = args.wraps_runc;
    args.later_steps.check()?;
    let names_swap_size = args.settings.swap.size.is_some();
    let names_swap_path = args.settings.swap.path.is_some();
    let mut invocation = Invocation::new("maximize", args.settings, args.mode, global)?;
    invocation.warn_of_unused_maximize_options(args.no_env)?;
    let node = &mut invocation.node;
    // The config's size describes the machine, and `--swap` only what one build needs.
    if !names_swap_size {
        node.permissions.let_administrator_shrink_swap();
    }
    if names_swap_path && node.settings.swap.size.is_none() {
        usage!("{SAY_HOW_MUCH_SWAP}");
    }
    if node.system.is_foreign && !args.mode.dry_run && node.reaches_beyond_root() {
        usage!(
            "--root confines only the freeing of disk, and swap, pools, Docker and the governor would change this machine; ask for those in a command of their own"
        );
    }
    let checked = if args.no_env { Ok(()) } else { variables::check_ahead(&node.settings) };
    let checked = match checked {
        // A dry run still shows its plan.
        Err(error) if !(args.mode.dry_run && matches!(error.downcast_ref(), Some(Failure::Refused(_)))) => {
            return Err(error);
        }
        checked => checked,
    };
    let mut resources = Convergence::default();
    if node.settings.docker.before_docker {
        // At boot, one user's busy folder or broken cache must not cancel the rest.
        resources.carry_on_past_failures();
    }
    if args.mode.dry_run {
        node.leave_docker_asleep();
    }
    node.add_everything(&mut resources)?;

    let working_folder = std::env::current_dir();
    let mut before = invocation.begin()?;
    before.fail_with(checked);
    let mut outcome = invocation.carry_out(resources, before)?;
    // Enter the working folder again, since a pool may have replaced it with another of the same name.
    let _ = working_folder.and_then(std::env::set_current_dir);
    invocation.record(&outcome);
    if !invocation.is_elevated {
        let exported = sudo::leave_root()
            .and_then(|()| export(&invocation, args.no_env, &args.later_steps, global, &mut outcome));
        outcome.fail_with(exported);
    }
    invocation.print(&outcome)
}

fn export(
    invocation: &Invocation,
    no_env: bool,
    later_steps: &LaterSteps,
    global: &Global,
    outcome: &mut Outcome,
) -> Result<()> {
    if !no_env && outcome.error.is_none() {
        // The changes to the host are still reported if picking the variables fails.
        let picked = variables::for_later_steps(&invocation.node.settings);
        let picked = picked.map(|pairs| outcome.variables = formats::object(&pairs));
        outcome.fail_with(picked);
    }
    if !invocation.mode.dry_run {
        if outcome.error.is_none() && !invocation.node.system.is_foreign {
            match later_steps.claim_containers(&invocation.node.settings.env, &global.typed) {
                Ok(programs) => programs.as_deref().map(github::add_path).transpose().map(drop)?,
                Err(error) => outcome.fail_with(Err(error)),
            }
        }
        github::export(&[outcome.variable_pairs(), later_steps.variables()?].concat())?;
        github::set_outputs(&outcome.step_outputs())?;
        github::add_summary(&outcome.markdown())?;
    }
    Ok(())
}
