//! kube-proxy and Cilium in the simulator, with every invariant on and no faults.

mod adoption;
mod conduct;
mod failures;
mod hazards;
mod reports;
mod scenarios;
mod settings;

use std::sync::{Arc, Mutex};

use reconvoy_scenarios::catalog;
use reconvoy_sim::{Oracle, Search, Sim, Step, World};
pub use reconvoy_tests::network;
use serde_json::{Value, json};

const RESOURCES: [&str; 7] = [
    "events",
    "nodes",
    "pods",
    "configmaps",
    "secrets",
    "daemonsets.apps",
    "clusternetworks.reconvoy.dev",
];

/// A spec for the fixtures' Cilium 1.18, with `more` merged in.
fn spec(more: Value) -> Value {
    let mut spec = json!({
        "podCIDRs": ["10.244.0.0/16"], "apiServer": {"host": "192.0.2.10"},
        "cilium": {"version": "1.18.4"}, "rollout": {"soak": "10s", "timeout": "2m"},
    });
    json_patch::merge(&mut spec, &more);
    spec
}

fn replaced() -> Value {
    spec(json!({"kubeProxy": {"enabled": false}}))
}

fn change(spec: Value) -> Step {
    Step::patch(network(spec).to_string())
}

fn node(name: &str, metadata: Value) -> String {
    let mut node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
    node["metadata"]["name"] = json!(name);
    node.to_string()
}

fn flawed(name: &str, flaw: &str) -> String {
    node(name, json!({"labels": {"sim.reconvoy.dev/breaks": flaw}}))
}

fn without_operator(fixtures: &str, spec: Value) -> Sim {
    let file = format!(
        "{{version: 1, name: test, cluster: {{with: [{fixtures}, cluster-network]}}, processes: []}}"
    );
    catalog().parse(&file).unwrap().load(network(spec).to_string())
}

fn sim(fixtures: &str, spec: Value) -> Sim {
    without_operator(fixtures, spec).process("operator", reconvoy_scenarios::operator)
}

/// The cluster at the end of a run.
struct End(Value);

/// Runs to the goal.
#[track_caller]
fn play(sim: Sim) -> End {
    let end = Arc::new(Mutex::new(Value::Null));
    let sink = end.clone();
    let keep = move |world: &World| {
        let all = RESOURCES.map(|it| {
            (it, world.list(it, "").map(|object| object.json().clone()).collect::<Value>())
        });
        *sink.lock().unwrap() = all.into_iter().collect();
        Value::Null
    };
    let report = Search::new().seeds(0).run(&sim.end_state("everything", keep));
    assert!(report.passed(), "{report}");
    End(end.lock().unwrap().take())
}

/// Runs to wherever it gets.
#[track_caller]
fn stall(sim: Sim) -> End {
    play(
        sim.without_oracle(Oracle::Converges)
            .without_oracle(Oracle::Silence)
            .converges_within("6m"),
    )
}

impl End {
    fn get(&self, resource: &str, name: &str) -> &Value {
        self.0[resource]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["metadata"]["name"] == name)
            .unwrap_or(&Value::Null)
    }

    fn status(&self) -> &Value {
        &self.get("clusternetworks.reconvoy.dev", "cluster")["status"]
    }

    fn config(&self) -> &Value {
        &self.get("configmaps", "cilium-config")["data"]
    }

    /// The nodes that have a pod whose image has this in its name.
    fn running(&self, image: &str) -> Vec<&str> {
        let pods = self.0["pods"].as_array().unwrap().iter();
        let pods = pods
            .filter(|pod| pod["spec"]["containers"][0]["image"].as_str().unwrap().contains(image));
        let mut nodes: Vec<_> = pods.filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
        nodes.sort_unstable();
        nodes
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.status().to_string().contains(text), "{:#}", self.status());
        self
    }
}
