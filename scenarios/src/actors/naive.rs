//! The way it is often done: flip the Helm value, and remove kube-proxy at once.

use std::time::Duration;

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Api;
use reconvoy::Result;
use reconvoy_reconcilers::{ClusterNetwork, resource::NAME};
use reconvoy_sim::Process;
use serde_json::json;

use crate::{SimulatedHelm, models::SYSTEM};

pub(crate) async fn run(process: Process) -> Result<()> {
    let networks = Api::<ClusterNetwork>::all(process.client());
    let daemon_sets = Api::<DaemonSet>::namespaced(process.client(), SYSTEM);
    loop {
        let spec = networks.get(NAME).await?.spec;
        let unwanted = spec.kube_proxy.is_some_and(|it| it.enabled == Some(false));
        if unwanted && daemon_sets.get_opt("kube-proxy").await?.is_some() {
            let (server, version) =
                (spec.api_server.unwrap_or_default(), spec.cilium.and_then(|it| it.version));
            let ipam = json!({"operator": {"clusterPoolIPv4PodCIDRList": spec.pod_cidrs}});
            let values = json!({"ipam": ipam, "kubeProxyReplacement": "true", "k8sServiceHost": server.host, "k8sServicePort": server.port});
            SimulatedHelm::new(&process).run(&version.unwrap_or_default(), values).await?;
            daemon_sets.delete("kube-proxy", &Default::default()).await?;
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}
