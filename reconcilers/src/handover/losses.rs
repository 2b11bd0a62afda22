//! What works with one of kube-proxy and its replacement, and stops with the other.

use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::{ConfigMap, ContainerPort, Node, PersistentVolume, Pod, Service};
use kube::{Api, Client, ResourceExt, api::ListParams};
use reconvoy::{Key, Result};
use serde_json::{Value, json};

use super::{Risk, settings::Pace};
use crate::{
    SYSTEM,
    cilium::{
        CiliumSettings,
        paths::{at, is_on, text},
    },
    observe::major_minor,
    pages,
};

/// How many objects a message names.
const NAMED: usize = 3;
const SPARING: &str = "socketLB.hostNamespaceOnly";
/// From this kernel, a mount survives the translation of its address in the socket.
const SAFE_KERNEL: (u32, u32) = (6, 7);

/// What no object shows, and so cannot be refused.
pub(crate) const UNSEEN: &str = "once kube-proxy is gone, NodePorts are served on one address of each device, and ClusterIPs are closed to the outside unless bpf.lbExternalClusterIP is set";

fn host_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    let spec = pod.spec.iter().filter(|spec| spec.host_network != Some(true));
    let ports = spec.flat_map(|it| &it.containers).flat_map(|it| it.ports.iter().flatten());
    ports.filter(|it| it.host_port.is_some_and(|it| it > 0))
}

fn running() -> ListParams {
    ListParams::default().fields(pages::UNFINISHED)
}

/// Why the way back is refused, if it is: kube-proxy does not implement `hostPort`.
pub(super) async fn of_going_back(
    client: &Client,
    cilium: &CiliumSettings,
    pace: &Pace,
) -> Result<Option<String>> {
    if cilium.is_chained() || pace.accepted.contains(&Risk::HostPorts) {
        return Ok(None);
    }
    let pick = |pod: Pod| host_ports(&pod).next().map(|_| Key::of(&pod).to_string());
    let pods = pages::collect(&Api::all(client.clone()), running(), NAMED, pick).await?;
    let remedy = "set cni.chainingMode to portmap in spec.cilium.values and make those pods anew";
    Ok((!pods.is_empty()).then(|| {
        format!(
            "hostPort would stop working for {}; {remedy}, or {}",
            pods.join(", "),
            Risk::HostPorts.waiver()
        )
    }))
}

fn node_ports(values: &Value) -> RangeInclusive<i32> {
    let given = text(at(values, "nodePort.range"));
    let bounds = given
        .split_once(',')
        .and_then(|(low, high)| Some(low.trim().parse().ok()?..=high.trim().parse().ok()?));
    bounds.unwrap_or(30000..=32767)
}

fn of_service(service: &Service, values: &Value) -> Vec<Risk> {
    let ports = || service.spec.iter().flat_map(|it| it.ports.iter().flatten());
    holding([
        (
            Risk::Sctp,
            !is_on(at(values, "sctp.enabled"))
                && ports().any(|it| it.protocol.as_deref() == Some("SCTP")),
        ),
        (
            Risk::NodePortRange,
            ports().filter_map(|it| it.node_port).any(|it| !node_ports(values).contains(&it)),
        ),
    ])
}

fn of_pod(pod: &Pod, values: &Value) -> Vec<Risk> {
    let (spec, is_spared) = (pod.spec.as_ref(), is_on(at(values, SPARING)));
    let mut containers = spec
        .into_iter()
        .flat_map(|it| it.containers.iter().chain(it.init_containers.iter().flatten()));
    let runtime = spec.and_then(|it| it.runtime_class_name.as_deref()).unwrap_or_default();
    let is_sandboxed = ["kata", "gvisor", "runsc"].iter().any(|it| runtime.contains(it))
        || pod.labels().get("kubevirt.io").is_some_and(|it| it == "virt-launcher");
    let is_lost = |port: &ContainerPort| {
        port.host_port.is_some_and(|it| node_ports(values).contains(&it))
            || port
                .host_ip
                .as_ref()
                .is_some_and(|it| it.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback()))
    };
    let sidecars = ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"];
    holding([
        (Risk::Sidecars, !is_spared && containers.any(|it| sidecars.contains(&it.name.as_str()))),
        (Risk::Sandboxes, !is_spared && is_sandboxed),
        (Risk::HostPorts, host_ports(pod).any(is_lost)),
    ])
}

