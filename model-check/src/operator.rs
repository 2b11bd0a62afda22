//! The operator: what it can see of the world, and what the model's answers then change.
//!
//! A decision and its write are one event, as `commit` makes them. What the cluster's pass has
//! derived for the nodes may be any amount behind, since no commit checks that.

use serde_json::json;

use crate::{
    model::*,
    world::{Cluster, Events, Node, PRESENT, Phase, World},
};

fn settings(mode: &str) -> serde_json::Value {
    json!({"mode": mode})
}

fn facts(World { cluster, nodes }: &World) -> ClusterFacts {
    let (orders, is_pinned) = (&cluster.orders, |it: &Node| it.state.labels().profile.is_some());
    let (course, proxies) = (&orders.course, || nodes.iter().filter_map(|it| it.proxy.as_ref()));
    let is_delivered = course.change().is_none_or(|it| it.stamp == cluster.stamp);
    let needs_mode = orders.may_reconfigure()
        && course
            .change()
            .map_or(cluster.mode != cluster.wanted_mode, |it| !it.leads_to(cluster.wanted_mode));
    let change = needs_mode.then(|| {
        let present = Earlier { settings: settings(cluster.mode), stamp: cluster.stamp.clone() };
        let (stamp, modes) = (cluster.wanted_mode, [cluster.mode, cluster.wanted_mode]);
        course.change_to(stamp, modes, present, cluster.has_cilium())
    });
    let kube_proxy = KubeProxyFacts {
        placement: Some(cluster.placement),
        runs: proxies().next().is_some(),
        is_prepared: is_delivered,
        is_reconfigured: is_delivered
            && proxies().all(|pod| {
                course.change().is_none_or(|it| it.is_met_by(&pod.stamp, pod.has_restarted))
            }),
        is_fit: cluster.mode == cluster.wanted_mode || !orders.is_free_of_kube_proxy(),
        change,
        ..KubeProxyFacts::default()
    };
    ClusterFacts {
        standings: nodes.iter().map(|it| it.state.standing()).collect(),
        any_pinned: nodes.iter().any(is_pinned),
        any_unpinned: !nodes.iter().all(is_pinned),
        is_upgrading: false,
        cilium: if cluster.has_cilium() { cilium(cluster, nodes) } else { CiliumFacts::default() },
        kube_proxy,
    }
}

fn cilium(cluster: &Cluster, nodes: &[Node]) -> CiliumFacts {
    let (stage, has_canaries) = (cluster.orders.course.stage, cluster.orders.wishes.has_canaries);
    let is_due = cluster.has_new_values || cluster.default != stage.default_profile();
    let is_rolling = is_due || nodes.iter().any(|it| it.agent.is_outdated);
    CiliumFacts {
        replaces: Some(cluster.default != Profile::Off),
        lacks_templates: is_due,
        lacks_default: is_due,
        is_rolling,
        holds_up_switches: is_rolling && (is_due || !cluster.orders.lets_canaries_go()),
        lacks_profiles: cluster.orders.needs_profiles() && !cluster.has_profiles,
        workers_first: !has_canaries && !is_due && nodes.iter().all(|it| it.agent.is_outdated),
        ..CiliumFacts::default()
    }
}

/// The cluster's pass gives its orders anew.
pub(crate) fn look(world: &mut World) {
    let Orders { course, wishes, .. } = world.cluster.orders.clone();
    world.cluster.orders = Orders::new(course, wishes, &facts(world));
}

