//! What the API puts on a node.

use reconvoy_sim::{Object, World};
use serde_json::Value;

use crate::models::{SYSTEM, datapath::Program, machines};

pub(super) fn places_kube_proxy(world: &World, node: &Value) -> bool {
    machines::places_kube_proxy(world, node["metadata"]["name"].as_str().unwrap_or_default())
        .unwrap_or_else(|| {
            let set = world.get("daemonsets.apps", SYSTEM, "kube-proxy");
            set.is_some_and(|set| !set.is_deleting() && World::would_place(set, node))
        })
}

pub(super) fn has_other_cni(world: &World) -> bool {
    world.get("daemonsets.apps", SYSTEM, "calico-node").is_some()
}

pub(super) fn pod<'a>(world: &'a World, node: &str, program: Program) -> Option<&'a Object> {
    world.pods_on(node).find(|pod| Program::of(pod) == Some(program)).map(|pod| &**pod)
}
