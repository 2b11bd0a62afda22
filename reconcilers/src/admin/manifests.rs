//! What has to be installed in a cluster.

use k8s_openapi::api::rbac::v1::Subject;
use kube::CustomResourceExt;
use reconvoy::{GraphError, Lease, Rights, Verb};
use serde_json::{Value, json};

use super::helm_input::HelmInput;
use crate::{
    ClusterNetwork, Reconcilers, api::names::SYSTEM, cilium::HelmProgram, node_config,
    spec::cilium::OWN_CHARTS,
};

const POLICY: &str = include_str!("policy.yaml");
const LIFT: &str =
    " In an emergency, `kubectl delete validatingadmissionpolicybinding reconvoy` lifts this.";

/// The CRD, one role for each feature, the operator's Deployment, and the admission policy that
/// keeps other writers from what it steers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Manifests {
    image: String,
    namespace: String,
    api_server: Option<(String, u16)>,
    disabled: Vec<String>,
    chart_sources: Vec<String>,
    annotations: Vec<String>,
    probes_port: Option<u16>,
    webhook_port: u16,
    webhook_url: Option<String>,
    helm_inputs: Vec<HelmInput>,
}

impl Default for Manifests {
    fn default() -> Self {
        Self {
            image: concat!("reconvoy:", env!("CARGO_PKG_VERSION")).into(),
            namespace: SYSTEM.into(),
            api_server: None,
            disabled: Vec::new(),
            chart_sources: Vec::new(),
            annotations: Vec::new(),
            probes_port: None,
            webhook_port: Self::WEBHOOK_PORT,
            webhook_url: None,
            helm_inputs: Vec::new(),
        }
    }
}

impl Manifests {
    /// The port of the operator's nodes on which it answers the webhook, unless another is set.
    pub const WEBHOOK_PORT: u16 = 9473;

    /// What can be left out. `proxy-secrets` is the part of `proxy-env` that reads Secrets, and
    /// `webhook` the part that injects at admission. That and `policy`, the admission policy, need
    /// Kubernetes 1.30.
    pub const FEATURES: &[&str] = &[
        "proxy-env",
        "proxy-secrets",
        "webhook",
        "handover",
        "cilium",
        "kube-proxy",
        "node-config",
        "policy",
    ];

    /// Sets the operator's image, which the project's `Containerfile` builds.
    pub fn image(self, image: &str) -> Self {
        Self { image: image.into(), ..self }
    }

    /// Sets the operator's namespace: `kube-system` by default. It must exist, and admit pods on the
    /// host's network. It is not among the objects, so that deleting those spares it.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Sets an address of the API server that needs no Service. Without one, the operator runs on
    /// control-plane nodes and reaches port 6443 of its own.
    pub fn api_server(self, host: &str, port: u16) -> Self {
        Self { api_server: Some((host.into(), port)), ..self }
    }

    /// Leaves out one of [`Self::FEATURES`], what depends on it, and their rights.
    pub fn disable(mut self, feature: &str) -> Self {
        self.disabled.push(feature.into());
        self
    }

    /// Allows charts at or under this reference or path, in place of Cilium's own repository.
    pub fn allow_charts(mut self, source: &str) -> Self {
        self.chart_sources.push(source.into());
        self
    }

    /// Gives Helm something that it needs to get the chart.
    pub fn helm_input(mut self, input: HelmInput) -> Self {
        self.helm_inputs.push(input);
        self
    }

    /// Adds an annotation by which workloads opt in to the proxy.
    pub fn inject_annotation(mut self, key: &str) -> Self {
        self.annotations.push(key.into());
        self
    }

    /// Serves metrics and a liveness probe on this port. It is a port of the node, so there is no default.
    pub fn probes_port(self, port: u16) -> Self {
        Self { probes_port: Some(port), ..self }
    }

    /// Sets the port of the operator's nodes on which it answers the webhook.
    pub fn webhook_port(self, port: u16) -> Self {
        Self { webhook_port: port, ..self }
    }

