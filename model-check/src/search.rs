//! Visiting every state, those with the fewest disturbances first.
//!
//! A cluster comes to rest if the events that are sure to happen form no circle, and each state
//! without any is the goal. `stateright` cannot show that, since it looks for no circles.

use std::{collections::BTreeSet, fmt, hash::Hash, rc::Rc};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::{
    disturbances, kubernetes,
    model::{NodeState, Stage},
    operator::{self, Others},
    properties,
    world::{Cluster, MOST_NODES, Node, Setup, World},
};

type Set<T> = IndexSet<T, FxBuildHasher>;

/// A world, by the numbers of its parts. The nodes are in order, since they have no names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State(u32, [u32; MOST_NODES]);

const NO_NODE: u32 = u32::MAX;

/// What happens, where it leads, and what it breaks.
type Edge<T> = (&'static str, T, Option<&'static str>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Certain,
    Disturbance,
}

/// All that a node's events depend on.
type Situation = (Kind, u32, u32, Others);

struct Search {
    setup: Setup,
    clusters: Set<Cluster>,
    nodes: Set<Node>,
    /// Each with the state from which it was first reached.
    states: IndexMap<State, u32, FxBuildHasher>,
    node_events: IndexMap<Situation, Rc<[Edge<u32>]>, FxBuildHasher>,
    moves: BTreeSet<(&'static str, &'static str)>,
}

pub(crate) struct Summary {
    states: usize,
    moves: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { states, moves }, all) = (self, NodeState::TRANSITIONS.len());
        write!(f, "{states} states, with {moves} of a node's {all} moves")
    }
}

/// The error is the shortest story of something that does not hold.
pub(crate) fn explore(setup: Setup) -> Result<Summary, String> {
    let (clusters, nodes, states, node_events, moves) = Default::default();
    let mut search = Search { setup, clusters, nodes, states, node_events, moves };
    for stage in [Stage::Proxy, Stage::Replaced] {
        let start = search.number(&World::at_rest(setup, stage).with(operator::look));
        search.states.insert(start, search.states.len() as u32);
    }
    // The certain events of each state, one state after another.
    let (mut targets, mut ends) = (Vec::new(), vec![0]);
    for left in (0..=setup.disturbances).rev() {
        let first = ends.len() - 1;
        while ends.len() <= search.states.len() {
            let at = ends.len() - 1;
            let next = search.expand(at, Kind::Certain)?;
            let is_end = next.is_empty();
            if let Some(why) = is_end.then(|| properties::unfinished(&search.world(at))).flatten() {
                return Err(search.story(at, why));
            }
            targets.extend(next);
            ends.push(targets.len());
        }
        for at in (first..search.states.len()).filter(|_| left > 0) {
            search.expand(at, Kind::Disturbance)?;
        }
    }
    match on_a_circle(search.states.len(), |at| &targets[ends[at]..ends[at + 1]]) {
        Some(at) => Err(search.story(at, "the cluster can go round in a circle from here")),
        None => Ok(Summary { states: search.states.len(), moves: search.moves.len() }),
    }
}

/// A state that can be reached from itself.
fn on_a_circle<'a>(count: usize, next: impl Fn(usize) -> &'a [u32]) -> Option<usize> {
    let (mut is_seen, mut is_open) = (vec![false; count], vec![false; count]);
    for root in 0..count {
        let mut path = Vec::from_iter((!is_seen[root]).then(|| (root, next(root).iter())));
        while let Some((at, rest)) = path.last_mut() {
            (is_seen[*at], is_open[*at]) = (true, true);
            match rest.next().map(|it| *it as usize) {
                Some(to) if is_open[to] => return Some(to),
                Some(to) if is_seen[to] => {}
                Some(to) => path.push((to, next(to).iter())),
                None => {
                    is_open[*at] = false;
                    path.pop();
                }
            }
        }
    }
    None
}

fn number<T: Clone + Hash + Eq>(all: &mut Set<T>, item: &T) -> u32 {
    all.get_index_of(item).unwrap_or_else(|| all.insert_full(item.clone()).0) as u32
}

impl Search {
    fn number(&mut self, world: &World) -> State {
        let mut nodes = [NO_NODE; MOST_NODES];
        for (place, node) in nodes.iter_mut().zip(&world.nodes) {
            *place = number(&mut self.nodes, node);
        }
        nodes.sort_unstable();
        State(number(&mut self.clusters, &world.cluster), nodes)
    }

    fn state(&self, at: usize) -> State {
        self.states.keys()[at]
    }

