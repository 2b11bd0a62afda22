//! Getting the planned version and values to Cilium: by Helm, or by a ConfigMap for Flux.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use reconvoy::{Access, Context, Edits, Found, Input, Inputs, Key, Outcome, Output, Result};
use serde_json::json;

use super::{
    CiliumSettings, Helm, Installation, LiveConfig, OVERWRITE_ANNOTATION, Past, Profile, Review,
    Upgrade, Version, chart,
    comparison::{Difference, inherit},
    custody::Custody,
    flux::{self, ValuesMaps},
    ports,
    review::Verdict,
    revisions::Revisions,
    rights, version_change,
};
use crate::{
    ClusterNetwork,
    handover::Plan,
    observe::{DaemonSetView, Kinds, Role, Sources},
};

/// Most of a release's objects are not watched, so a refusal is looked at again this often.
const RECHECK: Duration = Duration::from_secs(120);

pub(super) struct Delivery {
    pub(super) helm: Arc<dyn Helm>,
    pub(super) sources: Sources,
    plan: Arc<Plan>,
    /// For Helm, and for all that its release has.
    pub(super) release: Access,
    revisions: Revisions,
    pub(super) values_maps: ValuesMaps,
    config: Edits<LiveConfig>,
    pub(super) daemon_sets: Edits<DaemonSetView>,
}

/// A digest of all that the cache showed when Cilium was last found to be as planned, and that outcome.
#[derive(Default)]
struct Settled(Option<(String, Outcome)>);

/// The last warning about unknown keys, and the stamp of the values that it is about.
#[derive(Default)]
struct Spelling(String, Option<String>);

impl Delivery {
    pub(super) fn declare(kinds: &Kinds, plan: &Output<Plan>, helm: Arc<dyn Helm>) -> Input<Self> {
        let edits = (Edits::declare(&LiveConfig::source()), Edits::declare(&kinds.daemon_sets));
        let release =
            (Access::declare(rights::of_helm()), Revisions::declare(), ValuesMaps::declare());
        (kinds.sources(), plan, release, edits).given_as(move |(sources, plan, release, edits)| {
            let ((release, revisions, values_maps), (config, daemon_sets)) = (release, edits);
            Self {
                helm: helm.clone(),
                sources,
                plan,
                release,
                revisions,
                values_maps,
                config,
                daemon_sets,
            }
        })
    }

    pub(super) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<Outcome> {
        let (plan, record, context) = (&*self.plan, &self.sources.custody, &context);
        if let Some(cilium) = &plan.leaving {
            return self.give_back(cilium, context).await;
        }
        let Some(cilium) =
            plan.cilium.as_ref().filter(|_| !plan.settings.frozen && !plan.is_idle())
        else {
            if plan.cilium.is_none() {
                Custody::default().store(None, record, context).await?;
            }
            return Ok(unmanaged(plan));
        };
        let sight = self.sight(cilium, plan.stage.default_profile()).await?;
        let custody = record.recall().await?.unwrap_or_default();
        let settled =
            context.memo(|it: &mut Settled| it.0.take()).filter(|(seen, _)| *seen == sight);
        let outcome = match settled {
            Some((_, outcome)) => outcome,
            None => self.deliver(&network, plan, cilium, &custody, context).await?,
        };
        if outcome.is_ready() {
            context.memo(|it| *it = Settled(Some((sight, outcome.clone()))));
            Custody { is_ours: true, is_interrupted: false }
                .store(Some(cilium), record, context)
                .await?;
        }
        Ok(outcome)
    }
}

fn unmanaged(plan: &Plan) -> Outcome {
    match &plan.settings.too_new {
        Some(version) => Outcome::blocked(
            "UnknownVersion",
            format!(
                "spec.cilium.version: {version} is newer than this operator, which manages {}; Cilium is left as it is until the operator is upgraded",
                Version::known()
            ),
        ),
        None if plan.settings.external => {
            Outcome::ready_with("External", "the CNI is someone else's")
        }
        None => Outcome::ready_with("Unmanaged", "there is no spec.cilium"),
    }
}

fn refused(why: impl Into<String>) -> Outcome {
    Outcome::blocked("Refused", why)
}

