//! One pass over the agent's own Node: taking in the configuration, acting on it, and reporting.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, core::PartialObjectMeta};
use reconvoy::{Context, Editable, Edits, Key, Outcome, Result, Source, Watched};
use serde::Serialize;
use serde_json::json;

use super::{
    accept::Choice,
    host::Service,
    kubelet::Tried,
    session::{Agent, Session},
    state::Accepted,
};
use crate::{
    api::{HostProxy, NodeReport, names::*},
    model::{Admission, digest},
    node_config::{self, CONFIG_MAP, Data, K8SD_CONFIG_MAP},
    support::{macros::constant, references::Content},
};

pub(super) const JOIN_POLL: Duration = Duration::from_secs(2);
/// No watch shows a host's files and services.
const UPKEEP: Duration = Duration::from_secs(120);
const AFTER_TROUBLE: Duration = Duration::from_secs(5);
const CONFIG_MAPS: [&str; 2] = [CONFIG_MAP, K8SD_CONFIG_MAP];

/// The annotation with the agent's report.
#[derive(Clone, PartialEq)]
pub(super) struct Reported(Option<String>);

impl Reported {
    pub(super) fn project(node: PartialObjectMeta<Node>) -> Option<Self> {
        Some(Self(node.annotations().get(REPORT).cloned()))
    }
}

impl Editable for Reported {
    fn fields(&self) -> impl Serialize {
        json!({"metadata": {"annotations": {REPORT: self.0}}})
    }
}

/// The ConfigMap that was last verified, and what came of it.
type Verified = Option<(Data, Option<Accepted>)>;

inputs! {
    pub(super) struct Keeper(agent: Agent, node: Source<Reported>) {
        agent: Agent = constant(agent),
        reports: Edits<Reported> = Edits::declare(&node),
        reported: Watched<Reported> = Watched::declare(node),
        configs: Vec<Watched<Content>> =
            Vec::from(CONFIG_MAPS.map(|name| Watched::on_demand(node_config::source(name)))),
    }
}

impl Keeper {
    pub(super) async fn reconcile(self, node: Arc<Node>, context: Context) -> Result<Outcome> {
        let mut configs = Vec::new();
        for (watched, name) in self.configs.iter().zip(CONFIG_MAPS) {
            configs.push(
                watched.get(Key::new(SYSTEM, name)).await.map(|it| it.map(|it| it.data.clone())),
            );
        }
        let last = node.annotations().get(REPORT).and_then(|it| serde_json::from_str(it).ok());
        let mut report = NodeReport {
            version: NodeReport::VERSION,
            agent: env!("CARGO_PKG_VERSION").into(),
            reads: ["reconvoy-1", "k8sd-struct", "k8sd-map"].map(String::from).into(),
            ..last.clone().unwrap_or_default()
        };
        let outcome = match self.agent.open(None).await {
            Ok(Some(mut session)) => {
                let refusal = self.take_in(&mut session, configs, &context);
                let kept = self.keep(session, &node, &mut report, &context).await;
                kept.map(|problem| refusal.or(problem))
            }
            Ok(None) => {
                context.recheck_after(JOIN_POLL);
                return Ok(waiting!("NotJoined", "this node has no arguments file for kubelet"));
            }
            Err(error) => Err(error),
        };
        let is_unsettled = outcome.is_err() || report.kube_proxy == HostProxy::Stale;
        context.recheck_after(if is_unsettled { AFTER_TROUBLE } else { UPKEEP });
        report.problem = outcome.unwrap_or_else(|error| Some(error.to_string()));
        if last.as_ref() != Some(&report)
            && let Some(found) = self.reported.get(Key::of(&*node)).await?
        {
            report.problem.iter().for_each(|problem| tracing::warn!("{problem}"));
            self.reports.edit(&found, |it| it.0 = Some(json!(report).to_string())).await?;
        }
        Ok(Outcome::ready())
    }

    /// Fills in the report, and returns a problem that another try would not solve.
    async fn keep(
        &self,
        mut session: Session<'_>,
        node: &Node,
        report: &mut NodeReport,
        context: &Context,
    ) -> Result<Option<String>> {
        let payload = session.state.payload();
        let settled = payload.as_ref().map(|it| it.settled.id.clone());
        if let Err(error) = session.require_kubelet().await {
            // Without this it would count as a node that has yet to hear of the settings.
            (report.settled, report.kubelet) = (settled, None);
            return Err(error);
        }
        let label = |key: &str| node.labels().get(key).map(String::as_str);
        let machine = node.annotations().get(&context.state_annotation("node"));
        let seen_in_boot = node.annotations().get(SEEN_IN_BOOT).map(String::as_str);
        let has_lapsed = match seen_in_boot.filter(|_| !session.state.kube_proxy.excluded) {
            Some(boot) => boot != session.host.boot_id().await?,
            None => false,
        };
        let excluded = label(KUBE_PROXY_LABEL) == Some(Admission::Excluded.into()) && !has_lapsed;
        let attempt = machine.filter(|it| it.contains("Configuring")).map(|it| digest(it));
        let kubelet_settings = label(KUBELET_LABEL);
        session.state.decide(&Choice { excluded, seen_in_boot, kubelet_settings, attempt });
        session.save().await?;

        let mut tried: Tried = context.memo(std::mem::take);
        let mut outcome = session.keep_kube_proxy().await.and(session.keep_kubelet().await);
        if outcome.is_ok() {
            outcome = session.follow_files(&mut tried).await;
        }
        let is_ignored = outcome.is_err() && tried.contains_key(&Service::Kubelet);
        context.memo(|memo| *memo = tried);

        let state = &session.state;
        report.kube_proxy = session.kube_proxy_now().await?;
        (report.settled, report.keys) = (settled, state.trusted(&self.agent.keys).ids());
        report.kubelet = state.kubelet.applied.clone().filter(|_| !is_ignored);
        report.placement = payload.and_then(|it| it.kube_proxy);
        // A label is acted on once the stop that it calls for is done.
        report.excluded = if state.kube_proxy.owes_stop { report.excluded } else { excluded };
        let restored = "kubelet stayed down with the new settings, or does not take its flags from its arguments file, so its old arguments are back";
        outcome.map(|()| state.kubelet.refused.then(|| restored.into()))
    }

    /// Takes our ConfigMap, or failing that k8sd's. Returns why the one that counts was not taken.
    fn take_in(
        &self,
        session: &mut Session<'_>,
        configs: Vec<Result<Option<Data>>>,
        context: &Context,
    ) -> Option<String> {
        let (state, mut problem) = (&mut session.state, None);
        for (name, config) in CONFIG_MAPS.into_iter().zip(configs) {
            let Some(config) = config.transpose() else { continue };
            let taken = config.map_err(|error| error.to_string()).and_then(|data| {
                // Verifying is dear, and most passes see what the last one did.
                let known = Some((data.clone(), state.accepted.clone()));
                if context.memo(|last: &mut Verified| *last != known) {
                    let refused = |why| format!("the ConfigMap {SYSTEM}/{name} is refused: {why}");
                    state.accept(&data, &self.agent.keys).map_err(refused)?;
                    context
                        .memo(|last: &mut Verified| *last = Some((data, state.accepted.clone())));
                }
                Ok(())
            });
            match taken {
                Ok(()) => return problem,
                Err(why) => problem = problem.or(Some(why)),
            }
        }
        problem.or(Some(format!("the ConfigMap {SYSTEM}/{CONFIG_MAP} does not exist")))
    }
}