    fn world(&self, at: usize) -> World {
        let State(cluster, nodes) = self.state(at);
        let nodes = nodes.iter().filter_map(|it| self.nodes.get_index(*it as usize)).cloned();
        World { cluster: self.clusters[cluster as usize].clone(), nodes: nodes.collect() }
    }

    /// Adds the states that follow one, and returns them.
    fn expand(&mut self, at: usize, kind: Kind) -> Result<Vec<u32>, String> {
        let mut targets = Vec::new();
        for (what, next, fault) in self.edges(at, kind) {
            let entry = self.states.entry(next);
            let to = entry.index();
            entry.or_insert(at as u32);
            if let Some(why) = fault {
                return Err(format!("{}\n\nThen {what}:\n{}", self.story(at, why), self.show(to)));
            }
            targets.push(to as u32);
        }
        Ok(targets)
    }

    fn edges(&mut self, at: usize, kind: Kind) -> Vec<Edge<State>> {
        let (State(cluster, nodes), world, mut edges) =
            (self.state(at), self.world(at), Vec::new());
        let (ours, theirs) = match kind {
            Kind::Certain => (operator::on_cluster(&world), disturbances::amends(&world)),
            Kind::Disturbance => (Vec::new(), disturbances::of_cluster(&world, self.setup)),
        };
        for (what, next) in ours {
            edges.push((what, self.number(&next), properties::broken_anywhere(&world, &next)));
        }
        for (what, next) in theirs {
            edges.push((what, self.number(&next), None));
        }
        let slots = world.nodes.iter().filter(|it| it.state.holds_slot()).count();
        let have_work = world.nodes.iter().any(|it| operator::is_busy_worker(&world.cluster, it));
        let others = Others { have_work, leave_a_slot: slots < self.setup.budget };
        for (place, node) in world.nodes.iter().enumerate() {
            let situation = (kind, cluster, nodes[place], others);
            for &(what, next, fault) in self.events_of(situation, &world.cluster, node).iter() {
                let takes_slot =
                    !node.state.holds_slot() && self.nodes[next as usize].state.holds_slot();
                let excess =
                    (takes_slot && !others.leave_a_slot).then_some("the budget is exceeded");
                let mut nodes = nodes;
                nodes[place] = next;
                nodes.sort_unstable();
                edges.push((what, State(cluster, nodes), fault.or(excess)));
            }
        }
        edges
    }

    fn events_of(
        &mut self,
        situation: Situation,
        cluster: &Cluster,
        node: &Node,
    ) -> Rc<[Edge<u32>]> {
        if let Some(known) = self.node_events.get(&situation) {
            return known.clone();
        }
        let (ours, theirs) = match situation {
            (Kind::Certain, .., others) => {
                (operator::on_node(cluster, node, others), kubernetes::on(cluster, node))
            }
            (Kind::Disturbance, .., others) => {
                let late = operator::on_timeout(cluster, node, others);
                (
                    Vec::from_iter(late.map(|it| ("the node's time runs out", it))),
                    disturbances::of_node(cluster, node),
                )
            }
        };
        let moves = ours.iter().map(|(_, next)| (node.state.name(), next.state.name()));
        self.moves.extend(moves.filter(|(from, to)| from != to));
        let ours = ours
            .iter()
            .map(|(what, it)| (*what, it, properties::broken((cluster, node), (cluster, it))));
        let all = ours.chain(theirs.iter().map(|(what, it)| (*what, it, None)));
        let edges: Rc<[_]> =
            all.map(|(what, it, fault)| (what, number(&mut self.nodes, it), fault)).collect();
        self.node_events.insert(situation, edges.clone());
        edges
    }

    /// The events that lead to a state, and that state.
    fn story(&mut self, end: usize, why: &str) -> String {
        let (mut lines, mut at) = (Vec::new(), end);
        while self.states[at] as usize != at {
            let (from, state) = (self.states[at] as usize, self.state(at));
            let edges =
                [Kind::Certain, Kind::Disturbance].map(|kind| self.edges(from, kind)).concat();
            let (what, World { cluster, nodes }) =
                (edges.iter().find(|it| it.1 == state).map_or("", |it| it.0), self.world(at));
            let states: Vec<_> = nodes.iter().map(|it| it.state.name()).collect();
            lines.push(format!(
                "  {what:<44} {:?}: {}\n",
                cluster.orders.course.stage,
                states.join(", ")
            ));
            at = from;
        }
        format!("{why}\n{}\n{}", String::from_iter(lines.into_iter().rev()), self.show(end))
    }

    fn show(&self, at: usize) -> String {
        let World { cluster, nodes } = self.world(at);
        nodes.iter().fold(format!("{cluster:?}"), |text, node| format!("{text}\n{node:?}"))
    }
}
