//! Checking a described graph, and putting it in order.

use std::{collections::BTreeSet, time::Duration};

use petgraph::{algo, graph::DiGraph, graph::NodeIndex};

use super::{Edge, Graph, GraphBuilder, Node, Work, builder::Entry};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);

/// A graph that cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The edges form this cycle.
    #[error("the sub-reconcilers form a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// Two entries have this name.
    #[error("two sub-reconcilers are named {0:?}; give one another name")]
    Duplicate(String),
    /// This name cannot be part of a condition type or a field manager.
    #[error(
        "{0:?} is not a valid name; use up to 40 lower-case letters, digits and '-', starting with a letter"
    )]
    InvalidName(String),
    /// An edge or `disable` has a name that no entry has.
    #[error("there is no sub-reconciler {name:?}; there are: {}", known.join(", "))]
    Unknown {
        /// The name that was used.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// Two entries that share a field manager, or a fan-out's items, would prune each other's children.
    #[error(
        "{0:?} cannot own children: it is a fan-out, or shares a nested graph with another owner of the kind"
    )]
    SharedChildren(String),
}

pub(super) fn arrange<P>(builder: GraphBuilder<P>) -> Result<Graph<P>, GraphError> {
    let GraphBuilder { entries, settings, disabled, .. } = builder;
    check_entries(&entries)?;
    let names: Vec<_> = entries.iter().map(|entry| entry.name.clone()).collect();
    let members = |name: &str| {
        let found: Vec<_> =
            (0..names.len()).filter(|index| is_within(&names[*index], name)).collect();
        let unknown = || GraphError::Unknown { name: name.into(), known: names.clone() };
        if found.is_empty() { Err(unknown()) } else { Ok(found) }
    };
    disabled.iter().try_for_each(|name| members(name).map(drop))?;

    // Edges point at dependencies, so components come out with dependencies first.
    let mut graph = DiGraph::<(), ()>::new();
    let indices: Vec<_> = entries.iter().map(|_| graph.add_node(())).collect();
    for (entry, index) in entries.iter().zip(&indices) {
        for (name, _) in &entry.after {
            graph.extend_with_edges(members(name)?.into_iter().map(|from| (*index, indices[from])));
        }
    }
    let mut order = Vec::new();
    for component in algo::tarjan_scc(&graph) {
        match component[..] {
            [only] if !graph.contains_edge(only, only) => order.push(only.index()),
            _ => {
                return Err(GraphError::Cycle(
                    cycle(&graph, &component).map(|it| names[it].clone()).collect(),
                ));
            }
        }
    }

    let rank = |index: usize| order.iter().position(|it| *it == index).unwrap_or(0);
    let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
    entries.sort_by_key(|(index, _)| rank(*index));
    let mut nodes = Vec::<Node<P>>::new();
    for (_, entry) in entries {
        let edge = |(name, result): &(String, _)| {
            Ok(Edge { from: members(name)?.into_iter().map(rank).collect(), result: *result })
        };
        let edges: Vec<_> = entry.after.iter().map(edge).collect::<Result<_, GraphError>>()?;
        let parents = edges.iter().flat_map(|edge| &edge.from);
        let ancestors: BTreeSet<_> =
            parents.flat_map(|it| nodes[*it].ancestors.iter().chain([it])).copied().collect();
        nodes.push(Node {
            disabled: disabled.iter().any(|name| is_within(&entry.name, name)),
            name: entry.name.into(),
            work: entry.work,
            edges,
            ancestors: ancestors.into_iter().collect(),
            conditions: entry.conditions,
            owns: entry.owns.into(),
            deadline: entry.deadline.unwrap_or(DEFAULT_DEADLINE),
            in_summary: entry.in_summary,
            tally: entry.tally,
            remarks: entry.remarks,
            durable_slots: entry.durable_slots,
            outlasts_deletion: entry.outlasts_deletion,
            warm: entry.warm,
        });
    }
    Ok(Graph { nodes, settings })
}

fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn check_entries<P>(entries: &[Entry<P>]) -> Result<(), GraphError> {
    let is_word = |word: &str| {
        word.len() <= 40
            && word.starts_with(|it: char| it.is_ascii_lowercase())
            && !word.ends_with('-')
            && word.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-')
    };
    for (index, entry) in entries.iter().enumerate() {
        let (name, earlier) = (&entry.name, &entries[..index]);
        if !name.split('/').all(is_word) {
            return Err(GraphError::InvalidName(name.clone()));
        }
        if earlier.iter().any(|other| is_within(&other.name, name) || is_within(name, &other.name))
        {
            return Err(GraphError::Duplicate(name.clone()));
        }
        let group =
            earlier.iter().filter(|other| other.name.split('/').next() == name.split('/').next());
        let mut taken = group.flat_map(|other| &other.owns);
        let shared = taken.any(|theirs| {
            entry.owns.iter().any(|ours| ours.scope.resource == theirs.scope.resource)
        });
        if shared || (matches!(entry.work, Work::FanOut(..)) && !entry.owns.is_empty()) {
            return Err(GraphError::SharedChildren(name.clone()));
        }
    }
    Ok(())
}

/// One cycle within a strongly connected component, in the order of running, with its start repeated.
fn cycle(graph: &DiGraph<(), ()>, component: &[NodeIndex]) -> impl Iterator<Item = usize> {
    let mut path = Vec::new();
    let mut next = component.iter().min().copied();
    while let Some(node) = next {
        let repeat = path.iter().position(|it| *it == node);
        path.push(node);
        next = match repeat {
            Some(start) => {
                path.drain(..start);
                None
            }
            None => {
                graph.neighbors_directed(node, petgraph::Incoming).find(|it| component.contains(it))
            }
        };
    }
    path.into_iter().map(NodeIndex::index)
}
