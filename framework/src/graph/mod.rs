//! Sub-reconcilers, what they declare, and the order between them.

mod builder;
mod check;
mod diagram;
mod entry;
mod work;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::events::v1::Event;

pub(crate) use self::work::Work;
pub use self::{builder::GraphBuilder, check::GraphError, entry::Entry, work::Reply};
use crate::{
    Kind, Place, Report, Rights, Source, StateStore, Verb,
    input::{Awaits, Edge, Needs},
};

/// A checked, acyclic graph of sub-reconcilers for the primary resource `P`.
///
/// Branches run concurrently, and a failure holds back only what comes after it. Run it with an
/// [`Operator`](crate::Operator), or [`embed`](Self::embed) it in a controller of your own.
pub struct Graph<P> {
    /// Each comes after its dependencies.
    pub(crate) nodes: Vec<Node<P>>,
    pub(crate) settings: Settings<P>,
}

pub(crate) type Condition<P> = Arc<dyn Fn(&P) -> bool + Send + Sync>;
pub(crate) type Callback<P> = Arc<dyn Fn(&P, &Report) + Send + Sync>;

pub(crate) struct Node<P> {
    /// `outer/inner` inside a nested graph.
    pub(crate) name: Arc<str>,
    pub(crate) work: Work<P>,
    pub(crate) teardown: Option<Work<P>>,
    /// A fan-out's sources.
    pub(crate) items: Option<Arc<[Source<()>]>>,
    pub(crate) needs: Needs,
    /// Every node that it comes after, directly or not, in graph order.
    pub(crate) ancestors: Vec<usize>,
    pub(crate) conditions: Vec<Condition<P>>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) in_summary: bool,
    pub(crate) disabled: bool,
    pub(crate) tally: Option<String>,
    pub(crate) remarks: Option<String>,
    pub(crate) outlasts_deletion: bool,
}

pub(crate) struct Settings<P> {
    pub(crate) primaries: Source<()>,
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

    fn is_within(&self, outer: &str) -> bool {
        self.name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The edges by which it takes a value.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Edge> {
        self.needs.edges.iter().filter(|edge| !matches!(edge.awaits, Awaits::Ready))
    }
}

impl<P: Kind> Graph<P> {
    /// An empty graph to add to.
    pub fn builder() -> GraphBuilder<P> {
        GraphBuilder::new()
    }

    /// The least rights with which it can run. A disabled entry needs none.
    pub fn rights(&self) -> Rights {
        let Settings { primaries, finalizer, conditions, state, .. } = &self.settings;
        let entries = self.enabled().map(|node| node.needs.rights.clone());
        let mut all: Vec<_> = entries.collect();
        all.extend([
            Rights::of(primaries, Verb::READ),
            Rights::of(&Source::<Event>::all(), &[Verb::Create]),
        ]);
        all.extend(finalizer.as_ref().map(|_| Rights::of(primaries, &[Verb::Patch])));
        if let Some(source) = conditions.as_ref().map(|place| place.source(primaries)) {
            all.extend([
                Rights::of(source, Verb::READ),
                Rights::of(source, &[Verb::Patch]).subresource("status"),
            ]);
        }
        if let (Storage::Annotations(place), true) = (state, self.keeps_state()) {
            all.push(Rights::of(place.source(primaries), &[Verb::READ, &[Verb::Patch]].concat()));
        }
        // Some servers ask for this of whoever blocks an owner's deletion, as a child does.
        if self.enabled().any(|node| !node.needs.children.is_empty()) {
            all.push(Rights::of(primaries, &[Verb::Update]).subresource("finalizers"));
        }
        all.into_iter().collect()
    }

    /// The rights that one entry has declared, for a role of its own.
    pub fn rights_of(&self, name: &str) -> Rights {
        self.nodes
            .iter()
            .filter(|it| it.is_within(name))
            .map(|it| it.needs.rights.clone())
            .collect()
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Node<P>> {
        self.nodes.iter().filter(|node| !node.disabled)
    }

    pub(crate) fn keeps_state(&self) -> bool {
        self.enabled().any(|node| node.needs.keeps_state)
    }

    /// For each entry, those that it rests on, directly or not, and whether on all that they have read.
    pub(crate) fn upstreams(&self) -> Vec<BTreeMap<usize, bool>> {
        let mut upstreams = Vec::<BTreeMap<_, _>>::new();
        for node in &self.nodes {
            let mut all = BTreeMap::new();
            for edge in &node.needs.edges {
                let behind =
                    |parent: usize| upstreams[parent].clone().into_iter().chain([(parent, true)]);
                for (entry, is_deep) in edge.from.clone().flat_map(behind) {
                    *all.entry(entry).or_default() |= is_deep && edge.is_deep;
                }
            }
            upstreams.push(all);
        }
        upstreams
    }
}
