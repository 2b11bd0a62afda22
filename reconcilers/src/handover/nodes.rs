//! Stepping each node's machine, under the budget.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams, core::SelectorExt};
use reconvoy::{Claim, Context, FanOut, Found, Machine, Outcome, Result, Source, async_trait};
use serde_json::json;

use super::{
    CORDON_ANNOTATION, KUBE_PROXY_LABEL, NodeState, PROFILE_LABEL, Plan,
    node_state::{Seen, Step},
};
use crate::{
    ClusterNetwork,
    cilium::Profile,
    kube_proxy::{self, Placement},
    observe::{NodeView, PodView, Role, Sources},
};

pub(super) struct Nodes(pub(super) Sources);

#[async_trait]
impl FanOut<ClusterNetwork> for Nodes {
    type Item = NodeView;

    fn items(&self) -> Vec<Source<NodeView>> {
        vec![self.0.nodes.clone()]
    }

    async fn reconcile(
        &self,
        network: &ClusterNetwork,
        node: &Found<NodeView>,
        context: &Context,
    ) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let machine = match node.machine(context) {
            Ok(machine) => machine,
            // A newer release has it somewhere on the way, so it keeps its slot.
            Err(unknown) => return context.claim(Claim::InFlight).await.and(Err(unknown)),
        };
        let (state, pods) = (machine.state(), self.0.pods_on(node, context).await?);
        let seen = Seen {
            generation: network.metadata.generation.unwrap_or(0),
            ..see(&plan, state, node, &pods, context)
        };
        let halts = seen.timed_out || matches!(state, NodeState::Retreating { .. });
        if !state.is_at_rest() {
            context.claim(if halts { Claim::Failed } else { Claim::InFlight }).await?;
        }
        let next = match state.step(&seen) {
            Step::Rest
                if !seen.outdated.is_empty() || (seen.may_start && *state == NodeState::AtRest) =>
            {
                return Ok(Outcome::waiting(
                    "Held",
                    "is paused, not selected, or not healthy enough to start",
                ));
            }
            Step::Rest => return Ok(Outcome::ready_with(state.name(), "")),
            Step::Await(what) if halts => {
                return Ok(Outcome::blocked(
                    "Halted",
                    format!("is stuck in {}, waiting for {what}", state.name()),
                ));
            }
            Step::Await(what) => {
                return Ok(Outcome::waiting(state.name(), format!("waits for {what}")));
            }
            Step::Begin(next) => {
                context.claim(Claim::Start(plan.pace.limit)).await.map(|()| next)?
            }
            Step::Move(next) => next,
        };
        if !self.is_confirmed(&next, node, &pods, context).await? {
            context.recheck_after(Duration::from_secs(2));
            return Ok(Outcome::waiting(state.name(), "waits for the cache to catch up"));
        }
        let outcome = Outcome::waiting(next.name(), "has just begun");
        advance(node, &machine, next, context).await.map(|()| outcome)
    }
}

fn see(
    plan: &Plan,
    state: &NodeState,
    node: &NodeView,
    pods: &[Found<PodView>],
    context: &Context,
) -> Seen {
    let with = |role| pods.iter().filter(move |pod| pod.role == role);
    let templates = plan.templates.into_iter().flatten().zip([Role::Agent, Role::Envoy]);
    let outdated = templates
        .flat_map(|(template, role)| with(role).filter(move |pod| pod.template < template));
    let agent = with(Role::Agent).min_by_key(|pod| pod.deleting);
    let replaced =
        !pods.iter().any(|pod| state.pods_to_replace().iter().any(|uid| uid == pod.uid()));
    let healthy = node.ready
        && replaced
        && agent.is_some_and(|it| it.serves())
        && with(Role::Envoy).all(|it| it.serves());
    let soaking = healthy && matches!(state, NodeState::Restarting { .. } | NodeState::Soaking);
    Seen {
        agent: agent.map(|pod| (pod.uid().into(), pod.serves())),
        outdated: outdated.map(|pod| pod.uid().into()).collect(),
        has_kube_proxy: with(Role::KubeProxy).next().is_some(),
        cleaned: with(Role::CleanUp).any(|pod| pod.phase == "Succeeded"),
        eligible: node.ready && !plan.pace.paused && plan.pace.nodes.matches(&node.labels),
        may_start: plan.may_start,
        follows_default: plan.stage.is_replaced(),
        soaked: soaking
            && context.has_lasted(&format!("soak {:?}", agent.map(Found::uid)), plan.pace.soak),
        timed_out: !state.is_at_rest()
            && !soaking
            && context.has_lasted(&format!("{state:?}"), plan.pace.timeout),
        generation: 0,
    }
}

impl Nodes {
    /// Reads the evidence for a step again, from the server itself.
    async fn is_confirmed(
        &self,
        next: &NodeState,
        node: &Found<NodeView>,
        pods: &[Found<PodView>],
        context: &Context,
    ) -> Result<bool> {
        let must_serve = match next {
            NodeState::TakingPorts { replace: None } => {
                return self.kube_proxy_is_gone(node, context).await;
            }
            NodeState::Overlap | NodeState::Cleaning => true,
            // A pod that exists now, after the label was written, has no successor yet.
            NodeState::StartingKpr { replace: Some(_) }
            | NodeState::TakingPorts { replace: Some(_) }
            | NodeState::Retreating { replace: Some(_), .. } => false,
            _ => return Ok(true),
        };
        let agents = pods.iter().filter(|pod| pod.role == Role::Agent);
        let Some(agent) = agents.min_by_key(|pod| pod.deleting) else { return Ok(false) };
        let live = context.fetch(&self.0.pods, agent.key()).await?;
        Ok(live.is_some_and(|live| live.uid() == agent.uid() && (live.serves() || !must_serve)))
    }

    async fn kube_proxy_is_gone(&self, node: &Found<NodeView>, context: &Context) -> Result<bool> {
        let set = context.fetch(&self.0.daemon_sets, kube_proxy::KEY).await?;
        let on_node = ListParams::default()
            .labels("k8s-app=kube-proxy")
            .fields(&format!("spec.nodeName={}", node.key()));
        let pods =
            Api::<Pod>::namespaced(context.client(), "kube-system").list_metadata(&on_node).await?;
        Ok(pods.items.is_empty()
            && set.is_none_or(|set| Placement::of(&set) != Placement::Everywhere))
    }
}

/// Stores a state together with its labels and its cordon, in one write.
async fn advance(
    node: &Found<NodeView>,
    machine: &Machine<NodeState>,
    next: NodeState,
    context: &Context,
) -> Result<()> {
    let (profile, excludes) = next.pins();
    let labels = json!({PROFILE_LABEL: profile.map(Profile::label), KUBE_PROXY_LABEL: excludes.then_some(kube_proxy::EXCLUDED)});
    let mut patch = json!({"metadata": {"labels": labels}});
    let cordon = match next {
        NodeState::StartingKpr { .. } if !node.cordoned => Some(Some(true)),
        _ if next.is_at_rest() && node.cordoned_by_us => Some(None),
        _ => None,
    };
    if let Some(cordon) = cordon {
        patch["spec"] = json!({"unschedulable": cordon});
        patch["metadata"]["annotations"] = json!({CORDON_ANNOTATION: cordon.map(|_| "true")});
    }
    context
        .advance_on(node, machine, Some(next).filter(|next| *next != NodeState::AtRest), patch)
        .await
}
