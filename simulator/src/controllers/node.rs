//! Nodes: joining, going silent, rebooting and leaving, and the control plane's reaction.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Controller, insist, kubelet, placement, pods, writer};
use crate::{
    ApiError, Change, Model, Object, World,
    api::{error::Result, kinds::set_condition, schema::BUILTIN},
    json::Json,
};

/// How long the control plane waits for a silent kubelet before it doubts the node.
const GRACE: Duration = Duration::from_secs(50);
/// How long pods linger that are bound to a node which does not exist.
const QUARANTINE: Duration = Duration::from_secs(40);
const CONTROLLER: Controller = Controller { resource: "nodes", kind: "node lifecycle", sync };

pub(super) struct Lifecycle;

impl World {
    pub(crate) fn add_nodes(&mut self, count: usize) {
        for number in 1..=count {
            self.join_node(&format!("node-{number}")).ok();
        }
    }

    /// Registers a Linux node with a running kubelet.
    ///
    /// # Errors
    /// If the name is taken or is not a valid one.
    pub fn join_node(&mut self, name: &str) -> Result<Arc<Object>, ApiError> {
        let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
        let boot = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes()));
        let info = json!({"kubeletVersion": BUILTIN.table["version"], "operatingSystem": "linux", "bootID": boot});
        self.write_as("kubelet").create(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "status": {"nodeInfo": info},
        }))
    }

    /// Stops a node's kubelet for a while. Its containers keep running, unobserved.
    pub fn stop_kubelet(&mut self, node: &str, outage: Duration) {
        kubelet::machine(self, node).outages += 1;
        let node = node.to_owned();
        if outage > GRACE / self.haste {
            let node = node.clone();
            self.schedule(GRACE / self.haste, move |world| lose_contact(world, &node));
        }
        self.schedule(outage, move |world| {
            let machine = kubelet::machine(world, &node);
            machine.outages = machine.outages.saturating_sub(1);
            CONTROLLER.enqueue(world, node.clone());
            kubelet::wake(world, &node);
        });
    }

    /// Whether a node's kubelet is running. It is not from the moment that the power is cut.
    pub fn has_kubelet(&self, node: &str) -> bool {
        self.get("nodes", "", node).is_some() && !kubelet::is_down(self, node)
    }

    /// Cuts a node's power, and brings it back after a while.
    pub fn reboot_node(&mut self, node: &str, outage: Duration) {
        self.stop_kubelet(node, outage);
        kubelet::power_off(self, node);
        let (name, boot) = (node.to_owned(), format!("{:032x}", self.dice.other.u128(..)));
        self.schedule(outage, move |world| {
            if let Some(node) = world.get("nodes", "", &name).cloned() {
                world
                    .write_as("kubelet")
                    .merge_status(&node, json!({"nodeInfo": {"bootID": boot}}))
                    .ok();
            }
        });
    }
}

impl Model for Lifecycle {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("pods")
            && change.before.is_none()
            && let Some(node) = change.object()["spec"]["nodeName"].as_str()
            && world.get("nodes", "", node).is_none()
        {
            let node = node.to_owned();
            world.schedule(QUARANTINE / world.haste, move |world| collect_pods(world, &node));
        }
        if !change.is("nodes") {
            return;
        }
        let name = change.object().name().to_owned();
        if change.after.is_none() {
            kubelet::forget(world, &name);
            world.schedule(QUARANTINE / world.haste, move |world| collect_pods(world, &name));
        } else if change.alters("/spec") || change.alters("/status") {
            CONTROLLER.enqueue(world, name);
        }
    }
}

fn collect_pods(world: &mut World, node: &str) {
    if world.get("nodes", "", node).is_none() {
        for pod in world.pods_on(node).cloned().collect::<Vec<_>>() {
            insist(world, move |world| writer(world).delete_with(&pod, "Background", Some(0)));
        }
    }
}

fn set_ready(world: &mut World, manager: &'static str, object: &Object, state: &str) -> Result<()> {
    let mut status = object["status"].clone();
    set_condition(
        &mut status,
        json!({"type": "Ready", "status": state}),
        &world.server.timestamp(),
    );
    world.write_as(manager).set_status(object, status)
}

fn lose_contact(world: &mut World, name: &str) {
    let Some(node) = world.get("nodes", "", name).cloned() else { return };
    set_ready(world, "kube-controller-manager", &node, "Unknown").ok();
    for pod in
        world.pods_on(name).filter(|pod| pod.has_condition("Ready")).cloned().collect::<Vec<_>>()
    {
        set_ready(world, "kube-controller-manager", &pod, "False").ok();
    }
}

fn sync(world: &mut World, node: &Arc<Object>) -> Result<()> {
    let ready = node.has_condition("Ready");
    if !ready && kubelet::machine(world, node.name()).outages == 0 {
        kubelet::wake(world, node.name());
        return set_ready(world, "kubelet", node, "True");
    }
    let ours =
        ["not-ready", "unreachable", "unschedulable"].map(|it| format!("node.kubernetes.io/{it}"));
    let [_, unreachable, cordoned] = &ours;
    let wanted = [
        (node["spec"]["unschedulable"] == true, cordoned, "NoSchedule"),
        (!ready, unreachable, "NoSchedule"),
        (!ready, unreachable, "NoExecute"),
    ];
    let before = node["spec"]["taints"].items();
    let taints: Vec<Value> =
        (before.iter().filter(|taint| !ours.iter().any(|key| taint["key"] == *key)).cloned())
            .chain(
                wanted
                    .iter()
                    .filter(|it| it.0)
                    .map(|(_, key, effect)| json!({"key": key, "effect": effect})),
            )
            .collect();
    if taints != before {
        writer(world).merge(node, json!({"spec": {"taints": taints}}))?;
    }
    for taint in before.iter().filter(|taint| taint["effect"] == "NoExecute") {
        evict_intolerant(world, node.name(), taint);
    }
    Ok(())
}

fn evict_intolerant(world: &mut World, node: &str, taint: &Value) {
    for pod in world.pods_on(node).filter(|pod| pods::is_active(pod)).cloned().collect::<Vec<_>>() {
        let toleration = placement::toleration(pod["spec"]["tolerations"].items(), taint);
        let Some(seconds) = toleration.map_or(Some(0), |it| it["tolerationSeconds"].as_u64())
        else {
            continue;
        };
        let (node, taint) = (node.to_owned(), taint.clone());
        world.schedule(Duration::from_secs(seconds), move |world| {
            if world
                .get("nodes", "", &node)
                .is_some_and(|it| it["spec"]["taints"].items().contains(&taint))
            {
                let pod = pod.clone();
                insist(world, move |world| writer(world).delete(&pod));
            }
        });
    }
}
