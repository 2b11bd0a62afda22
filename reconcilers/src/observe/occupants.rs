//! The pods that a drain takes off a node, and those that stand in its way.

use k8s_openapi::api::core::v1::{Node, Pod, Toleration};
use kube::{Api, Client, ResourceExt, api::ListParams};
use reconvoy::{Key, Result};

use crate::{
    spec::{Pace, Risk},
    support::pages,
};

/// By either, a pod's owner allows an eviction that loses something.
const CONSENTS: [&str; 2] =
    ["reconvoy.dev/safe-to-evict", "cluster-autoscaler.kubernetes.io/safe-to-evict"];
const LOSSES: [(Risk, &str); 2] = [
    (Risk::BarePods, "nothing would make these pods anew"),
    (Risk::EmptyDir, "these pods would lose their emptyDir"),
];
/// How many objects a message names.
pub(crate) const NAMED: usize = 3;

/// A daemon, a static pod, and a pod that tolerates a cordon would come straight back.
fn would_leave(pod: &Pod) -> bool {
    let tolerates_cordon = |it: &Toleration| {
        it.key.as_deref().is_none_or(|key| key == "node.kubernetes.io/unschedulable")
            && it.effect.as_deref().is_none_or(|it| it == "NoSchedule")
    };
    !pod.spec.iter().flat_map(|it| it.tolerations.iter().flatten()).any(tolerates_cordon)
        && !pod.owner_references().iter().any(|it| it.kind == "DaemonSet" || it.kind == "Node")
}

/// What evicting it would lose, unless that is allowed.
pub(crate) fn risk(pod: &Pod, pace: &Pace) -> Option<Risk> {
    let has_empty_dir =
        pod.spec.as_ref()?.volumes.iter().flatten().any(|it| it.empty_dir.is_some());
    let is_bare = pod.owner_references().iter().all(|it| it.controller != Some(true));
    let is_allowed = pod.metadata.deletion_timestamp.is_some()
        || CONSENTS.iter().any(|key| pod.annotations().get(*key).is_some_and(|it| it == "true"));
    let mut risks = [(Risk::BarePods, is_bare), (Risk::EmptyDir, has_empty_dir)].into_iter();
    risks.find(|(risk, holds)| *holds && !is_allowed && !pace.accepts(*risk)).map(|it| it.0)
}

/// Those of one node, or of every node.
pub(crate) async fn leaving(client: &Client, node: Option<&Key>) -> Result<Vec<Pod>> {
    let place = node.map_or("spec.nodeName!=".into(), |node| format!("spec.nodeName={node}"));
    let fields = format!("{place},{}", pages::UNFINISHED);
    Ok(pages::all(client, &fields, |pod| Some(pod).filter(would_leave)).await?)
}

pub(crate) fn objections(pods: &[Pod], pace: &Pace, most: usize) -> Vec<String> {
    let objection = |(kind, what): (Risk, &str)| {
        let at_risk = pods.iter().filter(|it| risk(it, pace) == Some(kind)).take(most);
        let names = at_risk.map(|it| Key::of(it).to_string()).reduce(|a, b| a + ", " + &b)?;
        Some(format!(
            "{what}: {names}; annotate them with {}=true, or {}",
            CONSENTS[0],
            kind.waiver()
        ))
    };
    LOSSES.into_iter().filter_map(objection).collect()
}

/// Why a node cannot be drained, or without one why some node cannot.
pub(crate) async fn obstacles(
    client: &Client,
    node: Option<&Key>,
    pace: &Pace,
) -> Result<Vec<String>> {
    let (pods, nodes) = (leaving(client, node).await?, Api::<Node>::all(client.clone()));
    let mut found = objections(&pods, pace, if node.is_some() { NAMED } else { usize::MAX });
    let (minds, two) = (!pods.is_empty() && !pace.insists_on_drain, ListParams::default().limit(2));
    if minds && nodes.list_metadata(&two).await?.items.len() == 1 {
        found.push("the cluster's only node has nowhere to send its pods; set spec.rollout.drain to true to stop them meanwhile, or to false to keep them".into());
    }
    Ok(found)
}
