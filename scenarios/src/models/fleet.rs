//! What administrators do to a fleet of host-service nodes.

use std::time::Duration;

use reconvoy_sim::{ApiError, Change, Model, World};

use super::machines::{self, Daemon, Order, machine};

/// Gives each node that joins a machine.
pub(crate) struct Joiners;

#[derive(Default)]
pub(crate) struct Fleet {
    /// How many things are still to be done to it.
    pub(crate) pending: u32,
    /// What every node is to have in the end, once that is decided.
    pub(crate) goal: Option<Daemon>,
}

fn later(
    world: &mut World,
    seconds: std::ops::RangeInclusive<u64>,
    job: impl FnOnce(&mut World) + Send + 'static,
) {
    world.state_mut::<Fleet>().pending += 1;
    let delay = world.delay(seconds.start() * 1000..=seconds.end() * 1000);
    world.after(delay.max(Duration::from_millis(1)), |world| {
        world.state_mut::<Fleet>().pending -= 1;
        job(world);
    });
}

fn names(world: &World) -> Vec<String> {
    world.list("nodes", "").map(|node| node.name().into()).collect()
}

pub(crate) fn start_on_k8sd(world: &mut World) -> Result<(), ApiError> {
    names(world).iter().for_each(|node| machines::add(world, node, Daemon::K8sd135));
    Ok(())
}

/// Refreshes the snap to 1.36 on one node after the other, the control plane first.
pub(crate) fn refresh_to_1_36(world: &mut World) -> Result<(), ApiError> {
    world.state_mut::<Fleet>().goal = Some(Daemon::K8sd136);
    for (rank, node) in (0..).zip(names(world)) {
        later(world, rank * 30..=rank * 30, move |world| {
            machines::install(world, &node, Daemon::K8sd136)
        });
    }
    Ok(())
}

/// Gives every node the Reconvoy agent in an order that the seed chooses, some by way of 1.36. One is
/// rolled back to 1.35 for a while, and certificates are refreshed meanwhile.
pub(crate) fn replace_in_any_order(world: &mut World) -> Result<(), ApiError> {
    world.state_mut::<Fleet>().goal = Some(Daemon::Reconvoy);
    let rolled_back = world.choose(names(world));
    for node in names(world) {
        let mut route = world
            .choose(vec![vec![Daemon::Reconvoy], vec![Daemon::K8sd136, Daemon::Reconvoy]])
            .unwrap_or_default();
        route.extend(
            [Daemon::K8sd135, Daemon::Reconvoy]
                .into_iter()
                .filter(|_| rolled_back.as_ref() == Some(&node)),
        );
        travel(world, node.clone(), route);
        for _ in 0..2 {
            let node = node.clone();
            later(world, 1..=420, move |world| {
                machine(world, &node)
                    .into_iter()
                    .for_each(|it| it.order(Order::RefreshCertificates))
            });
        }
    }
    Ok(())
}

fn travel(world: &mut World, node: String, mut route: Vec<Daemon>) {
    let Some(next) = (!route.is_empty()).then(|| route.remove(0)) else { return };
    // A rollback may come at any point of the handover, or after it.
    later(world, 1..=if next == Daemon::K8sd135 { 300 } else { 60 }, move |world| {
        machines::install(world, &node, next);
        travel(world, node, route);
    });
}

impl Model for Joiners {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("nodes") && change.before.is_none() && !world.is_setting_up() {
            let (node, goal) = (change.object().name(), world.state_mut::<Fleet>().goal);
            let choices = goal
                .map_or(vec![Daemon::K8sd135], |goal| vec![Daemon::K8sd135, Daemon::K8sd136, goal]);
            let daemon = world.choose(choices).unwrap_or(Daemon::K8sd135);
            machines::add(world, node, daemon);
            travel(world, node.into(), goal.into_iter().filter(|goal| *goal != daemon).collect());
        }
    }
}

/// Gives every node the Reconvoy agent at once.
pub(crate) fn install_agents(world: &mut World) -> Result<(), ApiError> {
    world.state_mut::<Fleet>().goal = Some(Daemon::Reconvoy);
    names(world).iter().for_each(|node| machines::install(world, node, Daemon::Reconvoy));
    Ok(())
}
