//! A graph made ready to run. It lasts across terms of leadership.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Mail,
    primary::{self, Primary},
    unit::Task,
};
use crate::{
    Env, Graph, Kind, Reader, Source,
    context::Role,
    context::ledger::{self, Ledger, States},
    graph::Storage,
    place,
    sync::Mailbox,
};

pub(crate) struct Setup<P> {
    pub(crate) env: Arc<Env>,
    pub(crate) graph: Graph<P>,
    pub(crate) primaries: Source<Primary<P>>,
    pub(crate) mailbox: Arc<Mailbox<Mail>>,
    pub(super) kind: Arc<str>,
    pub(super) finalizer: Option<String>,
    pub(super) summary: Option<String>,
    pub(super) states: Option<Source<States>>,
    pub(super) statuses: Option<Source<Value>>,
    /// Keeps the declared watches open, also on standby.
    pub(crate) warm: Vec<Reader<()>>,
    roles: Vec<Arc<Role>>,
    /// For the finalizer, the status and the tidying of intents.
    chores: [Arc<Role>; 3],
}

impl<P: Kind> Setup<P> {
    /// This opens the watches, so it needs a runtime.
    pub(crate) fn new(env: Env, graph: Graph<P>, embedded: bool) -> Arc<Self> {
        let (settings, domain) = (&graph.settings, &env.domain);
        let own = if embedded {
            settings.primaries.clone().fed_by_hand()
        } else {
            settings.primaries.clone()
        };
        let finalizer = settings.finalizer.as_ref().map(|name| format!("{domain}/{name}"));
        let primaries = primary::source(&own, domain, finalizer.clone());
        let statuses =
            settings.conditions.as_ref().map(|place| place::statuses(place.source(&own)));
        let states = match &settings.state {
            Storage::Annotations(place) => Some(ledger::states(place.source(&own), domain)),
            Storage::Hosted(_) => None,
        };
        let mut warm = vec![primaries.erased()];
        warm.extend(states.iter().filter(|_| graph.keeps_state()).map(Source::erased));
        warm.extend(statuses.iter().map(Source::erased));
        warm.extend(graph.enabled().flat_map(|node| node.needs.watches.clone()));
        let role = |name: &str, group: &str, children, upstream| {
            Arc::new(Role {
                name: name.into(),
                manager: format!("{domain}/{group}"),
                children,
                upstream,
            })
        };
        let nodes = graph.nodes.iter().zip(graph.upstreams());
        Arc::new(Self {
            roles: nodes
                .map(|(it, upstream)| {
                    role(&it.name, it.group(), it.needs.children.clone(), upstream)
                })
                .collect(),
            chores: ["finalizer", "status", "commit"]
                .map(|it| role(it, it, Vec::new(), Default::default())),
            warm: warm.iter().map(|source| env.cache().open(source)).collect(),
            kind: P::kind(&()).into(),
            summary: settings.summary.clone().or_else(|| (!embedded).then(|| "Ready".into())),
            mailbox: Arc::default(),
            env: env.into(),
            graph,
            primaries,
            finalizer,
            states,
            statuses,
        })
    }

    pub(super) fn role(&self, task: &Task) -> &Arc<Role> {
        match task {
            Task::Node(index) | Task::Item(index, _) => &self.roles[*index],
            Task::Finalizer => &self.chores[0],
            Task::Status => &self.chores[1],
            Task::Tidy => &self.chores[2],
        }
    }

    pub(super) fn ledger(&self, primary: &Arc<P>) -> Option<Ledger> {
        Some(match &self.graph.settings.state {
            Storage::Hosted(store) => Ledger::Hosted(Box::new((store.clone(), primary.clone()))),
            Storage::Annotations(place) => {
                Ledger::Annotations(self.states.clone()?, place.key(primary))
            }
        })
    }
}
