//! The tools that go on applying a Cilium which they have installed, and would undo our writes.

use reconvoy::Key;
use serde_json::Value;

use super::comparison::managers;

/// The start of a label, an annotation or a field manager, and the tool that it gives away.
const TRACES: [(&str, &str); 14] = [
    ("argocd", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/", "a Flux Kustomization"),
    ("kustomize-controller", "a Flux Kustomization"),
    ("helm-controller", "Flux"),
    ("objectset.rio.cattle.io/", "Rancher"),
    ("addonmanager.kubernetes.io/", "the add-on manager"),
    ("addon.kops.k8s.io/", "kOps"),
    ("kubernetes.azure.com/managedby", "AKS"),
    ("components.gke.io/", "GKE"),
    ("resources.gardener.cloud/", "Gardener"),
    ("kapp.k14s.io/", "kapp"),
    ("projectsveltos.io/", "Sveltos"),
    ("k0s.k0sproject.io/", "k0s"),
    ("config.k8s.io/owning-inventory", "a kpt or Talos inventory"),
];

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub(crate) enum Owner {
    /// The key of the `HelmRelease`.
    #[strum(to_string = "Flux's HelmRelease {0}")]
    Flux(Key),
    #[strum(to_string = "{0}")]
    Tool(String),
}

impl Owner {
    /// By the traces on one of Cilium's objects.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let label = |part| metadata["labels"][format!("helm.toolkit.fluxcd.io/{part}")].as_str();
        if let Some((namespace, name)) = label("namespace").zip(label("name")) {
            return Some(Self::Flux(Key::new(namespace, name)));
        }
        if let Some(kind) = metadata["ownerReferences"][0]["kind"].as_str() {
            return Some(Self::Tool(format!("the controller of a {kind}")));
        }
        let keys = ["labels", "annotations"].into_iter().filter_map(|it| metadata[it].as_object());
        let mut names = keys.flat_map(|it| it.keys().cloned()).chain(managers(object, None));
        let tool = names.find_map(|name| TRACES.iter().find(|it| name.starts_with(it.0)))?;
        Some(Self::Tool(tool.1.into()))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "managedFields": [{"manager": "terraform-provider-helm"}]}), None)]
    #[case(json!({"labels": {"helm.toolkit.fluxcd.io/name": "cni", "helm.toolkit.fluxcd.io/namespace": "flux"}}), Some("Flux's HelmRelease flux/cni"))]
    #[case(json!({"annotations": {"argocd.argoproj.io/tracking-id": "x"}}), Some("Argo CD"))]
    #[case(json!({"managedFields": [{"manager": "helm"}, {"manager": "argocd-controller"}]}), Some("Argo CD"))]
    #[case(json!({"ownerReferences": [{"kind": "CiliumConfig"}]}), Some("the controller of a CiliumConfig"))]
    fn a_tool_is_known_by_its_marks(#[case] metadata: Value, #[case] owner: Option<&str>) {
        assert_eq!(
            Owner::of(&json!({"metadata": metadata})).map(|it| it.to_string()).as_deref(),
            owner
        );
    }
}
