//! Runs one graph for all of its primaries. One task owns all state, so nothing here races.

mod chores;
mod fan;
mod finish;
mod instance;
mod pace;
mod pass;
mod primary;
mod queue;
mod setup;
mod start;
mod unit;

use std::{
    collections::{BTreeMap, BTreeSet},
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt, channel::oneshot, future::BoxFuture, stream::FuturesUnordered,
};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, Sleep};

pub(crate) use self::setup::Setup;
use self::{
    instance::Instance,
    pass::Done,
    primary::Primary,
    queue::Queue,
    unit::{Cause, Task, UnitId},
};
use crate::{Key, Kind, Reader, Report, cache::Tracker, lease::Fence};

/// While passes are under way, the status is written at most this often.
const STATUS_DELAY: Duration = Duration::from_secs(2);

#[expect(private_interfaces, reason = "only the engine makes or reads those variants")]
pub(crate) enum Mail {
    Primary(Key),
    /// The primaries became readable, or stopped being so.
    Health,
    /// Something that this pass of the unit read has changed.
    Wake(UnitId, u64),
    Due(UnitId),
    /// Items of this fan-out may have begun unseen.
    Doubt(Key, usize),
    /// A host wants the report once the work in hand is done.
    Settle(Key, oneshot::Sender<Report>),
    /// etcd has been restored, so nothing that was learnt before holds.
    Rewound,
    /// Finish what is running, start nothing more, and return.
    Drain,
}

impl<P: Kind> Setup<P> {
    /// Works until it is told to drain. Dropping the future cancels every pass.
    pub(crate) async fn run(self: Arc<Self>, fence: Arc<Fence>) {
        // A standby's cache may be behind the last leader's, and must not take the cluster back.
        if matches!(*fence, Fence::Until(_)) {
            self.env.cache().open(&self.primaries).distrust();
            self.states.iter().for_each(|states| self.env.cache().open(states).distrust());
        }
        let mailbox = self.mailbox.clone();
        let listener = Tracker::new(
            self.env.cache(),
            Arc::new(move |change| {
                mailbox.send(change.map_or(Mail::Health, |(key, _)| Mail::Primary(key.clone())));
            }),
        );
        let mailbox = self.mailbox.clone();
        let on_rewind: Arc<dyn Fn() + Send + Sync> = Arc::new(move || mailbox.send(Mail::Rewound));
        self.env.cache().on_rewind(&on_rewind);
        let mut engine = Engine {
            primaries: self.env.cache().open(&self.primaries),
            queued: self.env.metrics.queued.get_or_create_owned(&[("graph", self.kind.clone())]),
            listener,
            setup: self,
            fence,
            instances: BTreeMap::new(),
            touched: BTreeSet::new(),
            queue: Queue::default(),
            running: FuturesUnordered::new(),
            timers: BTreeSet::new(),
            alarm: Box::pin(tokio::time::sleep(Duration::ZERO)),
            waiters: BTreeMap::new(),
            serial: 0,
            draining: false,
        };
        engine.receive(Mail::Health);
        poll_fn(|context| engine.poll(context)).await;
    }
}

struct Engine<P> {
    setup: Arc<Setup<P>>,
    fence: Arc<Fence>,
    primaries: Reader<Primary<P>>,
    listener: Arc<Tracker>,
    instances: BTreeMap<Key, Instance<P>>,
    /// The instances whose plan may have changed.
    touched: BTreeSet<Key>,
    queue: Queue<UnitId>,
    queued: Gauge,
    running: FuturesUnordered<BoxFuture<'static, Done>>,
    timers: BTreeSet<(Instant, UnitId)>,
    alarm: Pin<Box<Sleep>>,
    waiters: BTreeMap<Key, Vec<oneshot::Sender<Report>>>,
    serial: u64,
    draining: bool,
}

