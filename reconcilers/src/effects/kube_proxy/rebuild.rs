//! Making a kube-proxy where there is none and one is needed.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::Api;
use reconvoy::{Access, Context, Creates, Edits, Outcome, Result, Rights, Source, Verb};

use super::manifests::{self, BINDING, REPOSITORY, ROLE};
use crate::{
    api::{ProxyConfig, names::*},
    model::{Placement, Stage},
    observe::{
        Sources,
        kube_proxy::{newer_image, other_pod},
    },
    spec::Plan,
};

inputs! {
    pub(super) struct Rebuild() {
        config: Edits<ProxyConfig> = Edits::declare(&ProxyConfig::source()),
        config_maps: Creates<ConfigMap> = Creates::declare(Source::all().namespace(SYSTEM)),
        accounts: Creates<ServiceAccount> = Creates::declare(Source::all().namespace(SYSTEM)),
        bindings: Creates<ClusterRoleBinding> = Creates::declare(Source::all()),
        sets: Creates<DaemonSet> = Creates::declare(Source::all().namespace(SYSTEM)),
        access: Access = Access::declare(Rights::from_iter([
            Rights::of(&Source::<ServiceAccount>::all().only(KUBE_PROXY), &[Verb::Get]),
            Rights::of(&Source::<ClusterRoleBinding>::all().only(BINDING), &[Verb::Get]),
            Rights::of(&Source::<ClusterRole>::all().only(ROLE), &[Verb::Bind]),
        ])),
    }
}

impl Rebuild {
    pub(super) async fn if_needed(
        &self,
        sources: &Sources,
        plan: &Plan,
        context: &Context,
    ) -> Result<Outcome> {
        let (stage, settings) = (plan.stage(), &plan.settings.kube_proxy);
        let is_needed = match stage {
            Stage::Proxy => plan.cilium.is_some() && settings.enabled == Some(true),
            _ => stage == Stage::BackToOverlap || stage.placement() == Placement::Steerable,
        };
        let has_mode = settings.mode.is_some() && stage.placement() != Placement::Parked;
        let other = if is_needed || has_mode { other_router(sources).await? } else { None };
        let (field, set) = ("spec.kubeProxy.mode", format!("no DaemonSet {KUBE_PROXY}"));
        Ok(match other {
            Some(other) if has_mode => {
                let remedy = "set the mode there, and remove it here";
                blocked!("Refused", "{field}: {other} runs kube-proxy, and {set}; {remedy}")
            }
            Some(other) => ready!("Elsewhere", "{other} routes Services, so no DaemonSet is made"),
            None if is_needed => self.build(sources, plan, context).await?,
            None if has_mode && settings.enabled != Some(false) => {
                blocked!("Refused", "{field}: there is {set} to take it; remove it")
            }
            None => ready!("Absent", "there is no kube-proxy DaemonSet"),
        })
    }

    async fn build(&self, sources: &Sources, plan: &Plan, context: &Context) -> Result<Outcome> {
        let live = sources.proxy_config.get(KUBE_PROXY).await?;
        match live.map(|it| (it.merged(&plan.settings.kube_proxy.configuration), it)) {
            None => self.config_map(plan, context).await?,
            Some((Some(merged), live)) => {
                context
                    .commit(self.config.edit(&live, |it| it.text = format!("{merged:#}")))
                    .await?
            }
            Some(_) => {}
        }
        // Those that exist already are left as they are.
        let accounts = Api::<ServiceAccount>::namespaced(self.access.client(), SYSTEM);
        if accounts.get_opt("kube-proxy").await?.is_none() {
            context.commit(self.accounts.create(KUBE_PROXY, &manifests::service_account())).await?;
        }
        if Api::<ClusterRoleBinding>::all(self.access.client()).get_opt(BINDING).await?.is_none() {
            context.commit(self.bindings.create(BINDING, &manifests::binding())).await?;
        }
        let image = newer_image(&self.access.client(), REPOSITORY).await?.unwrap_or_default();
        let set = manifests::daemon_set(&image, plan.stage().placement())?;
        context.commit(self.sets.create(KUBE_PROXY, &set)).await?;
        Ok(waiting!("Rebuilding", "kube-proxy's DaemonSet has been made anew"))
    }

    pub(super) async fn config_map(&self, plan: &Plan, context: &Context) -> Result<()> {
        let Some(endpoint) = &plan.settings.endpoint else {
            let need = "is needed to configure a kube-proxy from nothing";
            block!("Refused", "spec.apiServer: {need}; set its host")
        };
        let map = manifests::config_map(&plan.settings, endpoint);
        context.commit(self.config_maps.create(KUBE_PROXY, &map)).await
    }
}

/// Whatever does kube-proxy's work in place of the DaemonSet.
async fn other_router(sources: &Sources) -> Result<Option<String>> {
    let distribution = sources.distribution().await?.map(String::from);
    let pod = other_pod(&sources.lists.client()).await?.map(|pod| format!("the pod {pod}"));
    let unseen = sources.unseen_router.recall().await?;
    Ok(distribution.or(pod).or(unseen.map(|_| "something that the API does not show".into())))
}
