//! What buildprep may do without being asked. This is the one place that decides it.

use crate::host;

/// The default permits nothing, which is right for a machine that outlives the job.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[cfg_attr(windows, allow(dead_code))]
pub struct Permissions {
    /// Remove the catalogue's default groups.
    pub remove_default_groups: bool,
    /// Let a package that somebody installed on purpose go with one that it depends on.
    pub remove_manual_packages: bool,
    /// Let dpkg skip some of the flushes that guard against a power cut.
    pub skip_flushes: bool,
    /// Prune Docker's objects however new they are, since no other job can own them.
    pub prune_fresh_objects: bool,
    /// Prune stopped containers and untagged images whoever made them, since no person works here.
    pub prune_anybodys_objects: bool,
    /// Keep swap, pool images and Docker's data under folders that other users can change.
    pub trust_shared_folders: bool,
    /// Choose a disk for a pool or Docker's data although its content may not outlast a restart.
    pub use_temporary_disks: bool,
    /// Leave the machine with less swap than it has, although other jobs may be relying on it.
    pub shrink_swap: bool,
    /// Delete a replaced swap file even though /etc/fstab names it for the next boot.
    pub delete_boot_swap: bool,
    /// Start the node's governor, which pauses every user's compilers.
    pub start_governor: bool,
    /// Put a wrapper around runc, through which every container then starts.
    pub wrap_runc: bool,
    /// Let the governor start a compile again.
    pub redo_compiles: bool,
    /// Take every compile on the machine for the job's own: name its file, and lower its priority if asked.
    pub claim_every_compile: bool,
    /// Let the governor add swap for a compile that cannot fit alone.
    pub add_swap: bool,
    /// Rename Git's `link.exe`, which shadows MSVC's linker.
    #[cfg_attr(not(windows), allow(dead_code))]
    pub rename_git_link: bool,
}

impl Permissions {
    /// `disposable` is the user's word on whether this machine ends with the job. `is_foreign`
    /// means that the files at stake are those of a system named by `--root`.
    pub fn decide(disposable: Option<bool>, is_foreign: bool) -> Self {
        let ends_with_job = disposable.unwrap_or_else(host::is_hosted_runner);
        // In a `container:` job the machine is still GitHub's, but the software is the user's choice.
        let has_stock_software =
            disposable.unwrap_or_else(|| ends_with_job && (is_foreign || host::container().is_none()));
        Self {
            remove_default_groups: has_stock_software,
            remove_manual_packages: has_stock_software,
            skip_flushes: ends_with_job,
            prune_fresh_objects: ends_with_job,
            prune_anybodys_objects: ends_with_job,
            trust_shared_folders: ends_with_job,
            use_temporary_disks: ends_with_job,
            shrink_swap: ends_with_job,
            delete_boot_swap: ends_with_job,
            // From inside a job's container, the governor could not see the builds that Docker runs beside it.
            start_governor: has_stock_software && !is_foreign,
            wrap_runc: has_stock_software && !is_foreign,
            redo_compiles: ends_with_job,
            claim_every_compile: ends_with_job,
            add_swap: ends_with_job,
            rename_git_link: ends_with_job,
        }
    }

    /// For a size that states how much swap the machine is to have, rather than what one build needs. That is
    /// the administrator's word, unless it comes from a CI job.
    pub fn let_administrator_shrink_swap(&mut self) {
        self.shrink_swap |= ["CI", "RUNNER_ENVIRONMENT"].iter().all(|name| host::caller::var(name).is_none());
    }
}
