//! The DaemonSet controller. It works node by node, so that a change costs the same in any cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;

use super::{Controller, placement, pods, writer};
use crate::{Change, Model, Object, Selector, StateCopier, World, api::error::Result, json::Json};

const RESOURCE: &str = "daemonsets.apps";
const HASH: &str = "controller-revision-hash";
const CONTROLLER: Controller = Controller { resource: RESOURCE, kind: "DaemonSet", sync };

pub(super) struct DaemonSets;

/// What is known of each DaemonSet, by UID.
#[derive(Clone, Default)]
struct Fleets(BTreeMap<String, Fleet>);

#[derive(Clone, Default)]
struct Fleet {
    generation: i64,
    hash: String,
    pods: BTreeMap<String, BTreeSet<String>>,
    dirty: BTreeSet<String>,
    /// The nodes of which each fact holds.
    facts: BTreeMap<Fact, BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    Wanted,
    Scheduled,
    Misscheduled,
    Ready,
    Available,
    Updated,
    /// A rolling update counts it against its limit.
    Disrupted,
    /// Its pod is outdated and available: replacing it takes a share of the limit.
    Outdated,
    /// Its pod is outdated and unavailable anyway.
    OutdatedAndDown,
}

fn fleet<'a>(world: &'a mut World, uid: &str) -> &'a mut Fleet {
    world.state_mut::<Fleets>().0.entry(uid.to_owned()).or_default()
}

impl Model for DaemonSets {
    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Fleets>()]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("pods") {
            for (pod, exists) in [(&change.before, false), (&change.after, true)] {
                if let Some(pod) = pod {
                    index_pod(world, pod, exists);
                }
            }
        } else if change.is("nodes")
            && (change.alters("/metadata/labels") || change.alters("/spec"))
        {
            for set in world.list(RESOURCE, "").cloned().collect::<Vec<_>>() {
                fleet(world, set.uid()).dirty.insert(change.object().name().to_owned());
                CONTROLLER.enqueue(world, set.key());
            }
        } else if change.is(RESOURCE) && change.after.is_none() {
            world.state_mut::<Fleets>().0.remove(change.object().uid());
        }
        CONTROLLER.observe(world, change);
    }
}

fn index_pod(world: &mut World, pod: &Object, exists: bool) {
    let owner = pod.controller().filter(|owner| owner["kind"] == "DaemonSet");
    let Some((owner, node)) = owner.zip(placement::target_node(pod)) else { return };
    if world.get(RESOURCE, pod.namespace(), owner["name"].text()).is_none() {
        return;
    }
    let fleet = fleet(world, owner["uid"].text());
    let pods = fleet.pods.entry(node.to_owned()).or_default();
    let _ = if exists { pods.insert(pod.key()) } else { pods.remove(&pod.key()) };
    fleet.dirty.insert(node.to_owned());
}

fn sync(world: &mut World, set: &Arc<Object>) -> Result<()> {
    let generation = set["metadata"]["generation"].int();
    if fleet(world, set.uid()).generation != generation {
        pods::claim(world, set, "pods")?;
        let nodes: Vec<_> = world.list("nodes", "").map(|node| node.name().to_owned()).collect();
        let fleet = fleet(world, set.uid());
        fleet.dirty.extend(nodes);
        (fleet.generation, fleet.hash) =
            (generation, pods::template_hash(&set["spec"]["template"]));
    }
    let mut outcome = Ok(());
    for node in std::mem::take(&mut fleet(world, set.uid()).dirty) {
        if let Err(error) = sync_node(world, set, &node) {
            fleet(world, set.uid()).dirty.insert(node);
            outcome = Err(error);
        }
    }
    if set["spec"]["updateStrategy"]["type"] == "RollingUpdate" && !set.is_deleting() {
        roll(world, set)?;
    }
    report(world, set).and(outcome)
}

/// The set's pods on a node, oldest first.
fn pods_on(world: &mut World, set: &Object, node: &str) -> Vec<Arc<Object>> {
    let keys = fleet(world, set.uid()).pods.get(node).cloned().unwrap_or_default();
    let mut pods: Vec<_> =
        keys.iter().filter_map(|key| world.server.store.by_key("pods", key).cloned()).collect();
    pods.sort_by(|a, b| {
        a["metadata"]["creationTimestamp"].text().cmp(b["metadata"]["creationTimestamp"].text())
    });
    pods
}

