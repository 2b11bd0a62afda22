//! A graph's state for one primary, and the pure decision of what may run.

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    fan::Fan,
    pace::Pace,
    primary::Primary,
    unit::{Cause, Task, Unit},
};
use crate::{
    Found, Graph, Outcome, Phase, Report,
    context::Results,
    graph::{Edge, Node, Work},
    report::Entry,
};

pub(super) struct Instance<P> {
    pub(super) primary: Found<Primary<P>>,
    /// Rises whenever the primary's input changes.
    pub(super) epoch: u64,
    pub(super) nodes: Vec<NodeState>,
    pub(super) finalizer: Unit,
    pub(super) status: Unit,
    pub(super) report: Report,
    /// Whether anything has happened since that report was made.
    pub(super) has_news: bool,
    pub(super) pace: Pace,
    /// Keeps our own writes to the primary from conflicting with each other.
    pub(super) turn: Arc<futures::lock::Mutex<()>>,
}

#[derive(Default)]
pub(super) struct NodeState {
    /// Whether it is to be reconciled rather than torn down.
    pub(super) up: bool,
    pub(super) gate: Gate,
    pub(super) unit: Unit,
    pub(super) fan: Fan,
    pub(super) results: Arc<Results>,
    pub(super) consumed: BTreeSet<TypeId>,
    pub(super) fields: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Gate {
    Open,
    /// What it waits for is still being worked out.
    #[default]
    Pending,
    /// That node has ended, and not as this one needs.
    HeldBy(usize),
    Off,
}

impl NodeState {
    fn is_busy(&self) -> bool {
        self.gate == Gate::Pending
            || (self.gate == Gate::Open && (self.unit.is_busy() || self.fan.is_busy()))
    }

    fn outcome<P>(&self, node: &Node<P>) -> Option<Outcome> {
        match (&node.work, &self.unit.outcome) {
            (Work::FanOut(_, sources), Some(survey)) if survey.is_ready() => {
                self.fan.outcome(sources)
            }
            (_, outcome) => outcome.clone(),
        }
    }

    /// Whether [`Self::outcome`] is Ready, without putting its message together.
    fn is_ready(&self) -> bool {
        self.unit.outcome.as_ref().is_some_and(Outcome::is_ready) && self.fan.is_ready()
    }

    pub(super) fn mark(&mut self, cause: Cause) {
        self.unit.mark(cause);
        self.fan.mark_all(cause);
    }
}

impl<P> Instance<P> {
    pub(super) fn new(graph: &Graph<P>, primary: Found<Primary<P>>, cause: Cause) -> Self {
        let nodes = graph.nodes.iter().map(|_| NodeState::default()).collect();
        let (finalizer, status, report, turn) = Default::default();
        let mut instance = Self {
            primary,
            epoch: 0,
            nodes,
            finalizer,
            status,
            report,
            has_news: false,
            pace: Pace::new(),
            turn,
        };
        instance.begin_epoch(graph, cause);
        instance
    }

    pub(super) fn update(&mut self, graph: &Graph<P>, primary: Found<Primary<P>>) {
        let changed = primary.fingerprint != self.primary.fingerprint;
        self.primary = primary;
        if changed {
            self.has_news = true;
            self.begin_epoch(graph, Cause::Change);
        }
    }

    fn begin_epoch(&mut self, graph: &Graph<P>, cause: Cause) {
        self.epoch += 1;
        for (index, node) in graph.nodes.iter().enumerate() {
            let up = (!self.primary.deleting || node.outlasts_deletion)
                && node.conditions.iter().all(|holds| holds(&self.primary.object))
                && node.ancestors.iter().all(|ancestor| self.nodes[*ancestor].up);
            let state = &mut self.nodes[index];
            (state.up, state.unit.outcome) = (up, None);
            state.fan.forget_outcomes();
            state.mark(cause);
        }
    }

    pub(super) fn unit(&mut self, task: &Task) -> Option<&mut Unit> {
        match task {
            Task::Node(node) => Some(&mut self.nodes[*node].unit),
            Task::Item(node, item) => self.nodes[*node].fan.units.get_mut(item),
            Task::Finalizer => Some(&mut self.finalizer),
            Task::Status => Some(&mut self.status),
        }
    }

