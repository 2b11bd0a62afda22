//! Running a probe on a node: a Service that is made for it, a pod behind that, and a pod on the host.
//!
//! Rules that were left behind know nothing of a new Service, so only a live router can answer.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Service};
use reconvoy::{Context, Creates, Deletes, Found, Result, Source, Watched};
use serde_json::json;

use super::probe_objects::{self, ProbeService};
use crate::{
    api::names::{Role, SYSTEM},
    model::{Router, digest},
    observe::{NodeView, PodView, terms::OnNode},
};

/// How long a failed probe stays, so that its log can be read.
const KEEP_FAILED: Duration = Duration::from_secs(5);

inputs! {
    pub(crate) struct Probes() {
        services: Watched<ProbeService> = Watched::on_demand(probe_objects::services()),
        old_services: Deletes<ProbeService> = Deletes::declare(&probe_objects::services()),
        new_services: Creates<Service> = Creates::declare(Source::all().namespace(SYSTEM)),
        new_pods: Creates<Pod> = Creates::declare(Source::all().namespace(SYSTEM)),
    }
}

pub(crate) enum Verdict {
    Passed,
    /// What it waits for.
    Running(String),
    /// Why, and how many probes in a row have failed. Another follows.
    Failed(String, usize),
}

/// The Service of the present probe, the UIDs under which it has failed, and why it last did.
#[derive(Default)]
struct Failures(String, Vec<String>, String);

impl Probes {
    /// Removes a node's probes, but for the one with this name. Their pods go with them.
    async fn keep_only(
        &self,
        node: &Found<NodeView>,
        name: &str,
        context: &Context,
    ) -> Result<Option<Found<ProbeService>>> {
        let mut all = self.services.read().await?.find(&OnNode(node.key().name().into()));
        let kept = all.extract_if(.., |it| it.key().name() == name).next();
        context.commit(self.old_services.delete_all(&all)).await.map(|()| kept)
    }

    pub(crate) async fn clear(&self, node: &Found<NodeView>, context: &Context) -> Result<()> {
        self.keep_only(node, "", context).await.map(drop)
    }

    pub(crate) async fn run(
        &self,
        (node, pods): (&Found<NodeView>, &[Found<PodView>]),
        (image, router): (&str, Router),
        context: &Context,
    ) -> Result<Verdict> {
        // A result counts only for this state, this boot, and these starts of the routers.
        let routers = pods.iter().filter(|it| matches!(it.role, Role::Agent | Role::KubeProxy));
        let starts: Vec<_> = routers.map(|it| (it.uid(), it.restarts)).collect();
        let name = named(&json!([node.uid(), node.stored, node.boot, starts]).to_string());
        let (uid, verdict) = match self.keep_only(node, &name, context).await? {
            Some(it) => (it.uid().into(), self.follow(&it, pods, (image, router), context).await?),
            None => {
                // The collector would take the Service of a node that has gone, over and over.
                let service = probe_objects::service(&name, node);
                context.commit(self.new_services.create(&*name, &service)).await?;
                (String::new(), Verdict::Running("its probe to start".into()))
            }
        };
        Ok(context.memo(|Failures(of, uids, last): &mut Failures| {
            if *of != name {
                (*of, *uids) = (name, Vec::new());
            }
            if let Verdict::Failed(why, _) = &verdict {
                last.clone_from(why);
                uids.push(uid);
                uids.dedup();
            }
            match verdict {
                Verdict::Passed => verdict,
                _ if uids.is_empty() => verdict,
                _ => Verdict::Failed(last.clone(), uids.len()),
            }
        }))
    }

    async fn follow(
        &self,
        service: &Found<ProbeService>,
        pods: &[Found<PodView>],
        (image, router): (&str, Router),
        context: &Context,
    ) -> Result<Verdict> {
        let mut verdict = Verdict::Passed;
        for (half, place, router) in [("pod", "a pod", None), ("host", "the host", Some(router))] {
            let name = format!("{}-{half}", named(service.uid()));
            let Some(pod) = pods.iter().find(|it| it.key().name() == name) else {
                self.new_pods.create(name, &probe_objects::pod(service, image, router)).await?;
                return Ok(Verdict::Running("its probe to start".into()));
            };
            let (key, trouble) = (pod.key(), pod.trouble.as_deref().unwrap_or_default());
            match pod.phase.as_str() {
                "Succeeded" => {}
                "Running" => verdict = Verdict::Running(format!("the probe {key} to end")),
                "Failed" => {
                    if context.has_lasted(service.uid(), KEEP_FAILED) {
                        context.commit(self.old_services.delete(service)).await?;
                        context.recheck_after(Duration::ZERO);
                    }
                    let why = format!("its probe from {place} failed: {trouble}");
                    return Ok(Verdict::Failed(why, 1));
                }
                // The host's half would use up its patience on a backend that is not there yet.
                _ => {
                    let link = if trouble.is_empty() { "" } else { ", which is in " };
                    return Ok(Verdict::Running(format!(
                        "the probe {key} to start{link}{trouble}"
                    )));
                }
            }
        }
        Ok(verdict)
    }
}

fn named(subject: &str) -> String {
    format!("{}-{}", Role::Probe.app(), digest(subject))
}
