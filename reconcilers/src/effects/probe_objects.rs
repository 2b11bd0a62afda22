//! The Service and the pods of a probe.

use k8s_openapi::{
    api::core::v1::{Capabilities, Pod, Service, ServicePort, ServiceSpec},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{ResourceExt, core::Expression};
use reconvoy::{Found, Index, Source};

use super::pod_parts::{self, env_from, once_on, one_entry, tolerant};
use crate::{
    api::names::{Role, SYSTEM},
    model::Router,
    observe::{NodeView, terms::OnNode},
    on_node::Probe,
};

/// On the Service's backend.
const LABEL: &str = "reconvoy.dev/probe";

#[derive(PartialEq)]
pub(super) struct ProbeService {
    node: String,
    cluster_ip: String,
    node_port: i32,
}

impl Index<ProbeService> for OnNode {
    fn terms(service: &ProbeService) -> Vec<Self> {
        vec![Self(service.node.clone())]
    }
}

pub(super) fn services() -> Source<ProbeService> {
    let ours = Expression::Equal("k8s-app".into(), Role::Probe.app().into());
    Source::<Service>::all().namespace(SYSTEM).labels(ours).project(|service: Service| {
        let (node, spec) = (service.owner_references().first()?.name.clone(), service.spec?);
        let node_port = spec.ports?.first()?.node_port?;
        Some(ProbeService { node, cluster_ip: spec.cluster_ip?, node_port })
    })
}

fn owned_by<T>(kind: &str, owner: &Found<T>) -> ObjectMeta {
    let (kind, name, uid) = (kind.into(), owner.key().name().into(), owner.uid().into());
    let owner = OwnerReference { api_version: "v1".into(), kind, name, uid, ..Default::default() };
    ObjectMeta { owner_references: Some(vec![owner]), ..pod_parts::metadata(Role::Probe) }
}

pub(super) fn service(name: &str, node: &Found<NodeView>) -> Service {
    let spec = ServiceSpec {
        type_: Some("NodePort".into()),
        selector: one_entry(LABEL, name),
        ports: Some(vec![ServicePort { port: Probe::PORT.into(), ..ServicePort::default() }]),
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    };
    Service { metadata: owned_by("Node", node), spec: Some(spec), status: None }
}

/// With a router to look for, it is the host's half.
pub(super) fn pod(service: &Found<ProbeService>, image: &str, router: Option<Router>) -> Pod {
    let mut arguments = vec![
        "probe".into(),
        format!("--cluster-ip={}", service.cluster_ip),
        "--node-ip=$(NODE_IP)".into(),
        format!("--node-port={}", service.node_port),
        format!("--token={}", service.uid()),
    ];
    arguments.extend(router.map(|it| format!("--from-host={}", <&str>::from(it))));
    let mut container = pod_parts::reconvoy("probe", image, arguments);
    container.env = env_from("NODE_IP", "status.hostIP");
    let security = container.security_context.insert(Default::default());
    if router == Some(Router::KubeProxy) {
        (security.privileged, security.run_as_user) = (Some(true), Some(0));
    } else {
        (security.run_as_non_root, security.allow_privilege_escalation) = (Some(true), Some(false));
        security.capabilities = Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None });
    }
    let mut spec = once_on(&service.node, tolerant(container));
    (spec.host_network, spec.enable_service_links) = (Some(router.is_some()), Some(false));
    spec.termination_grace_period_seconds = Some(0);
    let mut pod = Pod { metadata: owned_by("Service", service), spec: Some(spec), status: None };
    pod.labels_mut().insert("sidecar.istio.io/inject".into(), "false".into());
    pod.labels_mut().extend(router.is_none().then(|| (LABEL.into(), service.key().name().into())));
    pod
}
