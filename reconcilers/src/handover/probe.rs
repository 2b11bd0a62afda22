//! Running a probe on a node: a Service that is made for it, a pod behind that, and a pod on the host.
//!
//! Rules that were left behind know nothing of a new Service, so only a live router can answer.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use kube::core::Selector;
use reconvoy::{Context, Found, Result, Source};
use serde_json::{Value, json};

use crate::{
    SYSTEM,
    observe::{NodeView, PodView, Role, Sources},
    on_node::{Probe, Router},
};

/// On the Service and its backend.
const LABEL: &str = "reconvoy.dev/probe";
/// How long a failed probe stays, so that its log can be read.
const KEEP_FAILED: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub(super) struct ProbeService {
    node: String,
    cluster_ip: String,
    node_port: i32,
}

pub(super) fn source() -> Source<ProbeService> {
    let project = |service: Service| {
        let (spec, owners) = (service.spec?, service.metadata.owner_references?);
        let node_port = spec.ports?.first()?.node_port?;
        Some(ProbeService {
            node: owners.first()?.name.clone(),
            cluster_ip: spec.cluster_ip?,
            node_port,
        })
    };
    let ours = Selector::from_iter([("k8s-app".to_owned(), Role::Probe.app().to_owned())]);
    Source::<Service>::all()
        .namespace(SYSTEM)
        .labels(ours)
        .project(project)
        .index(|it| vec![it.node.clone()])
}

pub(super) enum Verdict {
    Passed,
    /// What it waits for.
    Running(String),
    /// Why, and how many probes in a row have failed. Another follows.
    Failed(String, usize),
}

/// The Service of the present probe, the UIDs under which it has failed, and why it last did.
#[derive(Default)]
struct Failures(String, Vec<String>, String);

pub(super) struct Prober<'a> {
    pub(super) sources: &'a Sources,
    pub(super) services: &'a Source<ProbeService>,
    pub(super) node: &'a Found<NodeView>,
    pub(super) pods: &'a [Found<PodView>],
    pub(super) context: &'a Context,
}

impl Prober<'_> {
    /// A result counts only for this state, this boot, and these starts of the routers.
    fn name(&self) -> String {
        let routers =
            self.pods.iter().filter(|it| matches!(it.role, Role::Agent | Role::KubeProxy));
        let starts: Vec<_> = routers.map(|it| (it.uid(), it.restarts)).collect();
        let subject = json!([self.node.uid(), self.node.states, self.node.boot, starts]);
        format!("{}-{}", Role::Probe.app(), crate::digest(&subject.to_string()))
    }

    /// Removes the node's probes, but for the one that is wanted. Their pods go with them.
    pub(super) async fn clear(&self, is_wanted: bool) -> Result<Option<Found<ProbeService>>> {
        let mut wanted = None;
        for service in self.context.read(self.services).await?.find(self.node.key().name()) {
            match is_wanted && service.key().name() == self.name() {
                true => wanted = Some(service),
                false => self.context.delete(&service).await?,
            }
        }
        Ok(wanted)
    }

    pub(super) async fn run(&self, image: &str, router: Router) -> Result<Verdict> {
        let (context, name) = (self.context, self.name());
        let verdict = match self.clear(true).await? {
            Some(service) => self.follow(&service, image, router).await?,
            None => context
                .create(self.services, self.service(&name))
                .await
                .map(|()| Verdict::Running("its probe to start".into()))?,
        };
        Ok(context.memo(|Failures(of, uids, why): &mut Failures| match verdict {
            Verdict::Running(_) if *of == name && !uids.is_empty() => {
                Verdict::Failed(why.clone(), uids.len())
            }
            verdict => verdict,
        }))
    }

    async fn follow(
        &self,
        service: &Found<ProbeService>,
        image: &str,
        router: Router,
    ) -> Result<Verdict> {
        let (context, mut awaited) = (self.context, None);
        for (half, place) in [("pod", "a pod"), ("host", "the host")] {
            let name = format!("{}-{half}", crate::digest(service.uid()));
            let name = format!("{}-{name}", Role::Probe.app());
            let Some(pod) = self.pods.iter().find(|it| it.key().name() == name) else {
                let router = (half == "host").then_some(router);
                context.create(&self.sources.pods, self.pod(&name, service, image, router)).await?;
                return Ok(Verdict::Running("its probe to start".into()));
            };
            match (pod.phase.as_str(), &pod.trouble) {
                ("Succeeded", _) => {}
                ("Failed", trouble) => {
                    return self
                        .fail(
                            service,
                            format!(
                                "its probe from {place} failed: {}",
                                trouble.as_deref().unwrap_or_default()
                            ),
                        )
                        .await;
                }
                ("Running", _) => awaited = Some(format!("the probe {} to end", pod.key())),
                // The host's half would use up its patience on a backend that is not there yet.
                (_, trouble) => {
                    return Ok(Verdict::Running(format!(
                        "the probe {} to start{}",
                        pod.key(),
                        trouble
                            .as_ref()
                            .map(|it| format!(", which is in {it}"))
                            .unwrap_or_default()
                    )));
                }
            }
        }
        Ok(awaited.map_or(Verdict::Passed, Verdict::Running))
    }

    async fn fail(&self, service: &Found<ProbeService>, why: String) -> Result<Verdict> {
        let count = self.context.memo(|failures: &mut Failures| {
            if failures.0 != service.key().name() {
                *failures = Failures(service.key().name().into(), Vec::new(), String::new());
            }
            failures.1.push(service.uid().into());
            failures.1.dedup();
            failures.2.clone_from(&why);
            failures.1.len()
        });
        if self.context.has_lasted(service.uid(), KEEP_FAILED) {
            self.context.delete(service).await?;
            self.context.recheck_after(Duration::ZERO);
        }
        Ok(Verdict::Failed(why, count))
    }

    fn service(&self, name: &str) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.node.key().name(), "uid": self.node.uid()});
        json!({
            "metadata": {"name": name, "labels": {"k8s-app": Role::Probe.app()}, "ownerReferences": [owner]},
            "spec": {"type": "NodePort", "selector": {LABEL: name}, "ports": [{"port": Probe::PORT}], "publishNotReadyAddresses": true},
        })
    }

    /// With a router to look for, it is the host's half.
    fn pod(
        &self,
        name: &str,
        service: &Found<ProbeService>,
        image: &str,
        router: Option<Router>,
    ) -> Value {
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
            Some(Router::KubeProxy) => json!({"privileged": true, "runAsUser": 0}),
            _ => {
                json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
            }
        };
        let container = json!({
            "name": "probe", "image": image, "args": arguments, "securityContext": security,
            "env": [{"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let mut labels = json!({"k8s-app": Role::Probe.app(), "sidecar.istio.io/inject": "false"});
        if router.is_none() {
            labels[LABEL] = service.key().name().into();
        }
        let owner = json!({"apiVersion": "v1", "kind": "Service", "name": service.key().name(), "uid": service.uid()});
        json!({
            "metadata": {"name": name, "namespace": SYSTEM, "labels": labels, "ownerReferences": [owner]},
            "spec": {
                "nodeName": self.node.key().name(), "hostNetwork": router.is_some(), "containers": [container],
                "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}],
                "automountServiceAccountToken": false, "enableServiceLinks": false,
            },
        })
    }
}
