//! Telling kubeadm to leave kube-proxy alone, since `kubeadm upgrade` would put it back everywhere.

use reconvoy::{Context, Found, Key, Outcome, Patch, Result, SubReconciler, async_trait};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    handover::{Plan, Stage},
    observe::{Data, config_map},
};

const FIELD: &str = "ClusterConfiguration";

/// kubeadm's ConfigMap and its new configuration, if it has yet to be told.
async fn pending(context: &Context) -> Result<Option<(Found<Data>, Value)>> {
    let key = Key::from("kube-system/kubeadm-config");
    let Some(stored) = context.read(&config_map(&key)).await?.get(key)? else { return Ok(None) };
    let parsed = stored.data.get(FIELD).and_then(|text| serde_saphyr::from_str::<Value>(text).ok());
    // Before v1beta4 there is no such field, and kubeadm would refuse it.
    let knows_the_field =
        |it: &Value| it["apiVersion"].as_str().is_some_and(|version| !version.ends_with("v1beta3"));
    Ok(parsed.filter(|it| knows_the_field(it) && it["proxy"]["disabled"] != true).map(
        |mut configuration| {
            json_patch::merge(&mut configuration, &json!({"proxy": {"disabled": true}}));
            (stored, configuration)
        },
    ))
}

pub(crate) async fn kubeadm_is_told(context: &Context) -> Result<bool> {
    Ok(pending(context).await?.is_none())
}

pub(super) struct Kubeadm;

#[async_trait]
impl SubReconciler<ClusterNetwork> for Kubeadm {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        if plan.stage > Stage::Proxy
            && plan.cilium.is_some()
            && let Some((stored, configuration)) = pending(context).await?
        {
            let text = serde_saphyr::to_string(&configuration)
                .map_err(|error| reconvoy::Error::msg(error.to_string()))?;
            context.patch(&stored, Patch::Merge(json!({"data": {FIELD: text}}))).await?;
        }
        Ok(Outcome::ready())
    }
}
