//! Merging our settings into the live `KubeProxyConfiguration`.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Found, Outcome, Result, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    handover::{Plan, Stage},
    observe::Sources,
    stored::Data,
};

pub(super) const FILE: &str = "config.conf";

/// A change of configuration that is on its way to the nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reconfiguration {
    /// The mark of a pod that was made after the change.
    pub(crate) stamp: String,
    /// Whether the mode changes, so that the old rules must be removed.
    pub(crate) cleans: bool,
    /// Whether Cilium routes a node's Services meanwhile.
    pub(crate) bridged: bool,
}

/// kube-proxy's ConfigMap; null if its file is missing or is no configuration.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Data")]
pub(super) struct Live(Value);

impl From<Data> for Live {
    fn from(stored: Data) -> Self {
        let parsed =
            stored.data.get(FILE).and_then(|text| serde_saphyr::from_str::<Value>(text).ok());
        Self(parsed.filter(|it| it["kind"] == "KubeProxyConfiguration").unwrap_or_default())
    }
}

pub(super) fn source() -> Source<Live> {
    Source::<ConfigMap>::all().only(super::KEY).decoded_as()
}

fn mode(configuration: &Value) -> &str {
    configuration["mode"].as_str().filter(|it| !it.is_empty()).unwrap_or("iptables")
}

/// kubeadm writes `900s` back as `15m0s`.
fn means_the_same(a: &Value, b: &Value) -> bool {
    let span = |value: &Value| value.as_str().and_then(|it| humantime::parse_duration(it).ok());
    a == b || span(a).is_some_and(|a| Some(a) == span(b))
}

impl Live {
    /// The configuration with our settings in it, unless it has them.
    pub(super) fn merged(&self, settings: &Value) -> Option<Value> {
        let has_mode = settings["mode"].is_null() || mode(settings) == mode(&self.0);
        let mut ipvs = settings["ipvs"].as_object().into_iter().flatten();
        if has_mode && ipvs.all(|(name, value)| means_the_same(value, &self.0["ipvs"][name])) {
            return None;
        }
        let mut merged = self.0.clone();
        json_patch::merge(&mut merged, settings);
        Some(merged)
    }
}

/// The ConfigMap and its new content, if it has yet to get our settings.
pub(super) async fn pending(
    plan: &Plan,
    context: &Context,
) -> Result<Option<(Found<Live>, Value)>> {
    let settings = &plan.settings.kube_proxy;
    if settings.mode.is_none() {
        return Ok(None);
    }
    match context.read(&source()).await?.get(super::KEY)? {
        Some(live) if live.0.is_null() => {
            let message = format!(
                "the ConfigMap {} has no KubeProxyConfiguration under the key {FILE}, so we cannot set a mode",
                super::KEY
            );
            Err(Outcome::blocked("Refused", message).into())
        }
        live => {
            Ok(live.and_then(|live| Some((live.clone(), live.merged(&settings.configuration)?))))
        }
    }
}

impl Reconfiguration {
    /// The change to store as our intent, unless that is done or there is none.
    pub(crate) async fn needed(
        sources: &Sources,
        plan: &Plan,
        context: &Context,
    ) -> Result<Option<Self>> {
        let stamp = crate::digest(&plan.settings.kube_proxy.configuration.to_string());
        let earlier =
            plan.course.reconfiguration.as_ref().filter(|_| plan.stage == Stage::Reconfiguring);
        // A DaemonSet that has to be rebuilt starts with our settings.
        let is_missing = context.read(&sources.daemon_sets).await?.get(super::KEY)?.is_none();
        if is_missing
            || earlier.is_some_and(|it| it.stamp == stamp)
            || pending(plan, context).await?.is_none()
        {
            return Ok(None);
        }
        context.fetch(&source(), super::KEY).await?;
        let Some((live, merged)) = pending(plan, context).await? else { return Ok(None) };
        let cleans = mode(&live.0) != mode(&merged) || earlier.is_some_and(|it| it.cleans);
        let can_bridge = match plan.cilium.as_ref().filter(|_| plan.settings.can_bridge()) {
            Some(cilium) => sources.agents_read_profiles(cilium, context).await?,
            None => false,
        };
        let bridged = earlier.filter(|it| it.cleans).map_or(cleans && can_bridge, |it| it.bridged);
        Ok(Some(Self { stamp, cleans, bridged }))
    }
}
