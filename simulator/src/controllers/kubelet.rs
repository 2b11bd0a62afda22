//! Kubelets: they start and stop the containers of their pods, and report what they see.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{claims, placement, pods};
use crate::{
    Change, Model, Object, PodProgress, PodStart, StateCopier, World, api::kinds::set_condition,
    json::Json,
};

pub(super) struct Kubelets;

#[derive(Clone, Default)]
pub(super) struct Machines(BTreeMap<String, Machine>);

#[derive(Clone, Default)]
pub(super) struct Machine {
    /// How many faults are keeping the kubelet from running.
    pub(super) outages: u32,
    pods: BTreeMap<String, Sandbox>,
    /// Numbers the timers, so that one which was overtaken can tell.
    timers: u64,
}

#[derive(Clone)]
struct Sandbox {
    pod: Arc<Object>,
    state: State,
    starts: u32,
    timer: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Creating,
    /// Running, and Ready only after this long.
    WarmingUp(Duration),
    Running,
    BackingOff,
    Succeeded,
    Failed,
}

impl State {
    fn runs(self) -> bool {
        matches!(self, Self::WarmingUp(_) | Self::Running)
    }
}

pub(super) fn machine<'a>(world: &'a mut World, node: &str) -> &'a mut Machine {
    world.state_mut::<Machines>().0.entry(node.to_owned()).or_default()
}

impl Model for Kubelets {
    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Machines>()]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let node = change.object()["spec"]["nodeName"].as_str().filter(|_| change.is("pods"));
        if let Some(node) = node.filter(|_| change.actor != crate::Actor::Environment("kubelet")) {
            wake(world, node);
        }
    }
}

pub(super) fn wake(world: &mut World, node: &str) {
    world.enqueue("kubelet", node.to_owned(), sync);
}

pub(super) fn is_down(world: &World, node: &str) -> bool {
    world.state::<Machines>().and_then(|it| it.0.get(node)).is_some_and(|it| it.outages > 0)
}

fn sync(world: &mut World, node: &str) {
    if !world.has_kubelet(node) {
        return;
    }
    for pod in world.pods_on(node).cloned().collect::<Vec<_>>() {
        let is_known = machine(world, node).pods.contains_key(pod.uid());
        if !is_known && (!pods::is_finished(&pod) || pod.is_deleting()) {
            // A kubelet refuses a pod that is bound to a node which it does not select.
            let is_admitted = world
                .get("nodes", "", node)
                .is_some_and(|it| placement::selects(&pod["spec"], it.json()));
            let state = if is_admitted { State::Creating } else { State::Failed };
            machine(world, node)
                .pods
                .insert(pod.uid().to_owned(), Sandbox { pod, state, starts: 0, timer: None });
        }
    }
    for uid in machine(world, node).pods.keys().cloned().collect::<Vec<_>>() {
        sync_pod(world, node, &uid);
    }
}

fn live_pod(world: &World, known: &Object) -> Option<Arc<Object>> {
    world.get("pods", known.namespace(), known.name()).filter(|it| it.uid() == known.uid()).cloned()
}

fn sync_pod(world: &mut World, node: &str, uid: &str) {
    let Some(sandbox) = machine(world, node).pods.get(uid) else { return };
    let (known, state, starts, waiting) =
        (sandbox.pod.clone(), sandbox.state, sandbox.starts, sandbox.timer.is_some());
    let live = live_pod(world, &known);
    let Some(pod) = live.clone().filter(|pod| !pod.is_deleting()) else {
        // The first sight of a deletion overtakes whatever was pending.
        if !(waiting && known.is_deleting()) {
            let delay = world.delay(200..=3000);
            let mut deleting = live.unwrap_or(known);
            if !deleting.is_deleting() {
                Arc::make_mut(&mut deleting).stamp("deletionTimestamp", world.server.timestamp());
            }
            schedule(world, node, deleting, delay, tear_down);
        }
        return;
    };
    report(world, &pod, state, starts);
    match state {
        _ if waiting => {}
        State::Creating => {
            let delay = world.delay(500..=4000);
            schedule(world, node, pod, delay, start);
        }
        State::WarmingUp(delay) => schedule(world, node, pod, delay, pass_readiness),
        State::BackingOff => {
            schedule(world, node, pod, Duration::from_secs((5 << starts.min(6)).min(300)), start);
        }
        State::Running if pod["spec"]["restartPolicy"] != "Always" => {
            let delay = world.delay(500..=3000);
            schedule(world, node, pod, delay, poll);
        }
        State::Running | State::Succeeded | State::Failed => {}
    }
}

fn schedule(
    world: &mut World,
    node: &str,
    pod: Arc<Object>,
    delay: Duration,
    job: fn(&mut World, &str, &Object),
) {
    let host = machine(world, node);
    host.timers += 1;
    let (timer, node) = (Some(host.timers), node.to_owned());
    if let Some(sandbox) = host.pods.get_mut(pod.uid()) {
        (sandbox.timer, sandbox.pod) = (timer, pod.clone());
    }
    world.schedule(delay, move |world| {
        let sandbox = machine(world, &node).pods.get_mut(pod.uid());
        let due = sandbox.and_then(|it| it.timer.take_if(|set| Some(*set) == timer)).is_some();
        if due && world.has_kubelet(&node) {
            job(world, &node, &pod);
            sync_pod(world, &node, pod.uid());
        }
    });
}