impl Delivery {
    /// Reads everything whose change calls for another look, and sums it up.
    async fn sight(&self, cilium: &CiliumSettings, default: Profile) -> Result<String> {
        let key = |name| Key::new(&cilium.release.namespace, name);
        let sets = self.sources.daemon_sets.read().await?;
        let set = |role: Role| {
            let found = sets.get(key(role.app()));
            found.map(|it| it.map(|it| (it.uid().to_owned(), it.generation, it.stamp.clone())))
        };
        let operator = self.sources.operators.get(key("cilium-operator")).await?;
        let record = match &cilium.config_map {
            Some(key) => json!(self.values_maps.cached(key).await?.map(|it| it.data.clone())),
            None => self.revisions.sight(&cilium.release).await?,
        };
        let all = json!([
            [cilium.stamp(default), format!("{:?} {}", cilium.release, cilium.keeps_listeners)],
            [set(Role::Agent)?, set(Role::Envoy)?],
            operator.map(|it| (it.generation, it.stamp.clone())),
            LiveConfig::cached(&self.sources, cilium).await?.map(|it| it.data.clone()),
            record,
        ]);
        Ok(crate::digest(&all.to_string()))
    }

    async fn deliver(
        &self,
        network: &ClusterNetwork,
        plan: &Plan,
        cilium: &CiliumSettings,
        custody: &Custody,
        context: &Context,
    ) -> Result<Outcome> {
        let (client, default, version) =
            (self.release.client(), plan.stage.default_profile(), cilium.version.to_string());
        let installation =
            Installation::read(&client, &*self.helm, &cilium.release, cilium.config_map.is_some())
                .await?;
        let (mut stored, mut past) = (
            None,
            Past {
                was_ours: custody.is_ours,
                was_interrupted: custody.is_interrupted,
                handed: None,
            },
        );
        if let Some(key) = &cilium.config_map {
            stored = self.values_maps.fetch(key).await?;
            past.handed =
                stored.as_ref().map(|it| flux::handed(it, key, &version)).transpose()?.flatten();
        } else if let Some(pending) = installation.revision.as_ref().filter(|it| it.is_pending()) {
            let custody = (custody, &self.sources.custody);
            return self
                .revisions
                .clear_if_abandoned(&cilium.release, pending, custody, context)
                .await;
        }
        let review = Review {
            client: &client,
            helm: &*self.helm,
            cilium,
            default,
            installation: &installation,
            past,
        };
        let (is_recorded, is_live) = (review.is_recorded(), self.is_live(&review).await?);
        if let Some(key) = cilium
            .config_map
            .as_ref()
            .filter(|_| is_recorded && installation.stamp() != Some(&cilium.stamp(default)))
        {
            return Ok(handed(key, &version));
        }
        if !is_recorded {
            self.check_change(plan, &review, context).await?;
        }

        let verdict = review.verdict().await?;
        if is_recorded && is_live && verdict.objections.is_empty() && verdict.undone.is_empty() {
            return Ok(self.deployed(cilium, context).await);
        }
        // Another Helm may have been at work meanwhile, and then the verdict is about a mixture.
        if cilium.config_map.is_none()
            && self.helm.latest(&cilium.release).await? != installation.revision
        {
            context.recheck_after(Duration::from_secs(1));
            return Ok(Outcome::waiting("ReleasePending", "the release has just changed"));
        }
        ports::wait_until_free(&self.sources, plan, &review, context).await?;
        if verdict.objections.stand(network.annotations().get(OVERWRITE_ANNOTATION)) {
            self.restore_routing(&review, &verdict, context).await?;
            context.recheck_after(RECHECK);
            let reason = if verdict.is_ours || custody.is_ours { "Drifted" } else { "Refused" };
            return Ok(Outcome::blocked(reason, verdict.objections.summary()));
        }
        if !verdict.undone.is_empty() {
            warn_of(&verdict.undone, context).await;
        }
        self.write(&review, stored.as_ref(), verdict, context).await
    }

    /// Fails if the spec's change would do harm, or has to wait.
    async fn check_change(
        &self,
        plan: &Plan,
        review: &Review<'_>,
        context: &Context,
    ) -> Result<()> {
        let Review { cilium, installation, .. } = review;
        let hindrance = cilium
            .ignores_profiles()
            .filter(|_| plan.stage.is_under_way() && plan.switches_agents());
        let impossibility =
            installation.config.as_ref().and_then(|live| cilium.impossibility(live));
        if let Some(why) =
            impossibility.or(hindrance.map(|it| it.to_string())).or(flux::impatience(installation))
        {
            context.recheck_after(RECHECK);
            return Err(refused(why).into());
        }
        if let Some(why) = version_change::skipped(cilium, installation) {
            return Err(Outcome::blocked("SkippedVersion", why).into());
        }
        match review.last().is_some_and(|it| it.version == cilium.version.to_string()) {
            true => Ok(()),
            false => version_change::wait_for_nodes(&self.sources, cilium).await,
        }
    }

