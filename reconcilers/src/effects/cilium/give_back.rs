//! Giving Cilium's DaemonSets their update strategy back, when the `ClusterNetwork` is deleted.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use reconvoy::{Context, ErrorKind, Outcome, Result};
use serde_json::Value;

use super::writer::Writer;
use crate::{
    api::{Custody, names::*},
    cilium::{Installation, Past, Review, Upgrade},
    model::Profile,
    observe::terms::NodeFact,
    spec::cilium::{CiliumSettings, stamps::unstamp, values::STRATEGIES},
    support::paths::remove,
};

impl Writer {
    /// It reads from the server, since the `ClusterNetwork` goes once this says that it is done.
    pub(super) async fn give_back(
        &self,
        cilium: &CiliumSettings,
        context: &Context,
    ) -> Result<Outcome> {
        let fetch = |role: Role| self.sources.daemon_sets.fetch(cilium.key(role.app()));
        if fetch(Role::Agent).await?.is_none_or(|it| it.stamp.is_none()) {
            return Ok(ready!("Unmanaged", "Cilium is no longer ours"));
        }
        if self.sources.nodes.read().await?.has(&NodeFact::InTransit) {
            let wait = "Cilium is given back once the nodes have come to rest";
            return Ok(waiting!("NodesInTransit", "{wait}"));
        }
        let pods = Api::<Pod>::namespaced(self.release.client(), &cilium.release.namespace);
        let (mut sets, mut strategies) = (Vec::new(), Vec::new());
        // The agents go last, since their stamp says that this has yet to be done.
        for (role, path) in [Role::Agent, Role::Envoy].into_iter().zip(STRATEGIES).rev() {
            let Some(set) = fetch(role).await? else { continue };
            let older = format!("k8s-app={},pod-template-generation!={}", role.app(), set.template);
            let older = ListParams::default().labels(&older).limit(1);
            let rolls = !set.was_on_delete && pods.list_metadata(&older).await?.items.is_empty();
            if !rolls && !set.was_on_delete {
                let reason = "since RollingUpdate would restart its outdated pods";
                let note = format!("the DaemonSet {} stays OnDelete, {reason}", set.key());
                context.warn("LeftOnDelete", &note).await;
            }
            strategies.extend(rolls.then_some(path));
            sets.push((set, rolls));
        }
        // Neither a chart that is out of reach nor drift may keep the ClusterNetwork from going.
        let is_done = match self.through_values(cilium, &strategies, context).await {
            Err(error) if error.kind() == ErrorKind::Outdated => return Err(error),
            outcome => outcome.unwrap_or(false),
        };
        for (set, rolls) in sets.iter().filter(|_| !is_done) {
            let edit = self.sets.edit(set, |it| {
                (it.stamp, it.was_on_delete, it.on_delete) = (None, false, it.on_delete && !rolls);
            });
            context.commit(edit).await?;
        }
        Ok(ready!("Unmanaged", "Cilium has been given back"))
    }

    /// Delivers the values in force without these strategies, so that the record agrees with the
    /// cluster. Returns false if that would change anything else.
    async fn through_values(
        &self,
        cilium: &CiliumSettings,
        strategies: &[&str],
        context: &Context,
    ) -> Result<bool> {
        let (client, helm, by_flux) =
            (&self.release.client(), &*self.helm, cilium.config_map.as_ref());
        let installation =
            &Installation::read(client, helm, &cilium.release, by_flux.is_some()).await?;
        let returned = |mut values: Value| {
            unstamp(&mut values);
            strategies.iter().for_each(|path| remove(&mut values, path));
            values
        };
        let past = Past::read(client, cilium, Custody::default()).await?;
        if let Some(key) = by_flux {
            // Values that Flux has yet to apply would roll at once.
            let applied = past
                .handed
                .filter(|it| it.1["annotations"][STAMP].as_str() == installation.stamp());
            let Some((version, values)) = applied else { return Ok(false) };
            return self.hand(key, (version, returned(values)), context).await.map(|()| true);
        }
        let recorded =
            installation.recorded().filter(|it| it.version == cilium.version.to_string());
        let Some(recorded) = recorded else { return Ok(false) };
        let review = Review { client, helm, cilium, default: Profile::Off, installation, past };
        let upgrade = Upgrade::of(cilium, recorded.version, &returned(recorded.values.clone()));
        if !review.changes(&upgrade.values).await?.is_empty() {
            return Ok(false);
        }
        context.commit(self.release.effect(|_| helm.upgrade(&upgrade))).await.map(|()| true)
    }
}