/// Whether it is mounted by NFS or SMB through a Service.
fn is_behind_a_service(volume: &PersistentVolume, cluster_ips: &[String]) -> bool {
    let spec = json!(volume.spec);
    let (driver, attributes) = (text(&spec["csi"]["driver"]), &spec["csi"]["volumeAttributes"]);
    let is_shared = spec["accessModes"].to_string().contains("ReadWriteMany");
    let servers = [&spec["nfs"]["server"], &attributes["server"], &attributes["source"]].map(text);
    let mut hosts = servers.iter().filter_map(|it| it.trim_start_matches('/').split('/').next());
    (is_shared && ["longhorn", "portworx", "robin"].iter().any(|it| driver.contains(it)))
        || hosts.any(|host| {
            host.split('.').any(|it| it == "svc") || cluster_ips.iter().any(|it| it == host)
        })
}

fn holding<const N: usize>(risks: [(Risk, bool); N]) -> Vec<Risk> {
    risks.into_iter().filter(|(_, holds)| *holds).map(|(risk, _)| risk).collect()
}

/// What would stop working once Cilium replaces kube-proxy, unless the values cure it or the spec accepts it.
pub(crate) async fn of_replacing(
    client: &Client,
    cilium: &CiliumSettings,
    pace: &Pace,
) -> Result<Vec<String>> {
    let (values, all) = (&cilium.values, ListParams::default);
    let (mut found, mut cluster_ips) = (Vec::new(), Vec::new());
    let mut note = |name: Key, risks: Vec<Risk>| {
        found.extend(risks.into_iter().map(|risk| (risk, name.to_string())));
        None::<()>
    };
    pages::collect(&Api::all(client.clone()), all(), 1, |it: Service| {
        cluster_ips.extend(it.spec.as_ref().and_then(|it| it.cluster_ip.clone()));
        note(Key::of(&it), of_service(&it, values))
    })
    .await?;
    pages::collect(&Api::all(client.clone()), running(), 1, |it: Pod| {
        note(Key::of(&it), of_pod(&it, values))
    })
    .await?;
    let is_old = |node: Node| {
        major_minor(&node.status?.node_info?.kernel_version)
            .is_none_or(|it| it < SAFE_KERNEL)
            .then_some(())
    };
    if !pages::collect(&Api::all(client.clone()), all(), 1, is_old).await?.is_empty() {
        pages::collect(&Api::all(client.clone()), all(), 1, |it: PersistentVolume| {
            note(
                Key::of(&it),
                holding([(Risk::NetworkVolumes, is_behind_a_service(&it, &cluster_ips))]),
            )
        })
        .await?;
    }
    let kube_proxy =
        Api::<ConfigMap>::namespaced(client.clone(), SYSTEM).get_opt("kube-proxy").await?;
    let configuration: Option<Value> =
        kube_proxy.and_then(|it| serde_saphyr::from_str(it.data?.get("config.conf")?).ok());
    let is_narrowed = configuration
        .is_some_and(|it| it["nodePortAddresses"][0].as_str().is_some_and(|it| it != "primary"));
    note(
        Key::new(SYSTEM, "kube-proxy"),
        holding([(
            Risk::NodePortAddresses,
            is_narrowed && at(values, "nodePort.addresses").is_null(),
        )]),
    );

    let kinds = [
        (Risk::Sctp, "SCTP Services would stop working", "set sctp.enabled in spec.cilium.values"),
        (
            Risk::NodePortRange,
            "NodePorts outside Cilium's range would stop working",
            "set nodePort.range in spec.cilium.values",
        ),
        (
            Risk::Sidecars,
            "a mesh's sidecars would be bypassed",
            &format!("set {SPARING} in spec.cilium.values"),
        ),
        (
            Risk::Sandboxes,
            "sandboxed pods would reach no Service",
            &format!("set {SPARING} in spec.cilium.values"),
        ),
        (
            Risk::HostPorts,
            "a hostPort on localhost or in the NodePort range would stop working",
            "move it",
        ),
        (
            Risk::NetworkVolumes,
            "mounts through a ClusterIP hang before Linux 6.7, unless it is patched",
            "upgrade the kernels",
        ),
        (
            Risk::NodePortAddresses,
            "nodePortAddresses would no longer hold",
            "copy it to nodePort.addresses in spec.cilium.values",
        ),
    ];
    let loss = |(risk, what, cure): (Risk, &str, &str)| {
        let names: Vec<_> = found
            .iter()
            .filter(|(it, _)| *it == risk)
            .take(NAMED)
            .map(|(_, name)| name.as_str())
            .collect();
        (!names.is_empty() && !pace.accepted.contains(&risk))
            .then(|| format!("{what}: {}; {cure}, or {}", names.join(", "), risk.waiver()))
    };
    Ok(kinds.into_iter().filter_map(loss).collect())
}
