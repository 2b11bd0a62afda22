//! Taking a unit from the queue and making a pass of it.

use std::sync::Arc;

use futures::FutureExt;

use super::{
    Engine, Mail, fan,
    instance::Instance,
    pass::Job,
    unit::{Task, UnitId},
};
use crate::{
    Context, Kind,
    cache::Tracker,
    context::{Item, Pass},
    graph::{Storage, Work},
    place::{Annotations, Hosted, Ledger},
};

impl<P: Kind> Engine<P> {
    pub(super) fn start_due(&mut self) -> bool {
        let before = self.running.len();
        while !self.draining
            && self.running.len() < self.setup.graph.settings.concurrency
            && let Some(id) = self.queue.pop()
        {
            if let Some(job) = self.prepare(id) {
                self.set_timer(&job.id, None);
                self.running.push(job.run().boxed());
            }
        }
        self.running.len() > before
    }

    fn prepare(&mut self, id: UnitId) -> Option<Job<P>> {
        let (setup, instance) = (&self.setup, self.instances.get_mut(&id.primary)?);
        let may_run = instance.may_run(&id.task);
        let unit = instance.unit(&id.task)?;
        // An entry can be in the queue twice, when a change overtook the backlog.
        unit.queued.take()?;
        if !may_run {
            if let Task::Item(node, item) = &id.task {
                instance.nodes[*node].fan.fresh.insert(item.clone());
            }
            return None;
        }
        self.serial += 1;
        (unit.due, unit.running, unit.retrying, unit.serial) = (None, true, false, self.serial);
        let (memo, is_new) = (unit.memo.clone(), unit.is_new);
        let (earlier, failures, serial) = (unit.memory.clone(), unit.failures, self.serial);

        let (mailbox, woken) = (setup.mailbox.clone(), id.clone());
        let listener = Arc::new(move |_: Option<(&_, Option<&_>)>| {
            mailbox.send(Mail::Wake(woken.clone(), serial))
        });
        let index = match &id.task {
            Task::Node(index) | Task::Item(index, _) => Some(*index),
            Task::Finalizer | Task::Status => None,
        };
        let node = index.map(|index| &setup.graph.nodes[index]);
        let chore = if id.task == Task::Status { "status" } else { "finalizer" };
        let item = match (&id.task, node.map(|node| (node, &node.work))) {
            (Task::Item(index, item), Some((node, Work::FanOut(_, sources)))) => {
                let (label, fan) = (fan::label(sources, item), &mut instance.nodes[*index].fan);
                fan.by_label.entry(label.clone()).or_insert_with(|| item.clone());
                Some(Item {
                    label,
                    source: sources[item.0].clone(),
                    key: item.1.clone(),
                    version: Default::default(),
                    slots: fan.slots.clone(),
                    durable_slots: node.durable_slots,
                    is_new,
                })
            }
            _ => None,
        };
        let ancestors = node.into_iter().flat_map(|node| &node.ancestors);
        let manager = format!("{}/{}", setup.env.domain, node.map_or(chore, |node| node.group()));
        let pass = Pass {
            env: setup.env.clone(),
            fence: self.fence.clone(),

            name: node.map_or_else(|| chore.into(), |node| node.name.clone()),
            primary: instance.primary.identity.clone(),
            generation: instance.primary.generation,
            ledger: ledger(setup, instance)?,
            inputs: ancestors.map(|ancestor| instance.nodes[*ancestor].results.clone()).collect(),
            owns: node.map(|node| node.owns.clone()).unwrap_or_default(),
            item,
            tracker: Tracker::new(setup.env.cache(), listener),
            earlier,
            memo,
            notes: Default::default(),
        };
        Some(Job {
            setup: setup.clone(),
            serial,
            epoch: instance.epoch,
            primary: instance.primary.clone(),
            context: Context(Arc::new(pass), manager.into()),
            up: index.is_none_or(|index| instance.nodes[index].up),
            failures,
            report: (id.task == Task::Status).then(|| instance.report.clone()),
            turn: instance.turn.clone(),
            id,
        })
    }
}

fn ledger<P: Kind>(setup: &super::Setup<P>, instance: &Instance<P>) -> Option<Arc<dyn Ledger>> {
    let primary = &instance.primary;
    Some(match &setup.graph.settings.state {
        Storage::Hosted(store) => {
            Arc::new(Hosted { store: store.clone(), primary: primary.object.clone() })
        }
        Storage::Annotations(place) => Arc::new(Annotations {
            source: setup.states.clone()?,
            key: place
                .0
                .as_ref()
                .map_or_else(|| primary.key().clone(), |it| (it.key)(&primary.object)),
            is_primary: place.0.is_none(),
            turn: instance.turn.clone(),
        }),
    })
}
