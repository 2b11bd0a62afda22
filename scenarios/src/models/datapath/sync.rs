//! A router's first sync, which comes well after it is Ready. Nothing in the API shows it.

use std::{collections::BTreeMap, time::Duration};

use reconvoy_sim::World;

use super::{Host, Mode, Table, change_host, has_flaw, host};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Router {
    KubeProxy,
    Cni,
}

/// How often each node's routers have started or stopped, by which a sync knows that it is overtaken.
#[derive(Clone, Default)]
pub(super) struct Lives(BTreeMap<(String, Router), u32>);

impl Router {
    /// Returns how long after its start it is Ready.
    pub(super) fn start(self, world: &mut World, node: &str) -> Duration {
        let (life, warm_up) = (self.stop(world, node), self.warm_up(world));
        let sync = world.delay(match self {
            Self::KubeProxy => 1000..=10_000,
            Self::Cni if has_flaw(world, node, "speed") => 40_000..=55_000,
            Self::Cni => 5000..=15_000,
        });
        let key = (node.to_owned(), self);
        world.after(warm_up + sync, move |world| {
            if world.state_mut::<Lives>().0.get(&key) == Some(&life)
                && world.get("nodes", "", &key.0).is_some()
            {
                self.sync(world, &key.0);
            }
        });
        warm_up
    }

    /// kube-proxy has no readiness probe, and waits only for its kubelet to say that it runs.
    pub(super) fn warm_up(self, world: &mut World) -> Duration {
        world.delay(if self == Self::KubeProxy { 100..=1500 } else { 2000..=10_000 })
    }

    /// Cancels a sync that is under way, and numbers the next.
    pub(super) fn stop(self, world: &mut World, node: &str) -> u32 {
        let life = world.state_mut::<Lives>().0.entry((node.into(), self)).or_default();
        *life += 1;
        *life
    }

    fn sync(self, world: &mut World, node: &str) {
        let before = Host { has_routed: true, ..host(world, node) };
        let (news, after) = match self {
            Self::KubeProxy => (
                "kube-proxy routes Services",
                Host { rules: Table::Live, has_had_kube_proxy: true, ..before },
            ),
            Self::Cni if has_flaw(world, node, "datapath") => return,
            Self::Cni => {
                ("the CNI routes Services", Host { bpf: Table::Live, has_loaded: true, ..before })
            }
        };
        world.note(node, news);
        change_host(world, node, after, "");
    }
}

/// Returns how long it takes to be Ready. `by` names a host's daemon, if it was one.
pub(crate) fn start_kube_proxy(world: &mut World, node: &str, mode: Mode, by: &str) -> Duration {
    change_host(world, node, host(world, node).with_kube_proxy(mode), by);
    Router::KubeProxy.start(world, node)
}

pub(crate) fn stop_kube_proxy(world: &mut World, node: &str, by: &str) {
    Router::KubeProxy.stop(world, node);
    change_host(world, node, host(world, node).without_kube_proxy(), by);
}
