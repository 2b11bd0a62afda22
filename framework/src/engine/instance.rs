//! A graph's state for one primary, and the pure decision of what may run.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    Mail, Setup,
    fan::Fan,
    pace::Pace,
    primary::Primary,
    unit::{Cause, Task, Unit, UnitId},
};
use crate::{
    Found, Graph, Kind, Outcome, Phase, Report,
    budget::Budget,
    cache::Erased,
    context::commit::{Desk, Evidence},
    context::ledger::Ledger,
    graph::Node,
    input::{Awaits, Edge},
    report::Entry,
};

pub(super) struct Instance<P> {
    pub(super) primary: Found<Primary<P>>,
    /// Rises whenever the primary's input changes.
    pub(super) epoch: u64,
    pub(super) nodes: Vec<NodeState>,
    pub(super) finalizer: Unit,
    is_finalizer_due: bool,
    pub(super) status: Unit,
    tidy: Unit,
    pub(super) report: Report,
    /// Whether anything has happened since that report was made.
    pub(super) has_news: bool,
    pub(super) pace: Pace,
    pub(super) desk: Arc<Desk>,
    pub(super) ledger: Option<Arc<Ledger>>,
}

pub(super) struct NodeState {
    /// Whether it is to be reconciled rather than torn down.
    pub(super) up: bool,
    pub(super) gate: Gate,
    pub(super) unit: Unit,
    pub(super) fan: Fan,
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
    fn new(budget: Budget) -> Self {
        let (gate, unit, fields) = Default::default();
        Self { up: false, gate, unit, fan: Fan::new(budget), fields }
    }

    fn is_busy(&self) -> bool {
        self.gate == Gate::Pending
            || (self.gate == Gate::Open && (self.unit.is_busy() || self.fan.is_busy()))
    }

    fn outcome<P>(&self, node: &Node<P>) -> Option<Outcome> {
        match (&node.items, &self.unit.outcome) {
            (Some(sources), Some(survey)) if survey.is_ready() => self.fan.outcome(sources),
            (_, outcome) => outcome.clone(),
        }
    }

    /// Whether [`Self::outcome`] is Ready, without putting its message together.
    fn is_ready(&self) -> bool {
        self.unit.outcome.as_ref().is_some_and(Outcome::is_ready) && self.fan.is_ready()
    }

    pub(super) fn make_due(&mut self, cause: Cause) {
        self.unit.make_due(cause);
        self.fan.mark_all(cause);
    }
}

impl<P: Kind> Instance<P> {
    pub(super) fn new(setup: &Setup<P>, primary: Found<Primary<P>>, cause: Cause) -> Self {
        let (graph, key) = (&setup.graph, primary.key());
        let state = |(index, node): (usize, &Node<P>)| {
            let (mailbox, key) = (setup.mailbox.clone(), key.clone());
            let ask_items = Box::new(move || mailbox.send(Mail::Doubt(key.clone(), index)));
            let (items, slots) = (node.items.clone().unwrap_or_default(), Default::default());
            NodeState::new(Budget { items, slots, ask_items })
        };
        let (primaries, first) =
            (setup.env.cache().open(&setup.primaries), primary.identity.clone());
        let fingerprint = move || {
            let latest = primaries.get(&first.address.key).ok()??;
            (latest.uid() == &*first.uid).then_some(latest.fingerprint)
        };
        let (mailbox, woken) = (setup.mailbox.clone(), key.clone());
        let desk = Desk::new(graph.nodes.len(), fingerprint, move |entry: Option<usize>| {
            mailbox.send(Mail::Due(UnitId {
                primary: woken.clone(),
                task: entry.map_or(Task::Tidy, Task::Node),
            }))
        });
        let (finalizer, status, report) = Default::default();
        let mut instance = Self {
            nodes: graph.nodes.iter().enumerate().map(state).collect(),
            ledger: setup.ledger(&primary.object).map(Arc::new),
            primary,
            epoch: 0,
            finalizer,
            is_finalizer_due: false,
            status,
            tidy: Unit { due: graph.keeps_state().then_some(cause), ..Unit::default() },
            report,
            has_news: false,
            pace: Pace::new(),
            desk: desk.into(),
        };
        instance.begin_epoch(graph, cause);
        instance
    }

