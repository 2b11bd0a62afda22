//! What works with one of kube-proxy and its replacement, and stops with the other.

use std::{net::IpAddr, ops::RangeInclusive};

use k8s_openapi::api::core::v1::{ConfigMap, ContainerPort, Node, PersistentVolume, Pod, Service};
use kube::{Api, Client, ResourceExt};
use reconvoy::{Key, Result};
use serde_json::{Value, json};

use super::occupants::NAMED;
use crate::{
    api::{names::*, proxy_config::FILE},
    spec::{CiliumSettings, Pace, Risk, Risk::*},
    support::{
        pages::{self, UNFINISHED},
        paths::{at, is_on, text},
    },
};

const SPARE: &str = "set socketLB.hostNamespaceOnly in spec.cilium.values";
/// From this kernel, a mount survives the translation of its address in the socket.
const SAFE_KERNEL: (u32, u32) = (6, 7);
/// What no object shows, and so cannot be refused.
pub(crate) const UNSEEN: &str = "once kube-proxy is gone, NodePorts are served on one address of each device, and ClusterIPs are closed to the outside unless bpf.lbExternalClusterIP is set";

/// Each risk of the replacement, and its cure.
#[rustfmt::skip]
const LOSSES: [(Risk, &str, &str); 7] = [
    (Sctp, "SCTP Services would stop working", "set sctp.enabled in spec.cilium.values"),
    (NodePortRange, "NodePorts outside Cilium's range would stop working",
        "set nodePort.range in spec.cilium.values"),
    (Sidecars, "a mesh's sidecars would be bypassed", SPARE),
    (Sandboxes, "sandboxed pods would reach no Service", SPARE),
    (HostPorts, "a hostPort on localhost or in the NodePort range would stop working", "move it"),
    (NetworkVolumes, "mounts through a ClusterIP hang before Linux 6.7, unless it is patched",
        "upgrade the kernels"),
    (NodePortAddresses, "nodePortAddresses would no longer hold",
        "copy it to nodePort.addresses in spec.cilium.values"),
];

fn host_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    let spec = pod.spec.iter().filter(|spec| spec.host_network != Some(true));
    let ports = spec.flat_map(|it| &it.containers).flat_map(|it| it.ports.iter().flatten());
    ports.filter(|it| it.host_port.is_some_and(|it| it > 0))
}

/// Why the way back is refused, if it is: kube-proxy does not implement `hostPort`.
pub(crate) async fn of_going_back(
    client: &Client,
    cilium: &CiliumSettings,
    pace: &Pace,
) -> Result<Option<String>> {
    if cilium.is_chained() || pace.accepts(HostPorts) {
        return Ok(None);
    }
    let pick = |pod: Pod| host_ports(&pod).next().map(|_| Key::of(&pod).to_string());
    let pods = pages::collect(Api::all(client.clone()), UNFINISHED, NAMED, pick).await?.join(", ");
    let cure = "set cni.chainingMode to portmap in spec.cilium.values and make those pods anew";
    let loss = format!("hostPort would stop working for {pods}; {cure}, or {}", HostPorts.waiver());
    Ok((!pods.is_empty()).then_some(loss))
}

fn node_ports(values: &Value) -> RangeInclusive<i32> {
    let bounds =
        |(low, high): (&str, &str)| Some(low.trim().parse().ok()?..=high.trim().parse().ok()?);
    text(at(values, "nodePort.range")).split_once(',').and_then(bounds).unwrap_or(30000..=32767)
}

fn of_service(service: &Service, values: &Value) -> Vec<(Risk, bool)> {
    let ports = || service.spec.iter().flat_map(|it| it.ports.iter().flatten());
    let has_sctp = ports().any(|it| it.protocol.as_deref() == Some("SCTP"));
    let is_outside =
        ports().filter_map(|it| it.node_port).any(|it| !node_ports(values).contains(&it));
    vec![(Sctp, has_sctp && !is_on(at(values, "sctp.enabled"))), (NodePortRange, is_outside)]
}

