//! Who governs this `run`'s stages, and whether a job count may rely on that.

use crate::{
    build_tools::clients::Client,
    daemon::State,
    docker,
    govern::os::linux::{Capabilities, witness},
};

pub struct Powers {
    pub governs: bool,
    /// An outer `run` governs this build, and enforces this one's limits as well as its own.
    pub is_inner_run: bool,
    /// What this `run` may do to stages itself.
    pub(super) capabilities: Capabilities,
    /// The node's governor is up, and reaches into containers.
    pub(super) node_is_governed: bool,
    probe_failure: Option<String>,
}

impl Powers {
    pub fn probe(wants_to_govern: bool) -> Self {
        let is_inner_run = witness::is_governed_from_above();
        let probed = if wants_to_govern && !is_inner_run {
            Capabilities::probe(true)
        } else {
            Ok(Capabilities::default())
        };
        let probe_failure =
            probed.as_ref().err().map(|error| format!("this kernel cannot pause processes safely ({error})"));
        let capabilities = probed.unwrap_or_default();
        if capabilities.allows.pause && !capabilities.allows.redo {
            tracing::warn!(
                "ptrace is forbidden here, so no compile can be redone, and more memory is kept in reserve"
            );
        }
        Self {
            governs: capabilities.allows.pause,
            is_inner_run,
            capabilities,
            node_is_governed: State::read().is_some_and(|state| state.covers_every_container()),
            probe_failure,
        }
    }

    /// Why no governor can be relied on to hold the build's compilers, if that is so.
    pub fn why_ungoverned(&self) -> Option<String> {
        self.probe_failure.clone()
    }
}

pub(super) fn is_on_another_kernel(client: Client) -> bool {
    client.uses_docker && !docker::shares_this_kernel()
}

/// Why no governor can reach the compiles that `client` hands to its daemon, or `None` if one can.
pub(super) fn why_out_of_reach(client: Client) -> Option<String> {
    let name = client.name;
    if is_on_another_kernel(client) {
        return Some(format!(
            "{name} compiles on another machine or in a virtual one; govern the build there"
        ));
    }
    match State::read() {
        Some(state) if state.covers_every_container() => None,
        Some(_) => Some(format!(
            "{name} may compile where the node's governor does not reach; see `buildprep govern status`"
        )),
        None => Some(format!(
            "{name} compiles out of this command's reach; run `buildprep govern start` first, and it is governed too"
        )),
    }
}