    pub(super) fn mark(&mut self, task: &Task) {
        match task {
            Task::Item(node, item) => self.nodes[*node].fan.mark(item, Cause::Change),
            other => self.unit(other).into_iter().for_each(|unit| unit.mark(Cause::Change)),
        }
    }

    /// Stores what a node published, and marks the nodes that took what has changed.
    pub(super) fn publish(&mut self, graph: &Graph<P>, from: usize, results: Results) {
        let old = &self.nodes[from].results;
        let changed: BTreeSet<_> = results
            .keys()
            .chain(old.keys())
            .filter(|it| results.get(it) != old.get(it))
            .copied()
            .collect();
        if changed.is_empty() {
            return;
        }
        self.nodes[from].results = results.into();
        for (state, _) in self
            .nodes
            .iter_mut()
            .zip(&graph.nodes)
            .filter(|(_, node)| node.ancestors.contains(&from))
        {
            // A pass that is running has not said yet what it takes.
            if state.unit.running || state.fan.is_busy() || !state.consumed.is_disjoint(&changed) {
                state.mark(Cause::Change);
            }
        }
    }

    pub(super) fn may_run(&self, task: &Task) -> bool {
        match task {
            Task::Node(node) => self.nodes[*node].gate == Gate::Open,
            Task::Item(node, _) => {
                let state = &self.nodes[*node];
                state.gate == Gate::Open
                    && state.unit.outcome.as_ref().is_some_and(Outcome::is_ready)
            }
            Task::Finalizer | Task::Status => true,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.finalizer.is_busy()
            || (self.finalizer.failures == 0 && self.nodes.iter().any(NodeState::is_busy))
    }

    /// Works out every gate, and returns the tasks that should be queued.
    pub(super) fn plan(&mut self, graph: &Graph<P>) -> Vec<(Task, Cause)> {
        let (wants_finalizer, primary) = (graph.settings.finalizer.is_some(), self.primary.clone());
        let (ups, downs): (Vec<_>, Vec<_>) =
            (0..self.nodes.len()).partition(|index| self.nodes[*index].up);
        for index in ups.into_iter().chain(downs.into_iter().rev()) {
            self.nodes[index].gate = match (primary.deleting, primary.finalized) {
                _ if graph.nodes[index].disabled => Gate::Off,
                (true, false) => Gate::Off,
                (false, false) if wants_finalizer => Gate::Pending,
                _ if self.nodes[index].up => self.gate_up(graph, index),
                _ => self.gate_down(graph, index),
            };
            if self.nodes[index].unit.outcome.is_some() {
                self.nodes[index].fan.call_up();
            }
        }
        let torn_down = || {
            (0..self.nodes.len()).all(|index| {
                // What waits for a disabled entry never runs.
                let is_off = |it: &usize| self.nodes[*it].gate == Gate::Off;
                is_off(&index)
                    || self.is_done(index)
                    || (self.nodes[index].up && graph.nodes[index].ancestors.iter().any(is_off))
            })
        };
        let finalizer_due = match primary.deleting {
            true => primary.finalized && torn_down(),
            false => wants_finalizer && !primary.finalized,
        };
        if finalizer_due && !self.finalizer.running && self.finalizer.timer.is_none() {
            self.finalizer.mark(Cause::Change);
        }

        let mut tasks =
            Vec::from_iter(self.finalizer.enqueue().map(|cause| (Task::Finalizer, cause)));
        for index in 0..self.nodes.len() {
            let state = &mut self.nodes[index];
            if state.gate != Gate::Open {
                continue;
            }
            tasks.extend(state.unit.enqueue().map(|cause| (Task::Node(index), cause)));
            if state.unit.outcome.as_ref().is_some_and(Outcome::is_ready) {
                for item in std::mem::take(&mut state.fan.fresh) {
                    let cause = state.fan.units.get_mut(&item).and_then(Unit::enqueue);
                    tasks.extend(cause.map(|cause| (Task::Item(index, item), cause)));
                }
            }
        }
        tasks
    }

    fn is_done(&self, index: usize) -> bool {
        let state = &self.nodes[index];
        state.gate == Gate::Open && !state.is_busy() && state.is_ready()
    }

    fn gate_up(&self, graph: &Graph<P>, index: usize) -> Gate {
        let mut gate = Gate::Open;
        for Edge { from, result } in &graph.nodes[index].edges {
            let offers = |it: &usize| {
                let state = &self.nodes[*it];
                let sound = state
                    .unit
                    .outcome
                    .as_ref()
                    .is_some_and(|outcome| outcome.phase() != Phase::Failed);
                state.gate == Gate::Open
                    && sound
                    && !state.unit.is_busy()
                    && result.is_some_and(|(id, _)| state.results.contains_key(&id))
            };
            if from.iter().any(offers) {
                continue;
            }
            let mut lacking =
                from.iter().filter(|it| result.is_some() || !self.is_done(**it)).peekable();
            let at_rest = lacking.clone().find(|it| !self.nodes[**it].is_busy());
            match (result, at_rest) {
                (None, Some(other)) => return Gate::HeldBy(*other),
                (Some(_), Some(other)) if !from.iter().any(|it| self.nodes[*it].is_busy()) => {
                    return Gate::HeldBy(*other);
                }
                _ if lacking.peek().is_some() => gate = Gate::Pending,
                _ => {}
            }
        }
        gate
    }

    fn gate_down(&self, graph: &Graph<P>, index: usize) -> Gate {
        let dependants =
            (index..self.nodes.len()).filter(|it| graph.nodes[*it].ancestors.contains(&index));
        match dependants
            .filter(|it| self.nodes[*it].gate != Gate::Off)
            .rfind(|it| !self.is_done(*it))
        {
            None => Gate::Open,
            Some(other) if self.nodes[other].is_busy() => Gate::Pending,
            Some(other) => Gate::HeldBy(other),
        }
    }

    fn node_outcome(&self, graph: &Graph<P>, index: usize) -> Option<Outcome> {
        let (state, node) = (&self.nodes[index], &graph.nodes[index]);
        match (state.gate, state.outcome(node)) {
            (Gate::Off, _) => {
                node.disabled.then(|| Outcome::ready_with("Disabled", "it is turned off"))
            }

            (Gate::HeldBy(other), _) => Some(Outcome::waiting(
                "Dependency",
                format!("waits for {}", graph.nodes[other].name),
            )),
            (Gate::Pending, None) => self.finalizer.outcome.clone().filter(|it| !it.is_ready()),
            (_, Some(outcome)) if !state.up && outcome.is_ready() => {
                Some(Outcome::ready_with("NotNeeded", ""))
            }
            (_, outcome) => outcome,
        }
    }

    pub(super) fn current_report(&self, graph: &Graph<P>, summary: Option<&str>) -> Report {
        let mut report = Report {
            generation: self.primary.generation,
            summary: summary.map(String::from),
            ..Report::default()
        };
        for (index, (node, state)) in graph.nodes.iter().zip(&self.nodes).enumerate() {
            let outcome = self.node_outcome(graph, index);
            report.fields.extend(state.fields.clone());
            if let (Work::FanOut(_, sources), Some(_)) = (&node.work, &state.unit.outcome) {
                report
                    .tallies
                    .extend(node.tally.clone().and_then(|it| Some((it, state.fan.tally()?))));
                report.tallies.extend(
                    node.remarks.clone().and_then(|it| Some((it, state.fan.remarks(sources)?))),
                );
            }
            match report.entries.iter_mut().find(|entry| entry.name == node.group()) {
                None => report.entries.push(Entry {
                    name: node.group().into(),
                    outcome,
                    in_summary: node.in_summary,
                }),
                Some(entry) => entry.outcome = worse(entry.outcome.take(), outcome),
            }
        }
        report
    }
}

/// Of two parts of a nested graph, the outcome that speaks for both.
fn worse(first: Option<Outcome>, second: Option<Outcome>) -> Option<Outcome> {
    let rank = |it: &Option<Outcome>| match it {
        Some(ready) if ready.is_ready() => (0, Phase::Ready, !ready.message().is_empty()),
        None => (1, Phase::Ready, false),
        Some(other) => (2, other.phase(), other.reason() != "Dependency"),
    };
    if rank(&second) > rank(&first) { second } else { first }
}
