//! Getting the planned version and values to Cilium, unless that would do harm.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use reconvoy::{Context, Outcome, Result};
use serde_json::json;

use super::writer::{Writer, warn_of};
use crate::{
    ClusterNetwork,
    api::{Custody, names::*},
    cilium::{Installation, Past, Review, chart, flux},
    model::{Profile, digest},
    observe::{kube_proxy::meets_the_default, terms::*},
    spec::{CiliumSettings, Plan, Version},
};

/// Most of a release's objects are not watched, so a refusal is looked at again this often.
const RECHECK: Duration = Duration::from_secs(120);

/// A digest of all that the cache showed when Cilium was last found to be as planned, and that outcome.
#[derive(Default)]
struct Settled(Option<(String, Outcome)>);

/// The last warning about unknown keys, and the stamp of the values that it is about.
#[derive(Default)]
struct Spelling(String, Option<String>);

fn unmanaged(plan: &Plan) -> Outcome {
    match &plan.settings.too_new {
        Some(version) => {
            let newer = format!("is newer than this operator, which manages {}", Version::KNOWN);
            let effect = "Cilium is left as it is until the operator is upgraded";
            blocked!("UnknownVersion", "spec.cilium.version: {version} {newer}; {effect}")
        }
        None if plan.settings.external => ready!("External", "the CNI is someone else's"),
        None => ready!("Unmanaged", "there is no spec.cilium"),
    }
}

impl Writer {
    pub(super) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<Outcome> {
        let (plan, custody) = (&*self.plan, &self.sources.custody);
        let cilium = match (&plan.leaving, &plan.cilium) {
            (Some(cilium), _) => return self.give_back(cilium, &context).await,
            (_, Some(cilium)) if !plan.settings.frozen && !plan.is_idle() => cilium,
            (_, Some(_)) => return Ok(unmanaged(plan)),
            (_, None) => {
                context.report("ciliumRelease", ())?;
                return custody.remember(None).await.map(|()| unmanaged(plan));
            }
        };
        let (sight, past) =
            (self.sight(cilium).await?, custody.recall().await?.unwrap_or_default());
        let outcome = match context.memo(|it: &mut Settled| it.0.take()) {
            Some((seen, outcome)) if seen == sight => outcome,
            _ => self.deliver(&network, cilium, past, &context).await?,
        };
        if outcome.is_ready() {
            context.memo(|it| *it = Settled(Some((sight, outcome.clone()))));
            // By this the admission policy knows what to guard.
            let release =
                json!({"namespace": cilium.release.namespace, "name": cilium.release.name});
            context.report("ciliumRelease", release)?;
            custody.remember(Some(&Custody { is_ours: true, is_interrupted: false })).await?;
        }
        Ok(outcome)
    }

    /// Reads everything whose change calls for another look, and sums it up.
    async fn sight(&self, cilium: &CiliumSettings) -> Result<String> {
        let (sources, mut all) = (&self.sources, Vec::new());
        for role in [Role::Agent, Role::Envoy] {
            all.extend(
                sources
                    .set(cilium, role)
                    .await?
                    .map(|it| json!([it.uid(), it.generation, it.stamp])),
            );
        }
        all.extend(sources.operator(cilium).await?.map(|it| json!([it.generation, it.stamp])));
        all.extend(sources.live_config(cilium).await?.map(|it| json!(it.data)));
        if let Some(key) = &cilium.config_map {
            all.extend(self.maps.get(key).await?.map(|it| json!(it.data)));
        } else {
            let revisions = self.revisions.of(&cilium.release).await?;
            all.extend(revisions.iter().map(|it| json!([it.uid(), it.status()])));
        }
        let stamp = cilium.stamp(self.plan.stage().default_profile());
        Ok(digest(&format!(
            "{stamp} {:?} {} {}",
            cilium.release,
            cilium.keeps_listeners,
            json!(all)
        )))
    }

