//! Taking in the result of a pass.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Engine, fan,
    pass::{Done, Extra},
    unit::{Cause, Task},
};
use crate::{
    ErrorKind, Kind, Outcome, budget::Claim, context::commit::Evidence, retry::retry_delay,
};

const LONGEST_RETRY: Duration = Duration::from_secs(60);

impl<P: Kind> Engine<P> {
    pub(super) fn finish(&mut self, done: Done) {
        let Done { id, serial, epoch, result, mut notes, reads, extra } = done;
        let graph = &self.setup.graph;
        let Some(instance) = self.instances.get_mut(&id.primary) else { return };
        let current = epoch == instance.epoch;
        instance.has_news |= !matches!(id.task, Task::Status | Task::Tidy);
        // Another serial means that the primary was replaced by a namesake meanwhile.
        let Some(unit) = instance.unit(&id.task).filter(|unit| unit.serial == serial) else {
            return;
        };
        (unit.running, unit.reads) = (false, Some(reads.clone()));
        unit.failures = result.as_ref().err().map(|it| unit.failures.and(it)).unwrap_or_default();
        unit.is_backing_off = notes.has_acted_unguarded && unit.failures.have_lasted();
        if std::mem::take(&mut unit.is_stale) && !unit.is_backing_off {
            unit.make_due(Cause::Change);
        }
        let is_current = unit.due.is_none();
        let (outcome, timer) = match &result {
            Ok(outcome) => {
                (unit.memory, unit.is_new) = (std::mem::take(&mut notes.memory), false);
                (Some(outcome.clone()), notes.recheck_at)
            }
            Err(error) => {
                unit.memory.timers.append(&mut notes.memory.timers);
                // A conflict or a hiccup is no reason to flip a condition.
                let routine = matches!(
                    error.kind(),
                    ErrorKind::Conflict
                        | ErrorKind::Outdated
                        | ErrorKind::Unavailable
                        | ErrorKind::NotFound
                );
                unit.retrying = routine && !unit.failures.have_lasted();
                let retry = Instant::now()
                    + retry_delay(unit.failures.streak(), LONGEST_RETRY, self.setup.env.random());
                ((!unit.retrying).then(|| error.as_failure()), Some(retry))
            }
        };
        let outcome = outcome.filter(|_| current);

        match &id.task {
            Task::Node(index) => {
                let state = &mut instance.nodes[*index];
                if outcome.as_ref().is_some_and(|it| !it.is_ready())
                    && state.unit.outcome.as_ref().is_some_and(Outcome::is_ready)
                {
                    instance.desk.outputs.lock().note_change(*index);
                }
                state.unit.outcome = outcome.or(state.unit.outcome.take());
                let value = match &extra {
                    Extra::Output(value) => Some(value.clone()),
                    Extra::Items(..) => Some(std::sync::Arc::new(()) as _),
                    _ => None,
                };
                if let Extra::Items(items, listeners) = extra {
                    // Those that were known before may have gone while nobody listened.
                    state.fan.mark_all(Cause::Backlog);
                    items.iter().for_each(|item| state.fan.make_due(item, Cause::Backlog));
                    state.fan.listeners = listeners;
                }
                // A teardown may still need the output from the way up.
                if result.is_ok() && current && state.up {
                    state.fields = notes.status;
                    instance.publish(
                        graph,
                        *index,
                        value,
                        Evidence { tracker: reads, records: notes.records },
                    );
                }
            }
            Task::Item(index, item) => {
                let (state, Some(sources)) =
                    (&mut instance.nodes[*index], &graph.nodes[*index].items)
                else {
                    return;
                };
                let label = fan::label(sources, item);
                match notes.claim {
                    _ if result.is_err() => {}
                    Some(Claim::InFlight) => state.fan.budget.slots.lock().mend(&label),
                    // One that has changed meanwhile may be in flight after all.
                    None if is_current => state.fan.budget.slots.lock().release(&label),
                    _ => {}
                }
                if outcome.is_some() || notes.claim.is_some() {
                    state.fan.note_answer(item, serial);
                }
                if outcome.is_some() {
                    state.fan.judge(item, outcome);
                }
                state.fan.rest(item);
                if matches!(extra, Extra::ItemGone)
                    && state.fan.units.get(item).is_some_and(|unit| unit.due.is_none())
                {
                    state.fan.remove(item, &label);
                }
            }
            Task::Finalizer => instance.finalizer.outcome = outcome,
            Task::Status | Task::Tidy => {}
        }
        self.set_timer(&id, timer);
        self.touched.insert(id.primary);
    }
}
