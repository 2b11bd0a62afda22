//! Sub-reconcilers and the order between them.

mod builder;
mod layout;
mod traits;

use std::{any::TypeId, sync::Arc, time::Duration};

pub(crate) use self::traits::AnyFanOut;
pub use self::{
    builder::{GraphBuilder, Name},
    layout::GraphError,
    traits::{FanOut, SubReconciler, from_fn},
};
use crate::{Kind, Place, Report, Source, StateStore};

/// A checked, acyclic graph of sub-reconcilers for the primary resource `P`.
///
/// Branches run concurrently, and a failure holds back only what comes after it. Run it with an
/// [`Operator`](crate::Operator), or [`embed`](Self::embed) it in a controller of your own.
pub struct Graph<P> {
    /// In an order in which each comes after its dependencies.
    pub(crate) nodes: Vec<Node<P>>,
    pub(crate) settings: Settings<P>,
}

pub(crate) type Condition<P> = Arc<dyn Fn(&P) -> bool + Send + Sync>;
pub(crate) type Callback<P> = Arc<dyn Fn(&P, &Report) + Send + Sync>;

pub(crate) struct Node<P> {
    /// `outer/inner` inside a nested graph.
    pub(crate) name: Arc<str>,
    pub(crate) work: Work<P>,
    pub(crate) edges: Vec<Edge>,
    /// Every node that it comes after, directly or not, in graph order.
    pub(crate) ancestors: Vec<usize>,
    pub(crate) conditions: Vec<Condition<P>>,
    pub(crate) owns: Arc<[Source<()>]>,
    pub(crate) deadline: Duration,
    pub(crate) in_summary: bool,
    pub(crate) disabled: bool,
    pub(crate) tally: Option<String>,
    pub(crate) remarks: Option<String>,
    pub(crate) durable_slots: bool,
    pub(crate) outlasts_deletion: bool,
    pub(crate) warm: Vec<Source<()>>,
}

pub(crate) enum Work<P> {
    Single(Arc<dyn SubReconciler<P>>),
    FanOut(Arc<dyn AnyFanOut<P>>, Vec<Source<()>>),
}

pub(crate) struct Edge {
    /// One node, or all of a nested graph.
    pub(crate) from: Vec<usize>,
    /// The result that is enough; `None` to wait for Ready.
    pub(crate) result: Option<(TypeId, &'static str)>,
}

pub(crate) struct Settings<P> {
    pub(crate) primaries: Source<()>,
    pub(crate) warm: Vec<Source<()>>,
    pub(crate) finalizer: Option<String>,
    /// `None` for the default, which depends on how the graph is run.
    pub(crate) summary: Option<String>,
    pub(crate) conditions: Option<Place<P>>,
    pub(crate) state: Storage<P>,
    pub(crate) callback: Option<Callback<P>>,
    pub(crate) concurrency: usize,
}

pub(crate) enum Storage<P> {
    Annotations(Place<P>),
    Hosted(Arc<dyn StateStore<P>>),
}

impl<P> Node<P> {
    /// The name of the outermost graph entry that it belongs to, which has one condition.
    pub(crate) fn group(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }
}

impl<P: Kind> Graph<P> {
    /// An empty graph to add to.
    pub fn builder() -> GraphBuilder<P> {
        GraphBuilder::new()
    }

    /// The graph as a Mermaid flowchart. A dotted edge waits only for a result.
    pub fn mermaid(&self) -> String {
        let mut text = String::from("flowchart LR\n");
        let mut groups: Vec<_> = Vec::new();
        for group in self.nodes.iter().map(Node::group) {
            groups.extend((!groups.contains(&group)).then_some(group));
        }
        for (number, group) in groups.iter().enumerate() {
            let members = self.nodes.iter().enumerate().filter(|(_, node)| node.group() == *group);
            let boxes = members.map(|(index, node)| {
                match (&node.work, node.name.rsplit('/').next().unwrap_or_default()) {
                    (Work::Single(_), name) => format!("    n{index}[\"{name}\"]\n"),
                    (Work::FanOut(..), name) => format!("    n{index}[[\"each: {name}\"]]\n"),
                }
            });
            let boxes: String = boxes.collect();
            text += &match self.nodes.iter().any(|node| *node.name == **group) {
                true => boxes,
                false => format!("    subgraph g{number}[\"{group}\"]\n{boxes}    end\n"),
            };
        }
        let mut lines = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for Edge { from, result } in &node.edges {
                let crosses = from.iter().any(|it| self.nodes[*it].group() != node.group());
                let end = |index: usize| {
                    let node = &self.nodes[index];
                    let group = groups.iter().position(|group| *group == node.group()).unwrap_or(0);
                    if crosses && node.name.contains('/') {
                        format!("g{group}")
                    } else {
                        format!("n{index}")
                    }
                };
                let arrow = result.map_or("-->".into(), |(_, name)| {
                    format!("-. {} .->", name.rsplit("::").next().unwrap_or(name))
                });
                for line in
                    from.iter().map(|from| format!("    {} {arrow} {}\n", end(*from), end(index)))
                {
                    lines.extend((!lines.contains(&line)).then_some(line));
                }
            }
        }
        text + &lines.concat()
    }
}