impl<P: Kind> Engine<P> {
    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        /// Passes that never wait must not keep the watches and the lease from running.
        const ROUNDS_PER_POLL: usize = 64;
        for _ in 0..ROUNDS_PER_POLL {
            let mut progressed = false;
            while let Poll::Ready(Some(done)) = self.running.poll_next_unpin(context) {
                self.finish(done);
                progressed = true;
            }
            if let Poll::Ready(mail) = self.setup.mailbox.poll_all(context) {
                mail.into_iter().for_each(|mail| self.receive(mail));
                progressed = true;
            }
            progressed |= self.ring(context);
            while let Some(key) = self.touched.pop_first() {
                self.replan(&key);
            }
            progressed |= self.start_due();
            if self.draining && self.running.is_empty() {
                return Poll::Ready(());
            }
            if !progressed && self.touched.is_empty() && !self.ring(context) {
                self.queued.set(self.queue.len() as i64);
                return Poll::Pending;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Health => {
                let tracked = self.primaries.tracked_by(&self.listener);
                tracked.watch_health();
                match tracked.health() {
                    Some(Ok(())) => {
                        tracked.keys().iter().for_each(|key| self.refresh(key, Cause::Backlog))
                    }
                    Some(Err(error)) => tracing::warn!(%error, "waiting for the primaries"),
                    None => {}
                }
            }
            Mail::Primary(key) => self.refresh(&key, Cause::Change),
            Mail::Wake(id, serial) => match self.unit(&id).filter(|unit| unit.serial == serial) {
                Some(unit) if unit.running => unit.is_stale = true,
                Some(unit) if !unit.is_backing_off => self.wake(&id),
                _ => {}
            },
            Mail::Due(id) => self.wake(&id),
            Mail::Doubt(key, node) => {
                if let Some(instance) = self.instances.get_mut(&key) {
                    instance.nodes[node].fan.doubt(self.serial);
                    self.touched.insert(key);
                }
            }
            Mail::Settle(key, reply) => {
                self.refresh(&key, Cause::Change);
                self.waiters.entry(key).or_default().push(reply);
            }
            Mail::Rewound => {
                self.running.clear();
                self.instances.clear();
                self.receive(Mail::Health);
            }
            Mail::Drain => self.draining = true,
        }
    }

    fn unit(&mut self, id: &UnitId) -> Option<&mut unit::Unit> {
        self.instances.get_mut(&id.primary)?.unit(&id.task)
    }

    fn wake(&mut self, id: &UnitId) {
        if let Some(instance) = self.instances.get_mut(&id.primary) {
            instance.make_due(&id.task);
            self.touched.insert(id.primary.clone());
        }
    }

    fn refresh(&mut self, key: &Key, cause: Cause) {
        let setup = &self.setup;
        // The cache has logged a primary that cannot be decoded. Nothing may act on its old spec.
        match (self.primaries.get(key).ok().flatten(), self.instances.get_mut(key)) {
            (Some(primary), Some(instance)) if primary.uid() == instance.primary.uid() => {
                instance.update(setup, primary)
            }
            (Some(primary), _) => {
                drop(self.instances.insert(key.clone(), Instance::new(setup, primary, cause)))
            }
            (None, _) => drop(self.instances.remove(key)),
        }
        self.touched.insert(key.clone());
    }

    /// Wakes the units whose timers are due, and sets the alarm for the next.
    fn ring(&mut self, context: &mut Context) -> bool {
        let mut rang = false;
        while let Some((at, id)) = self.timers.first().cloned() {
            if self.alarm.deadline() != at {
                self.alarm.as_mut().reset(at);
            }
            if at > Instant::now() && self.alarm.poll_unpin(context).is_pending() {
                break;
            }
            self.timers.pop_first();
            if self.unit(&id).is_some_and(|unit| unit.timer.take_if(|set| *set == at).is_some()) {
                self.wake(&id);
            }
            rang = true;
        }
        rang
    }

    fn set_timer(&mut self, id: &UnitId, at: Option<Instant>) {
        if let Some(old) = self.unit(id).and_then(|unit| std::mem::replace(&mut unit.timer, at)) {
            self.timers.remove(&(old, id.clone()));
        }
        self.timers.extend(at.map(|at| (at, id.clone())));
    }

    fn replan(&mut self, key: &Key) {
        let (graph, id) = (&self.setup.graph, |task| UnitId { primary: key.clone(), task });
        let Some(instance) = self.instances.get_mut(key) else {
            return drop(self.waiters.remove(key));
        };
        for (task, cause) in instance.plan(graph) {
            self.queue.push(id(task), cause == Cause::Change);
        }
        let (busy, status) = (instance.is_busy(), &instance.status);
        if busy && (status.due.is_none() || status.queued.is_some()) {
            if status.timer.is_none() && instance.has_news {
                let at = instance.pace.next.max(Instant::now() + STATUS_DELAY);
                self.set_timer(&id(Task::Status), Some(at));
            }
            return;
        }
        instance.has_news = false;
        let report = instance.current_report(graph, self.setup.summary.as_deref());
        let is_progress = report.is_progress_on(&instance.report);
        if report != instance.report {
            let next = instance.pace.next;
            let may_wait = !instance.status.is_busy() && !self.waiters.contains_key(key);
            if is_progress && may_wait && Instant::now() < next {
                return self.set_timer(&id(Task::Status), Some(next));
            }
            instance.pace.note_report(is_progress);
            graph
                .settings
                .callback
                .iter()
                .for_each(|callback| callback(&instance.primary.object, &report));
            instance.report = report;
            // A retry that is still to come takes the new report along; one that is running has the old.
            if instance.status.failures.is_none() || instance.status.running {
                instance.status.make_due(Cause::Change);
            }
        }
        if instance.status.enqueue().is_some() {
            self.queue.push(id(Task::Status), true);
        }
        if !busy && !instance.status.is_busy() {
            for waiter in self.waiters.remove(key).unwrap_or_default() {
                waiter.send(instance.report.clone()).ok();
            }
        }
    }
}
