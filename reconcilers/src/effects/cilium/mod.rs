//! Cilium: the delivery of its Helm values, its profiles, and the restarts of its agents.

mod delivery;
mod give_back;
mod profiles;
mod revisions;
mod rights;
mod writer;

use std::{sync::Arc, time::Duration};

use reconvoy::{GraphBuilder, Output};

use self::{profiles::Profiles, writer::Writer};
use super::restarts::Restarts;
use crate::{ClusterNetwork, api::names::Role, cilium::Helm, observe::Kinds, spec::Plan};

/// Long enough to download a chart and apply it to a slow API server.
const HELM_DEADLINE: Duration = Duration::from_secs(300);

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
    helm: Arc<dyn Helm>,
) -> Output<()> {
    let writer = Writer::declare(kinds, plan, helm);
    graph.add("delivery", writer, Writer::reconcile).deadline(HELM_DEADLINE);
    // Only the delivery rests on more than the course: on the Secret with values.
    let plan = &plan.clone().shallow();
    graph.add("profiles", Profiles::declare(kinds, plan), Profiles::reconcile);
    let restarts = Restarts::declare(kinds, plan, &kinds.pods, &[Role::Agent, Role::Envoy]);
    graph.for_each("restarts", [kinds.nodes.clone()], restarts, Restarts::reconcile).output()
}