    async fn write(
        &self,
        review: &Review<'_>,
        stored: Option<&Found<ConfigMap>>,
        verdict: Verdict,
        context: &Context,
    ) -> Result<Outcome> {
        let (Review { cilium, installation, .. }, version) =
            (review, review.cilium.version.to_string());
        if let Some(key) = &cilium.config_map {
            // Flux removes no key that someone else has added.
            let given_up = verdict.objections.differences.iter().filter(|it| it.wanted.is_none());
            if let Some(config) = LiveConfig::cached(&self.sources, cilium).await? {
                let keys = given_up.filter_map(Difference::setting);
                let edit =
                    self.config.edit(&config, |it| keys.for_each(|key| drop(it.data.remove(key))));
                context.commit(edit).await?;
            }
            if review
                .past
                .handed
                .as_ref()
                .is_none_or(|(old, values)| (old, values) != (&version, &verdict.values))
            {
                self.values_maps.hand(key, stored, (&version, &verdict.values), context).await?;
            }
            return Ok(handed(key, &version));
        }
        let takes_ownership = installation.exists() && installation.revision.is_none();
        let upgrade = Upgrade { takes_ownership, ..cilium.upgrade(&version, &verdict.values) };
        let (helm, live) = (&self.helm, &verdict.live);
        let run = self.release.effect(move |client| async move {
            inherit(&client, live).await?;
            helm.upgrade(&upgrade).await
        });
        context.commit(run).await?;
        let (number, default) =
            (installation.revision.as_ref().map_or(1, |it| it.number + 1), review.default.label());
        let note = format!(
            "Helm has made revision {number} of Cilium: version {version}, default profile {default}"
        );
        tracing::info!("{note}");
        context.tell("HelmUpgraded", &note).await;
        context.recheck_after(Duration::from_secs(1));
        Ok(Outcome::waiting("Upgrading", "Helm has made a new revision"))
    }

    /// Who routes Services cannot wait for an administrator's word on the rest.
    async fn restore_routing(
        &self,
        review: &Review<'_>,
        verdict: &Verdict,
        context: &Context,
    ) -> Result<()> {
        let undone: Vec<_> = verdict.undone.iter().filter(|it| it.is_routing()).cloned().collect();
        let config = LiveConfig::fetch(&self.sources, review.cilium).await?;
        let is_wrong = |it: &Found<LiveConfig>| {
            !undone.is_empty() && !it.has_default(review.cilium, review.default)
        };
        if let Some(config) = config.filter(is_wrong) {
            warn_of(&undone, context).await;
            let data = review.cilium.profile_keys(review.default);
            context.commit(self.config.edit(&config, |it| it.data.extend(data))).await?;
        }
        Ok(())
    }

    /// Whether the cluster has what the plan wants. It has not while a killed Helm's objects remain.
    async fn is_live(&self, review: &Review<'_>) -> Result<bool> {
        let Review { cilium, default, installation, .. } = review;
        let (stamp, operator) =
            (cilium.stamp(*default), Key::new(&cilium.release.namespace, "cilium-operator"));
        Ok(installation.config.as_ref().is_some_and(|it| it.has_default(cilium, *default))
            && installation.stamp() == Some(&stamp)
            && self
                .sources
                .operators
                .fetch(operator)
                .await?
                .is_none_or(|it| it.stamp == Some(stamp)))
    }

    async fn deployed(&self, cilium: &CiliumSettings, context: &Context) -> Outcome {
        if let Some(key) = &cilium.config_map {
            return Outcome::ready_with("Deployed", format!("by way of the ConfigMap {key}"));
        }
        let (stamp, version) = (cilium.stamp(Profile::Off), cilium.version.to_string());
        if context.memo(|known: &mut Spelling| known.0 != stamp) {
            let defaults = self.helm.default_values(&cilium.chart, &version).await.ok().flatten();
            let warning =
                defaults.and_then(|defaults| chart::unknown_keys(&cilium.values, &defaults));
            context.memo(|known: &mut Spelling| *known = Spelling(stamp, warning));
        }
        let warning = context.memo(|known: &mut Spelling| known.1.clone());
        Outcome::ready_with(
            "Deployed",
            [format!("chart {version}")].into_iter().chain(warning).collect::<Vec<_>>().join("; "),
        )
    }
}

fn handed(key: &Key, version: &str) -> Outcome {
    Outcome::waiting(
        "Handed",
        format!(
            "waits for Flux to apply the ConfigMap {key} with chart {version}; inline values of the HelmRelease must not override it"
        ),
    )
}

async fn warn_of(undone: &[Difference], context: &Context) {
    // An Event has room for only a few, so the settings go first.
    let (settings, rest): (Vec<_>, Vec<_>) = undone.iter().partition(|it| it.setting().is_some());
    let named: Vec<_> = settings.into_iter().chain(rest).map(ToString::to_string).collect();
    let note =
        format!("the ClusterNetwork steers these, so they are put back: {}", named.join("; "));
    context.warn("Drifted", &note).await;
}
