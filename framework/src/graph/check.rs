//! What is wrong with a graph that its types cannot show.

use std::{collections::BTreeSet, sync::Arc};

use super::{Graph, Node, Settings};

/// A graph that cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// Two entries have this name.
    #[error("two sub-reconcilers are named {0:?}; give one another name")]
    Duplicate(String),
    /// This name cannot be part of a condition type or a field manager.
    #[error(
        "{0:?} is not a valid name; use up to 40 lower-case letters, digits and '-', starting with a letter"
    )]
    InvalidName(String),
    /// `disable` has a name that no entry has.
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
    /// This entry takes an output that is not from an earlier entry of the same graph.
    #[error("{0:?} takes an output of another graph; add both entries to one")]
    ForeignOutput(String),
    /// A record has the name of one of the framework's own.
    #[error("the record {0:?} is the framework's own; give yours another name")]
    ReservedRecord(String),
}

pub(super) fn graph<P>(
    id: &Arc<()>,
    mut nodes: Vec<Node<P>>,
    settings: Settings<P>,
    disabled: &[String],
) -> Result<Graph<P>, GraphError> {
    if let Some(name) = disabled.iter().find(|name| !nodes.iter().any(|node| node.is_within(name)))
    {
        let known = nodes.iter().map(|node| node.name.to_string()).collect();
        return Err(GraphError::Unknown { name: name.clone(), known });
    }
    for index in 0..nodes.len() {
        let (node, earlier) = (&nodes[index], &nodes[..index]);
        entry(node, earlier, id)?;
        let parents = node.needs.edges.iter().flat_map(|edge| edge.from.clone());
        let ancestors: BTreeSet<_> =
            parents.flat_map(|it| earlier[it].ancestors.iter().copied().chain([it])).collect();
        let node = &mut nodes[index];
        node.ancestors = ancestors.into_iter().collect();
        node.disabled = disabled.iter().any(|name| node.is_within(name));
    }
    Ok(Graph { nodes, settings })
}

fn entry<P>(node: &Node<P>, earlier: &[Node<P>], graph: &Arc<()>) -> Result<(), GraphError> {
    let is_word = |word: &str| {
        word.len() <= 40
            && word.starts_with(|it: char| it.is_ascii_lowercase())
            && !word.ends_with('-')
            && word.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-')
    };
    let (name, needs) = (node.name.to_string(), &node.needs);
    if !name.split('/').all(is_word) {
        return Err(GraphError::InvalidName(name));
    }
    if earlier.iter().any(|other| other.is_within(&name) || node.is_within(&other.name)) {
        return Err(GraphError::Duplicate(name));
    }
    if needs.edges.iter().any(|it| !Arc::ptr_eq(&it.graph, graph) || it.from.end > earlier.len()) {
        return Err(GraphError::ForeignOutput(name));
    }
    if let Some(record) =
        needs.records.iter().find(|it| &***it == "intents" || it.ends_with(".slots"))
    {
        return Err(GraphError::ReservedRecord(record.to_string()));
    }
    let group = earlier.iter().filter(|other| other.group() == node.group());
    let is_shared = group.flat_map(|other| &other.needs.children).any(|theirs| {
        needs.children.iter().any(|ours| ours.scope.resource == theirs.scope.resource)
    });
    match is_shared || (node.items.is_some() && !needs.children.is_empty()) {
        true => Err(GraphError::SharedChildren(name)),
        false => Ok(()),
    }
}