fn sync_node(world: &mut World, set: &Arc<Object>, name: &str) -> Result<()> {
    let spec = &set["spec"]["template"]["spec"];
    let node = world.get("nodes", "", name).cloned();
    let fits = |effects: &[&str]| {
        node.as_ref().is_some_and(|it| {
            placement::selects(spec, it.json())
                && placement::daemon_tolerates(spec, it.json(), effects)
        })
    };
    let (wanted, may_stay) = (fits(&["NoSchedule", "NoExecute"]), fits(&["NoExecute"]));
    let hash = fleet(world, set.uid()).hash.clone();
    let selector = Selector::from_json(&set["spec"]["selector"]);
    for stray in
        pods_on(world, set, name).iter().filter(|it| !selector.matches(&it["metadata"]["labels"]))
    {
        pods::disown(world, stray, &[set.uid()])?;
    }
    let all = pods_on(world, set, name);
    let (new, old): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|pod| pods::is_active(pod))
        .partition(|pod| pod.label(HASH) == Some(&hash));
    let available = |pod: &Arc<Object>| pods::is_available(world, set, pod);

    let surging =
        surge(set, 1) > 0 && !old.is_empty() && new.first().is_some_and(|it| !available(it));
    let first = all.first();
    let ready = wanted && first.is_some_and(|pod| pod.has_condition("Ready"));
    let outdated = wanted && new.is_empty() && old.len() == 1;
    let serving = first.is_some_and(|pod| pods::is_active(pod) && available(pod));
    let facts = [
        (Fact::Wanted, wanted),
        (Fact::Scheduled, wanted && first.is_some()),
        (Fact::Misscheduled, !wanted && node.is_some() && first.is_some()),
        (Fact::Ready, ready),
        (Fact::Available, wanted && first.is_some_and(available)),
        (Fact::Updated, wanted && first.is_some_and(|pod| pod.label(HASH) == Some(&hash))),
        (Fact::Disrupted, wanted && (!serving || surging)),
        (Fact::Outdated, outdated && serving),
        (Fact::OutdatedAndDown, outdated && !serving),
    ];
    let warming = all.iter().any(|pod| pod.has_condition("Ready") && !available(pod));
    let keep = match (may_stay, surging) {
        (false, _) => Vec::new(),
        (true, true) => old.first().into_iter().chain(new.first()).collect(),
        (true, false) => new.first().or(old.first()).into_iter().collect(),
    };
    let fleet = fleet(world, set.uid());
    for (fact, holds) in facts {
        let nodes = fleet.facts.entry(fact).or_default();
        let _ = if holds { nodes.insert(name.to_owned()) } else { nodes.remove(name) };
    }
    if warming {
        fleet.dirty.insert(name.to_owned());
        CONTROLLER.enqueue_after(world, set, pods::min_ready(set));
    }
    if set.is_deleting() {
        return Ok(());
    }
    // A bound pod of a removed node is the pod collector's business.
    let doomed = all
        .iter()
        .filter(|pod| !pod.is_deleting() && !keep.iter().any(|kept| kept.uid() == pod.uid()));
    for pod in doomed.filter(|pod| node.is_some() || pod["spec"]["nodeName"].is_null()) {
        writer(world).delete(pod)?;
    }
    if wanted && all.is_empty() {
        create(world, set, name)?;
    }
    Ok(())
}

fn surge(set: &Object, wanted: i64) -> i64 {
    pods::amount(&set["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"], wanted, true)
}

fn create(world: &mut World, set: &Object, node: &str) -> Result<()> {
    let mut pod = pods::from_template(set, &set["spec"]["template"]);
    let labels = pod.field("metadata").field("labels");
    labels.set(HASH, fleet(world, set.uid()).hash.as_str());
    labels
        .set("pod-template-generation", set.annotation("deprecated.daemonset.template.generation"));
    let spec = pod.field("spec");
    spec.set("tolerations", placement::daemon_tolerations(spec));
    let pin =
        json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
    spec.field("affinity")
        .field("nodeAffinity")
        .field(placement::REQUIRED)
        .set("nodeSelectorTerms", pin);
    writer(world).create(pod).map(drop)
}

fn roll(world: &mut World, set: &Object) -> Result<()> {
    let fleet = fleet(world, set.uid());
    let nodes = |fact| fleet.facts.get(&fact).into_iter().flatten();
    let count = |fact| fleet.facts.get(&fact).map_or(0, BTreeSet::len) as i64;
    let surge = surge(set, count(Fact::Wanted));
    let unavailable = &set["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"];
    let limit = pods::amount(unavailable, count(Fact::Wanted), true).max(surge).max(1);
    let room = usize::try_from(limit - count(Fact::Disrupted)).unwrap_or(0);
    let due: Vec<_> =
        nodes(Fact::OutdatedAndDown).chain(nodes(Fact::Outdated).take(room)).cloned().collect();
    for node in due {
        if surge > 0 {
            create(world, set, &node)?;
        } else {
            pods_on(world, set, &node).iter().try_for_each(|pod| writer(world).delete(pod))?;
        }
    }
    Ok(())
}

fn report(world: &mut World, set: &Object) -> Result<()> {
    let fleet = fleet(world, set.uid());
    let count = |fact| fleet.facts.get(&fact).map_or(0, BTreeSet::len) as i64;
    let always = [
        ("desiredNumberScheduled", count(Fact::Wanted)),
        ("currentNumberScheduled", count(Fact::Scheduled)),
        ("numberMisscheduled", count(Fact::Misscheduled)),
        ("numberReady", count(Fact::Ready)),
    ];
    let others = [
        ("updatedNumberScheduled", count(Fact::Updated)),
        ("numberAvailable", count(Fact::Available)),
        ("numberUnavailable", count(Fact::Wanted) - count(Fact::Available)),
    ];
    writer(world).set_status(set, pods::counters(set, &always, &others))
}
