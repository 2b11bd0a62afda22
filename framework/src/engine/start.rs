//! Taking a unit from the queue and making a pass of it.

use std::sync::Arc;

use futures::FutureExt;

use super::{
    Engine, Mail, fan,
    pass::Job,
    unit::{Task, UnitId},
};
use crate::{
    Context, Kind,
    cache::Tracker,
    context::{Pass, Subject},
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
        let subject = match &id.task {
            Task::Item(index, item) => setup.graph.nodes[*index].items.as_ref().map(|sources| {
                let (label, fan) = (fan::label(sources, item), &mut instance.nodes[*index].fan);
                fan.by_label.entry(label.clone()).or_insert_with(|| item.clone());
                let (source, key, budget) =
                    (sources[item.0].clone(), item.1.clone(), fan.budget.clone());
                Subject { label, source, key, budget, is_new }
            }),
            _ => None,
        };
        let output_changes = instance.desk.outputs.lock().changes;
        let pass = Pass {
            env: setup.env.clone(),
            fence: self.fence.clone(),
            role: setup.role(&id.task).clone(),
            primary: instance.primary.identity.clone(),
            fingerprint: instance.primary.fingerprint,
            output_changes,
            is_teardown: matches!(id.task, Task::Node(index) | Task::Item(index, _) if !instance.nodes[index].up),
            ledger: instance.ledger.clone()?,
            desk: instance.desk.clone(),
            subject,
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
            context: Context(Arc::new(pass)),
            failures,
            report: (id.task == Task::Status).then(|| instance.report.clone()),
            is_rolling_out: id.task == Task::Tidy
                && instance.nodes.iter().any(|node| node.fan.budget.slots.lock().is_in_use()),
            id,
        })
    }
}
