//! A scheduler that knows selectors, node affinity, taints and pods that may not share a node, and
//! spreads pods evenly.

use std::sync::Arc;

use serde_json::json;

use super::{Controller, placement};
use crate::{
    Change, Model, Object, World,
    api::{error::Result, kinds::set_condition},
    json::Json,
};

const CONTROLLER: Controller = Controller { resource: "pods", kind: "scheduler", sync };

pub(super) struct Scheduler;

impl Model for Scheduler {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("pods") && change.object()["spec"]["nodeName"].is_null() {
            CONTROLLER.enqueue(world, change.object().key());
        } else if (change.is("pods") && change.after.is_none())
            || (change.is("nodes") && (change.alters("/spec") || change.alters("/metadata/labels")))
        {
            for key in world.pods_on("").map(|pod| pod.key()).collect::<Vec<_>>() {
                CONTROLLER.enqueue(world, key);
            }
        }
    }
}

fn sync(world: &mut World, pod: &Arc<Object>) -> Result<()> {
    let spec = &pod["spec"];
    if spec["nodeName"].is_string() || spec["schedulingGates"].is_array() || pod.is_deleting() {
        return Ok(());
    }
    let tolerations = spec["tolerations"].items();
    let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    let fits = |node: &&Arc<Object>| {
        placement::selects(spec, node.json())
            && placement::tolerates(tolerations, node.json(), &["NoSchedule", "NoExecute"])
            && !placement::shuns(world, pod, node.name())
            && (node["spec"]["unschedulable"] != true
                || placement::toleration(tolerations, &cordon).is_some())
    };
    let pinned =
        placement::target_node(pod).and_then(|name| world.get("nodes", "", name)).filter(fits);
    let load = |node: &&Arc<Object>| world.server.store.pod_count(node.name());
    let emptiest = || world.list("nodes", "").filter(fits).min_by_key(load);
    if let Some(node) = pinned.or_else(emptiest).cloned() {
        return world.write_as("kube-scheduler").bind(pod, node.name());
    }
    let mut status = pod["status"].clone();
    let stuck = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastProbeTime": null});
    set_condition(&mut status, stuck, &world.server.timestamp());
    world.write_as("kube-scheduler").set_status(pod, status)
}
