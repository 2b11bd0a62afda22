//! The agent's loop: a graph whose primary is its own Node, and the wait until it can have one.

use std::{fmt::Display, pin::pin, sync::Arc, time::Duration};

use futures::future::{Either, select};
use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, core::PartialObjectMeta};
use reconvoy::{
    Context, Editable, Edits, Env, Error, Graph, Inputs, Key, Operator, Outcome, Result, Source,
    Watched,
};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Agent, Service, Session, accept::Choice, kubelet::Tried};
use crate::{
    SYSTEM,
    node_config::{self, CONFIG_MAP, Data, K8SD_CONFIG_MAP},
    node_report::{
        EXCLUDED, HostProxy, KUBE_PROXY_LABEL, KUBELET_LABEL, NodeReport, REPORT_ANNOTATION,
        SEEN_IN_BOOT_ANNOTATION,
    },
    stored,
};

const JOIN_POLL: Duration = Duration::from_secs(2);
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// No watch shows a host's files and services.
const UPKEEP: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(5);
/// How long a client may be of no use before another is made, with whatever credentials are new.
const CLIENT_PATIENCE: Duration = Duration::from_secs(30);
const PASS_DEADLINE: Duration = Duration::from_secs(600);

impl Agent {
    /// Runs until `shutdown` completes, and then returns at once.
    ///
    /// `connect` is tried until it succeeds, as it does once the node has its kubelet's credentials,
    /// and again when they stop working. Without the API server, what is owed locally is still done.
    pub async fn run<E: Display, F: Future<Output = Result<Env, E>>>(
        &self,
        node: &str,
        connect: impl Fn() -> F,
        shutdown: impl Future<Output = ()>,
    ) {
        let work = async {
            let (mut logged, mut tended) = (None, None);
            loop {
                let why = match connect().await {
                    Ok(env) => self.serve(node, env).await,
                    Err(error) => error.to_string(),
                };
                if is_due(&mut logged, LOG_INTERVAL) {
                    tracing::info!(why, "waiting for this node to be in a cluster");
                }
                if is_due(&mut tended, CLIENT_PATIENCE)
                    && let Err(error) = self.tend_offline().await
                {
                    tracing::warn!(%error, "the node cannot be tended");
                }
                sleep(JOIN_POLL).await;
            }
        };
        select(pin!(shutdown), pin!(work)).await;
    }

    async fn tend_offline(&self) -> Result<()> {
        // Without a state file nothing is owed, and one is rebuilt only on a node that is in use.
        let Some(mut session) = self.open(None).await?.filter(|it| it.saved.is_some()) else {
            return Ok(());
        };
        session.require_kubelet().await?;
        session.keep_kube_proxy().await.and(session.keep_kubelet().await)
    }

    /// Returns why, once the client has been of no use for a while.
    async fn serve(&self, node: &str, env: Env) -> String {
        let nodes = Source::<Node>::all().only(node);
        let (agent, mut graph) =
            (self.clone(), Graph::builder().primaries(nodes.clone()).without_conditions());
        let reported = nodes.project(|node: PartialObjectMeta<Node>| {
            Some(Reported(node.annotations().get(REPORT_ANNOTATION).cloned()))
        });
        let configs =
            [CONFIG_MAP, K8SD_CONFIG_MAP].map(|name| Watched::on_demand(node_config::source(name)));
        let keeper =
            (Edits::declare(&reported), Watched::declare(reported), <(_, _)>::from(configs))
                .given_as(move |(reports, reported, configs)| Keeper {
                    agent: agent.clone(),
                    reported,
                    reports,
                    configs,
                });
        graph.add("agent", keeper, Keeper::reconcile).deadline(PASS_DEADLINE);
        let operator = match graph.build() {
            Ok(graph) => Operator::new(env).add(graph),
            Err(error) => return error.to_string(),
        };
        let health = operator.health();
        let watchdog = async {
            let mut was_unready = false;
            loop {
                sleep(CLIENT_PATIENCE / 2).await;
                match health.readiness() {
                    Err(why) if was_unready => return why,
                    readiness => was_unready = readiness.is_err(),
                }
            }
        };
        match select(pin!(watchdog), pin!(operator.run(std::future::pending()))).await {
            Either::Left((why, _)) => why,
            Either::Right(_) => String::new(),
        }
    }
}

fn is_due(last: &mut Option<Instant>, interval: Duration) -> bool {
    last.take_if(|it| it.elapsed() >= interval);
    last.is_none() && last.replace(Instant::now()).is_none()
}

/// The annotation with the agent's report.
#[derive(Clone, PartialEq)]
struct Reported(Option<String>);

impl Editable for Reported {
    fn fields(&self) -> impl Serialize {
        json!({"metadata": {"annotations": {REPORT_ANNOTATION: self.0}}})
    }
}

struct Keeper {
    agent: Agent,
    reported: Watched<Reported>,
    reports: Edits<Reported>,
    /// Ours, and k8sd's.
    configs: (Watched<stored::Data>, Watched<stored::Data>),
}

