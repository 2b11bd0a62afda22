//! What scenario files can name.

use reconvoy_reconcilers::{ClusterNetwork, admin::Manifests, agent::Agent, handover, node_config};
use reconvoy_sim::{ApiError, Catalog, Sim, Step, World};
use serde_json::{Value, json};

use crate::{
    actors::{self, k8sd},
    invariants,
    models::{self, fleet, flux, helm, kubeadm, machines, proxy},
};

const SCENARIOS: &[&str] = &[
    include_str!("../files/upgrade.yaml"),
    include_str!("../files/naive-upgrade.yaml"),
    include_str!("../files/proxy-rotation.yaml"),
    include_str!("../files/proxy-bad-value.yaml"),
    include_str!("../files/proxy-revert.yaml"),
    include_str!("../files/proxy-takeover.yaml"),
    include_str!("../files/fresh-install.yaml"),
    include_str!("../files/byo-cni.yaml"),
    include_str!("../files/handover.yaml"),
    include_str!("../files/handover-back.yaml"),
    include_str!("../files/handover-reversed-midway.yaml"),
    include_str!("../files/canary.yaml"),
    include_str!("../files/failing-agents.yaml"),
    include_str!("../files/mode-change.yaml"),
    include_str!("../files/mode-change-drained.yaml"),
    include_str!("../files/kubeadm-upgrade.yaml"),
    include_str!("../files/helm-killed.yaml"),
    include_str!("../files/k8sd-upgrade.yaml"),
    include_str!("../files/mixed-version.yaml"),
];

/// The built-in scenarios, and the programs, fixtures and actions that a file of your own can name.
pub fn catalog() -> Catalog {
    let replaced = json!({
        "kubeProxyReplacement": true, "kubeProxyReplacementHealthzBindAddr": "0.0.0.0:10256",
        "k8sServiceHost": "192.0.2.10", "k8sServicePort": 6443, "gatewayAPI": {"enabled": true},
    });
    let catalog = Catalog::new()
        .program("reconvoy", actors::operator)
        .program("reconvoy-webhook", actors::operator_with_webhook)
        .program("naive", actors::naive::run)
        .program("node-daemon", actors::daemon::node_daemon::<Agent>)
        .fixture("k8sd-nodes", k8sd_nodes)
        .fixture("k8sd-network", k8sd_network)
        .action(
            "refresh-to-1.36",
            Step::run("the nodes are refreshed to k8sd 1.36", fleet::refresh_to_1_36),
        )
        .action("install-agents", Step::run("every node gets the agent", fleet::install_agents))
        .action(
            "replace-daemons",
            Step::run("the nodes get other daemons, in any order", fleet::replace_in_any_order),
        )
        .action(
            "k8sd-disables-kube-proxy",
            Step::run("k8s set network.kube-proxy-enabled=false", k8sd::disable_kube_proxy),
        )
        .fixture("kubeadm", |sim| sim.load(models::KUBEADM))
        .fixture("kubeadm-1.33", |sim| sim.setup(kubeadm::install_old))
        .fixture("no-cni", nodes)
        .fixture("other-cni", |sim| nodes(sim).load(models::OTHER_CNI))
        .fixture("cilium-1.17", |sim| cilium(sim, "1.17.12", &json!({})))
        .fixture("cilium-1.18", |sim| cilium(sim, "1.18.4", &json!({})))
        .fixture("cilium-1.19", |sim| cilium(sim, "1.19.4", &json!({})))
        .fixture("cilium-1.20", |sim| cilium(sim, "1.20.0", &json!({})))
        .fixture("cilium-1.18-alone", move |sim| cilium(sim, "1.18.4", &replaced))
        .fixture("flux", |sim| sim.model(flux::Flux))
        .fixture("cluster-network", cluster_network)
        .fixture("policy", |sim| {
            sim.setup(install(|it| {
                it["kind"].as_str().is_some_and(|it| it.starts_with("ValidatingAdmissionPolicy"))
            }))
        })
        .fixture("webhook", |sim| {
            sim.setup(install(|it| {
                it["kind"] == "Service" || it["kind"] == "MutatingWebhookConfiguration"
            }))
        })
        .fixture("proxy-clients", |sim| invariants::of_injection(sim.model(proxy::ProxyClients)))
        .fixture("openshift", |sim| sim.load(models::OPENSHIFT_CRD))
        .action("inject-as-capi", Step::run("cluster-capi-operator injects", proxy::inject_as_capi))
        .action("undo-web", Step::run("kubectl rollout undo deployment/web", proxy::undo_web))
        .action(
            "kubeadm-upgrade",
            Step::run("kubeadm upgrade", |world| kubeadm::upgrade(world, true)),
        )
        .action(
            "careless-kubeadm-upgrade",
            Step::run("kubeadm upgrade, which ignores proxy.disabled", |world| {
                kubeadm::upgrade(world, false)
            }),
        )
        .action(
            "rerun-pipeline",
            Step::run("the pipeline that installed Cilium runs again", helm::rerun_first),
        )
        .action(
            "abandon-revisions",
            Step::run("two Helm runs are killed", helm::abandon_two_revisions),
        )
        .action(
            "kill-helm",
            Step::run("Helm will get SIGKILL", |world| {
                helm::kill(world);
                Ok(())
            }),
        );
    SCENARIOS.iter().fold(catalog, |catalog, text| catalog.scenario(text))
}

