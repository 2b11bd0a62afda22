//! Keeping the Helm release at the planned version and values.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::core::Selector;
use reconvoy::{Context, Key, Outcome, Result, Source, SubReconciler, async_trait};
use serde::Deserialize;

use super::{Helm, Release, Revision, Upgrade, Version};
use crate::{ClusterNetwork, config::CiliumSettings, handover::Plan, observe};

/// A revision that stays pending for this long has lost its Helm process.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Delivery(pub(super) Arc<dyn Helm>);

/// The Secret in which Helm keeps a revision, without its content.
#[derive(PartialEq, Deserialize)]
struct Stored {
    metadata: StoredMetadata,
}

#[derive(PartialEq, Deserialize)]
struct StoredMetadata {
    labels: std::collections::BTreeMap<String, String>,
}

fn revisions(release: &Release) -> Source<Stored> {
    let selector = Selector::from_iter([
        ("owner".to_owned(), "helm".to_owned()),
        ("name".into(), release.name.clone()),
    ]);
    Source::<Secret>::all().namespace(&release.namespace).labels(selector).decoded_as()
}

#[derive(Debug, PartialEq)]
enum Step {
    Nothing,
    AwaitPending(u32),
    Upgrade(serde_json::Value),
}

fn decide(
    plan: &Plan,
    cilium: &CiliumSettings,
    latest: Option<&Revision>,
) -> Result<Step, Outcome> {
    let default = plan.stage.default_profile();
    if let Some(key) =
        super::needs_replacement(&cilium.values).filter(|_| !plan.stage.is_replaced())
    {
        return Err(Outcome::blocked(
            "NeedsReplacement",
            format!("spec.cilium.values: {key} can be set once no node has kube-proxy"),
        ));
    }
    let Some(latest) = latest else { return Ok(Step::Upgrade(cilium.next_values(default, None))) };
    if latest.status.starts_with("pending") {
        return Ok(Step::AwaitPending(latest.number));
    }
    let values = cilium.next_values(default, Some((&latest.version, &latest.values)));
    let same_chart = latest.version == cilium.version.to_string();
    if latest.status == "deployed" && same_chart && latest.values == values {
        return Ok(Step::Nothing);
    }
    if let Some(objection) = cilium.objection(&latest.values) {
        return Err(Outcome::blocked("Refused", objection));
    }
    let skips = |minor: &u32| minor.abs_diff(cilium.version.minor) > 1;
    if let Some(minor) = Version::parse(&latest.version).map(|it| it.minor).filter(skips) {
        let message = format!(
            "spec.cilium.version: the release is at 1.{minor}, and Cilium moves one minor version at a time"
        );
        return Err(Outcome::blocked("SkippedVersion", message));
    }
    if !same_chart && (plan.pins_chart || plan.agent_minors.iter().any(skips)) {
        return Err(Outcome::waiting(
            "NodesInTransit",
            "the chart changes once the nodes have caught up",
        ));
    }
    Ok(Step::Upgrade(values))
}

#[async_trait]
impl SubReconciler<ClusterNetwork> for Delivery {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let Some(cilium) = &plan.cilium else {
            return Ok(Outcome::ready_with("Unmanaged", "there is no spec.cilium"));
        };
        // Read for their events only: Helm itself has the last word on the release.
        context.read(&revisions(&cilium.release)).await?.list();
        let seen_default = observe::default_profile(cilium, context).await?;

        let (latest, default) =
            (self.0.latest(&cilium.release).await?, Some(plan.stage.default_profile()));
        let values = match decide(&plan, cilium, latest.as_ref())? {
            Step::AwaitPending(number) => {
                return clear_if_abandoned(&cilium.release, number, context).await;
            }
            Step::Upgrade(values) => values,
            Step::Nothing
                if seen_default == default
                    || observe::live_default_profile(cilium, context).await? == default =>
            {
                return Ok(Outcome::ready_with("Deployed", format!("chart {}", cilium.version)));
            }
            // Someone has edited cilium-config behind Helm's back.
            Step::Nothing => latest.map(|latest| latest.values).unwrap_or_default(),
        };
        plan.confirm(context).await?;
        context.ensure_leading()?;
        let (release, chart, version) =
            (cilium.release.clone(), cilium.chart.clone(), cilium.version.to_string());
        self.0.upgrade(&Upgrade { release, chart, version, values }).await?;
        context.recheck_after(Duration::from_secs(1));
        Ok(Outcome::waiting("Upgrading", "Helm has made a new revision"))
    }
}

/// Helm refuses to upgrade past a pending revision. Removing it goes forward; a rollback would not.
async fn clear_if_abandoned(release: &Release, number: u32, context: &Context) -> Result<Outcome> {
    if context.has_lasted(&format!("pending {number}"), ABANDONED_AFTER) {
        let key =
            Key::new(&release.namespace, &format!("sh.helm.release.v1.{}.v{number}", release.name));
        let is_pending = |it: &reconvoy::Found<Stored>| {
            it.metadata.labels.get("status").is_some_and(|it| it.starts_with("pending"))
        };
        if let Some(secret) = context.fetch(&revisions(release), key).await?.filter(is_pending) {
            context.delete(&secret).await?;
        }
        context.recheck_after(Duration::from_secs(1));
    }
    Ok(Outcome::waiting(
        "ReleasePending",
        format!("revision {number} is still being made, or was abandoned"),
    ))
}
