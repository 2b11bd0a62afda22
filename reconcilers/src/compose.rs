//! All reconcilers as one graph.

use std::sync::Arc;

use reconvoy::{Graph, GraphBuilder};

use crate::{
    ClusterNetwork,
    cilium::{self, Helm},
    config::Config,
    handover::{self, HealthGate, NetworkSettings, Plan},
    kube_proxy, node_config, observe,
    proxy_env::{ProxyEnv, ProxySettings, source},
};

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
        Self {
            helm: Arc::new(helm),
            proxy_env: ProxyEnv::new("reconvoy.dev/proxy-env"),
            gate: None,
            image: None,
        }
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

    /// The graph, ready to be built or added to.
    pub fn graph(self) -> GraphBuilder<ClusterNetwork> {
        let sources = observe::Sources::new();
        let proxy_env = Graph::builder()
            .add(source::Resolve)
            .nest("inject", self.proxy_env.graph())
            .needs::<ProxySettings>("resolve")
            .tally("workloads")
            .remarks("workloadRemarks");
        Graph::builder()
            .add(Config)
            .outlasts_deletion()
            .nest("proxy-env", proxy_env)
            .needs::<source::Section>("config")
            .nest("handover", handover::graph(&sources, self.gate, self.image))
            .outlasts_deletion()
            .needs::<NetworkSettings>("config")
            .nest("cilium", cilium::graph(self.helm, &sources))
            .outlasts_deletion()
            .needs::<Plan>("handover")
            .nest("kube-proxy", kube_proxy::graph(&sources))
            .outlasts_deletion()
            .needs::<Plan>("handover")
            .nest("node-config", node_config::graph(&sources))
            .outlasts_deletion()
            .needs::<Plan>("handover")
            .finalizer("teardown")
    }
}
