//! Setting Reconvoy and a cluster up on the real control plane.

use std::{net::TcpListener, process::Command};

use serde_json::{Value, json};

use crate::{ControlPlane, Kubelets, Running, eventually, tools};

pub const NETWORK: &str = "/apis/reconvoy.dev/v1alpha1/clusternetworks/cluster";

/// A value of the administrator's own, which taking the release over must keep.
const MTU: u32 = 1400;

pub fn network(spec: Value) -> Value {
    json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": "cluster"}, "spec": spec})
}

/// Null if the object has none of that type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether it is Ready with its present spec.
pub fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
}

impl ControlPlane {
    pub fn apply(&self, manifests: &str) {
        tools::apply(self.command("kubectl"), manifests);
    }

    pub fn install_crd(&self) {
        self.apply(&tools::run(
            Command::new(tools::built("reconvoy")).args(["manifests", "--crd-only"]),
        ));
        tools::run(self.command("kubectl").args([
            "wait",
            "--for=condition=Established",
            "crd",
            "--all",
        ]));
    }

    /// Applies `manifests`, and returns the address at which an operator is to answer the webhook.
    pub fn install_with_webhook(&self) -> String {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        self.install_crd();
        self.apply(&self.reconvoy(&["manifests", "--webhook-url", &format!("https://{address}")]));
        address
    }

    /// The output of a command, run as the administrator.
    pub fn reconvoy(&self, arguments: &[&str]) -> String {
        tools::run(
            tools::confined(tools::built("reconvoy"), &self.kubeconfig("admin")).args(arguments),
        )
    }

    pub fn start_operator(&self, user: &str, name: &str, flags: &[&str]) -> Running {
        let mut command = tools::confined(tools::built("reconvoy"), &self.kubeconfig(user));
        // Every real test shows that a dead proxy in its own environment does not stop it.
        command.env("HOSTNAME", name).env("HTTPS_PROXY", "http://127.0.0.1:1");
        command.arg("operator").args(flags);
        if !flags.contains(&"--helm") {
            command.arg("--helm").arg(tools::program("helm"));
        }
        Running::start(&command, &self.folder().join(format!("{name}.log")))
    }

    /// Nodes with kubeadm's kube-proxy and a Cilium 1.18 that Helm has installed.
    pub async fn add_kubeadm_nodes_with_cilium(&self, count: usize) -> Kubelets {
        let rest = self.rest().await;
        let kubelets = Kubelets::start(&rest);
        for number in 1..=count {
            rest.add_node(&format!("node-{number}")).await;
        }
        self.apply(include_str!("../../scenarios/src/models/kubeadm.yaml"));
        self.apply(&std::fs::read_to_string(tools::crd("ciliumnodeconfig-crd.yaml")).unwrap());
        let values =
            format!("MTU={MTU},ipam.operator.clusterPoolIPv4PodCIDRList={{10.244.0.0/16}}");
        let install = ["install", "cilium", "-n", "kube-system", "--set", &values];
        tools::run(self.command("helm").args(install).arg(tools::chart("1.18.4")));
        let runs = async || (rest.running("cilium").await.len() == count).then_some(());
        eventually("Cilium runs", runs).await;
        kubelets
    }

    /// Applies a scenario's objects, and returns the patch of its first step.
    pub fn apply_start_of(&self, scenario: &str, soak: &str) -> Value {
        let mut scenario: Value = serde_saphyr::from_str(scenario).unwrap();
        for object in scenario["cluster"]["objects"].as_array_mut().unwrap() {
            if object["kind"] == "ClusterNetwork" {
                object["spec"]["cilium"]["helm"] = json!({"chart": tools::charts()});
                object["spec"]["cilium"]["values"] = json!({"MTU": MTU});
                object["spec"]["rollout"] = json!({"soak": soak});
            }
            self.apply(&object.to_string());
        }
        scenario["steps"][0]["patch"].take()
    }
}