    async fn deliver(
        &self,
        network: &ClusterNetwork,
        cilium: &CiliumSettings,
        custody: Custody,
        context: &Context,
    ) -> Result<Outcome> {
        let (client, helm) = (&self.release.client(), &*self.helm);
        let (default, by_flux) = (self.plan.stage().default_profile(), cilium.config_map.as_ref());
        let installation =
            &Installation::read(client, helm, &cilium.release, by_flux.is_some()).await?;
        if let Some(it) =
            installation.revision.as_ref().filter(|it| it.is_pending() && by_flux.is_none())
        {
            let record = &self.sources.custody;
            return self.revisions.clear_if_abandoned((&cilium.release, it), record, context).await;
        }
        let past = Past::read(client, cilium, custody).await?;
        let review = Review { client, helm, cilium, default, installation, past };
        let (is_recorded, stamp) = (review.is_recorded(), cilium.stamp(default));
        let has_stamp = installation.stamp() == Some(&stamp);
        match by_flux {
            _ if !is_recorded => self.check_change(&review, context).await?,
            Some(key) if !has_stamp => return Ok(flux::awaited(key, &cilium.version.to_string())),
            _ => {}
        }
        // A killed Helm may have left some of its objects.
        let is_live = has_stamp
            && installation.config.iter().any(|it| cilium.is_default(default, it))
            && self.sources.operator(cilium).await?.is_none_or(|it| it.stamp == Some(stamp));
        let verdict = review.verdict().await?;
        if is_recorded && is_live && verdict.objections.is_empty() && verdict.undone.is_empty() {
            return Ok(self.deployed(cilium, context).await);
        }
        // Another Helm may have been at work meanwhile, and then the verdict is about a mixture.
        if by_flux.is_none() && helm.latest(&cilium.release).await? != installation.revision {
            context.recheck_after(Duration::from_secs(1));
            return Ok(waiting!("ReleasePending", "the release has just changed"));
        }
        let takes_ports = default == Profile::Full
            && installation.config.iter().any(|it| !cilium.is_default(default, it));
        if takes_ports && !self.plan.on_host() && meets_the_default(&self.sources).await? {
            return Ok(waiting!("KubeProxy", "waits for kube-proxy to leave again"));
        }
        if verdict.objections.stand(network.annotations().get(OVERWRITE)) {
            self.restore_routing(&review, &verdict, context).await?;
            context.recheck_after(RECHECK);
            let reason =
                if review.ours().is_some() || custody.is_ours { "Drifted" } else { "Refused" };
            return Ok(Outcome::blocked(reason, verdict.objections.summary()));
        }
        warn_of(verdict.undone.clone(), context).await;
        self.write(&review, verdict, context).await
    }

    /// Fails if the spec's change would do harm, or has to wait.
    async fn check_change(&self, review: &Review<'_>, context: &Context) -> Result<()> {
        let Review { cilium, installation, .. } = review;
        let hindrance = cilium.ignores_profiles().filter(|_| self.plan.orders.needs_profiles());
        let impossibility = installation.config.as_ref().and_then(|it| cilium.impossibility(it));
        if let Some(why) = impossibility.or(hindrance).or(flux::impatience(installation)) {
            context.recheck_after(RECHECK);
            block!("Refused", "{why}");
        }
        let is_new = review.last().is_none_or(|it| it.version != cilium.version.to_string());
        let mut minors = Vec::from_iter(installation.version().map(|it| it.minor()));
        if is_new {
            // Agents of an earlier upgrade may remain.
            let agents = self.sources.pods.all.read().await?.terms().into_iter();
            let ours = agents.filter(|AgentMinor(it)| it.0 == cilium.release.namespace);
            minors.extend(ours.map(|it| it.0.1));
        }
        if let Some(why) = minors.into_iter().find_map(|it| cilium.version.skips(it)) {
            block!("SkippedVersion", "{why}");
        }
        if is_new && self.sources.nodes.read().await?.has(&NodeFact::Switching) {
            let wait = "the chart changes once the nodes have come to rest";
            return Err(waiting!("NodesInTransit", "{wait}").into());
        }
        Ok(())
    }

    async fn deployed(&self, cilium: &CiliumSettings, context: &Context) -> Outcome {
        if let Some(key) = &cilium.config_map {
            return ready!("Deployed", "by way of the ConfigMap {key}");
        }
        let (stamp, version) = (cilium.stamp(Profile::Off), cilium.version.to_string());
        if context.memo(|known: &mut Spelling| known.0 != stamp) {
            let defaults = self.helm.default_values(&cilium.chart, &version).await.ok().flatten();
            let warning = defaults.and_then(|it| chart::unknown_keys(&cilium.values, &it));
            context.memo(|known: &mut Spelling| *known = Spelling(stamp, warning));
        }
        match context.memo(|known: &mut Spelling| known.1.clone()) {
            Some(warning) => ready!("Deployed", "chart {version}; {warning}"),
            None => ready!("Deployed", "chart {version}"),
        }
    }
}