    /// Has the API server call the webhook at this URL and not through a Service, as for an operator
    /// that runs outside the cluster.
    pub fn webhook_url(self, url: &str) -> Self {
        Self { webhook_url: Some(url.into()), ..self }
    }

    /// The objects, in the order in which to apply them.
    pub fn objects(&self) -> Vec<Value> {
        let mut objects = vec![json!(ClusterNetwork::crd())];
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reconvoy", "namespace": self.namespace}}));
        let subject = |kind: &str, name: &str| Subject {
            kind: kind.into(),
            name: name.into(),
            ..Subject::default()
        };
        let namespace = Some(self.namespace.clone());
        let operator = Subject { namespace, ..subject("ServiceAccount", "reconvoy") };
        for (feature, rights) in self.rights().into_iter().flatten().filter(|it| self.has(it.0)) {
            objects.extend(rights.grants(&format!("reconvoy-{feature}"), &operator));
        }
        if self.has("node-config") {
            let api_group = Some("rbac.authorization.k8s.io".into());
            let nodes = Subject { api_group, ..subject("Group", "system:nodes") };
            objects.extend(node_config::agent_rights().grants("reconvoy-agent", &nodes));
        }
        objects.push(self.deployment());
        let webhooks = self.reconcilers().webhooks(&self.namespace);
        objects.extend(match &self.webhook_url {
            Some(url) => webhooks.manifests_for_url(url),
            None => webhooks.manifests(self.webhook_port),
        });
        objects.extend(self.policy().into_iter().filter(|_| self.has("policy")));
        objects
    }

    fn reconcilers(&self) -> Reconcilers {
        Reconcilers::new(HelmProgram::new("helm")).proxy_env(|injector| {
            let injector =
                self.annotations.iter().fold(injector, |it, key| it.also_annotation(key));
            if self.has("webhook") { injector.at_admission(&self.namespace) } else { injector }
        })
    }

