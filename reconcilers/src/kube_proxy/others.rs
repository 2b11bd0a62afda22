//! A kube-proxy that is not the DaemonSet `kube-system/kube-proxy`, and so not ours to steer.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use reconvoy::{Key, Result};

use crate::{SYSTEM, observe::split_image, pages};

fn is_other(pod: &Pod) -> bool {
    let runs_it = pod.spec.iter().flat_map(|it| &it.containers).any(|container| {
        let words: Vec<_> = container.command.iter().chain(&container.args).flatten().collect();
        let program = split_image(container.image.as_deref().unwrap_or_default()).0;
        let names =
            [program, &container.name].into_iter().chain(words.first().map(|it| it.as_str()));
        names
            .filter_map(|it| it.rsplit('/').next())
            .any(|it| ["kube-proxy", "kube-proxy-amd64", "kube-proxy-arm64"].contains(&it))
            && words.iter().all(|it| *it != "--cleanup")
    });
    let is_linux = pod
        .spec
        .iter()
        .flat_map(|it| &it.node_selector)
        .all(|it| it.get("kubernetes.io/os").is_none_or(|os| os == "linux"));
    let is_ours =
        pod.owner_references().iter().any(|it| it.kind == "DaemonSet" && it.name == "kube-proxy");
    runs_it && is_linux && !is_ours
}

/// A pod of one, such as a static pod.
pub(crate) async fn other_pod(client: &Client) -> Result<Option<Key>> {
    let (pods, running) =
        (Api::namespaced(client.clone(), SYSTEM), ListParams::default().fields(pages::UNFINISHED));
    Ok(pages::collect(&pods, running, 1, |pod: Pod| is_other(&pod).then(|| Key::of(&pod)))
        .await?
        .pop())
}
