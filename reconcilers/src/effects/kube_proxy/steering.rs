//! Keeping kube-proxy's DaemonSet and ConfigMap as the plan wants them. It is parked, never deleted.

use std::sync::Arc;

use reconvoy::{Context, Edits, Error, Outcome, Output, Result};

use super::rebuild::Rebuild;
use crate::{
    api::{ProxyConfig, affinity::place, names::*, proxy_config::why_unconfigurable},
    model::{Cni, Placement, Placement::*, Stage},
    observe::{DaemonSetView, Kinds, Sources, kube_proxy, node_facts::need_the_intruder},
    spec::Plan,
};

inputs! {
    pub(super) struct Steering(kinds: &Kinds, plan: &Output<Plan>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        set: Edits<DaemonSetView> = Edits::declare(&kinds.daemon_sets.clone().only(KUBE_PROXY)),
        config: Edits<ProxyConfig> = Edits::declare(&ProxyConfig::source()),
        rebuild: Rebuild = Rebuild::declare(),
    }
}

impl Steering {
    pub(super) async fn reconcile<P>(self, _: P, context: Context) -> Result<Outcome> {
        let (Self { sources, plan, .. }, stage) = (&self, self.plan.stage());
        let is_ours = plan.orders.wishes.cni != Cni::Unnamed || stage.is_under_way();
        let is_steered = is_ours && stage.placement() != Everywhere && !plan.on_host();
        context.report("kubeProxySteered", is_steered.then_some(true))?;
        if plan.on_host() {
            return Ok(ready!("HostService", "node agents run it"));
        }
        let Some(set) = sources.kube_proxy().await? else {
            return self.rebuild.if_needed(sources, plan, &context).await;
        };
        if stage == Stage::BackToOverlap && kube_proxy::lacks_config_map(sources, &set).await? {
            self.rebuild.config_map(plan, &context).await?;
        }
        // The ConfigMap goes first, so that a pod with the new stamp has read the new content.
        if plan.orders.may_configure(set.placement, plan.settings.kube_proxy.stamp().as_deref())
            && let Some((live, merged)) = kube_proxy::new_config(sources, &set, plan).await?
        {
            let text = serde_saphyr::to_string(&merged).map_err(Error::other)?;
            context.commit(self.config.edit(&live, |it| it.text = text)).await?;
        }
        let is_needed =
            set.placement == Everywhere && need_the_intruder(sources, plan, &context).await?;
        let placement = plan.orders.place(set.placement, is_needed, set.wants_no_pods);
        let wanted = self.wanted(&set, placement).await?;
        context.commit(self.set.edit(&set, |it| *it = wanted)).await?;
        sources.unseen_router.remember(None).await?;

        let (settings, field) = (&plan.settings.kube_proxy, "spec.kubeProxy.mode");
        if let Some(why) = why_unconfigurable(&set.pod_spec, &settings.configuration) {
            let why = set.manager.map_or(why, |it| format!("{it} owns kube-proxy"));
            return Ok(blocked!(
                "Refused",
                "{field}: {why}; set the mode there, and remove it here"
            ));
        }
        let needs_map = set.manager.is_none() && settings.mode.is_some() && placement != Parked;
        Ok(match needs_map && kube_proxy::lacks_config_map(sources, &set).await? {
            true => blocked!(
                "Refused",
                "{field}: the ConfigMap {KUBE_PROXY} does not exist; restore it"
            ),
            false => Outcome::ready_with(format!("{placement:?}"), ""),
        })
    }

    async fn wanted(&self, set: &DaemonSetView, placement: Placement) -> Result<DaemonSetView> {
        let (Self { sources, plan, .. }, stage, mut wanted) =
            (self, self.plan.stage(), set.clone());
        if placement != set.placement {
            place(&mut wanted.pod_spec, placement);
            // In the same write, or the new template would restart kube-proxy everywhere.
            (wanted.on_delete, wanted.was_rolling) = (true, set.was_rolling || !set.on_delete);
        }
        let change = plan.orders.change_to_deliver(plan.settings.kube_proxy.stamp().as_deref());
        if let Some(change) = change.filter(|_| placement != Everywhere) {
            wanted.config.clone_from(&change.stamp);
        }
        if (stage, placement) == (Stage::BackToOverlap, Parked)
            && let Some(image) =
                kube_proxy::newer_image(&sources.lists.client(), &set.image).await?
        {
            wanted.pod_spec["containers"][0]["image"] = image.into();
        }
        let is_done_with_it =
            stage == Stage::Proxy || (plan.is_deleting && stage == Stage::Replaced);
        if is_done_with_it && set.was_rolling && wanted == *set {
            let templates = sources.pods.templates(SYSTEM, Role::KubeProxy).await?;
            if templates == [set.template] || (templates.is_empty() && set.wants_no_pods) {
                (wanted.on_delete, wanted.was_rolling) = (false, false);
            }
        }
        Ok(wanted)
    }
}
