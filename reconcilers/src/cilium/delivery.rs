//! Getting the planned version and values to Cilium: by Helm, or by a ConfigMap for Flux.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Error, Key, Outcome, Result, SubReconciler, async_trait};
use serde_json::{Value, json};

use super::{CiliumSettings, Helm, LiveConfig, Upgrade, Version, chart, revisions};
use crate::{
    ClusterNetwork,
    handover::Plan,
    observe::{Role, Sources, term},
    stored,
};

const VALUES: &str = "values.yaml";
/// Beside the values in a ConfigMap: the chart version that they are for.
const VERSION: &str = "version";

pub(super) struct Delivery {
    pub(super) helm: Arc<dyn Helm>,
    pub(super) sources: Sources,
}

/// The last warning about unknown keys, and the stamp of the values that it is about.
#[derive(Default)]
struct Spelling(String, Option<String>);

#[async_trait]
impl SubReconciler<ClusterNetwork> for Delivery {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        match plan.cilium.as_ref().filter(|_| !plan.settings.frozen && !plan.is_idle()) {
            None if plan.settings.external => {
                Ok(Outcome::ready_with("External", "the CNI is someone else's"))
            }
            None => Ok(Outcome::ready_with("Unmanaged", "there is no spec.cilium")),
            Some(cilium) => match &cilium.config_map {
                Some(key) => self.by_config_map(&plan, cilium, key, context).await,
                None => self.by_helm(&plan, cilium, context).await,
            },
        }
    }
}

