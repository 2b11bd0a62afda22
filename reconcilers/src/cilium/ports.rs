//! The default takes the health ports only while no kube-proxy could have them. kubeadm may have
//! brought that back since the stage began.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use reconvoy::{Context, Outcome, Result};

use super::{LiveConfig, Profile, Review};
use crate::{
    SYSTEM,
    handover::{PROFILE_LABEL, Plan},
    kube_proxy,
    node_report::Placement,
    observe::{Role, Sources},
};

const RECHECK: Duration = Duration::from_secs(10);

pub(super) async fn wait_until_free(
    sources: &Sources,
    plan: &Plan,
    review: &Review<'_>,
    context: &Context,
) -> Result<()> {
    let lacks_them = |live: &LiveConfig| !live.has_default(review.cilium, Profile::Full);
    let takes_them = review.default == Profile::Full
        && review.installation.config.as_ref().is_some_and(lacks_them);
    if takes_them && !plan.settings.kube_proxy.on_host && meets_kube_proxy(sources).await? {
        context.recheck_after(RECHECK);
        return Err(Outcome::waiting("KubeProxy", "waits for kube-proxy to leave again").into());
    }
    Ok(())
}

/// Whether kube-proxy runs on a node that follows the default, or would on a new one.
async fn meets_kube_proxy(sources: &Sources) -> Result<bool> {
    let set = sources.daemon_sets.fetch(kube_proxy::KEY).await?;
    if set.is_some_and(|it| it.placement != Placement::Parked && !it.wants_no_pods) {
        return Ok(true);
    }
    let params = ListParams::default().labels(&format!("k8s-app={}", Role::KubeProxy.app()));
    let pods = Api::<Pod>::namespaced(sources.client(), SYSTEM).list(&params).await?;
    for name in pods.into_iter().filter_map(|pod| pod.spec?.node_name) {
        let node = sources.nodes.fetch(name.as_str()).await?;
        if node.is_some_and(|it| !it.labels.contains_key(PROFILE_LABEL)) {
            return Ok(true);
        }
    }
    Ok(false)
}