impl Keeper {
    async fn reconcile(self, node: Arc<Node>, context: Context) -> Result<Outcome> {
        let (node, context) = (&*node, &context);
        let [ours, theirs] = [
            config(&self.configs.0, CONFIG_MAP).await,
            config(&self.configs.1, K8SD_CONFIG_MAP).await,
        ];
        let last = node
            .annotations()
            .get(REPORT_ANNOTATION)
            .and_then(|it| serde_json::from_str::<NodeReport>(it).ok());
        let mut report = NodeReport {
            version: NodeReport::VERSION,
            agent: env!("CARGO_PKG_VERSION").into(),
            reads: ["reconvoy-1", "k8sd-struct", "k8sd-map"].map(String::from).into(),
            ..last.clone().unwrap_or_default()
        };
        let outcome = match self.agent.open(None).await {
            Ok(Some(session)) => {
                self.keep(session, node, [ours, theirs], &mut report, context).await
            }
            Ok(None) => {
                context.recheck_after(JOIN_POLL);
                return Ok(Outcome::waiting(
                    "NotJoined",
                    "this node has no arguments file for kubelet",
                ));
            }
            Err(error) => Err(error),
        };
        let is_unsettled = outcome.is_err() || report.kube_proxy == HostProxy::Stale;
        context.recheck_after(if is_unsettled { RETRY } else { UPKEEP });
        report.problem = outcome.unwrap_or_else(|error| Some(error.to_string()));
        if last.as_ref() != Some(&report)
            && let Some(found) = self.reported.get(Key::of(node)).await?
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
        configs: [Result<Option<Data>>; 2],
        report: &mut NodeReport,
        context: &Context,
    ) -> Result<Option<String>> {
        if let Err(error) = session.require_kubelet().await {
            // Without this it would count as a node that has yet to hear of the settings.
            self.take_in(&mut session, configs, context);
            (report.settled, report.kubelet) =
                (session.state.payload().map(|it| it.settled.id.clone()), None);
            return Err(error);
        }
        let label = |key: &str| node.labels().get(key).map(String::as_str);
        let machine = node.annotations().get(&context.state_annotation("node"));
        let seen_in_boot = node.annotations().get(SEEN_IN_BOOT_ANNOTATION).map(String::as_str);
        let has_lapsed = match seen_in_boot.filter(|_| !session.state.kube_proxy.excluded) {
            Some(boot) => boot != session.boot_id().await?,
            None => false,
        };
        let choice = Choice {
            excluded: label(KUBE_PROXY_LABEL) == Some(EXCLUDED) && !has_lapsed,
            seen_in_boot,
            kubelet_settings: label(KUBELET_LABEL),
            attempt: machine.filter(|it| it.contains("Configuring")).map(|it| crate::digest(it)),
        };
        let refusal = self.take_in(&mut session, configs, context);
        session.state.decide(&choice);
        session.save().await?;
        let mut tried = context.memo(|(tried, _): &mut Memo| std::mem::take(tried));
        let mut outcome = session.keep_kube_proxy().await.and(session.keep_kubelet().await);
        if outcome.is_ok() {
            outcome = session.follow_files(&mut tried).await;
        }
        let is_ignored = outcome.is_err() && tried.contains_key(&Service::Kubelet);
        context.memo(|memo: &mut Memo| memo.0 = tried);

        let (state, payload) = (&session.state, session.state.payload());
        *report = NodeReport {
            kube_proxy: session.kube_proxy_now().await?,
            keys: state.trusted(&self.agent.keys).ids(),
            settled: payload.as_ref().map(|it| it.settled.id.clone()),
            kubelet: state.kubelet.applied.clone().filter(|_| !is_ignored),
            placement: payload.and_then(|it| it.kube_proxy),
            // A label is acted on once the stop that it calls for is done.
            excluded: if state.kube_proxy.owes_stop { report.excluded } else { choice.excluded },
            ..report.clone()
        };
        let restored = state.kubelet.refused.then(|| {
            "kubelet stayed down with the new settings, or does not take its flags from its arguments file, so its old arguments are back".to_owned()
        });
        outcome.map(|()| refusal.or(restored))
    }

    /// Takes our ConfigMap, or failing that k8sd's. Returns why the one that counts was not taken.
    fn take_in(
        &self,
        session: &mut Session<'_>,
        [ours, theirs]: [Result<Option<Data>>; 2],
        context: &Context,
    ) -> Option<String> {
        let mut offer = |name: &str, config: Result<Option<Data>>| -> Result<bool> {
            let Some(data) = config? else { return Ok(false) };
            // Verifying is dear, and most passes see what the last one did.
            let known = Some((data, session.state.accepted.clone()));
            if context.memo(|memo: &mut Memo| memo.1 != known)
                && let Some((data, _)) = known
            {
                session.state.accept(&data, &self.agent.keys).map_err(|why| {
                    Error::msg(format!("the ConfigMap {SYSTEM}/{name} is refused: {why}"))
                })?;
                context
                    .memo(|memo: &mut Memo| memo.1 = Some((data, session.state.accepted.clone())));
            }
            Ok(true)
        };
        let first = offer(CONFIG_MAP, ours);
        if first.as_ref().is_ok_and(|taken| *taken) {
            return None;
        }
        let second = offer(K8SD_CONFIG_MAP, theirs);
        match (first, second) {
            (Err(error), _) | (_, Err(error)) => Some(error.to_string()),
            (_, Ok(taken)) => {
                (!taken).then(|| format!("the ConfigMap {SYSTEM}/{CONFIG_MAP} does not exist"))
            }
        }
    }
}

async fn config(watched: &Watched<stored::Data>, name: &str) -> Result<Option<Data>> {
    Ok(watched.get(Key::new(SYSTEM, name)).await?.map(|it| it.data.clone()))
}

/// Also the ConfigMap that was last verified, and what came of it.
type Memo = (Tried, Option<(Data, Option<super::state::Accepted>)>);
