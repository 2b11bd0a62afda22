//! Telling kubeadm to leave kube-proxy alone, since `kubeadm upgrade` would put it back everywhere.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Error, Found, Outcome, Patch, Result, Source, SubReconciler, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    handover::{Plan, Stage},
    node_report::Placement,
};

const KEY: &str = "kube-system/kubeadm-config";
const FIELD: &str = "ClusterConfiguration";
/// Marks `proxy.disabled` as ours to take back.
const OURS: &str = "reconvoy.dev/disabled-proxy";

#[derive(PartialEq, Deserialize)]
#[serde(from = "Value")]
struct Stored {
    configuration: Value,
    disabled_by_us: bool,
}

impl From<Value> for Stored {
    fn from(map: Value) -> Self {
        let configuration =
            map["data"][FIELD].as_str().and_then(|text| serde_saphyr::from_str(text).ok());
        Self {
            configuration: configuration.unwrap_or_default(),
            disabled_by_us: !map["metadata"]["annotations"][OURS].is_null(),
        }
    }
}

/// kubeadm's ConfigMap and the value of `proxy.disabled` that it has yet to get.
async fn pending(plan: &Plan, context: &Context) -> Result<Option<(Found<Stored>, bool)>> {
    if plan.is_idle() || plan.settings.kube_proxy.on_host {
        return Ok(None);
    }
    let Some(stored) = context
        .read(&Source::<ConfigMap>::all().only(KEY).decoded_as::<Stored>())
        .await?
        .get(KEY)?
    else {
        return Ok(None);
    };
    // Before v1beta4 there is no such field, and kubeadm would refuse it.
    let knows_the_field =
        stored.configuration["apiVersion"].as_str().is_some_and(|it| !it.ends_with("v1beta3"));
    let (is, should_be) = (
        stored.configuration["proxy"]["disabled"] == true,
        plan.stage.placement() != Placement::Everywhere,
    );
    let changes = if should_be {
        knows_the_field && !is
    } else {
        stored.disabled_by_us && plan.stage == Stage::Proxy
    };
    Ok(changes.then_some((stored, should_be)))
}

pub(crate) async fn kubeadm_is_as_planned(plan: &Plan, context: &Context) -> Result<bool> {
    Ok(pending(plan, context).await?.is_none())
}

pub(super) struct Kubeadm;

#[async_trait]
impl SubReconciler<ClusterNetwork> for Kubeadm {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        if let Some((stored, disabled)) = pending(&plan, context).await? {
            let (mut configuration, disabled) =
                (stored.configuration.clone(), disabled.then_some(true));
            json_patch::merge(&mut configuration, &json!({"proxy": {"disabled": disabled}}));
            let text = serde_saphyr::to_string(&configuration).map_err(Error::other)?;
            let patch = json!({"metadata": {"annotations": {OURS: disabled.map(|_| "true")}}, "data": {FIELD: text}});
            context.patch(&stored, Patch::Merge(patch)).await?;
        }
        Ok(Outcome::ready())
    }
}