    pub(super) fn update(&mut self, setup: &Setup<P>, primary: Found<Primary<P>>) {
        let changed = primary.fingerprint != self.primary.fingerprint;
        self.ledger = setup.ledger(&primary.object).map(Arc::new);
        self.primary = primary;
        if changed {
            self.has_news = true;
            self.begin_epoch(&setup.graph, Cause::Change);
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
            state.make_due(cause);
        }
    }

    pub(super) fn unit(&mut self, task: &Task) -> Option<&mut Unit> {
        match task {
            Task::Node(node) => Some(&mut self.nodes[*node].unit),
            Task::Item(node, item) => self.nodes[*node].fan.units.get_mut(item),
            Task::Finalizer => Some(&mut self.finalizer),
            Task::Status => Some(&mut self.status),
            Task::Tidy => Some(&mut self.tidy),
        }
    }

    pub(super) fn make_due(&mut self, task: &Task) {
        match task {
            Task::Item(node, item) => self.nodes[*node].fan.make_due(item, Cause::Change),
            other => self.unit(other).into_iter().for_each(|unit| unit.make_due(Cause::Change)),
        }
    }

    /// Stores a node's output. If that has changed, the nodes that take it become due.
    pub(super) fn publish(
        &mut self,
        graph: &Graph<P>,
        from: usize,
        value: Option<Erased>,
        evidence: Evidence,
    ) {
        let mut outputs = self.desk.outputs.lock();
        outputs.evidence[from] = Some(evidence);
        let is_same = match (&outputs.values[from], &value) {
            (Some(old), Some(new)) => (graph.nodes[from].work.is_same)(old, new),
            (old, new) => old.is_none() && new.is_none(),
        };
        if is_same {
            return;
        }
        outputs.values[from] = value;
        outputs.note_change(from);
        for (state, node) in self.nodes.iter_mut().zip(&graph.nodes) {
            if node.inputs().any(|edge| edge.from.start == from) {
                state.make_due(Cause::Change);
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
            Task::Finalizer => self.is_finalizer_due,
            Task::Status | Task::Tidy => true,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.finalizer.is_busy()
            || (self.finalizer.failures.is_none() && self.nodes.iter().any(NodeState::is_busy))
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
        self.is_finalizer_due = match primary.deleting {
            true => primary.finalized && torn_down(),
            false => wants_finalizer && !primary.finalized,
        };
        match (self.finalizer.running, self.is_finalizer_due) {
            (false, true) if self.finalizer.timer.is_none() => {
                self.finalizer.make_due(Cause::Change)
            }
            (false, false) => self.finalizer = Unit::default(),
            _ => {}
        }

        let mut tasks =
            Vec::from_iter(self.finalizer.enqueue().map(|cause| (Task::Finalizer, cause)));
        tasks.extend(self.tidy.enqueue().map(|cause| (Task::Tidy, cause)));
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
        for Edge { from, awaits, .. } in &graph.nodes[index].needs.edges {
            let is_met = |other: &usize| match awaits {
                Awaits::Ready => self.is_done(*other),
                Awaits::Value(test) => {
                    self.is_sound(*other)
                        && self.desk.outputs.lock().values[*other].as_ref().is_some_and(&**test)
                }
                Awaits::Rest => !self.nodes[*other].is_busy(),
            };
            for other in from.clone().filter(|it| !is_met(it)) {
                if !self.nodes[other].is_busy() {
                    return Gate::HeldBy(other);
                }
                gate = Gate::Pending;
            }
        }
        gate
    }

    /// Whether its last pass is up to date, and has not failed.
    fn is_sound(&self, index: usize) -> bool {
        let NodeState { gate, unit, .. } = &self.nodes[index];
        let outcome = unit.outcome.as_ref().filter(|_| *gate == Gate::Open && !unit.is_busy());
        outcome.is_some_and(|outcome| outcome.phase() != Phase::Failed)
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
            if let (Some(sources), Some(_)) = (&node.items, &state.unit.outcome) {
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
