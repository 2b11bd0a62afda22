//! Merging our settings into the live `KubeProxyConfiguration`.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Editable, Found, Outcome, Result, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    handover::Plan,
    observe::{DaemonSetView, Sources},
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
    /// Whether kube-proxy removes the old rules itself, as it does on the way to or from nftables.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) self_cleaning: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier: Option<Earlier>,
    /// Set once the new settings have failed, and the nodes return to the earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) abandoned: Option<Abandoned>,
}

/// What kube-proxy had before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Earlier {
    settings: Value,
    stamp: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Abandoned {
    /// Where and how they failed.
    pub(crate) why: String,
    /// They are tried again once the spec has another.
    pub(crate) generation: i64,
}

/// kube-proxy's ConfigMap.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "Data")]
pub(crate) struct ProxyConfig {
    pub(super) text: String,
    /// Null if its file is missing or is no configuration.
    parsed: Value,
}

impl From<Data> for ProxyConfig {
    fn from(mut stored: Data) -> Self {
        let text = stored.data.remove(FILE).unwrap_or_default();
        let parsed = serde_saphyr::from_str::<Value>(&text).ok();
        Self {
            text,
            parsed: parsed.filter(|it| it["kind"] == "KubeProxyConfiguration").unwrap_or_default(),
        }
    }
}

impl Editable for ProxyConfig {
    fn fields(&self) -> impl Serialize {
        Data { data: [(FILE.into(), self.text.clone())].into() }
    }
}

fn mode(configuration: &Value) -> &str {
    configuration["mode"].as_str().filter(|it| !it.is_empty()).unwrap_or("iptables")
}

/// kubeadm writes `900s` back as `15m0s`.
fn means_the_same(a: &Value, b: &Value) -> bool {
    let span = |value: &Value| value.as_str().and_then(|it| humantime::parse_duration(it).ok());
    a == b || span(a).is_some_and(|a| Some(a) == span(b))
}

impl ProxyConfig {
    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(super::KEY).decoded_as()
    }

    /// The settings that would turn `other` into this again.
    fn settings_like(&self, other: &Value) -> Value {
        let changed = other["ipvs"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, it)| self.parsed["ipvs"][name] != **it);
        let ipvs: serde_json::Map<_, _> =
            changed.map(|(name, _)| (name.clone(), self.parsed["ipvs"][name].clone())).collect();
        let mut settings = serde_json::json!({"mode": mode(&self.parsed)});
        if !ipvs.is_empty() {
            settings["ipvs"] = ipvs.into();
        }
        settings
    }

    /// The configuration with our settings in it, unless it has them.
    pub(super) fn merged(&self, settings: &Value) -> Option<Value> {
        let has_mode = settings["mode"].is_null() || mode(settings) == mode(&self.parsed);
        let mut ipvs = settings["ipvs"].as_object().into_iter().flatten();
        if has_mode && ipvs.all(|(name, value)| means_the_same(value, &self.parsed["ipvs"][name])) {
            return None;
        }
        let mut merged = self.parsed.clone();
        json_patch::merge(&mut merged, settings);
        Some(merged)
    }
}

/// The value of a flag in kube-proxy's command, which may be a line for a shell.
fn flag(pod_spec: &Value, name: &str) -> Option<String> {
    let container = &pod_spec["containers"][0];
    let lines = ["command", "args"].into_iter().filter_map(|it| container[it].as_array()).flatten();
    let mut words = lines
        .filter_map(Value::as_str)
        .flat_map(|it| it.split([' ', '\n', '=']))
        .filter(|it| !it.is_empty());
    words.find(|it| *it == name).and_then(|_| words.next()).map(String::from)
}

/// Whether kube-proxy takes its settings from the file that we edit.
pub(crate) fn reads_our_file(pod_spec: &Value) -> bool {
    let mut volumes = pod_spec["volumes"].as_array().into_iter().flatten();
    volumes.any(|it| it["configMap"]["name"] == "kube-proxy")
        && flag(pod_spec, "--config").is_some_and(|path| path.ends_with(&format!("/{FILE}")))
}

/// Why these settings cannot be brought into effect for a kube-proxy with this pod, if they cannot.
pub(crate) fn why_unconfigurable(pod_spec: &Value, settings: &Value) -> Option<String> {
    if settings["mode"].is_null() || reads_our_file(pod_spec) {
        return None;
    }
    let place = match flag(pod_spec, "--config") {
        Some(path) => format!("the file {path}"),
        None => {
            let by_flag = flag(pod_spec, "--proxy-mode");
            if by_flag.as_deref().unwrap_or("iptables") == mode(settings)
                && settings["ipvs"].is_null()
            {
                return None;
            }
            "its flags".into()
        }
    };
    Some(format!(
        "spec.kubeProxy.mode: kube-proxy takes its settings from {place}, and we edit only {FILE} in the ConfigMap {}; set the mode there, and remove it here",
        super::KEY
    ))
}

