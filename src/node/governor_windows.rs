//! Says that the node's governor exists only on Linux.

use super::settings::Settings;
use crate::{
    converge::{Convergence, permissions::Permissions},
    failure::refuse,
    flags::IsOn,
};
use anyhow::Result;

pub fn add_start(_: &mut Convergence, settings: &Settings, permissions: Permissions) -> Result<()> {
    if settings.govern.start.is_on() { serve(settings, permissions) } else { Ok(()) }
}

pub fn add_stop(_: &mut Convergence) {}

pub fn serve(_: &Settings, _: Permissions) -> Result<()> {
    refuse!("the node's governor exists only on Linux; leave it out on Windows")
}
