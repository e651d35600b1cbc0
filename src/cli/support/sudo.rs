//! Under `sudo buildprep`, acts for the user who called it.

use anyhow::Result;

pub fn recover_caller() {
    #[cfg(target_os = "linux")]
    if let Some(environment) = crate::host::users::environment_before_sudo() {
        crate::host::caller::adopt(environment);
    }
}

/// From here on, a run under sudo has only its caller's rights.
pub fn leave_root() -> Result<()> {
    #[cfg(target_os = "linux")]
    crate::host::users::become_caller()?;
    Ok(())
}