/// The ConfigMap and its new content, if it has yet to get our settings.
pub(super) async fn pending(
    sources: &Sources,
    set: &DaemonSetView,
    plan: &Plan,
) -> Result<Option<(Found<ProxyConfig>, Value)>> {
    let settings = &plan.settings.kube_proxy;
    if settings.mode.is_none() || !reads_our_file(&set.pod_spec) {
        return Ok(None);
    }
    match sources.proxy_config.get(super::KEY).await? {
        Some(live) if live.parsed.is_null() => {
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
    pub(crate) async fn needed(sources: &Sources, plan: &Plan) -> Result<Option<Self>> {
        let stamp = crate::digest(&plan.settings.kube_proxy.configuration.to_string());
        let earlier = plan.reconfiguration();
        // A DaemonSet that has to be rebuilt starts with our settings.
        let Some(set) = sources.daemon_sets.get(super::KEY).await? else {
            return Ok(None);
        };
        if earlier.is_some_and(|it| it.stamp == stamp) {
            return Ok(None);
        }
        let Some((live, merged)) = pending(sources, &set, plan).await? else { return Ok(None) };
        let cleans = mode(&live.parsed) != mode(&merged) || earlier.is_some_and(|it| it.cleans);
        let can_bridge = match plan.cilium.as_ref().filter(|_| plan.settings.can_bridge()) {
            Some(cilium) => sources.agents_read_profiles(cilium).await?,
            None => false,
        };
        let bridged = earlier.filter(|it| it.cleans).map_or(cleans && can_bridge, |it| it.bridged);
        let self_cleaning = earlier.is_none_or(|it| !it.cleans)
            && [mode(&live.parsed), mode(&merged)].contains(&"nftables");
        let before =
            || Earlier { settings: live.settings_like(&merged), stamp: set.config.clone() };
        let earlier = Some(earlier.and_then(|it| it.earlier.clone()).unwrap_or_else(before));
        Ok(Some(Self { stamp, cleans, bridged, self_cleaning, earlier, abandoned: None }))
    }

    /// The change back to the earlier settings, unless this is it.
    pub(crate) fn reversed(&self, abandoned: Abandoned) -> Option<Self> {
        let earlier = self.earlier.as_ref().filter(|_| self.abandoned.is_none())?;
        Some(Self {
            stamp: crate::digest(&earlier.settings.to_string()),
            abandoned: Some(abandoned),
            ..self.clone()
        })
    }

    /// The settings that hold in place of those of this generation of the spec, since they have failed.
    pub(crate) fn settings_instead(&self, generation: i64) -> Option<&Value> {
        self.abandoned.as_ref().filter(|it| it.generation == generation)?;
        Some(&self.earlier.as_ref()?.settings)
    }

    /// Whether a pod with this [configuration](crate::observe::PodView::configuration) needs no change.
    pub(crate) fn is_met_by(&self, configuration: &str) -> bool {
        let is_untouched = self.earlier.as_ref().is_some_and(|it| it.stamp == configuration);
        configuration.trim_end_matches('+') == self.stamp
            || (self.abandoned.is_some() && is_untouched)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    #[rstest]
    #[case::kubeadm(json!(["kube-proxy", "--config=/var/lib/kube-proxy/config.conf"]), None)]
    #[case::two_words(json!(["kube-proxy", "--config", "/etc/config.conf"]), None)]
    #[case::the_same_by_flag(json!(["sh", "-c", "kube-proxy --v=2 --proxy-mode ipvs"]), None)]
    #[case::another_by_flag(json!(["kube-proxy", "--proxy-mode=iptables"]), Some("its flags"))]
    #[case::the_default(json!(["kube-proxy"]), Some("its flags"))]
    #[case::another_file(json!(["kube-proxy", "--config=/etc/proxy.yaml"]), Some("/etc/proxy.yaml"))]
    fn a_mode_is_set_only_where_kube_proxy_reads_it(
        #[case] command: serde_json::Value,
        #[case] place: Option<&str>,
    ) {
        let pod = json!({"containers": [{"command": command}], "volumes": [{"configMap": {"name": "kube-proxy"}}]});
        let why = super::why_unconfigurable(&pod, &json!({"mode": "ipvs"}));
        assert_eq!(why.is_some(), place.is_some(), "{why:?}");
        assert!(why.unwrap_or_default().contains(place.unwrap_or_default()));
    }
}
