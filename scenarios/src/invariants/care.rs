//! Features and side effects: nothing is on before it can work, and nothing of anyone else's is lost.

use std::collections::BTreeSet;

use reconvoy_sim::{Actor, Change, Model, Object, StateCopier, World};
use serde_json::Value;

use crate::models::{
    NETWORKS, SYSTEM,
    chart::FEATURES,
    datapath::{Host, Hosts, PlainOperators, Program},
    items,
};

pub(super) struct Care;

#[derive(Clone, Default)]
struct Others {
    /// The nodes that someone else has taken out of service, and how.
    withdrawn: BTreeSet<(String, Withdrawal)>,
    /// The values that `kubeProxy.enabled` has ever had.
    goals: BTreeSet<bool>,
}

/// A way to take a node out of service.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Withdrawal {
    Cordon,
    FromLoadBalancers,
    /// For those that read no label. kube-proxy passes their checks even before it has made a rule.
    FromHealthChecks,
}

impl Withdrawal {
    pub(super) const ALL: [Self; 3] =
        [Self::Cordon, Self::FromLoadBalancers, Self::FromHealthChecks];

    pub(super) fn holds(self, node: &Object) -> bool {
        match self {
            Self::Cordon => node["spec"]["unschedulable"] == true,
            Self::FromLoadBalancers => {
                node.label("node.kubernetes.io/exclude-from-external-load-balancers").is_some()
            }
            Self::FromHealthChecks => items(&node["spec"]["taints"])
                .iter()
                .any(|it| it["key"] == "ToBeDeletedByClusterAutoscaler"),
        }
    }

    /// Whether it holds, and a process is why.
    pub(super) fn is_ours(self, world: &World, node: &Object) -> bool {
        let key = (node.name().to_owned(), self);
        self.holds(node) && world.state::<Others>().is_none_or(|it| !it.withdrawn.contains(&key))
    }
}

fn enabled_feature(config: &Object) -> Option<&'static str> {
    FEATURES.iter().map(|(_, key)| *key).find(|key| config["data"][key] == "true")
}

pub(super) fn host_changed(world: &mut World, node: &str, (before, after): (Host, Host)) {
    let feature =
        world.get("configmaps", SYSTEM, "cilium-config").and_then(|it| enabled_feature(it));
    if let Some(feature) = feature.filter(|_| before.had_replacement && !after.had_replacement) {
        world.violate("features", node, format!("it loses the replacement while {feature} is on"));
    }
    let is_plain = |host: &Host| host.agent.is_some() && !host.had_replacement;
    let clashes = |other: &Host| {
        (after.direct_return && is_plain(other)) || (other.direct_return && is_plain(&after))
    };
    if before.agent.is_none()
        && after.agent.is_some()
        && world.state::<Hosts>().is_some_and(|it| it.0.values().any(clashes))
    {
        world.violate(
            "features",
            node,
            "one node uses direct server return, and another lacks the replacement",
        );
    }
}

impl Model for Care {
    fn invariants(&self) -> Vec<&str> {
        vec!["features", "side-effects"]
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Others>()]
    }

    fn observe(&self, world: &mut World, change: &Change) {
        let object = change.object();
        let harm = match (&*change.resource, &change.before, &change.after) {
            (NETWORKS, ..) => {
                return world
                    .state_mut::<Others>()
                    .goals
                    .extend(object["spec"]["kubeProxy"]["enabled"].as_bool());
            }
            ("nodes", ..) => Withdrawal::ALL
                .map(|how| withdrawal_changed(world, change, how))
                .into_iter()
                .flatten()
                .next(),
            ("configmaps", Some(before), Some(after)) if object.name() == "cilium-config" => {
                config_changed(world, before, after)
            }
            _ if !change.actor.is_process() => None,
            ("configmaps", Some(before), Some(after)) if object.name() == "kube-proxy" => {
                lost_setting(before, after)
            }
            ("daemonsets.apps", Some(before), Some(after)) if object.name() == "kube-proxy" => {
                lost_affinity(before, after)
            }
            ("daemonsets.apps" | "pods", ..)
                if object.name().starts_with("calico")
                    || Program::of(object) == Some(Program::OtherCni) =>
            {
                Some("someone else's CNI is touched")
            }
            ("daemonsets.apps" | "configmaps", _, None) if object.name().starts_with("cilium") => {
                Some("Cilium is uninstalled")
            }
            ("secrets", _, None) if object.label("status") == Some("deployed") => {
                Some("Cilium's release is deleted")
            }
            _ => None,
        };
        harm.into_iter().for_each(|harm| world.violate("side-effects", object.name(), harm));
    }
}

