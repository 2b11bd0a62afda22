//! All reconcilers as one graph.

use std::sync::Arc;

use reconvoy::{Graph, GraphBuilder, Output, Webhooks};

use crate::{
    ClusterNetwork,
    api::names::PROXY_ENV,
    cilium::Helm,
    config::Config,
    effects::{cilium, kube_proxy, node_config},
    handover::{self, HealthGate},
    observe::Kinds,
    proxy_env::{Leaks, ProxyEnv, Resolve},
};

/// The entries of the graph, for others to come [after](reconvoy::Entry::after).
#[non_exhaustive]
pub struct Parts {
    /// Every workload has its proxy.
    pub proxy_env: Output<()>,
    /// No node is in transit, or has yet to be.
    pub handover: Output<()>,
    /// Cilium has its version and values.
    pub cilium: Output<()>,
    /// kube-proxy is configured, and runs where it should.
    pub kube_proxy: Output<()>,
    /// The node agents have their configuration.
    pub node_config: Output<()>,
}

/// The sub-reconcilers of a [`ClusterNetwork`].
///
/// ```text
/// config ─┬─ proxy-env
///         └─ handover ─┬─ cilium
///                      ├─ kube-proxy
///                      └─ node-config
/// ```
#[must_use]
pub struct Reconcilers {
    helm: Arc<dyn Helm>,
    proxy_env: ProxyEnv,
    gate: Option<Arc<dyn HealthGate>>,
    image: Option<String>,
}

impl Reconcilers {
    /// As `reconvoy operator` runs them.
    pub fn new(helm: impl Helm) -> Self {
        let proxy_env = ProxyEnv::new(PROXY_ENV);
        Self { helm: Arc::new(helm), proxy_env, gate: None, image: None }
    }

    /// Adjusts or replaces the injector.
    pub fn proxy_env(self, adjust: impl FnOnce(ProxyEnv) -> ProxyEnv) -> Self {
        Self { proxy_env: adjust(self.proxy_env), ..self }
    }

    /// Names the image of `reconvoy` that probes nodes and removes kube-proxy's rules. Without one, no
    /// node switches unless the spec accepts `NoProbe`.
    pub fn probe_image(self, image: &str) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// Adds a test that each node must pass on its way.
    pub fn health_gate(self, gate: impl HealthGate) -> Self {
        Self { gate: Some(Arc::new(gate)), ..self }
    }

    /// Their webhooks, for an operator in this namespace. The injector has some if it works
    /// [at admission](ProxyEnv::at_admission).
    pub fn webhooks(&self, namespace: &str) -> Webhooks {
        self.proxy_env
            .webhooks()
            .into_iter()
            .fold(Webhooks::new(namespace, "reconvoy"), Webhooks::add)
    }

    /// The graph, ready to be built.
    pub fn graph(self) -> GraphBuilder<ClusterNetwork> {
        self.graph_and_parts().0
    }

    /// The graph, and its entries for those that you add.
    pub fn graph_and_parts(self) -> (GraphBuilder<ClusterNetwork>, Parts) {
        let (mut graph, kinds) = (Graph::builder().finalizer("teardown"), Kinds::new());
        let config =
            graph.add("config", Config::declare(), Config::reconcile).outlasts_deletion().output();
        let (section, settings) =
            (config.part(|it| it.proxy.clone()), config.part(|it| it.network.clone()));
        let proxy_env = graph.nest("proxy-env", |graph| {
            let settings =
                graph.add("resolve", Resolve::declare(section), Resolve::reconcile).output();
            graph.add("leaks", (Leaks::declare(), &settings), |it, _, context| {
                it.0.report(it.1, context)
            });
            let injector = graph.nest("inject", |graph| {
                let workloads = self.proxy_env.add_to(graph, &settings);
                workloads.tally("workloads").remarks("workloadRemarks").output()
            });
            injector.output()
        });
        let proxy_env = proxy_env.output();
        let decide =
            |graph: &mut _| handover::add_to(graph, &kinds, settings, self.gate, self.image);
        let plan = graph.nest("handover", decide).outlasts_deletion().output();
        let course = plan.clone().shallow();
        let mut follower = |name, add: &dyn Fn(&mut GraphBuilder<ClusterNetwork>) -> Output<()>| {
            graph.nest(name, add).outlasts_deletion().output()
        };
        let parts = Parts {
            proxy_env,
            handover: course.part(|_| Some(Arc::new(()))),
            cilium: follower("cilium", &|it| cilium::add_to(it, &kinds, &plan, self.helm.clone())),
            kube_proxy: follower("kube-proxy", &|it| kube_proxy::add_to(it, &kinds, &course)),
            node_config: follower("node-config", &|it| node_config::add_to(it, &kinds, &course)),
        };
        (graph, parts)
    }
}
