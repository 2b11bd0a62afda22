//! k8sd 1.35 and 1.36 as they behave: on every node, and on the control plane as publisher and as
//! the owner of Cilium.

use std::{io, pin::pin, sync::LazyLock, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::ConfigMap,
};
use kube::{
    Api,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use reconvoy_reconcilers::{
    agent::{Action, Host, Service},
    cilium::{Helm, Release},
    node_config::{Data, K8SD_CONFIG_MAP, K8sdShape, K8sdSigner, PublicKeys},
};
use reconvoy_sim::{ApiError, World};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::host::{SimulatedHost, finish_joining};
use crate::{
    SimulatedHelm, invariants,
    models::{
        K8SD_KEY, PUBLIC_KEYS, SYSTEM,
        machines::{Daemon, KUBELET_FILE, Machines},
    },
};

const CONTROL_PLANE: &str = "node-1";
const KUBE_PROXY: &str = "kube-proxy-enabled";
/// A 1.36 worker's own copy of `kube-proxy-enabled`.
const DATABASE: reconvoy_reconcilers::agent::File =
    reconvoy_reconcilers::agent::File::Arguments(Service::Etcd);

/// The control plane's database.
#[derive(Clone, Copy, Default)]
pub(crate) struct Database {
    pub(crate) kube_proxy: Option<bool>,
    /// Whether k8sd's network feature owns Cilium.
    pub(crate) network: bool,
}

fn shape(daemon: Daemon) -> K8sdShape {
    if daemon == Daemon::K8sd135 { K8sdShape::Struct } else { K8sdShape::Map }
}

fn signed_config(daemon: Daemon, database: Database) -> Value {
    static SIGNER: LazyLock<Option<K8sdSigner>> =
        LazyLock::new(|| K8sdSigner::from_pem(K8SD_KEY).ok());
    let mut data = Data::from([("cluster-dns".into(), "10.96.0.10".into())]);
    data.extend(
        (daemon == Daemon::K8sd136)
            .then(|| (KUBE_PROXY.into(), database.kube_proxy.unwrap_or(true).to_string())),
    );
    let data = SIGNER.as_ref().and_then(|signer| signer.sign(shape(daemon), data).ok());
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": K8SD_CONFIG_MAP, "namespace": SYSTEM}, "data": data})
}

/// What a 1.35 cluster has published.
pub(crate) fn bootstrap(world: &mut World) -> Result<(), ApiError> {
    world
        .write_as("ck-k8s-client")
        .apply(signed_config(Daemon::K8sd135, Database::default()))
        .map(drop)
}

/// `k8s set network.kube-proxy-enabled=false`, served by a 1.36 control plane.
pub(crate) fn disable_kube_proxy(world: &mut World) -> Result<(), ApiError> {
    let database = world.state_mut::<Database>();
    database.kube_proxy = Some(false);
    let config = signed_config(Daemon::K8sd136, *database);
    world.write_as("ck-k8s-client").apply(config).map(drop)
}

/// The chart version and values of its network feature.
pub(crate) fn cilium(daemon: Daemon) -> (&'static str, Value) {
    let mut values = json!({
        "k8sServiceHost": "127.0.0.1", "k8sServicePort": 6443, "envoy": {"enabled": false}, "operator": {"replicas": 1},
        "nodePort": {"enabled": true, "enableHealthCheck": daemon == Daemon::K8sd136},
    });
    if daemon == Daemon::K8sd135 {
        return ("1.18.4", values);
    }
    values["kubeProxyReplacement"] = json!(true);
    ("1.19.4", values)
}

pub(super) async fn run(host: &SimulatedHost, invitation: Option<Data>) -> Option<()> {
    if let Some(config) = invitation {
        host.write(DATABASE, config.get(KUBE_PROXY).map_or("true", String::as_str)).await.ok()?;
    }
    host.control(Service::Kubelet, Action::Start).await.ok()?;
    if wants_kube_proxy(host).await.ok()? {
        host.control(Service::KubeProxy, Action::Start).await.ok()?;
    }
    finish_joining(host).await.ok()?;
    let control_plane = async {
        if host.node() == CONTROL_PLANE {
            let database =
                host.on(None, |world, _| Some(*world.state_mut::<Database>())).await.ok()?;
            // It does not force, and does not try again.
            let (maps, config) = (
                Api::<ConfigMap>::namespaced(host.process.client(), SYSTEM),
                signed_config(host.daemon, database),
            );
            maps.patch(
                K8SD_CONFIG_MAP,
                &PatchParams::apply("ck-k8s-client"),
                &Patch::Apply(config),
            )
            .await
            .ok();
            while database.network && apply_network(host).await.is_none() {
                sleep(Duration::from_secs(10)).await;
            }
        }
        Some(())
    };
    futures::future::join(follow_config(host), control_plane).await.0
}

async fn wants_kube_proxy(host: &SimulatedHost) -> io::Result<bool> {
    Ok(host.daemon == Daemon::K8sd135 || host.read(DATABASE).await?.is_none_or(|it| it == "true"))
}

/// A worker restarts kube-proxy whatever the setting.
pub(super) async fn certificates_refreshed(host: &SimulatedHost) -> io::Result<()> {
    host.control(Service::Kubelet, Action::Restart).await?;
    if host.node() != CONTROL_PLANE || wants_kube_proxy(host).await? {
        host.control(Service::KubeProxy, Action::Restart).await?;
    }
    Ok(())
}

/// It starts over every five minutes.
async fn follow_config(host: &SimulatedHost) -> Option<()> {
    loop {
        let only = watcher::Config::default().fields(&format!("metadata.name={K8SD_CONFIG_MAP}"));
        let maps = watcher(Api::<ConfigMap>::namespaced(host.process.client(), SYSTEM), only)
            .touched_objects();
        let mut maps = pin!(maps.take_until(sleep(Duration::from_secs(300))));
        while let Some(Ok(map)) = maps.next().await {
            take(host, map.data.unwrap_or_default()).await.ok()?;
        }
        sleep(Duration::from_secs(3)).await;
    }
}

async fn take(host: &SimulatedHost, data: Data) -> io::Result<()> {
    if shape(host.daemon)
        .verify(&data, &PublicKeys::from_pem(PUBLIC_KEYS).unwrap_or_default())
        .is_err()
    {
        let reader = host.daemon.name();
        return host
            .on(None, move |world, node| {
                invariants::config_refused(world, node, reader, &data);
                Some(())
            })
            .await;
    }
    // It keeps the other lines, and sorts them all.
    let old = host.read(KUBELET_FILE).await?.unwrap_or_default();
    let wanted = data.get("cluster-dns").map(|value| format!("--cluster-dns=\"{value}\""));
    if let Some(wanted) = wanted.filter(|wanted| !old.lines().any(|line| line == wanted)) {
        let mut lines: Vec<_> = old
            .lines()
            .filter(|line| !line.starts_with("--cluster-dns="))
            .chain([wanted.as_str()])
            .collect();
        lines.sort_unstable();
        host.write(KUBELET_FILE, &(lines.join("\n") + "\n")).await?;
        host.control(Service::Kubelet, Action::Restart).await?;
    }
    if host.daemon == Daemon::K8sd135 {
        return Ok(());
    }
    let enabled = data.get(KUBE_PROXY).map_or("true", String::as_str);
    host.write(DATABASE, enabled).await?;
    if enabled == "true" {
        return host.control(Service::KubeProxy, Action::Start).await;
    }
    // Nothing checks that Cilium is ready.
    host.control(Service::KubeProxy, Action::Stop).await?;
    host.remove_rules().await
}

/// `None` if it has to be tried again. Features pause until every node is refreshed.
async fn apply_network(host: &SimulatedHost) -> Option<()> {
    let daemon = host.daemon;
    let is_uniform = host.on(None, move |world, _| {
        Some(world.state_mut::<Machines>().0.values().all(|it| it.daemon == daemon))
    });
    is_uniform.await.ok()?.then_some(())?;
    let (helm, (version, values)) = (SimulatedHelm::new(&host.process), cilium(daemon));
    let latest = helm.latest(&Release::new(SYSTEM, "cilium")).await.ok()??;
    if (latest.version.as_str(), &latest.values, latest.status.as_str())
        != (version, &values, "deployed")
    {
        helm.run(version, values).await.ok()?;
    }
    if daemon == Daemon::K8sd136 {
        // After every apply, changed or not.
        let (client, params) = (host.process.client(), PatchParams::default());
        let stamp =
            json!({"kubectl.kubernetes.io/restartedAt": format!("{:?}", host.process.clock()())});
        let restart =
            Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": stamp}}}}));
        Api::<Deployment>::namespaced(client.clone(), SYSTEM)
            .patch("cilium-operator", &params, &restart)
            .await
            .ok()?;
        Api::<DaemonSet>::namespaced(client, SYSTEM)
            .patch("cilium", &params, &restart)
            .await
            .ok()?;
    }
    Some(())
}