fn withdrawal_changed(world: &mut World, change: &Change, how: Withdrawal) -> Option<&'static str> {
    let [held, holds] =
        [&change.before, &change.after].map(|it| it.as_ref().is_some_and(|it| how.holds(it)));
    if held == holds || change.actor == Actor::RESTORE {
        return None;
    }
    let (key, withdrawn) =
        ((change.object().name().into(), how), &mut world.state_mut::<Others>().withdrawn);
    if holds && !change.actor.is_process() {
        withdrawn.insert(key);
        return None;
    }
    (withdrawn.remove(&key) && change.actor.is_process()).then_some(match how {
        Withdrawal::Cordon => "someone else's cordon is lifted",
        Withdrawal::FromLoadBalancers | Withdrawal::FromHealthChecks => {
            "someone else has taken it out of load balancers, and it is put back"
        }
    })
}

fn config_changed(world: &mut World, before: &Object, after: &Object) -> Option<&'static str> {
    if let Some(feature) = enabled_feature(after).filter(|_| enabled_feature(before).is_none()) {
        let hosts = world.state::<Hosts>().into_iter().flat_map(|hosts| &hosts.0);
        let node = hosts
            .filter(|(_, host)| host.agent.is_some() && !host.had_replacement)
            .map(|(node, _)| node.clone())
            .next();
        let operator = world
            .state::<PlainOperators>()
            .is_some_and(|it| !it.0.is_empty())
            .then(|| "cilium-operator".to_owned());
        node.or(operator).into_iter().for_each(|it| {
            world.violate(
                "features",
                &it,
                format!("{feature} is turned on before it has the replacement"),
            )
        });
    }
    let [old, new] =
        [before, after].map(|it| it["data"]["cluster-pool-ipv4-cidr"].as_str().unwrap_or_default());
    let [replaced, replaces] =
        [before, after].map(|it| it["data"]["kube-proxy-replacement"] == "true");
    let goals = &world.state_mut::<Others>().goals;
    let unasked = replaced != replaces && !goals.is_empty() && !goals.contains(&!replaces);
    (!new.starts_with(old))
        .then_some("the pod pool shrinks")
        .or(unasked.then_some("the proxy mode changes, and nobody asked for that"))
}

fn lost_setting(before: &Object, after: &Object) -> Option<&'static str> {
    let [old, new] = [before, after].map(|it| {
        serde_saphyr::from_str::<Value>(it["data"]["config.conf"].as_str().unwrap_or_default())
            .unwrap_or_default()
    });
    let is_kept =
        |(key, value): (&String, &Value)| key == "mode" || key == "ipvs" || new[key] == *value;
    (!old.as_object().into_iter().flatten().all(is_kept))
        .then_some("a setting of kube-proxy's is lost")
}

fn lost_affinity(before: &Object, after: &Object) -> Option<&'static str> {
    let [old, new] = [before, after].map(|set| {
        let required = &set["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let all = items(&required["nodeSelectorTerms"]).iter().flat_map(|term| items(&term["matchExpressions"]));
        all.filter(|it| it["key"].as_str().is_some_and(|key| !key.starts_with("reconvoy.dev/"))).collect::<Vec<_>>()
    });
    (old != new).then_some("someone else's affinity is lost")
}
