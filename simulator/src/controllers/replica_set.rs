//! The ReplicaSet controller.

use std::{cmp::Reverse, sync::Arc};

use super::{Controller, pods, writer};
use crate::{Object, World, api::error::Result, json::Json};

pub(super) const CONTROLLER: Controller =
    Controller { resource: "replicasets.apps", kind: "ReplicaSet", sync };

/// The most pods created or deleted in one sync.
const BURST: usize = 500;

fn sync(world: &mut World, set: &Arc<Object>) -> Result<()> {
    let mut active = pods::claim(world, set, "pods")?;
    active.retain(|pod| pods::is_active(pod));
    let total = active.len() as i64;
    let ready = pods::count(&active, |pod| pod.has_condition("Ready"));
    let available = pods::count(&active, |pod| pods::is_available(world, set, pod));
    if available < ready {
        CONTROLLER.enqueue_after(world, set, pods::min_ready(set));
    }
    let others = [
        ("fullyLabeledReplicas", total),
        ("readyReplicas", ready),
        ("availableReplicas", available),
    ];
    writer(world).set_status(set, pods::counters(set, &[("replicas", total)], &others))?;
    if set.is_deleting() {
        return Ok(());
    }

    let wanted = usize::try_from(set["spec"]["replicas"].int()).unwrap_or(0);
    for _ in (active.len()..wanted).take(BURST) {
        writer(world).create(pods::from_template(set, &set["spec"]["template"]))?;
    }
    // The least valuable go first: unbound, then unready, then young.
    active.sort_by_cached_key(|pod| {
        let created = pod["metadata"]["creationTimestamp"].text().to_owned();
        (pod["spec"]["nodeName"].is_string(), pod.has_condition("Ready"), Reverse(created))
    });
    let surplus = active.len().saturating_sub(wanted).min(BURST);
    active[..surplus].iter().try_for_each(|pod| writer(world).delete(pod))
}
