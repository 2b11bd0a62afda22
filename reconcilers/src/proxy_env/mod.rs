//! Injects the cluster's outbound proxy into the containers that ask for it.

mod copies;
mod edit;
mod history;
mod managed;
mod manifest;
mod no_proxy;
mod offer;
mod ownership;
mod record;
mod rollout;
mod route;
mod settings;
mod shape;
pub(crate) mod source;
mod surroundings;
mod url;
mod workload;
mod write;

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::{CronJob, Job},
};
use kube::core::Selector;
use reconvoy::{Entry, GraphBuilder, Item, Kind, Output, Source};

use self::{
    copies::{Copies, Sweeper},
    rollout::Injector,
    shape::Shape,
    workload::Workload,
};
pub use self::{
    manifest::ManifestError,
    route::Route,
    settings::{InvalidProxy, ProxySettings, ProxySettingsBuilder, WriteMode},
    source::OpenShift,
};

const PROXY_NAMES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// Where OpenSSL and Go, Python's requests, and Node.js look for a CA bundle.
const CA_NAMES: [&str; 3] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
const CA_VOLUME: &str = "proxy-ca";
const CA_FOLDER: &str = "/etc/proxy-ca";
const ADD_ANNOTATION: &str = "reconvoy.dev/no-proxy";
const OMIT_ANNOTATION: &str = "reconvoy.dev/no-proxy-omit";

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
pub struct ProxyEnv(Identity);

#[derive(Clone, Debug)]
struct Identity {
    /// Also the key of the annotation that records our entries, and of the label on our copies.
    manager: String,
    annotations: Vec<String>,
    selector: Selector,
    predecessors: Vec<String>,
}

impl Identity {
    fn mark(&self) -> String {
        format!("{}.was-healthy", self.manager)
    }
}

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

    /// Adds its sub-reconcilers, best within a [`nest`](GraphBuilder::nest). Returns the fan-out over
    /// the workloads.
    ///
    /// Its rights in the core API group include reading every Secret. They are needed only for
    /// credentials, a trusted CA, and containers that use `envFrom`.
    pub fn add_to<'g, P: Kind>(
        &self,
        graph: &'g mut GraphBuilder<P>,
        settings: &Output<ProxySettings>,
    ) -> Entry<'g, P, (), Item<impl Send + Sync + 'static + use<P>>> {
        let identity = Arc::new(self.0.clone());
        let mutable = [
            workloads::<Deployment>(&identity),
            workloads::<DaemonSet>(&identity),
            workloads::<StatefulSet>(&identity),
            workloads::<CronJob>(&identity),
        ];
        let all: Vec<_> = mutable.iter().cloned().chain([workloads::<Job>(&identity)]).collect();
        let copies = Copies::declare(&identity);
        let sweeper = Sweeper::declare(&copies, &all);
        // It takes the settings only so as to be torn down with them.
        graph
            .add("copies", (&sweeper, settings), |(sweeper, _), _, context| {
                sweeper.reconcile(context)
            })
            .teardown(&sweeper, |sweeper, _, context| sweeper.teardown(context));
        let injector = Injector::declare(&identity, &mutable, &copies);
        graph
            .for_each("workloads", all, (&injector, settings), rollout::reconcile)
            .teardown((&injector, settings.if_any()), rollout::teardown)
    }
}

fn workloads<K: Kind>(identity: &Arc<Identity>) -> Source<Workload> {
    let (identity, is_job) = (identity.clone(), K::kind(&()) == "Job");
    Source::<K>::all()
        .with_managed_fields()
        .project(move |shape: Shape| Workload::project(&shape, is_job, &identity))
}