fn start(world: &mut World, node: &str, pod: &Object) {
    if !inputs_exist(world, pod) {
        let delay = Duration::from_secs(10) / world.haste;
        return schedule(world, node, Arc::new(pod.clone()), delay, start);
    }
    let outcome = world.models.clone().iter().find_map(|model| model.start_pod(world, pod));
    let Some(sandbox) = machine(world, node).pods.get_mut(pod.uid()) else { return };
    sandbox.starts += 1;
    sandbox.state = match outcome {
        Some(PodStart::Crashes) => after_crash(pod),
        Some(PodStart::WarmsUp(delay)) => State::WarmingUp(delay),
        Some(PodStart::Runs) | None => State::Running,
    };
}

fn pass_readiness(world: &mut World, node: &str, pod: &Object) {
    machine(world, node)
        .pods
        .get_mut(pod.uid())
        .into_iter()
        .for_each(|it| it.state = State::Running);
}

fn after_crash(pod: &Object) -> State {
    if pod["spec"]["restartPolicy"] == "Never" { State::Failed } else { State::BackingOff }
}

fn poll(world: &mut World, node: &str, pod: &Object) {
    match world.models.clone().iter().find_map(|model| model.poll_pod(world, pod)) {
        Some(PodProgress::Continues) => {}
        Some(PodProgress::Fails) => stop(world, node, pod, after_crash(pod)),
        Some(PodProgress::Succeeds) | None => stop(world, node, pod, State::Succeeded),
    }
}

fn stop(world: &mut World, node: &str, pod: &Object, then: State) {
    let Some(sandbox) = machine(world, node).pods.get_mut(pod.uid()) else { return };
    if std::mem::replace(&mut sandbox.state, then).runs() {
        world.models.clone().iter().for_each(|model| model.stop_pod(world, pod));
    }
}

fn tear_down(world: &mut World, node: &str, pod: &Object) {
    stop(world, node, pod, State::Failed);
    machine(world, node).pods.remove(pod.uid());
    let pod = pod.clone();
    super::insist(world, move |world| {
        world.write_as("kubelet").delete_with(&pod, "Background", Some(0))
    });
}

/// Ends every container at once. The kubelet starts them again when it is back.
pub(super) fn power_off(world: &mut World, node: &str) {
    let sandboxes = &mut machine(world, node).pods;
    sandboxes.values_mut().for_each(|sandbox| sandbox.timer = None);
    let running = sandboxes.values().filter(|sandbox| sandbox.state.runs());
    let running: Vec<_> = running.map(|sandbox| sandbox.pod.clone()).collect();
    for pod in running {
        let then =
            if pod["spec"]["restartPolicy"] == "Never" { State::Failed } else { State::Creating };
        stop(world, node, &pod, then);
    }
    world.models.clone().iter().for_each(|model| model.power_off(world, node));
}

pub(super) fn forget(world: &mut World, node: &str) {
    power_off(world, node);
    world.state_mut::<Machines>().0.remove(node);
}

/// Whether every ConfigMap, Secret and claim that the pod needs is there.
fn inputs_exist(world: &World, pod: &Object) -> bool {
    let exists = |resource, name: &str| world.get(resource, pod.namespace(), name).is_some();
    let found = |resource, reference: &Value, field| {
        reference.is_null()
            || reference["optional"] == true
            || exists(resource, reference[field].text())
    };
    let spec = &pod["spec"];
    let mut containers =
        ["initContainers", "containers"].iter().flat_map(|list| spec[list].items());
    claims::used_by(pod).all(|claim| exists("persistentvolumeclaims", claim))
        && spec["volumes"].items().iter().all(|it| {
            found("configmaps", &it["configMap"], "name")
                && found("secrets", &it["secret"], "secretName")
        })
        && containers.all(|container| {
            container["env"].items().iter().map(|it| &it["valueFrom"]).all(|it| {
                found("configmaps", &it["configMapKeyRef"], "name")
                    && found("secrets", &it["secretKeyRef"], "name")
            }) && container["envFrom"].items().iter().all(|it| {
                found("configmaps", &it["configMapRef"], "name")
                    && found("secrets", &it["secretRef"], "name")
            })
        })
}

fn report(world: &mut World, pod: &Object, state: State, starts: u32) {
    let (ready, restarts) = (state == State::Running, starts.saturating_sub(1));
    let (phase, detail) = match state {
        // After a restore of etcd, a pod can show as Ready that this kubelet has yet to start.
        State::Creating if starts == 0 && !pod.has_condition("Ready") => return,
        State::Creating => ("Running", json!({"waiting": {"reason": "ContainerCreating"}})),
        State::BackingOff => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        State::WarmingUp(_) | State::Running => ("Running", json!({"running": {}})),
        State::Succeeded => {
            ("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}}))
        }
        State::Failed => ("Failed", json!({"terminated": {"exitCode": 1, "reason": "Error"}})),
    };
    let reported = &pod["status"]["containerStatuses"][0];
    if reported["state"] == detail
        && reported["restartCount"] == restarts
        && pod.has_condition("Ready") == ready
    {
        return;
    }
    let (mut status, now) = (pod["status"].clone(), world.server.timestamp());
    let containers = pod["spec"]["containers"].items().iter().map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "restartCount": restarts, "state": detail,
        })
    });
    status.set("phase", phase);
    status.fill("startTime", now.as_str());
    status.set("containerStatuses", containers.collect::<Value>());
    set_condition(
        &mut status,
        json!({"type": "Ready", "status": if ready { "True" } else { "False" }}),
        &now,
    );
    if let Some(error) =
        world.write_as("kubelet").set_status(pod, status).err().filter(|it| it.is_suspension())
    {
        let node = pod["spec"]["nodeName"].text().to_owned();
        world.schedule(super::retry_after(world, &error), move |world| wake(world, &node));
    }
}