pub(crate) fn on_cluster(world: &World) -> Events<World> {
    let (World { cluster, nodes }, facts, mut events) = (world, facts(world), Events::new());
    let orders = Orders::new(cluster.orders.course.clone(), cluster.orders.wishes, &facts);
    let (stage, default) = (orders.course.stage, orders.course.stage.default_profile());
    let mut then = |what, change: &dyn Fn(&mut World)| events.push((what, world.with(change)));

    if let Verdict::Advance(course) = orders.decide(&facts) {
        then("the course changes", &|it| {
            it.cluster.orders.course = course.clone();
            look(it);
        });
    } else if orders != cluster.orders {
        then("the nodes get new orders", &look);
    }

    let is_unused = !nodes.iter().any(|it| cluster.places_proxy_on(it));
    let is_needed =
        orders.awaits_repair() && nodes.iter().any(|it| it.agent.phase != Phase::Routing);
    let is_unnoticed =
        orders.course.change().is_some() && nodes.iter().any(|it| it.state.counts_as_swept());
    let placement = orders.place(cluster.placement, is_needed || is_unnoticed, is_unused);
    let change = orders
        .change_to_deliver(Some(cluster.wanted_mode))
        .filter(|_| placement != Placement::Everywhere);
    let stamp = change.map_or(&cluster.stamp, |it| &it.stamp);
    if orders.may_configure(cluster.placement, Some(cluster.wanted_mode))
        && cluster.mode != cluster.wanted_mode
    {
        then("kube-proxy's ConfigMap changes", &|it| it.cluster.mode = cluster.wanted_mode);
    } else if (placement, stamp) != (cluster.placement, &cluster.stamp) {
        then("kube-proxy's DaemonSet changes", &|it| {
            (it.cluster.placement, it.cluster.stamp) = (placement, stamp.clone());
        });
    }

    if cluster.has_profiles != orders.needs_profiles() {
        then("the profiles are made or deleted", &|it| it.cluster.has_profiles ^= true);
    }
    let is_exposed = |it: &Node| it.proxy.is_some() && it.state.labels().profile.is_none();
    let would_clash = default == Profile::Full
        && cluster.default != default
        && cluster.placement.meets_the_default(is_unused, nodes.iter().any(is_exposed));
    let is_due = cluster.has_new_values || cluster.default != stage.default_profile();
    if is_due && cluster.has_cilium() && !would_clash && !orders.wishes.frozen {
        then("Helm makes a revision", &|it| {
            it.nodes.iter_mut().for_each(|node| node.agent.is_outdated |= cluster.has_new_values);
            (it.cluster.default, it.cluster.has_new_values) = (default, false);
        });
    }
    events
}

/// Whether a control-plane node would have to wait for this one.
pub(crate) fn is_busy_worker(cluster: &Cluster, node: &Node) -> bool {
    let course = &cluster.orders.course;
    let pods = course.change().zip(node.proxy.as_ref());
    let is_old = pods.is_some_and(|(change, pod)| !change.is_met_by(&pod.stamp, pod.has_restarted));
    !node.is_control_plane && (is_old || node.state.standing().has_work_in(course.stage))
}

fn seen<'a>(cluster: &'a Cluster, node: &'a Node, workers_have_work: bool) -> Seen<'a> {
    let (orders, state, is_up) = (&cluster.orders, &node.state, node.agent.phase > Phase::Down);
    let pods = orders.course.change().filter(|_| orders.prepared).zip(node.proxy.as_ref());
    let kube_proxy = KubeProxy {
        follows: true,
        is_everywhere: cluster.placement == Placement::Everywhere,
        present: node.proxy.is_some(),
        serves: node.proxy_phase() > Phase::Down,
        stray: None,
        needs_sweeping: pods.is_some_and(|(it, pod)| !it.is_met_by(&pod.stamp, pod.has_restarted)),
        cleaned: node.cleaner == Some(true),
        has_clean_up_pod: node.cleaner.is_some(),
    };
    let facts = NodeFacts {
        ready: true,
        selected: node.is_canary || !orders.wishes.has_canaries,
        is_control_plane: node.is_control_plane,
        workers_have_work: workers_have_work && !orders.wishes.has_canaries,

        failed_in: node.failure.as_ref().map(|it| it.generation),
        agent: cluster.has_cilium().then(|| (PRESENT.into(), is_up)),
        has_unfit_pod: state.pods_to_replace().iter().any(|it| it == PRESENT),
        outdated: Vec::from_iter(
            (node.agent.is_outdated && orders.delivered).then(|| PRESENT.into()),
        ),
        kube_proxy,
        // Any amount of time may pass between two events.
        drained: true,
        soaked: true,
        ..NodeFacts::default()
    };
    let mut seen = Seen { orders, state, facts };
    let by_cilium =
        !cluster.has_cilium() || (node.agent.phase == Phase::Routing && node.has_programs);
    let by_proxy = node.proxy_phase() == Phase::Routing;
    seen.facts.proven = seen.trial().is_some_and(|(probe, _)| match probe {
        Some(Router::Replacement) => by_cilium,
        Some(Router::KubeProxy) => by_proxy,
        Some(Router::Any) => by_cilium || by_proxy,
        // Where time stands in for a probe, it is long enough for whatever is Ready to route.
        None => node.agent.phase != Phase::Ready && node.proxy_phase() != Phase::Ready,
    });
    seen
}

