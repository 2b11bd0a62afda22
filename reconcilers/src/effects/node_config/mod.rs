//! Keeping the signed ConfigMaps as the plan wants them.

mod k8sd;
mod keys;
mod publisher;

use reconvoy::{GraphBuilder, Output};

use self::{k8sd::K8sdPublisher, publisher::Publisher};
use crate::{ClusterNetwork, observe::Kinds, spec::Plan};

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
) -> Output<()> {
    let ours = graph.add("publisher", Publisher::declare(kinds, plan), Publisher::reconcile);
    let theirs = K8sdPublisher::declare(kinds, plan, ours.output());
    graph.add("k8sd-publisher", theirs, K8sdPublisher::reconcile).output()
}
