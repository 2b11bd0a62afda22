//! Looking at the whole cluster, through counts that cost the same however many nodes there are.

use reconvoy::Result;

use super::{cilium, kube_proxy, sources::Sources, terms::*};
use crate::{
    model::{ClusterFacts, Orders},
    spec::Plan,
};

/// Gathers the facts, and completes the plan from them.
pub(crate) async fn facts(sources: &Sources, plan: &mut Plan) -> Result<ClusterFacts> {
    let nodes = sources.nodes.read().await?;
    let facts = ClusterFacts {
        standings: nodes.terms().into_iter().map(|Stands(it)| it).collect(),
        any_pinned: nodes.has(&NodeFact::Pinned),
        any_unpinned: nodes.has(&NodeFact::Unpinned),
        is_upgrading: nodes.terms::<KubeletMinor>().len() > 1,
        cilium: cilium::facts(sources, plan).await?,
        kube_proxy: kube_proxy::facts(sources, plan).await?,
    };
    plan.orders = Orders::new(plan.orders.course.clone(), plan.orders.wishes, &facts);
    Ok(facts)
}
