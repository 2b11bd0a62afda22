//! The Service and the pods of a probe.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, EnvVar, EnvVarSource, ObjectFieldSelector, Pod, PodSpec,
        SecurityContext, Service, ServicePort, ServiceSpec, Toleration,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use reconvoy::Found;

use super::probe::ProbeService;
use crate::{
    observe::{NodeView, Role},
    on_node::{Probe, Router},
};

/// On the Service's backend.
const LABEL: &str = "reconvoy.dev/probe";

fn metadata<T>(kind: &str, owner: &Found<T>, labels: &[(&str, &str)]) -> ObjectMeta {
    let labels = [("k8s-app", Role::Probe.app())].into_iter().chain(labels.iter().copied());
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: kind.into(),
        name: owner.key().name().into(),
        uid: owner.uid().into(),
        ..OwnerReference::default()
    };
    ObjectMeta {
        labels: Some(labels.map(|(key, value)| (key.into(), value.into())).collect()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}

pub(super) fn service(name: &str, node: &Found<NodeView>) -> Service {
    let spec = ServiceSpec {
        type_: Some("NodePort".into()),
        selector: Some(BTreeMap::from([(LABEL.into(), name.into())])),
        ports: Some(vec![ServicePort { port: Probe::PORT.into(), ..ServicePort::default() }]),
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    };
    Service { metadata: metadata("Node", node, &[]), spec: Some(spec), status: None }
}

/// With a router to look for, it is the host's half.
pub(super) fn pod(
    node: &Found<NodeView>,
    service: &Found<ProbeService>,
    image: &str,
    router: Option<Router>,
) -> Pod {
    let mut labels = vec![("sidecar.istio.io/inject", "false")];
    labels.extend(router.is_none().then_some((LABEL, service.key().name())));
    let spec = PodSpec {
        node_name: Some(node.key().name().into()),
        host_network: Some(router.is_some()),
        containers: vec![container(service, image, router)],
        restart_policy: Some("Never".into()),
        termination_grace_period_seconds: Some(0),
        tolerations: Some(vec![Toleration {
            operator: Some("Exists".into()),
            ..Toleration::default()
        }]),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        ..PodSpec::default()
    };
    Pod { metadata: metadata("Service", service, &labels), spec: Some(spec), status: None }
}

fn container(service: &Found<ProbeService>, image: &str, router: Option<Router>) -> Container {
    let mut arguments = vec![
        "probe".into(),
        format!("--cluster-ip={}", service.cluster_ip),
        "--node-ip=$(NODE_IP)".into(),
        format!("--node-port={}", service.node_port),
        format!("--token={}", service.uid()),
    ];
    arguments.extend(router.map(|router| match router {
        Router::Any => "--from-host=any".into(),
        Router::Replacement => "--from-host=replacement".into(),
        Router::KubeProxy => "--from-host=kube-proxy".into(),
    }));
    let security = match router {
        Some(Router::KubeProxy) => {
            SecurityContext { privileged: Some(true), run_as_user: Some(0), ..Default::default() }
        }
        _ => SecurityContext {
            run_as_non_root: Some(true),
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        },
    };
    let field_ref =
        Some(ObjectFieldSelector { field_path: "status.hostIP".into(), api_version: None });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    Container {
        name: "probe".into(),
        image: Some(image.into()),
        args: Some(arguments),
        security_context: Some(security),
        env: Some(vec![EnvVar { name: "NODE_IP".into(), value: None, value_from }]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}
