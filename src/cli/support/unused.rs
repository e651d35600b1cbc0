//! Warns of options that would have no effect. They are not errors: one config serves many commands.

use super::invocation::Invocation;
use crate::{
    docker::PruneSettings,
    flags::IsOn,
    node::{EnvSettings, Settings},
    pool::PoolSettings,
    reclaim::FreeSettings,
    swap::SwapSettings,
    text::join,
};
use anyhow::Result;

impl Invocation {
    fn warn(&self, options: Vec<String>, why: &str) {
        // The elevated process stays quiet, since the one that called sudo has already warned.
        if !options.is_empty() && !self.is_elevated {
            let verb = if options.len() == 1 { "has" } else { "have" };
            tracing::warn!("{} {verb} no effect {why}", join(options, ", "));
        }
    }

    pub fn warn_of_unused_free_options(&self) {
        let free = &self.node.settings.free;
        if free.background.is_on() && free.free.is_some() {
            self.warn(vec!["--background".into()], "with --free, which has to see the space come free");
        }
    }

    pub fn warn_of_unused_list_options(&self) {
        self.warn(self.typed.of::<FreeSettings>(&["root"]), "with --list; use --dry-run to see a plan");
    }

    pub fn warn_of_unused_swap_options(&self) {
        let swap = &self.node.settings.swap;
        if swap.zram.is_on() && swap.floor.is_some() {
            self.warn(vec!["--floor".into()], "with --zram, which uses no disk");
        }
    }

    pub fn warn_of_unused_maximize_options(&self, no_env: bool) -> Result<()> {
        let (Settings { free, swap, pool, docker, .. }, typed) = (&self.node.settings, &self.typed);
        self.warn_of_unused_free_options();
        if free.background.is_on() && self.node.pool_takes_all_space()? {
            self.warn(vec!["--background".into()], "before a pool, which is sized by what is free");
        }
        if swap.size.is_none() {
            let options = [typed.of::<SwapSettings>(&[]), self.config.keys_in("swap")].concat();
            self.warn(options, "without a size; add --swap SIZE, or size under [swap]");
        } else {
            self.warn_of_unused_swap_options();
        }
        if pool.path.is_none() {
            let options = [typed.of::<PoolSettings>(&[]), self.config.keys_in("pool")].concat();
            self.warn(options, "without a pool; add --pool PATH, or path under [pool]");
            if docker.move_to.is_none() {
                self.warn(typed.among(&["stop_containers"]), "without --docker-to or --pool");
            }
        }
        if docker.before_docker {
            let options = [typed.among(&["prunes"]), typed.of::<PruneSettings>(&[])].concat();
            self.warn(options, "with --before-docker, which never prunes");
        } else if !docker.prunes {
            self.warn(typed.of::<PruneSettings>(&[]), "without a prune; add --docker-prune");
        }
        if no_env {
            self.warn(
                typed.of::<EnvSettings>(if self.node.permissions.wrap_runc { &["arch"] } else { &[] }),
                "with --no-env",
            );
        }
        Ok(())
    }
}
