//! Taking in the result of a pass.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Engine, fan,
    pass::{Done, Extra, ROUTINE_FAILURES},
    unit::{Cause, Task},
};
use crate::{ErrorKind, Kind, Outcome, env::retry_delay, graph::Work};

const LONGEST_RETRY: Duration = Duration::from_secs(60);

impl<P: Kind> Engine<P> {
    pub(super) fn finish(&mut self, done: Done) {
        let Done { id, serial, epoch, result, mut notes, reads, extra } = done;
        let graph = &self.setup.graph;
        let Some(instance) = self.instances.get_mut(&id.primary) else { return };
        let current = epoch == instance.epoch;
        instance.has_news |= id.task != Task::Status;
        // Another serial means that the primary was replaced by a namesake meanwhile.
        let Some(unit) = instance.unit(&id.task).filter(|unit| unit.serial == serial) else {
            return;
        };
        (unit.running, unit.reads) = (false, Some(reads));
        unit.failures = if result.is_ok() { 0 } else { unit.failures.saturating_add(1) };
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
                    ErrorKind::Conflict | ErrorKind::Unavailable | ErrorKind::NotFound
                );
                unit.retrying = routine && unit.failures < ROUTINE_FAILURES;
                let retry = Instant::now()
                    + retry_delay(unit.failures, LONGEST_RETRY, self.setup.env.random());
                ((!unit.retrying).then(|| Outcome::failed(error)), Some(retry))
            }
        };
        let outcome = outcome.filter(|_| current);

        match &id.task {
            Task::Node(index) => {
                let state = &mut instance.nodes[*index];
                state.consumed.append(&mut notes.consumed);
                state.unit.outcome = outcome.or(state.unit.outcome.take());
                if let Extra::Items(items, listeners) = extra {
                    // Those that were known before may have gone while nobody listened.
                    state.fan.mark_all(Cause::Backlog);
                    items.iter().for_each(|item| state.fan.mark(item, Cause::Backlog));
                    state.fan.listeners = listeners;
                }
                // A teardown may still need what was published on the way up.
                if result.is_ok() && current && state.up {
                    state.fields = notes.status;
                    instance.publish(graph, *index, notes.results);
                }
            }
            Task::Item(index, item) => {
                let (state, Work::FanOut(_, sources)) =
                    (&mut instance.nodes[*index], &graph.nodes[*index].work)
                else {
                    return;
                };
                let label = fan::label(sources, item);
                state.consumed.append(&mut notes.consumed);
                if result.is_ok() && !notes.claimed {
                    state.fan.slots.lock().release(&label);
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
            Task::Status => {}
        }
        self.set_timer(&id, timer);
        self.touched.insert(id.primary);
    }
}
