//! Emptying a node through the Eviction API, which honours disruption budgets.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, Preconditions},
};
use reconvoy::{Access, Context, Found, Key, Result, Rights, Verb};

use crate::{
    api::names::Role,
    observe::{NodeView, occupants},
    spec::Pace,
    support::pages,
};

const POLL: Duration = Duration::from_secs(5);
/// A client may retry a refused eviction for minutes.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long load balancers are given to stop sending to a node, or to start again.
const BALANCING: Duration = Duration::from_secs(20);

inputs! {
    pub(crate) struct Drain() {
        access: Access = Access::declare(Rights::on("", &["pods/eviction"], &[Verb::Create])),
    }
}

/// The state in which it was last asked whether there are load balancers, and the answer.
#[derive(Default)]
struct Balanced(String, bool);

impl Drain {
    /// Evicts what it may, and returns what the node still waits for.
    pub(crate) async fn run(
        &self,
        node: &Found<NodeView>,
        pace: &Pace,
        context: &Context,
    ) -> Result<Option<String>> {
        let is_balanced = self.awaits_load_balancers(node, context).await?;
        let pods = occupants::leaving(&self.access.client(), Some(node.key())).await?;
        let is_due = |pod: &&Pod| {
            pod.metadata.deletion_timestamp.is_none() && occupants::risk(pod, pace).is_none()
        };
        let (due, mut guarded) = (Vec::from_iter(pods.iter().filter(is_due)), Vec::new());
        if !due.is_empty() {
            let evictions = self.access.effect(async |client| {
                guarded = try_join_all(due.iter().map(|pod| evict(&client, pod))).await?;
                Ok(())
            });
            context.commit(evictions).await?;
        }
        let objection = occupants::objections(&pods, pace, occupants::NAMED).pop();
        let awaited = match (objection, guarded.into_iter().flatten().next(), pods.first()) {
            (Some(why), ..) => format!("your word, since {why}"),
            (_, Some(pod), _) => format!("a disruption budget to let the pod {pod} go"),
            (.., Some(pod)) => format!("the pod {} to go", Key::of(pod)),
            _ => return Ok(is_balanced.then(|| "load balancers to take it out".into())),
        };
        context.recheck_after(POLL);
        Ok(Some(awaited))
    }

    /// Whether there are any, and they have not had their time since this was first asked in the
    /// node's state.
    pub(crate) async fn awaits_load_balancers(
        &self,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<bool> {
        let state = format!("balancing {:?}", node.stored);
        if context.has_lasted(&state, BALANCING) {
            return Ok(false);
        }
        if context.memo(|it: &mut Balanced| it.0 != state) {
            let pick = |it: Service| may_be_balanced(&it).then_some(());
            let found = pages::collect(Api::all(self.access.client()), "", 1, pick).await?;
            context.memo(|it| *it = Balanced(state, !found.is_empty()));
        }
        Ok(context.memo(|it: &mut Balanced| it.1))
    }
}

/// A load balancer that is set up by hand sends to a NodePort.
fn may_be_balanced(service: &Service) -> bool {
    let kind = service.spec.as_ref().and_then(|it| it.type_.as_deref());
    matches!(kind, Some("LoadBalancer" | "NodePort"))
        && service.labels().get("k8s-app").is_none_or(|it| it != Role::Probe.app())
}

/// Returns its key if a budget guards it.
async fn evict(client: &Client, pod: &Pod) -> Result<Option<Key>> {
    let preconditions = Some(Preconditions { uid: pod.uid(), resource_version: None });
    let delete_options = Some(DeleteParams { preconditions, ..DeleteParams::default() });
    let options = EvictParams { delete_options, ..EvictParams::default() };
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    match tokio::time::timeout(PATIENCE, pods.evict(&pod.name_any(), &options)).await {
        Ok(Err(kube::Error::Api(it))) if [404, 409].contains(&it.code) => Ok(None),
        // A pod under two budgets gets a 500.
        Ok(Err(kube::Error::Api(it))) if [429, 500].contains(&it.code) => Ok(Some(Key::of(pod))),
        Ok(outcome) => Ok(outcome.map(|_| None)?),
        Err(_) => Ok(Some(Key::of(pod))),
    }
}
