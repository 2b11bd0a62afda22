//! Telling kubeadm to leave kube-proxy alone, since `kubeadm upgrade` would put it back everywhere.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use reconvoy::{Context, Editable, Edits, Error, Found, Result, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    handover::{Plan, Stage},
    node_report::Placement,
    observe::Sources,
};

const KEY: &str = "kube-system/kubeadm-config";
const FIELD: &str = "ClusterConfiguration";
/// Marks `proxy.disabled` as ours to take back.
const OURS: &str = "reconvoy.dev/disabled-proxy";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "ConfigMap")]
pub(crate) struct KubeadmConfig {
    text: String,
    configuration: Value,
    disabled_by_us: bool,
}

impl KubeadmConfig {
    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(KEY).decoded_as()
    }
}

impl From<ConfigMap> for KubeadmConfig {
    fn from(map: ConfigMap) -> Self {
        let disabled_by_us = map.annotations().contains_key(OURS);
        let text = map.data.unwrap_or_default().remove(FIELD).unwrap_or_default();
        Self {
            configuration: serde_saphyr::from_str(&text).unwrap_or_default(),
            text,
            disabled_by_us,
        }
    }
}

impl Editable for KubeadmConfig {
    fn fields(&self) -> impl Serialize {
        let annotations = json!({OURS: self.disabled_by_us.then_some("true")});
        json!({"metadata": {"annotations": annotations}, "data": {FIELD: self.text}})
    }
}

/// kubeadm's ConfigMap and the value of `proxy.disabled` that it has yet to get.
async fn pending(sources: &Sources, plan: &Plan) -> Result<Option<(Found<KubeadmConfig>, bool)>> {
    if plan.is_idle() || plan.settings.kube_proxy.on_host {
        return Ok(None);
    }
    let Some(stored) = sources.kubeadm_config.get(KEY).await? else { return Ok(None) };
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

pub(crate) async fn kubeadm_is_as_planned(sources: &Sources, plan: &Plan) -> Result<bool> {
    Ok(pending(sources, plan).await?.is_none())
}

pub(super) async fn reconcile(
    (sources, plan, edits): (Sources, Arc<Plan>, Edits<KubeadmConfig>),
    _: Arc<ClusterNetwork>,
    _: Context,
) -> Result<()> {
    let Some((stored, disabled)) = pending(&sources, &plan).await? else { return Ok(()) };
    let mut configuration = stored.configuration.clone();
    json_patch::merge(
        &mut configuration,
        &json!({"proxy": {"disabled": disabled.then_some(true)}}),
    );
    let text = serde_saphyr::to_string(&configuration).map_err(Error::other)?;
    edits.edit(&stored, |it| (it.text, it.disabled_by_us) = (text, disabled)).await
}
