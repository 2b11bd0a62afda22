//! kubeadm's configuration, and Cilium's for single nodes.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::discovery::Scope,
};
use reconvoy::{Editable, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FIELD: &str = "ClusterConfiguration";
/// It says that `proxy.disabled` is ours to take back.
const OURS: &str = "reconvoy.dev/disabled-proxy";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "ConfigMap")]
pub(crate) struct KubeadmConfig {
    pub(crate) text: String,
    pub(crate) parsed: Value,
    pub(crate) disabled_by_us: bool,
}

impl KubeadmConfig {
    pub(crate) const KEY: &str = "kube-system/kubeadm-config";

    pub(crate) fn source() -> Source<Self> {
        Source::<ConfigMap>::all().only(Self::KEY).decoded_as()
    }
}

impl From<ConfigMap> for KubeadmConfig {
    fn from(map: ConfigMap) -> Self {
        let disabled_by_us = map.annotations().contains_key(OURS);
        let text = map.data.unwrap_or_default().remove(FIELD).unwrap_or_default();
        Self { parsed: serde_saphyr::from_str(&text).unwrap_or_default(), text, disabled_by_us }
    }
}

impl Editable for KubeadmConfig {
    fn fields(&self) -> impl Serialize {
        let annotations = json!({OURS: self.disabled_by_us.then_some("true")});
        json!({"metadata": {"annotations": annotations}, "data": {FIELD: self.text}})
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeConfig {
    #[serde(default)]
    pub(crate) spec: Value,
}

impl NodeConfig {
    /// The kind before Cilium 1.16, and since.
    pub(crate) fn versions() -> [Source<DynamicObject>; 2] {
        ["v2alpha1", "v2"].map(|version| {
            let kind = GroupVersionKind::gvk("cilium.io", version, "CiliumNodeConfig");
            Source::dynamic(ApiResource::from_gvk(&kind), Scope::Namespaced)
        })
    }

    pub(crate) fn version_for(cilium_minor: u32) -> usize {
        usize::from(cilium_minor >= 16)
    }
}

impl Editable for NodeConfig {
    fn fields(&self) -> impl Serialize {
        self
    }
}