/// What the other nodes mean for this one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Others {
    pub(crate) have_work: bool,
    pub(crate) leave_a_slot: bool,
}

pub(crate) fn on_node(cluster: &Cluster, node: &Node, others: Others) -> Events<Node> {
    let (mut seen, mut events) = (seen(cluster, node, others.have_work), Events::new());
    events.extend(stepped(node, seen.step(), others).map(|it| ("the node takes a step", it)));
    let is_crashing =
        node.agent.profile.is_some_and(|it| node.agent.phase == Phase::Down && node.breaks(it));
    seen.facts.is_failing = is_crashing && node.state.holds_slot() && seen.minds_crash(true);
    if let step @ Step::FallBack(_) = seen.step() {
        events.extend(stepped(node, step, others).map(|it| ("the node gives up on its agent", it)));
    }
    if node.state.awaits(Evidence::Consent) && node.flaw.is_none() && node.agent.phase > Phase::Down
    {
        seen.facts.retry = true;
        events.extend(
            stepped(node, seen.step(), others).map(|it| ("the mended node is retried", it)),
        );
    }
    if node.state.deletes(PRESENT, node.agent.phase > Phase::Down) {
        events.push(("the operator deletes the agent's pod", node.with(Node::replace_agent)));
    }
    let (is_asked, pod) = (node.state.labels().cleans, node.cleaner.map(|_| false));
    match cluster.orders.clean_up(is_asked, node.proxy.is_none(), pod) {
        CleanUp::Create => {
            events.push(("the clean-up pod is made", node.with(|it| it.cleaner = Some(false))))
        }
        CleanUp::Delete => {
            events.push(("the clean-up pod is deleted", node.with(|it| it.cleaner = None)))
        }
        CleanUp::Leave => {}
    }
    events
}

/// What the node does if its time runs out now. That is a fault, since it can happen again and again.
pub(crate) fn on_timeout(cluster: &Cluster, node: &Node, others: Others) -> Option<Node> {
    let mut seen = seen(cluster, node, others.have_work);
    let has_limit = seen.time_limit(Default::default(), Default::default()).is_some();
    (seen.facts.timed_out, seen.facts.proven) = (has_limit && node.state.holds_slot(), false);
    stepped(node, Some(seen.step()).filter(|it| matches!(it, Step::FallBack(_)))?, others)
}

fn stepped(node: &Node, step: Step, others: Others) -> Option<Node> {
    let (next, has_failed) = match step {
        Step::Begin(next) if others.leave_a_slot => (next, false),
        Step::Move(next) => (next, false),
        Step::FallBack(next) => (next, true),
        _ => return None,
    };
    let (state, why) = Default::default();
    let failure = has_failed.then_some(Failure { state, why, generation: 0, configuration: None });
    Some(node.with(|it| {
        it.failure = failure.or(it.failure.take().filter(|failure| it.state.keeps(failure, &next)));
        it.admission =
            next.admission(it.failure.is_some() || it.admission == Some(Admission::Wanted));
        it.state = next;
    }))
}
