//! The agent's loop: a graph whose primary is its own Node, and the wait until it can have one.

use std::{fmt::Display, pin::pin, time::Duration};

use futures::future::{Either, select};
use k8s_openapi::api::core::v1::Node;
use reconvoy::{Env, Graph, Operator, Result, Source};
use tokio::time::{Instant, sleep};

use super::{
    keeper::{JOIN_POLL, Keeper, Reported},
    session::Agent,
};

const LOG_INTERVAL: Duration = Duration::from_secs(60);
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
        let mut graph = Graph::builder().primaries(nodes.clone()).without_conditions();
        let keeper = Keeper::declare(self.clone(), nodes.project(Reported::project));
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
