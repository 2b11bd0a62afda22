//! Keeping kube-proxy's DaemonSet and ConfigMap as the plan wants them. It is parked, never deleted.

use std::sync::Arc;

use reconvoy::{Context, Edits, Error, Input, Inputs, Outcome, Output, Result};

use super::{
    KEY, ProxyConfig, configuration, placement::place, rebuild::Rebuild, why_unconfigurable,
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{Plan, Stage, intruder},
    node_report::Placement,
    observe::{DaemonSetView, Kinds, Role, Sources, major_minor, split_image},
};

/// The image of the cluster's own version, if that is another minor version than this one's.
pub(super) async fn newer_image(sources: &Sources, image: &str) -> Result<Option<String>> {
    let version = sources.client().apiserver_version().await?.git_version;
    let (release, (repository, tag)) =
        (version.split(['-', '+']).next().unwrap_or_default(), split_image(image));
    let is_other = tag.is_empty() && !image.contains('@')
        || major_minor(tag).is_some_and(|it| Some(it) != major_minor(release));
    Ok(is_other.then(|| format!("{repository}:{release}")))
}

/// Whether a parked kube-proxy could come back now.
pub(crate) async fn is_fit_to_start(
    sources: &Sources,
    set: Option<&DaemonSetView>,
    plan: &Plan,
) -> Result<bool> {
    let Some(set) = set else { return Ok(false) };
    Ok(!lacks_config_map(sources, set).await?
        && configuration::pending(sources, set, plan).await?.is_none()
        && newer_image(sources, &set.image).await?.is_none())
}

async fn lacks_config_map(sources: &Sources, set: &DaemonSetView) -> Result<bool> {
    let mounts_it = set.pod_spec["volumes"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["configMap"]["name"] == "kube-proxy"));
    Ok(mounts_it && sources.proxy_config.get(KEY).await?.is_none())
}

pub(super) struct Steering {
    sources: Sources,
    plan: Arc<Plan>,
    set: Edits<DaemonSetView>,
    config: Edits<ProxyConfig>,
    rebuild: Rebuild,
}

impl Steering {
    pub(super) fn declare(kinds: &Kinds, plan: &Output<Plan>) -> Input<Self> {
        let edits = (
            Edits::declare(&kinds.daemon_sets.clone().only(KEY)),
            Edits::declare(&ProxyConfig::source()),
        );
        (kinds.sources(), plan, edits, Rebuild::declare()).given_as(
            |(sources, plan, (set, config), rebuild)| Self { sources, plan, set, config, rebuild },
        )
    }

    pub(super) async fn reconcile(
        self,
        _: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<Outcome> {
        let Self { sources, plan, .. } = &self;
        let is_steered =
            plan.stage.placement() != Placement::Everywhere && !plan.settings.kube_proxy.on_host;
        context.report(
            "kubeProxySteered",
            (is_steered
                && (plan.cilium.is_some() || plan.settings.external || plan.stage.is_under_way()))
            .then_some(true),
        )?;
        if plan.settings.kube_proxy.on_host {
            return Ok(Outcome::ready_with("HostService", "node agents run it"));
        }
        let Some(set) = sources.daemon_sets.get(KEY).await? else {
            return self.rebuild.if_needed(sources, plan, &context).await;
        };
        if plan.stage == Stage::BackToOverlap && lacks_config_map(sources, &set).await? {
            self.rebuild.config_map(plan, &context).await?;
        }
        // The ConfigMap goes first, so that a pod with the new stamp has read the new content.
        let may_configure = plan.stage == Stage::Reconfiguring
            || (set.placement == Placement::Parked && plan.stage.placement() == Placement::Parked);
        if may_configure
            && let Some((live, merged)) = configuration::pending(sources, &set, plan).await?
        {
            let text = serde_saphyr::to_string(&merged).map_err(Error::other)?;
            context.commit(self.config.edit(&live, |it| it.text = text)).await?;
        }
        let may_stay = set.placement == Placement::Everywhere
            && intruder::may_stay(sources, plan, &context).await?;
        let placement = wanted_placement(plan, &set, may_stay);
        let wanted = self.wanted(&set, placement).await?;
        context.commit(self.set.edit(&set, |it| *it = wanted)).await?;
        sources.unseen_router.remember(None).await?;
        Ok(match why_unconfigurable(&set.pod_spec, &plan.settings.kube_proxy.configuration) {
            Some(why) => Outcome::blocked("Refused", set.manager.map_or(why, |it| format!("spec.kubeProxy.mode: {it} owns kube-proxy; set the mode there, and remove it here"))),
            None if set.manager.is_none() && plan.settings.kube_proxy.mode.is_some() && lacks_config_map(sources, &set).await? && placement != Placement::Parked => {
                Outcome::blocked("Refused", format!("spec.kubeProxy.mode: the ConfigMap {KEY} does not exist; restore it"))
            }
            None => Outcome::ready_with(format!("{placement:?}"), ""),
        })
    }

    async fn wanted(&self, set: &DaemonSetView, placement: Placement) -> Result<DaemonSetView> {
        let (Self { sources, plan, .. }, mut wanted) = (self, set.clone());
        if placement != set.placement {
            place(&mut wanted.pod_spec, placement);
            // In the same write, or the new template would restart kube-proxy everywhere.
            (wanted.on_delete, wanted.was_rolling) = (true, set.was_rolling || !set.on_delete);
        }
        if let Some(change) = plan.reconfiguration().filter(|_| placement != Placement::Everywhere)
        {
            wanted.config.clone_from(&change.stamp);
        }
        if plan.stage == Stage::BackToOverlap
            && placement == Placement::Parked
            && let Some(image) = newer_image(sources, &set.image).await?
        {
            wanted.pod_spec["containers"][0]["image"] = image.into();
        }
        let is_done_with_it =
            plan.stage == Stage::Proxy || (plan.is_deleting && plan.stage == Stage::Replaced);
        if is_done_with_it && set.was_rolling && wanted == *set {
            let templates = sources.templates(SYSTEM, Role::KubeProxy).await?;
            if templates == [set.template] || (templates.is_empty() && set.wants_no_pods) {
                (wanted.on_delete, wanted.was_rolling) = (false, false);
            }
        }
        Ok(wanted)
    }
}

fn wanted_placement(plan: &Plan, set: &DaemonSetView, may_stay: bool) -> Placement {
    match (plan.stage.placement(), set.placement) {
        (Placement::Everywhere, Placement::Parked) if !plan.is_idle() => Placement::Steerable,
        (Placement::Everywhere, present) => present,
        // The handover has to take note of a lost affinity before the traces go.
        (_, Placement::Everywhere) if may_stay || plan.course.is_steered() => Placement::Everywhere,
        // A node that joins changes the DaemonSet's status, and so makes the patch conflict rather
        // than take kube-proxy from a node whose agent is not up yet.
        (_, present) if plan.stage == Stage::Parking && !set.wants_no_pods => {
            present.max(Placement::Steerable)
        }
        (wanted, _) => wanted,
    }
}