const AGENT_ROLE: &str = "reconvoy-agent";

fn is_about_rights(object: &Value) -> bool {
    object["kind"] == "ServiceAccount" || object["apiVersion"] == "rbac.authorization.k8s.io/v1"
}

/// Creates a part of what `reconvoy manifests` prints.
fn install(is_wanted: fn(&Value) -> bool) -> impl Fn(&mut World) -> Result<(), ApiError> {
    let mut objects = Manifests::default().objects();
    objects.retain(is_wanted);
    move |world| {
        objects.iter().try_for_each(|it| world.write_as("kubectl").create(it.clone()).map(drop))
    }
}

/// The model of each node, and its invariants.
pub(crate) fn nodes(sim: Sim) -> Sim {
    invariants::of_routing(sim.model(models::datapath::Datapath).model(helm::History))
        .fault("helm-killed", helm::kill)
        .covers(handover::transitions().map(|transition| transition.to_string()))
}

/// Cilium as an administrator installed it with Helm.
fn cilium(sim: Sim, version: &'static str, values: &Value) -> Sim {
    let mut values = values.clone();
    values["ipam"] = json!({"operator": {"clusterPoolIPv4PodCIDRList": ["10.244.0.0/16"]}});
    nodes(sim).load(models::CILIUM_CRD).setup(move |world| helm::install(world, version, &values))
}

/// Nodes that k8sd 1.35 manages, and both signing keys. It comes before the fixture for Cilium.
fn k8sd_nodes(sim: Sim) -> Sim {
    let secret = |name: &str, pem: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": models::SYSTEM}, "stringData": {"key.pem": pem}}).to_string()
    };
    invariants::of_host_services(sim.model(machines::HostServices).model(fleet::Joiners))
        .load(secret(node_config::KEY_SECRET, models::SIGNING_KEY))
        .load(secret("k8sd-key", models::K8SD_KEY))
        .setup(install(|it| it["metadata"]["name"] == AGENT_ROLE))
        .setup(k8sd::bootstrap)
        .setup(fleet::start_on_k8sd)
}

/// Cilium as k8sd's network feature installed it, and goes on owning it.
fn k8sd_network(sim: Sim) -> Sim {
    nodes(sim).load(models::CILIUM_CRD).setup(|world| {
        world.state_mut::<k8sd::Database>().network = true;
        let (version, values) = k8sd::cilium(machines::Daemon::K8sd135);
        helm::install(world, version, &values)
    })
}

/// The CRD, the operator's roles, and what Reconvoy's operator is held to.
pub(crate) fn cluster_network(sim: Sim) -> Sim {
    let pause = json!({
        "apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": "cluster"},
        "spec": {"rollout": {"paused": true}},
    });
    invariants::of_status(sim)
        .crd::<ClusterNetwork>()
        .setup(install(|it| it["metadata"]["name"] != AGENT_ROLE && is_about_rights(it)))
        .strict_silence()
        .brake(Step::patch(pause.to_string()).described("the rollout is paused"))
}
