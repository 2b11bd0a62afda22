//! Making a kube-proxy where there is none and one is needed.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::Api;
use reconvoy::{
    Access, Context, Creates, Edits, Input, Inputs, Outcome, Result, Rights, Source, Verb,
};

use super::{KEY, ProxyConfig, manifests, other_pod, steering::newer_image};
use crate::{
    SYSTEM,
    handover::{Plan, Stage},
    node_report::Placement,
    observe::Sources,
};

pub(super) struct Rebuild {
    config: Edits<ProxyConfig>,
    config_maps: Creates<ConfigMap>,
    accounts: Creates<ServiceAccount>,
    bindings: Creates<ClusterRoleBinding>,
    sets: Creates<DaemonSet>,
    access: Access,
}

impl Rebuild {
    pub(super) fn declare() -> Input<Self> {
        let rights = [
            Rights::of(&Source::<ServiceAccount>::all().only(KEY), &[Verb::Get]),
            Rights::of(&Source::<ClusterRoleBinding>::all().only(manifests::BINDING), &[Verb::Get]),
            Rights::of(&Source::<ClusterRole>::all().only(manifests::ROLE), &[Verb::Bind]),
        ];
        let inputs = (
            Edits::declare(&ProxyConfig::source()),
            Creates::declare(Source::all().namespace(SYSTEM)),
            Creates::declare(Source::all().namespace(SYSTEM)),
            Creates::declare(Source::all()),
            Creates::declare(Source::all().namespace(SYSTEM)),
            Access::declare(Rights::from_iter(rights)),
        );
        inputs.given_as(|(config, config_maps, accounts, bindings, sets, access)| Self {
            config,
            config_maps,
            accounts,
            bindings,
            sets,
            access,
        })
    }

    pub(super) async fn if_needed(
        &self,
        sources: &Sources,
        plan: &Plan,
        context: &Context,
    ) -> Result<Outcome> {
        let is_needed = match plan.stage.placement() {
            Placement::Everywhere => {
                plan.stage == Stage::Proxy
                    && plan.cilium.is_some()
                    && plan.settings.kube_proxy.enabled == Some(true)
            }
            Placement::Steerable => true,
            Placement::Parked => plan.stage == Stage::BackToOverlap,
        };
        let has_mode =
            plan.settings.kube_proxy.mode.is_some() && plan.stage.placement() != Placement::Parked;
        if is_needed || has_mode {
            let managed = sources.distribution().await?.map(String::from);
            let unseen = sources
                .unseen_router
                .recall()
                .await?
                .map(|_| "something that the API does not show".into());
            let other = other_pod(&sources.client()).await?.map(|pod| format!("the pod {pod}"));
            if let Some(other) = managed.or(other).or(unseen) {
                return Ok(match has_mode {
                    true => Outcome::blocked(
                        "Refused",
                        format!(
                            "spec.kubeProxy.mode: {other} runs kube-proxy, and no DaemonSet {KEY}; set the mode there, and remove it here"
                        ),
                    ),
                    false => Outcome::ready_with(
                        "Elsewhere",
                        format!("{other} routes Services, so no DaemonSet is made"),
                    ),
                });
            }
        }
        if !is_needed {
            return Ok(match has_mode && plan.settings.kube_proxy.enabled != Some(false) {
                true => Outcome::blocked(
                    "Refused",
                    format!(
                        "spec.kubeProxy.mode: there is no DaemonSet {KEY} to take it; remove it"
                    ),
                ),
                false => Outcome::ready_with("Absent", "there is no kube-proxy DaemonSet"),
            });
        }
        match sources.proxy_config.get(KEY).await? {
            None => self.config_map(plan, context).await?,
            Some(live) => {
                if let Some(merged) = live.merged(&plan.settings.kube_proxy.configuration) {
                    context
                        .commit(self.config.edit(&live, |it| it.text = format!("{merged:#}")))
                        .await?;
                }
            }
        }
        // Those that exist already are left as they are.
        let client = self.access.client();
        if Api::<ServiceAccount>::namespaced(client.clone(), SYSTEM)
            .get_opt(manifests::NAME)
            .await?
            .is_none()
        {
            context.commit(self.accounts.create(KEY, &manifests::service_account())).await?;
        }
        if Api::<ClusterRoleBinding>::all(client).get_opt(manifests::BINDING).await?.is_none() {
            context.commit(self.bindings.create(manifests::BINDING, &manifests::binding())).await?;
        }
        let image = newer_image(sources, manifests::REPOSITORY).await?.unwrap_or_default();
        context
            .commit(self.sets.create(KEY, &manifests::daemon_set(&image, plan.stage.placement())?))
            .await?;
        Ok(Outcome::waiting("Rebuilding", "kube-proxy's DaemonSet has been made anew"))
    }

    pub(super) async fn config_map(&self, plan: &Plan, context: &Context) -> Result<()> {
        let missing = || {
            Outcome::blocked(
                "Refused",
                "spec.apiServer: is needed to configure a kube-proxy from nothing; set its host",
            )
        };
        let endpoint = plan.settings.endpoint.as_ref().ok_or_else(missing)?;
        context
            .commit(self.config_maps.create(KEY, &manifests::config_map(&plan.settings, endpoint)))
            .await
    }
}
