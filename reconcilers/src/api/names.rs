//! The names of objects, labels and annotations. `docs/reference.md` says what each of ours means.

pub(crate) const SYSTEM: &str = "kube-system";
/// The key of kube-proxy's DaemonSet, and of its ConfigMap.
pub(crate) const KUBE_PROXY: &str = "kube-system/kube-proxy";

// On a Node. The profile is apart from kube-proxy's label, so that they need not change together.
pub(crate) const PROFILE_LABEL: &str = "reconvoy.dev/cilium-profile";
pub(crate) const KUBE_PROXY_LABEL: &str = "reconvoy.dev/kube-proxy";
pub(crate) const CLEANING_LABEL: &str = "reconvoy.dev/cleaning";
pub(crate) const KUBELET_LABEL: &str = "reconvoy.dev/kubelet-settings";
pub(crate) const CORDONED: &str = "reconvoy.dev/cordoned";
pub(crate) const UNBALANCED: &str = "reconvoy.dev/unbalanced";
pub(crate) const FAILURE: &str = "reconvoy.dev/failure";
pub(crate) const RETRY: &str = "reconvoy.dev/retry";
pub(crate) const SKIP: &str = "reconvoy.dev/skip";
pub(crate) const REPORT: &str = "reconvoy.dev/agent";
/// The boot in which the replacement was seen to run. In a later one it has yet to start, so a node
/// agent that has not acted on the label by then ignores it, and the node's switch begins again.
pub(crate) const SEEN_IN_BOOT: &str = "reconvoy.dev/seen-in-boot";

/// On Cilium's workloads: a digest of the chart version and values that they came from. On their pod
/// templates it changes only when pods must restart, which the chart does not see to by itself.
pub(crate) const STAMP: &str = "reconvoy.dev/values";
pub(crate) const WAS_ON_DELETE: &str = "reconvoy.dev/was-on-delete";
/// On kube-proxy's pods: a digest of the settings that they were made for.
pub(crate) const CONFIG_STAMP: &str = "reconvoy.dev/configuration";
pub(crate) const WAS_ROLLING: &str = "reconvoy.dev/was-rolling";
/// On the `ClusterNetwork`: consent to one set of objections, by its digest.
pub(crate) const OVERWRITE: &str = "reconvoy.dev/overwrite";

/// What a pod is there for. Its text is the label `k8s-app`, and the name of its DaemonSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[rustfmt::skip]
pub(crate) enum Role {
    #[strum(serialize = "cilium")] Agent,
    #[strum(serialize = "cilium-envoy")] Envoy,
    #[strum(serialize = "kube-proxy")] KubeProxy,
    #[strum(serialize = "kube-proxy-cleanup")] CleanUp,
    #[strum(serialize = "reconvoy-probe")] Probe,
}

impl Role {
    pub(crate) fn app(self) -> &'static str {
        self.into()
    }
}

/// The first two numbers of a version such as `v1.34.3+k3s1`, or a kernel's, which is no semver.
pub(crate) fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(|it: char| !it.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// An image's repository and tag.
pub(crate) fn split_image(image: &str) -> (&str, &str) {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, ""))
}

/// The minor version in an image's tag.
pub(crate) fn image_minor(image: &str) -> Option<u32> {
    Some(major_minor(split_image(image).1)?.1)
}

/// The field manager of the operator's injector.
pub(crate) const PROXY_ENV: &str = "reconvoy.dev/proxy-env";
