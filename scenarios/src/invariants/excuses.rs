//! What the oracles that compare a run with one without faults must let pass, each for one reason.

use reconvoy_sim::{Change, Fault, Model, World};
use serde_json::Value;

use crate::models::proxy::without_local_names;

use super::care::Withdrawal;
use crate::models::{
    datapath::{Program, node_of},
    is_daemon,
};

pub(super) struct Handover;

impl Model for Handover {
    fn excuses_deletion(&self, world: &World, change: &Change) -> bool {
        let object = change.object();
        // A probe that a fault has spoilt is made anew.
        if change.is("services") {
            return object.label("k8s-app") == Some("reconvoy-probe");
        }
        if !change.is("pods") {
            return false;
        }
        let node = world.get("nodes", "", node_of(object));
        // How often a drain meets a pod depends on where that lands.
        let is_drained = node.is_none_or(|it| Withdrawal::Cordon.holds(it))
            && !is_daemon(object)
            && Program::of(object) != Some(Program::CleanUp);
        // A node that joins half-way needs restarts that it would not have needed later.
        let has_joined = node_of(object) == Fault::JOINER;
        // A clean-up that was cut off, or that its kubelet refused, has done nothing.
        let has_failed = Program::of(object) == Some(Program::CleanUp)
            && object["status"]["phase"] != "Succeeded";
        is_drained || has_joined || has_failed
    }
}

pub(super) struct Injector;

impl Model for Injector {
    /// Which of a StatefulSet's pods is not Ready when a change reaches it depends on the faults.
    fn excuses_deletion(&self, _: &World, change: &Change) -> bool {
        let pod = change.object();
        change.is("pods")
            && pod.label("statefulset.kubernetes.io/pod-name").is_some()
            && !pod.has_condition("Ready")
    }

    /// It says how a workload was when the last change reached it.
    fn is_history(&self, _: &str, field: &str) -> bool {
        field.ends_with("proxy-env.was-healthy")
    }

    /// The end of a `NO_PROXY` names the Services and nodes that there were when it was written.
    fn forget_history(&self, object: &mut Value) {
        match object {
            Value::String(list) => list.truncate(without_local_names(list).len()),
            Value::Array(items) => items.iter_mut().for_each(|it| self.forget_history(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.forget_history(it)),
            _ => {}
        }
    }
}
