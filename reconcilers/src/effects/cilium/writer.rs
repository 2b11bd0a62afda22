//! The ways by which values reach Cilium: Helm, or a ConfigMap for Flux.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use reconvoy::{Access, Context, Edits, Error, Key, Outcome, Output, Result, Source};
use serde_json::Value;

use super::{revisions::Revisions, rights};
use crate::{
    api::LiveConfig,
    cilium::{Difference, Helm, Review, Upgrade, Verdict, flux, inherit},
    effects::config_map::ConfigMaps,
    observe::{DaemonSetView, Kinds, Sources},
    spec::Plan,
    support::macros::constant,
};

inputs! {
    pub(super) struct Writer(kinds: &Kinds, plan: &Output<Plan>, helm: Arc<dyn Helm>) {
        pub(super) helm: Arc<dyn Helm> = constant(helm),
        pub(super) sources: Sources = Sources::declare(kinds),
        pub(super) plan: Arc<Plan> = plan,
        /// For Helm, and for all that its release has.
        pub(super) release: Access = Access::declare(rights::of_helm()),
        pub(super) revisions: Revisions = Revisions::declare(),
        pub(super) maps: ConfigMaps = ConfigMaps::declare(Source::all(), Source::all()),
        pub(super) sets: Edits<DaemonSetView> = Edits::declare(&kinds.daemon_sets),
        config: Edits<LiveConfig> = Edits::declare(&LiveConfig::source()),
    }
}

impl Writer {
    pub(super) async fn write(
        &self,
        review: &Review<'_>,
        verdict: Verdict,
        context: &Context,
    ) -> Result<Outcome> {
        let (Review { cilium, installation, .. }, version) =
            (review, review.cilium.version.to_string());
        if let Some(key) = &cilium.config_map {
            // Flux removes no key that someone else has added.
            let given_up = verdict.objections.differences.iter().filter(|it| it.wanted.is_none());
            if let Some(config) = self.sources.live_config(cilium).await? {
                let keys: Vec<_> = given_up.filter_map(Difference::setting).collect();
                let edit =
                    self.config.edit(&config, |it| it.data.retain(|it, _| !keys.contains(&&**it)));
                context.commit(edit).await?;
            }
            let wanted = (version.clone(), verdict.values);
            if review.past.handed.as_ref() != Some(&wanted) {
                self.hand(key, wanted, context).await?;
            }
            return Ok(flux::awaited(key, &version));
        }
        let takes_ownership = installation.exists() && installation.revision.is_none();
        let upgrade = Upgrade { takes_ownership, ..Upgrade::of(cilium, &version, &verdict.values) };
        let run = self.release.effect(async |client| {
            inherit(&client, &verdict.live).await?;
            self.helm.upgrade(&upgrade).await
        });
        context.commit(run).await?;
        let number = installation.revision.as_ref().map_or(1, |it| it.number + 1);
        let content = format!("version {version}, default profile {}", review.default.label());
        let note = format!("Helm has made revision {number} of Cilium: {content}");
        tracing::info!("{note}");
        context.tell("HelmUpgraded", &note).await;
        context.recheck_after(Duration::from_secs(1));
        Ok(waiting!("Upgrading", "Helm has made a new revision"))
    }

    pub(super) async fn hand(
        &self,
        key: &Key,
        (version, values): (String, Value),
        context: &Context,
    ) -> Result<()> {
        let values = serde_saphyr::to_string(&values).map_err(Error::other)?;
        let fill = |map: &mut ConfigMap| {
            map.labels_mut().insert("reconcile.fluxcd.io/watch".into(), "Enabled".into());
            let entries = [(flux::VALUES.into(), values), (flux::VERSION.into(), version)];
            map.data.get_or_insert_default().extend(entries);
        };
        self.maps.keep(key, fill, context).await
    }

    /// Who routes Services cannot wait for an administrator's consent to the rest.
    pub(super) async fn restore_routing(
        &self,
        review: &Review<'_>,
        verdict: &Verdict,
        context: &Context,
    ) -> Result<()> {
        let Review { cilium, default, .. } = review;
        let undone: Vec<_> = verdict.undone.iter().filter(|it| it.is_routing()).cloned().collect();
        let config = self.sources.live_config(cilium).await?;
        if let Some(it) = config.filter(|it| !undone.is_empty() && !cilium.is_default(*default, it))
        {
            let keys = cilium.profile_keys(*default);
            context.commit(self.config.edit(&it, |it| it.data.extend(keys))).await?;
            warn_of(undone, context).await;
        }
        Ok(())
    }
}

pub(super) async fn warn_of(mut undone: Vec<Difference>, context: &Context) {
    // An Event has room for only a few, so the settings go first.
    undone.sort_by_key(|it| it.setting().is_none());
    if let Some(all) = undone.iter().map(ToString::to_string).reduce(|a, b| a + "; " + &b) {
        let note = format!("the ClusterNetwork steers these, so they are put back: {all}");
        context.warn("Drifted", &note).await;
    }
}
