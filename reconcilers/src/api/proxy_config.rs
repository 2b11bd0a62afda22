//! kube-proxy's ConfigMap, and whether kube-proxy reads it.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Editable, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::names::KUBE_PROXY;
use crate::support::{paths::items, references::Content};

pub(crate) const FILE: &str = "config.conf";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "Content")]
pub(crate) struct ProxyConfig {
    pub(crate) text: String,
    /// Null if its file is missing or is no configuration.
    pub(crate) parsed: Value,
}

impl From<Content> for ProxyConfig {
    fn from(mut stored: Content) -> Self {
        let text = stored.data.remove(FILE).unwrap_or_default();
        let parsed = serde_saphyr::from_str::<Value>(&text).ok();
        let parsed = parsed.filter(|it| it["kind"] == "KubeProxyConfiguration");
        Self { text, parsed: parsed.unwrap_or_default() }
    }
}

impl Editable for ProxyConfig {
    fn fields(&self) -> impl Serialize {
        Content { data: [(FILE.into(), self.text.clone())].into() }
    }
}

pub(crate) fn mode(configuration: &Value) -> &str {
    configuration["mode"].as_str().filter(|it| !it.is_empty()).unwrap_or("iptables")
}

fn ipvs(configuration: &Value) -> impl Iterator<Item = (&String, &Value)> {
    configuration["ipvs"].as_object().into_iter().flatten()
}

impl ProxyConfig {
    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(KUBE_PROXY).decoded_as()
    }

    /// The settings that would turn `other` into this again.
    pub(crate) fn settings_like(&self, other: &Value) -> Value {
        let own = |name: &String| self.parsed["ipvs"][name].clone();
        let changed = ipvs(other).filter(|(name, it)| own(name) != **it);
        let changed: Map<_, _> = changed.map(|(name, _)| (name.clone(), own(name))).collect();
        match changed.is_empty() {
            true => json!({"mode": mode(&self.parsed)}),
            false => json!({"mode": mode(&self.parsed), "ipvs": changed}),
        }
    }

    /// The configuration with our settings in it, unless it has them.
    pub(crate) fn merged(&self, settings: &Value) -> Option<Value> {
        // kubeadm writes `900s` back as `15m0s`.
        let span = |value: &Value| humantime::parse_duration(value.as_str()?).ok();
        let is_same = |a: &Value, b: &Value| a == b || (span(a).is_some() && span(a) == span(b));
        let has_mode = settings["mode"].is_null() || mode(settings) == mode(&self.parsed);
        if has_mode && ipvs(settings).all(|(name, it)| is_same(it, &self.parsed["ipvs"][name])) {
            return None;
        }
        let mut merged = self.parsed.clone();
        json_patch::merge(&mut merged, settings);
        Some(merged)
    }
}

/// The value of a flag in kube-proxy's command, which may be a line for a shell.
fn flag<'a>(pod_spec: &'a Value, name: &str) -> Option<&'a str> {
    let lines =
        ["command", "args"].into_iter().flat_map(|it| items(&pod_spec["containers"][0][it]));
    let words = lines.filter_map(Value::as_str).flat_map(|it| it.split([' ', '\n', '=']));
    words.filter(|it| !it.is_empty()).skip_while(|it| *it != name).nth(1)
}

pub(crate) fn is_mounted(pod_spec: &Value) -> bool {
    items(&pod_spec["volumes"]).iter().any(|it| it["configMap"]["name"] == "kube-proxy")
}

/// Whether kube-proxy takes its settings from the file that we edit.
pub(crate) fn is_read(pod_spec: &Value) -> bool {
    is_mounted(pod_spec)
        && flag(pod_spec, "--config").is_some_and(|path| path.ends_with(&format!("/{FILE}")))
}

/// Why these settings cannot be brought into effect for a kube-proxy with this pod, if they cannot.
pub(crate) fn why_unconfigurable(pod_spec: &Value, settings: &Value) -> Option<String> {
    let has_mode = flag(pod_spec, "--proxy-mode").unwrap_or("iptables") == mode(settings);
    let place = match flag(pod_spec, "--config") {
        _ if settings["mode"].is_null() || is_read(pod_spec) => return None,
        Some(path) => format!("the file {path}"),
        None if has_mode && settings["ipvs"].is_null() => return None,
        None => "its flags".into(),
    };
    Some(format!(
        "kube-proxy takes its settings from {place}, and we edit only {FILE} in the ConfigMap {KUBE_PROXY}"
    ))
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
