//! Cilium: its Helm release, its per-node profiles, and the restarts of its agents.

mod agents;
mod helm;
mod helm_program;
mod profile;
mod release;
mod values;
mod version;

use std::{sync::Arc, time::Duration};

use reconvoy::{Graph, GraphBuilder};

pub use self::{
    helm::{Helm, Release, Revision, Upgrade},
    helm_program::HelmProgram,
};
pub(crate) use self::{
    profile::{Profile, profiles_exist},
    values::{STAMP, base_values, masked, needs_replacement},
    version::Version,
};
use crate::{ClusterNetwork, observe::Sources};

/// Long enough to download a chart and apply it to a slow API server.
const HELM_DEADLINE: Duration = Duration::from_secs(300);

pub(crate) fn graph(helm: Arc<dyn Helm>, sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .add(release::Delivery(helm))
        .deadline(HELM_DEADLINE)
        .add(profile::Profiles)
        .for_each(agents::Restarts(sources.clone()))
}