fn of_pod(pod: &Pod, values: &Value) -> Vec<(Risk, bool)> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let is_exposed = !is_on(at(values, "socketLB.hostNamespaceOnly"));
    let mut containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let sidecars = ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"];
    let runtime = spec.runtime_class_name.as_deref().unwrap_or_default();
    let is_sandboxed = ["kata", "gvisor", "runsc"].iter().any(|it| runtime.contains(it))
        || pod.labels().get("kubevirt.io").is_some_and(|it| it == "virt-launcher");
    let is_lost = |port: &ContainerPort| {
        port.host_port.is_some_and(|it| node_ports(values).contains(&it))
            || port.host_ip.iter().any(|it| it.parse().is_ok_and(|it: IpAddr| it.is_loopback()))
    };
    vec![
        (Sidecars, is_exposed && containers.any(|it| sidecars.contains(&it.name.as_str()))),
        (Sandboxes, is_exposed && is_sandboxed),
        (HostPorts, host_ports(pod).any(is_lost)),
    ]
}

/// Whether it is mounted by NFS or SMB through a Service.
fn is_behind_a_service(volume: &PersistentVolume, cluster_ips: &[String]) -> bool {
    let spec = json!(volume.spec);
    let (driver, attributes) = (text(&spec["csi"]["driver"]), &spec["csi"]["volumeAttributes"]);
    let is_shared = spec["accessModes"].to_string().contains("ReadWriteMany");
    let servers = [&spec["nfs"]["server"], &attributes["server"], &attributes["source"]].map(text);
    let mut hosts = servers.iter().filter_map(|it| it.trim_start_matches('/').split('/').next());
    let is_service = |host: &str| {
        host.split('.').any(|it| it == "svc") || cluster_ips.iter().any(|it| it == host)
    };
    (is_shared && ["longhorn", "portworx", "robin"].iter().any(|it| driver.contains(it)))
        || hosts.any(is_service)
}

/// What would stop working with the replacement, unless the values cure it or the spec accepts it.
pub(crate) async fn of_replacing(
    client: &Client,
    cilium: &CiliumSettings,
    pace: &Pace,
) -> Result<Vec<String>> {
    let (values, mut found) = (&cilium.values, Vec::new());
    let mut note = |name: Key, risks: Vec<(Risk, bool)>| -> Option<()> {
        found.extend(risks.into_iter().filter(|it| it.1).map(|it| (it.0, name.to_string())));
        None
    };
    let service = |it: Service| {
        note(Key::of(&it), of_service(&it, values));
        it.spec?.cluster_ip
    };
    let cluster_ips = pages::all(client, "", service).await?;
    pages::all(client, UNFINISHED, |it: Pod| note(Key::of(&it), of_pod(&it, values))).await?;
    let kernel = |node: Node| Some(major_minor(&node.status?.node_info?.kernel_version));
    if pages::all(client, "", kernel).await?.iter().any(|it| *it < Some(SAFE_KERNEL)) {
        let hangs = |it: &_| vec![(NetworkVolumes, is_behind_a_service(it, &cluster_ips))];
        pages::all(client, "", |it| note(Key::of(&it), hangs(&it))).await?;
    }
    let map = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM).get_opt("kube-proxy").await?;
    let config: Option<Value> = map.and_then(|it| serde_saphyr::from_str(it.data?.get(FILE)?).ok());
    let first = config.as_ref().and_then(|it| it["nodePortAddresses"][0].as_str());
    let is_lost =
        first.is_some_and(|it| it != "primary") && at(values, "nodePort.addresses").is_null();
    note(KUBE_PROXY.into(), vec![(NodePortAddresses, is_lost)]);
    let loss = |(risk, what, cure): (Risk, &str, &str)| {
        let at_risk = found.iter().filter(|it| it.0 == risk && !pace.accepts(risk)).take(NAMED);
        let names = at_risk.map(|it| it.1.clone()).reduce(|a, b| a + ", " + &b)?;
        Some(format!("{what}: {names}; {cure}, or {}", risk.waiver()))
    };
    Ok(LOSSES.into_iter().filter_map(loss).collect())
}
