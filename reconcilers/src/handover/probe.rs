//! Running a probe on a node: a Service that is made for it, a pod behind that, and a pod on the host.
//!
//! Rules that were left behind know nothing of a new Service, so only a live router can answer.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::Selector;
use reconvoy::{
    Context, Creates, Deletes, Found, Index, Input, Inputs, Item, Result, Source, Watched,
};
use serde_json::json;

use super::probe_objects;
use crate::{
    SYSTEM,
    observe::{NodeView, PodView, Role, terms::OnNode},
    on_node::Router,
};

/// How long a failed probe stays, so that its log can be read.
const KEEP_FAILED: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub(super) struct ProbeService {
    node: String,
    pub(super) cluster_ip: String,
    pub(super) node_port: i32,
}

impl Index<ProbeService> for OnNode {
    fn terms(service: &ProbeService) -> Vec<Self> {
        vec![Self(service.node.clone())]
    }
}

pub(super) struct Probes {
    services: Watched<ProbeService>,
    old_services: Deletes<ProbeService>,
    new_services: Creates<Service>,
    new_pods: Creates<Pod>,
}

impl Probes {
    pub(super) fn declare() -> Input<Self> {
        let (services, pods) = (source(), Source::all().namespace(SYSTEM));
        let writes = (
            Deletes::declare(&services),
            Creates::declare(Source::all().namespace(SYSTEM)),
            Creates::declare(pods),
        );
        (Watched::on_demand(services), writes).given_as(
            |(services, (old_services, new_services, new_pods))| Self {
                services,
                old_services,
                new_services,
                new_pods,
            },
        )
    }
}

fn source() -> Source<ProbeService> {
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
    Source::<Service>::all().namespace(SYSTEM).labels(ours).project(project)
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
    pub(super) probes: &'a Probes,
    pub(super) node: &'a Item<NodeView>,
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
        let mut all =
            self.probes.services.read().await?.find(&OnNode(self.node.key().name().into()));
        let wanted = all.extract_if(.., |it| is_wanted && it.key().name() == self.name()).next();
        self.context.commit(self.probes.old_services.delete_all(&all)).await.map(|()| wanted)
    }

    pub(super) async fn run(&self, image: &str, router: Router) -> Result<Verdict> {
        let (context, name) = (self.context, self.name());
        let verdict = match self.clear(true).await? {
            Some(service) => self.follow(&service, image, router).await?,
            None => {
                // The collector would take the Service of a node that has gone, over and over.
                let service = probe_objects::service(&name, self.node);
                context.commit(self.probes.new_services.create(&*name, &service)).await?;
                Verdict::Running("its probe to start".into())
            }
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
        let mut awaited = None;
        for (half, place) in [("pod", "a pod"), ("host", "the host")] {
            let name = format!("{}-{half}", crate::digest(service.uid()));
            let name = format!("{}-{name}", Role::Probe.app());
            let Some(pod) = self.pods.iter().find(|it| it.key().name() == name) else {
                let router = (half == "host").then_some(router);
                self.probes
                    .new_pods
                    .create(name, &probe_objects::pod(self.node, service, image, router))
                    .await?;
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
            self.context.commit(self.probes.old_services.delete(service)).await?;
            self.context.recheck_after(Duration::ZERO);
        }
        Ok(Verdict::Failed(why, count))
    }
}