    /// What each feature's sub-reconcilers have declared, beyond the feature that it depends on.
    fn rights(&self) -> Result<[(&'static str, Rights); 8], GraphError> {
        let entries = ["proxy-env", "handover", "cilium", "kube-proxy", "node-config"];
        let (graph, webhooks) =
            (self.reconcilers().graph(), self.reconcilers().webhooks(&self.namespace));
        let graph = entries.into_iter().fold(graph, |graph, name| graph.disable(name)).build()?;
        let of =
            |names: &[&str]| names.iter().map(|name| graph.rights_of(name)).collect::<Rights>();
        let verbs = [Verb::Get, Verb::List, Verb::Watch, Verb::Create, Verb::Patch, Verb::Delete];
        let sensitive = Rights::on("", &["secrets", "configmaps"], &verbs);
        let (injection, handover) =
            (of(&["proxy-env"]), of(&["handover/cluster", "handover/nodes"]));
        let (open, terms) = (injection.clone().beyond(&sensitive), of(&["proxy-env/inject/terms"]));
        Ok([
            ("operator", graph.rights().and(Lease::new(&self.namespace, "reconvoy").rights())),
            ("proxy-env", open.clone()),
            ("proxy-secrets", injection.beyond(&open)),
            ("webhook", webhooks.rights().and(terms).beyond(&open)),
            ("handover", handover.clone()),
            ("cilium", of(&["cilium", "handover/secret-values"]).beyond(&handover)),
            ("kube-proxy", of(&["kube-proxy"]).beyond(&handover)),
            ("node-config", of(&["node-config"]).beyond(&handover)),
        ])
    }

    fn policy(&self) -> Vec<Value> {
        let text = POLICY.replace("OPERATOR_NAMESPACE", &self.namespace);
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap_or_default();
        let rules =
            objects.iter_mut().filter_map(|it| it["spec"].get_mut("validations")?.as_array_mut());
        for rule in rules.flatten() {
            rule["message"] = [rule["message"].as_str().unwrap_or_default(), LIFT].concat().into();
        }
        objects
    }

    fn has(&self, feature: &str) -> bool {
        let parent = match feature {
            "proxy-secrets" | "webhook" => "proxy-env",
            "cilium" | "kube-proxy" | "node-config" | "policy" => "handover",
            other => other,
        };
        self.disabled.iter().all(|it| it != feature && it != parent)
    }

    /// It needs no CNI, no Service and no cluster DNS, since it may have to install or repair them.
    fn deployment(&self) -> Value {
        let is_off =
            |it: &&str| !["proxy-secrets", "webhook", "policy"].contains(it) && !self.has(it);
        let disabled = Self::FEATURES.iter().copied().filter(is_off);
        let mounted = self.helm_inputs.iter().filter_map(HelmInput::chart_source);
        let mut sources: Vec<_> =
            self.chart_sources.iter().cloned().chain(mounted.map(String::from)).collect();
        if sources.is_empty() {
            sources = OWN_CHARTS.map(String::from).into();
        }
        // A node's own address need not be in the API server's certificate, and this name always is.
        let server_name =
            self.api_server.is_none().then(|| "--tls-server-name=kubernetes.default.svc".into());
        let arguments: Vec<_> =
            ["operator".into(), format!("--lease-namespace={}", self.namespace)]
                .into_iter()
                .chain(disabled.map(|it| format!("--disable={it}")))
                .chain([format!("--probe-image={}", self.image)])
                .chain(server_name)
                .chain(sources.iter().map(|it| format!("--allow-charts={it}")))
                .chain(self.annotations.iter().map(|it| format!("--inject-annotation={it}")))
                // The port is not declared, since replicas on one node share it.
                .chain(
                    self.has("webhook")
                        .then(|| format!("--webhook=$(POD_IP):{}", self.webhook_port)),
                )
                .chain(self.probes_port.iter().flat_map(|port| {
                    [format!("--probes=0.0.0.0:{port}"), "--wait-for-port".into()]
                }))
                .collect();
        let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let (mut nodes, name) = (json!({"kubernetes.io/os": "linux"}), "KUBERNETES_SERVICE_HOST");
        let (host, port) = match &self.api_server {
            Some((host, port)) => (json!({"name": name, "value": host}), *port),
            None => {
                nodes["node-role.kubernetes.io/control-plane"] = json!("");
                (field(name, "status.hostIP"), 6443)
            }
        };
        let mut container = json!({
            "name": "operator",
            "image": self.image,
            "args": arguments,
            "env": [host, {"name": "KUBERNETES_SERVICE_PORT", "value": port.to_string()}, field("HOSTNAME", "metadata.name"), field("POD_IP", "status.podIP"), {"name": "HOME", "value": "/tmp"}],
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        });
        if let Some(port) = self.probes_port {
            // The port is not declared, or the second replica could not run on the first one's node.
            container["livenessProbe"] =
                json!({"httpGet": {"host": "127.0.0.1", "path": "/healthz", "port": port}});
        }
        let labels = json!({"app.kubernetes.io/name": "reconvoy"});
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}});
        let taints = [
            "node-role.kubernetes.io/control-plane",
            "node.cilium.io/agent-not-ready",
            "node.cloudprovider.kubernetes.io/uninitialized",
        ];
        let conditions = ["not-ready", "network-unavailable", "unschedulable"]
            .map(|it| format!("node.kubernetes.io/{it}"));
        let tolerations = taints
            .into_iter()
            .chain(conditions.iter().map(String::as_str))
            .map(|key| json!({"key": key, "operator": "Exists"}));
        let mut pod = json!({
            "serviceAccountName": "reconvoy",
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "priorityClassName": "system-cluster-critical",
            "nodeSelector": nodes,
            "tolerations": tolerations.collect::<Value>(),
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}},
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "tmp", "emptyDir": {}}],
        });
        self.helm_inputs.iter().for_each(|input| input.add_to(&mut pod));
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "reconvoy", "namespace": self.namespace},
            "spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        })
    }
}
