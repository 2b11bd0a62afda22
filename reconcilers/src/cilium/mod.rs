//! Cilium: its Helm values and their delivery, its per-node profiles, and the restarts of its agents.

pub(crate) mod chart;
mod comparison;
pub(crate) mod custody;
mod delivery;
mod features;
pub(crate) mod flux;
mod give_back;
mod helm;
mod helm_program;
mod installation;
pub(crate) mod live_config;
mod objections;
mod owner;
pub(crate) mod paths;
mod ports;
mod profile;
mod review;
mod revisions;
mod rights;
mod settings;
pub(crate) mod stamps;
pub(crate) mod values;
mod version;
pub(crate) mod version_change;

use std::{sync::Arc, time::Duration};

use reconvoy::{GraphBuilder, Output};

pub(crate) use self::{
    comparison::Difference,
    installation::Installation,
    live_config::LiveConfig,
    objections::OVERWRITE_ANNOTATION,
    owner::Owner,
    profile::{NodeConfigs, Profile, profiles_exist, rival_profile},
    review::{Past, Review},
    settings::{CiliumSettings, OWN_CHARTS, add_secret_values},
    stamps::STAMP,
    version::Version,
};
use self::{delivery::Delivery, profile::Profiles};
pub use self::{
    helm::{Helm, Release, Revision, Upgrade},
    helm_program::HelmProgram,
};
use crate::{
    ClusterNetwork,
    handover::Plan,
    observe::{Kinds, Role},
    restarts::Restarts,
};

/// Long enough to download a chart and apply it to a slow API server.
const HELM_DEADLINE: Duration = Duration::from_secs(300);

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
    helm: Arc<dyn Helm>,
) -> Output<()> {
    graph
        .add("delivery", Delivery::declare(kinds, plan, helm), Delivery::reconcile)
        .deadline(HELM_DEADLINE);
    graph.add("profiles", Profiles::declare(kinds, plan), Profiles::reconcile);
    let restarts = Restarts::declare(kinds, plan, &kinds.pods, &[Role::Agent, Role::Envoy]);
    graph.for_each("restarts", [kinds.nodes.clone()], restarts, Restarts::reconcile).output()
}