impl Delivery {
    async fn by_helm(
        &self,
        plan: &Plan,
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<Outcome> {
        // Read for their events only: Helm itself has the last word on the release.
        context.read(&revisions::source(&cilium.release)).await?.list();
        let (latest, version) =
            (self.helm.latest(&cilium.release).await?, cilium.version.to_string());
        if let Some(pending) = latest.as_ref().filter(|it| it.status.starts_with("pending")) {
            return revisions::clear_if_abandoned(&cilium.release, pending.number, context).await;
        }
        let installed = latest.as_ref().map(|it| (it.version.as_str(), &it.values));
        let values = cilium.next_values(plan.stage.default_profile(), installed);
        let is_deployed = latest.as_ref().is_some_and(|it| it.status == "deployed")
            && installed == Some((&version, &values));
        if is_deployed && self.is_live(plan, cilium, context).await? {
            let warning = self
                .spelling(cilium, context)
                .await
                .map(|it| format!("; {it}"))
                .unwrap_or_default();
            return Ok(Outcome::ready_with("Deployed", format!("chart {version}{warning}")));
        }
        plan.confirm(context).await?;
        self.check(cilium, installed, context).await?;
        context.ensure_leading()?;
        self.helm
            .upgrade(&Upgrade {
                release: cilium.release.clone(),
                chart: cilium.chart.clone(),
                version,
                values,
            })
            .await?;
        context.recheck_after(Duration::from_secs(1));
        Ok(Outcome::waiting("Upgrading", "Helm has made a new revision"))
    }

    async fn by_config_map(
        &self,
        plan: &Plan,
        cilium: &CiliumSettings,
        key: &Key,
        context: &Context,
    ) -> Result<Outcome> {
        let (source, version) = (stored::source::<ConfigMap>(key), cilium.version.to_string());
        let found = stored::current(&source, key, context).await?;
        let text = |name: &str| found.as_ref().and_then(|it| it.data.get(name));
        let old = text(VALUES).map(|it| serde_saphyr::from_str::<Value>(it)).transpose();
        let old = old.map_err(|_| {
            Outcome::blocked(
                "Refused",
                format!(
                    "the ConfigMap {key} has a {VALUES} that is not YAML; correct or remove it"
                ),
            )
        })?;
        let installed = old.as_ref().map(|old| (text(VERSION).unwrap_or(&version).as_str(), old));
        let values = cilium.next_values(plan.stage.default_profile(), installed);
        if installed != Some((&version, &values)) {
            plan.confirm(context).await?;
            self.check(cilium, installed, context).await?;
            let object = json!({
                "metadata": {"name": key.name(), "namespace": key.namespace(), "labels": {"reconcile.fluxcd.io/watch": "Enabled"}},
                "data": {VALUES: serde_saphyr::to_string(&values).map_err(Error::other)?, VERSION: version},
            });
            match &found {
                Some(found) => context.patch(found, reconvoy::Patch::Merge(object)).await?,
                None => context.create(&source, object).await?,
            }
        }
        Ok(match self.is_live(plan, cilium, context).await? {
            true => Outcome::ready_with("Deployed", format!("by way of the ConfigMap {key}")),
            false => Outcome::waiting(
                "Handed",
                format!(
                    "waits for Flux to apply the ConfigMap {key} with chart {version}; inline values of the HelmRelease must not override it"
                ),
            ),
        })
    }

    /// Whether the cluster has what was delivered. It has not after someone edited `cilium-config`,
    /// or a killed Helm left its objects behind.
    async fn is_live(
        &self,
        plan: &Plan,
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<bool> {
        let (profile, namespace) = (plan.stage.default_profile(), &cilium.release.namespace);
        let (stamp, agents, operator) = (
            Some(cilium.stamp(profile)),
            Key::new(namespace, Role::Agent.app()),
            Key::new(namespace, "cilium-operator"),
        );
        for is_cached in [true, false] {
            let config = if is_cached {
                LiveConfig::cached(cilium, context).await?
            } else {
                LiveConfig::fetch(cilium, context).await?
            };
            let (agents, operator) = match is_cached {
                true => (
                    context.read(&self.sources.daemon_sets).await?.get(&agents)?,
                    context.read(&self.sources.operators).await?.get(&operator)?,
                ),
                false => (
                    context.fetch(&self.sources.daemon_sets, &agents).await?,
                    context.fetch(&self.sources.operators, &operator).await?,
                ),
            };
            let has_default = config.is_some_and(|it| it.has_default(cilium, profile));
            if has_default
                && agents.is_some_and(|it| it.stamp == stamp)
                && operator.is_none_or(|it| it.stamp == stamp)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if the change would do harm, or has to wait.
    async fn check(
        &self,
        cilium: &CiliumSettings,
        installed: Option<(&str, &Value)>,
        context: &Context,
    ) -> Result<()> {
        let live = LiveConfig::cached(cilium, context).await?;
        if let Some(objection) =
            installed.and_then(|(_, values)| cilium.objection(values, live.as_deref()))
        {
            return Err(Outcome::blocked("Refused", objection).into());
        }
        if installed.is_some_and(|(version, _)| version == cilium.version.to_string()) {
            return Ok(());
        }
        let skips = |minor: &u32| minor.abs_diff(cilium.version.minor) > 1;
        if let Some(minor) = installed
            .and_then(|(version, _)| Version::parse(version))
            .map(|it| it.minor)
            .filter(skips)
        {
            let message = format!(
                "spec.cilium.version: the release is at 1.{minor}, and Cilium moves one minor version at a time"
            );
            return Err(Outcome::blocked("SkippedVersion", message).into());
        }
        let running = context.read(&self.sources.pods).await?.terms(&term(
            &cilium.release.namespace,
            Role::Agent,
            "minor:",
        ));
        if let Some(minor) = running.iter().filter_map(|it| it.parse().ok()).find(skips) {
            let message = format!(
                "spec.cilium.version: agents of 1.{minor} still run, and Cilium moves one minor version at a time"
            );
            return Err(Outcome::blocked("SkippedVersion", message).into());
        }
        let nodes = context.read(&self.sources.nodes).await?;
        let mut is_switching = nodes.has("switching");
        for holder in context.slot_holders("handover/nodes").await? {
            // One that holds a slot and is still at rest is about to begin.
            let node = context.fetch(&self.sources.nodes, holder.as_str()).await?;
            is_switching |= node
                .map(|it| it.machine(context))
                .transpose()?
                .is_some_and(|it| it.state().is_switching() || it.state().is_at_rest());
        }
        match is_switching {
            true => Err(Outcome::waiting(
                "NodesInTransit",
                "the chart changes once the nodes have come to rest",
            )
            .into()),
            false => Ok(()),
        }
    }

    async fn spelling(&self, cilium: &CiliumSettings, context: &Context) -> Option<String> {
        let stamp = cilium.stamp(super::Profile::Off);
        if context.memo(|known: &mut Spelling| known.0 != stamp) {
            let defaults = self
                .helm
                .default_values(&cilium.chart, &cilium.version.to_string())
                .await
                .ok()
                .flatten();
            let warning =
                defaults.and_then(|defaults| chart::unknown_keys(&cilium.values, &defaults));
            context.memo(|known: &mut Spelling| *known = Spelling(stamp, warning));
        }
        context.memo(|known: &mut Spelling| known.1.clone())
    }
}
