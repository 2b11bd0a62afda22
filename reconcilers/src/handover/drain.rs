//! Emptying a node through the Eviction API, which honours disruption budgets.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod, Service};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
};
use reconvoy::{Access, Context, Key, Result};

use super::{Risk, settings::Pace};
use crate::pages;

const POLL: Duration = Duration::from_secs(5);
/// A client may retry a refused eviction for minutes.
const PATIENCE: Duration = Duration::from_secs(5);
/// By either, a pod's owner allows an eviction that loses something.
const CONSENTS: [&str; 2] =
    ["reconvoy.dev/safe-to-evict", "cluster-autoscaler.kubernetes.io/safe-to-evict"];
/// How many pods a message names.
const NAMED: usize = 3;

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

/// What evicting it would lose, unless that is allowed.
fn risk(pod: &Pod, pace: &Pace) -> Option<Risk> {
    let has_empty_dir =
        pod.spec.iter().flat_map(|it| it.volumes.iter().flatten()).any(|it| it.empty_dir.is_some());
    let is_bare = pod.owner_references().iter().all(|it| it.controller != Some(true));
    let is_allowed =
        CONSENTS.iter().any(|key| pod.annotations().get(*key).is_some_and(|it| it == "true"));
    let risks = [(Risk::BarePods, is_bare), (Risk::EmptyDir, has_empty_dir)];
    let mut risks =
        risks.into_iter().filter(|(risk, holds)| *holds && !pace.accepted.contains(risk));
    risks
        .next()
        .filter(|_| !is_allowed && pod.metadata.deletion_timestamp.is_none())
        .map(|(risk, _)| risk)
}

/// The pods that a drain takes off one node, or off every node.
async fn leaving(client: &Client, node: Option<&Key>) -> Result<Vec<Pod>> {
    let place = node.map_or("spec.nodeName!=".into(), |node| format!("spec.nodeName={node}"));
    let params = ListParams::default().fields(&format!("{place},{}", pages::UNFINISHED));
    Ok(pages::collect(&Api::all(client.clone()), params, usize::MAX, |pod| {
        Some(pod).filter(would_leave)
    })
    .await?)
}

fn objections(pods: &[Pod], pace: &Pace, most: usize) -> Vec<String> {
    let kinds = [
        (Risk::BarePods, "nothing would make these pods anew"),
        (Risk::EmptyDir, "these pods would lose their emptyDir"),
    ];
    let objection = |(kind, what): (Risk, &str)| {
        let names: Vec<_> = pods
            .iter()
            .filter(|it| risk(it, pace) == Some(kind))
            .take(most)
            .map(|it| Key::of(it).to_string())
            .collect();
        (!names.is_empty()).then(|| {
            format!(
                "{what}: {}; annotate them with {}=true, or {}",
                names.join(", "),
                CONSENTS[0],
                kind.waiver()
            )
        })
    };
    kinds.into_iter().filter_map(objection).collect()
}

/// Why a node cannot be drained, or without one why some node cannot.
pub(crate) async fn obstacles(
    client: &Client,
    node: Option<&Key>,
    pace: &Pace,
) -> Result<Vec<String>> {
    let pods = leaving(client, node).await?;
    let mut found = objections(&pods, pace, if node.is_some() { NAMED } else { usize::MAX });
    if !pods.is_empty() && !pace.insists_on_drain {
        let nodes =
            Api::<Node>::all(client.clone()).list_metadata(&ListParams::default().limit(2)).await?;
        if nodes.items.len() == 1 {
            found.push("the cluster's only node has nowhere to send its pods; set spec.rollout.drain to true to stop them meanwhile, or to false to keep them".into());
        }
    }
    Ok(found)
}

/// The drain in which it was last asked whether there are load balancers, and the answer.
#[derive(Default)]
struct Balanced(Option<(String, bool)>);

/// Whether any Service has a load balancer. It is asked once in each drain, which `drain` names.
pub(super) async fn has_load_balancers(
    access: &Access,
    drain: &str,
    context: &Context,
) -> Result<bool> {
    if let Some((_, known)) =
        context.memo(|it: &mut Balanced| it.0.clone()).filter(|it| it.0 == drain)
    {
        return Ok(known);
    }
    let pick = |service: Service| service.spec?.type_.filter(|it| it == "LoadBalancer");
    let found = pages::collect(&Api::all(access.client()), ListParams::default(), 1, pick).await?;
    context.memo(|it| *it = Balanced(Some((drain.into(), !found.is_empty()))));
    Ok(!found.is_empty())
}

/// Evicts what it may, and returns what the node still waits for.
pub(super) async fn evict(
    access: &Access,
    node: &Key,
    pace: &Pace,
    context: &Context,
) -> Result<Option<String>> {
    let pods = leaving(&access.client(), Some(node)).await?;
    let is_due =
        |pod: &&Pod| pod.metadata.deletion_timestamp.is_none() && risk(pod, pace).is_none();
    let (due, mut guarded): (Vec<_>, _) = (pods.iter().filter(is_due).collect(), Vec::new());
    if !due.is_empty() {
        let (due, guarded) = (&due, &mut guarded);
        let evictions = access.effect(move |client| async move {
            *guarded = futures::future::try_join_all(due.iter().map(|pod| evict_one(&client, pod)))
                .await?;
            Ok(())
        });
        context.commit(evictions).await?;
    }
    let objection =
        objections(&pods, pace, NAMED).pop().map(|why| format!("your word, since {why}"));
    let awaited = objection
        .or(guarded
            .into_iter()
            .flatten()
            .next()
            .map(|pod| format!("a disruption budget to let the pod {pod} go")))
        .or(pods.first().map(|pod| format!("the pod {} to go", Key::of(pod))));
    awaited.iter().for_each(|_| context.recheck_after(POLL));
    Ok(awaited)
}

/// Returns its key if a budget guards it.
async fn evict_one(client: &Client, pod: &Pod) -> Result<Option<Key>> {
    let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: None });
    let options = EvictParams {
        delete_options: Some(DeleteParams { preconditions, ..DeleteParams::default() }),
        ..EvictParams::default()
    };
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    match tokio::time::timeout(PATIENCE, pods.evict(&pod.name_any(), &options)).await {
        Ok(Err(kube::Error::Api(status))) if [404, 409].contains(&status.code) => Ok(None),
        // A pod under two budgets gets a 500.
        Ok(Err(kube::Error::Api(status))) if [429, 500].contains(&status.code) => {
            Ok(Some(Key::of(pod)))
        }
        Ok(outcome) => Ok(outcome.map(|_| None)?),
        Err(_) => Ok(Some(Key::of(pod))),
    }
}
