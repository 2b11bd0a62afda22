//! The injector as its embedder sets it up.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::{CronJob, Job},
};
use kube::core::Selector;
use reconvoy::{Entry, GraphBuilder, Item, Key, Kind, Output, Source, Webhook};

use super::{
    admission,
    effects::{copies::Copies, sweep::Sweeper},
    model::workload::Workload,
    observe::{Shape, pods, project},
    rollout::{self, Injector},
    spec::{Identity, ProxySettings},
};

/// The injector. It works for any primary, and takes the [`ProxySettings`] that a sub-reconciler
/// before it ends with.
///
/// A workload opts in with an annotation, on itself or its pod template, that lists container names
/// or `*`. Healthy workloads change under the rollout budget; the others change at once.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap as Installation;
/// use reconvoy::{Graph, Outcome};
/// use reconvoy_reconcilers::proxy_env::{OpenShift, ProxyEnv, ProxySettings};
///
/// let mut graph = Graph::<Installation>::builder();
/// let source = graph.add("source", OpenShift::declare(), |openshift, _, _| async move {
///     let settings = ProxySettings::builder().from_openshift(&openshift).await?.build();
///     Ok((Outcome::ready(), settings.map_err(|why| Outcome::blocked("Invalid", why.to_string()))?))
/// });
/// let settings = source.output();
/// let proxy = ProxyEnv::new("example.com/proxy").annotations(["example.com/inject-proxy"]);
/// graph.nest("proxy", |graph| proxy.add_to(graph, &settings).output());
/// graph.build()?;
/// # Ok::<(), reconvoy::GraphError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ProxyEnv(pub(super) Identity);

impl ProxyEnv {
    /// An injector that writes under this field manager, of the form `DOMAIN/NAME`. Injectors with
    /// different managers never touch each other's entries.
    pub fn new(field_manager: &str) -> Self {
        Self(Identity {
            manager: field_manager.into(),
            annotations: vec![
                "reconvoy.dev/inject-proxy".into(),
                "capi-operator.openshift.io/inject-proxy".into(),
            ],
            selector: Selector::default(),
            predecessors: vec!["capi-operator.openshift.io/proxy".into()],
            notice: None,
        })
    }

    /// Sets the annotations by which a workload opts in, in place of `reconvoy.dev/inject-proxy`
    /// and `capi-operator.openshift.io/inject-proxy`. It then takes over from nobody, unless
    /// [`Self::take_over_from`] follows.
    pub fn annotations(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.annotations = keys.into_iter().map(Into::into).collect();
        self.0.predecessors.clear();
        self
    }

    /// Adds an annotation by which a workload opts in.
    pub fn also_annotation(mut self, key: &str) -> Self {
        self.0.annotations.push(key.into());
        self
    }

    /// Injects only into workloads with these labels. One that loses them loses our entries.
    pub fn selector(mut self, selector: impl Into<Selector>) -> Self {
        self.0.selector = selector.into();
        self
    }

    /// Treats the proxy variables of another field manager as our own, as it does by default those
    /// of `capi-operator.openshift.io/proxy`.
    pub fn take_over_from(mut self, field_manager: &str) -> Self {
        self.0.predecessors.push(field_manager.into());
        self
    }

    /// Injects at admission, unless the settings ask for another mode. Every replica must then serve its
    /// [`Self::webhooks`], which learn the settings from a ConfigMap in this namespace.
    pub fn at_admission(mut self, namespace: &str) -> Self {
        let name: Vec<_> = self.0.manager.rsplit('/').collect();
        self.0.notice = Some(Key::new(namespace, &name.join(".").to_lowercase()));
        self
    }

    /// Its webhooks: none unless it works [at admission](Self::at_admission).
    pub fn webhooks(&self) -> Vec<Webhook> {
        admission::webhooks(&self.0)
    }

    pub(crate) fn expand(&self, workload: &mut serde_json::Value) -> reconvoy::Result<()> {
        admission::expand(workload, &self.0)
    }

    /// Adds its sub-reconcilers, best within a [`nest`](GraphBuilder::nest). Returns the fan-out over
    /// the workloads.
    ///
    /// Its rights include reading every Secret. That is needed only for
    /// credentials, a trusted CA, and containers that use `envFrom`.
    pub fn add_to<'g, P: Kind>(
        &self,
        graph: &'g mut GraphBuilder<P>,
        settings: &Output<ProxySettings>,
    ) -> Entry<'g, P, (), Item<impl Send + Sync + 'static + use<P>>> {
        let identity = Arc::new(self.0.clone());
        let mutable = [
            workloads::<Deployment>("Deployment", &identity),
            workloads::<DaemonSet>("DaemonSet", &identity),
            workloads::<StatefulSet>("StatefulSet", &identity),
            workloads::<CronJob>("CronJob", &identity),
        ];
        let all: Vec<_> =
            mutable.iter().cloned().chain([workloads::<Job>("Job", &identity)]).collect();
        let copies = Copies::declare(&identity);
        let (sweeper, strays) =
            (Sweeper::declare(&identity, &copies, &all), pods::strays(&identity));
        let sweep = graph
            .add("copies", (&sweeper, settings), |it, _, context| it.0.reconcile(it.1, context));
        sweep.teardown(&sweeper, |sweeper, _, context| sweeper.teardown(context));
        admission::add_to(graph, &identity, settings, (&copies, &strays));
        let injector = Injector::declare(&identity, &mutable, &copies, &strays);
        let workloads = graph.for_each("workloads", all, (&injector, settings), rollout::reconcile);
        workloads.teardown((&injector, settings.if_any()), rollout::teardown)
    }
}

fn workloads<K: Kind>(kind: &'static str, identity: &Arc<Identity>) -> Source<Workload> {
    let identity = identity.clone();
    let all = Source::<K>::all().with_managed_fields();
    all.project(move |shape: Shape| project(&shape, kind, &identity))
}
