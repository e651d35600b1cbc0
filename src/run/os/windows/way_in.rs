//! Has the build systems call the wrapper.

use crate::{
    compiler::windows,
    coordinator::Coordinator,
    run::{command::Launch, plan::RunPlan},
};
use anyhow::Result;

/// The running build needs nothing of its way to the coordinator.
#[derive(Default)]
pub struct WayIn {}

impl WayIn {
    pub fn open(_: &RunPlan, coordinator: &mut Coordinator, launch: &mut Launch) -> Result<Self> {
        launch.variables.extend(windows::variables(coordinator.config(), coordinator.address())?);
        launch.words = windows::command_through_the_wrapper(&launch.words, coordinator.config())?;
        Ok(Self {})
    }
}
