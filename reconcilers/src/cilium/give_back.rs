//! Giving Cilium's DaemonSets their update strategy back, when the `ClusterNetwork` is deleted.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use reconvoy::{Context, ErrorKind, Found, Key, Outcome, Result};
use serde_json::Value;

use super::{
    CiliumSettings, Installation, Past, Profile, Review, STAMP, delivery::Delivery, flux,
    paths::remove, stamps::unstamp, values::STRATEGIES,
};
use crate::observe::{DaemonSetView, Role, terms::NodeFact};

/// A DaemonSet, its strategy's place in the values, and whether it can roll again.
type Returned = (Found<DaemonSetView>, &'static str, bool);

impl Delivery {
    pub(super) async fn give_back(
        &self,
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<Outcome> {
        let sources = &self.sources;
        let key = |role: Role| Key::new(&cilium.release.namespace, role.app());
        if sources.daemon_sets.fetch(key(Role::Agent)).await?.is_none_or(|it| it.stamp.is_none()) {
            return Ok(Outcome::ready_with("Unmanaged", "Cilium is no longer ours"));
        }
        if sources.nodes.read().await?.has(&NodeFact::InTransit) {
            return Ok(Outcome::waiting(
                "NodesInTransit",
                "Cilium is given back once the nodes have come to rest",
            ));
        }
        let mut sets = Vec::new();
        // The agents go last, since their stamp says that this has yet to be done.
        for (role, path) in [Role::Agent, Role::Envoy].into_iter().zip(STRATEGIES).rev() {
            if let Some(set) = sources.daemon_sets.fetch(key(role)).await? {
                let rolls = !set.was_on_delete && self.is_up_to_date(&set, role, context).await?;
                sets.push((set, path, rolls));
            }
        }
        // Neither a chart that is out of reach nor drift may keep the ClusterNetwork from going.
        let is_done = match self.through_values(cilium, &sets, context).await {
            Err(error) if error.kind() == ErrorKind::Outdated => return Err(error),
            outcome => outcome.unwrap_or(false),
        };
        for (set, _, rolls) in sets.iter().filter(|_| !is_done) {
            let edit = self.daemon_sets.edit(set, |it| {
                (it.stamp, it.was_on_delete) = (None, false);
                it.on_delete &= !rolls;
            });
            context.commit(edit).await?;
        }
        Ok(Outcome::ready_with("Unmanaged", "Cilium has been given back"))
    }

    /// Whether `RollingUpdate` would restart none of its pods. It warns if it would.
    async fn is_up_to_date(
        &self,
        set: &Found<DaemonSetView>,
        role: Role,
        context: &Context,
    ) -> Result<bool> {
        let older = format!("k8s-app={},pod-template-generation!={}", role.app(), set.template);
        let pods = Api::<Pod>::namespaced(
            self.sources.client(),
            set.key().namespace().unwrap_or_default(),
        );
        let is_up_to_date = pods
            .list_metadata(&ListParams::default().labels(&older).limit(1))
            .await?
            .items
            .is_empty();
        if !is_up_to_date {
            let note = format!(
                "the DaemonSet {} stays OnDelete, since RollingUpdate would restart its outdated pods",
                set.key()
            );
            context.warn("LeftOnDelete", &note).await;
        }
        Ok(is_up_to_date)
    }

    /// Delivers the values in force without our strategy, so that the record agrees with the cluster.
    /// Returns false if that would change anything else.
    async fn through_values(
        &self,
        cilium: &CiliumSettings,
        sets: &[Returned],
        context: &Context,
    ) -> Result<bool> {
        let (client, helm) = (self.release.client(), &*self.helm);
        let installation =
            Installation::read(&client, helm, &cilium.release, cilium.config_map.is_some()).await?;
        let returned = |values: &Value| {
            let mut values = values.clone();
            unstamp(&mut values);
            sets.iter()
                .filter(|(.., rolls)| *rolls)
                .for_each(|(_, path, _)| remove(&mut values, path));
            values
        };
        if let Some(key) = &cilium.config_map {
            let Some(found) = self.values_maps.fetch(key).await? else {
                return Ok(false);
            };
            let handed = flux::handed(&found, key, &cilium.version.to_string())?;
            // Values that Flux has yet to apply would roll at once.
            let Some((version, values)) =
                handed.filter(|(_, it)| it["annotations"][STAMP].as_str() == installation.stamp())
            else {
                return Ok(false);
            };
            self.values_maps
                .hand(key, Some(&found), (&version, &returned(&values)), context)
                .await?;
            return Ok(true);
        }
        let Some(recorded) =
            installation.recorded().filter(|it| it.version == cilium.version.to_string())
        else {
            return Ok(false);
        };
        let review = Review {
            client: &client,
            helm,
            cilium,
            default: Profile::Off,
            installation: &installation,
            past: Past::default(),
        };
        let values = returned(recorded.values);
        if !review.changes(&values).await?.is_empty() {
            return Ok(false);
        }
        let upgrade = cilium.upgrade(recorded.version, &values);
        context.commit(self.release.effect(|_| helm.upgrade(&upgrade))).await.map(|()| true)
    }
}
