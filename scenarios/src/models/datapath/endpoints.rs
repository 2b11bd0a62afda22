//! Services and their endpoints, which keep changing. Only a live router follows them.

use std::collections::BTreeMap;

use reconvoy_sim::World;

use super::host;
use super::referee::{self, Happening};

/// A router that is restarted in place is back well before the endpoints have changed this often.
const MISSED_IN_A_RESTART: u32 = 12;

/// The nodes that have lost their last live router, and how many changes each has missed. A change
/// makes no difference anywhere else, so changes are played only while there is such a node.
#[derive(Clone, Default)]
pub(super) struct Behind {
    missed: BTreeMap<String, u32>,
    is_changing: bool,
}

pub(super) fn follow(world: &mut World, node: &str) {
    let (host, behind) = (host(world, node), world.state_mut::<Behind>());
    if host.routes() || !host.has_routed {
        behind.missed.remove(node);
    } else {
        behind.missed.entry(node.into()).or_default();
        change_later(world);
    }
}

fn change_later(world: &mut World) {
    let behind = world.state_mut::<Behind>();
    if behind.missed.is_empty() || std::mem::replace(&mut behind.is_changing, true) {
        return;
    }
    let delay = world.delay(10_000..=20_000);
    world.after(delay, |world| {
        for (node, missed) in std::mem::take(world.state_mut::<Behind>()).missed {
            if missed == 0 {
                world.note(&node, "a Service's endpoints change, and nothing there follows them");
            }
            if missed + 1 == MISSED_IN_A_RESTART {
                referee::tell(world, &node, Happening::EndpointsMissed);
            } else if world.has_kubelet(&node) {
                world.state_mut::<Behind>().missed.insert(node, missed + 1);
            }
        }
        change_later(world);
    });
}
