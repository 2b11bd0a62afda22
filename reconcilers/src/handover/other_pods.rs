//! A node's other pods: draining them through the Eviction API, which honours disruption budgets,
//! and waiting for its daemons.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
};
use reconvoy::{Context, Key, Result};

use crate::pages;

const POLL: Duration = Duration::from_secs(5);

/// Whether evicting it would take it off the node. A daemon, a static pod, and a pod that
/// tolerates a cordon would come straight back.
fn would_leave(pod: &Pod) -> bool {
    let mut tolerations = pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    let tolerates_cordon = tolerations.any(|it| {
        it.key.as_deref().is_none_or(|key| key == "node.kubernetes.io/unschedulable")
            && it.effect.as_deref().is_none_or(|it| it == "NoSchedule")
    });
    !tolerates_cordon
        && !pod
            .owner_references()
            .iter()
            .any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str()))
}

async fn pods_on(node: &Key, keep: fn(&Pod) -> bool, context: &Context) -> Result<Vec<Pod>> {
    let params =
        ListParams::default().fields(&format!("spec.nodeName={node},{}", pages::UNFINISHED));
    Ok(pages::collect(&Api::all(context.client()), params, usize::MAX, |pod| {
        Some(pod).filter(keep)
    })
    .await?)
}

/// A daemon on the host's network, as a CNI's is, that is not Ready.
pub(super) async fn unready_daemon(node: &Key, context: &Context) -> Result<Option<String>> {
    let is_down = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
        pod.spec.as_ref().is_some_and(|it| it.host_network == Some(true))
            && pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
            && !conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    };
    Ok(pods_on(node, is_down, context)
        .await?
        .first()
        .map(|pod| format!("the pod {} to be Ready", Key::of(pod))))
}

/// Evicts what it can, and returns what the node still waits for.
pub(super) async fn evict(node: &Key, context: &Context) -> Result<Option<String>> {
    let pods = pods_on(node, would_leave, context).await?;
    let mut awaited = pods.first().map(|pod| format!("the pod {} to go", Key::of(pod)));
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
        if pod.owner_references().is_empty() {
            awaited = Some(format!(
                "you to delete the pod {}, which nothing would make anew",
                Key::of(pod)
            ));
            continue;
        }
        let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: None });
        let options = EvictParams {
            delete_options: Some(DeleteParams { preconditions, ..DeleteParams::default() }),
            ..EvictParams::default()
        };
        match Api::<Pod>::namespaced(context.client(), &pod.namespace().unwrap_or_default())
            .evict(&pod.name_any(), &options)
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 429 => {
                awaited = Some(format!("a disruption budget to let the pod {} go", Key::of(pod)))
            }
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            outcome => drop(outcome?),
        }
    }
    awaited.iter().for_each(|_| context.recheck_after(POLL));
    Ok(awaited)
}
