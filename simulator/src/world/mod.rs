//! Everything outside the code under test: the API server, the models, and their timers.

mod agenda;
mod copy;
mod deletions;
mod dice;
pub(crate) mod journal;
mod model;
mod oracle;
mod progress;
mod waivers;
pub(crate) mod watches;
mod writer;

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use self::{
    agenda::{Agenda, Job},
    dice::Dice,
    journal::Journal,
    watches::Watches,
};
pub use self::{
    copy::StateCopier,
    journal::Violation,
    model::{Model, PodProgress, PodStart},
    oracle::Oracle,
    writer::Writer,
};
pub(crate) use self::{
    deletions::{Deletions, stable_name},
    oracle::{PLAN_FIRES, SCENARIO_RUNS},
    waivers::{Waiver, Waivers},
};
use crate::{
    Change, Moment, Object,
    api::{ApiServer, user::User},
};

/// A cluster as its models, scenario steps and invariants see it: the ground truth, with no cache
/// or network in between.
///
/// Resources are named as by kubectl: `pods`, `daemonsets.apps`. The namespace is `""` for a
/// cluster-scoped object, and lists all namespaces.
pub struct World {
    pub(crate) server: ApiServer,
    pub(crate) watches: Watches,
    pub(crate) dice: Dice,
    /// That of the request that is being served.
    pub(crate) timing: Option<Timing>,
    pub(crate) models: Arc<[Arc<dyn Model>]>,
    pub(crate) journal: Journal,
    /// During set-up the models act without their usual delays.
    pub(crate) setting_up: bool,
    /// How many times faster than usual the models act. Real time is too dear to spend on them.
    pub(crate) haste: u32,
    /// Until then the API server refuses connections.
    pub(crate) down_until: Moment,
    /// Whom each process acts as, by its name, if not as an administrator.
    pub(crate) users: BTreeMap<Arc<str>, User>,
    agenda: Agenda,
    states: BTreeMap<TypeId, Box<dyn Any + Send>>,
    announcing: bool,
}

/// How much a process could know when it made a write. No write can be guarded by another object's
/// version, so an invariant across objects has to allow for this much, and no more.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// When the request was sent, which may be long before it lands.
    pub sent: Moment,
    /// Its watches had by then told it of everything up to this moment.
    pub heard: Moment,
    /// From when a fault may have kept news from it, or else `sent`.
    pub(crate) blind_from: Moment,
    /// Whether a fault hides from it how things stand, or what becomes of this write.
    pub(crate) is_in_doubt: bool,
}

impl World {
    pub(crate) fn new(seed: u64, epoch: jiff::Timestamp, models: Vec<Arc<dyn Model>>) -> Self {
        let mut dice = Dice::new(seed);
        Self {
            server: ApiServer::new(dice.other.u64(..), epoch),
            watches: Watches::default(),
            dice,
            timing: None,
            models: models.into(),
            journal: Journal::default(),
            setting_up: false,
            haste: 1,
            down_until: Moment::START,
            users: BTreeMap::new(),
            agenda: Agenda::default(),
            states: BTreeMap::new(),
            announcing: false,
        }
    }

    /// The virtual time.
    pub fn now(&self) -> Moment {
        self.server.now
    }

    /// Whether the API server is up. A model of a program that talks to it should fail while it is not.
    pub fn is_serving(&self) -> bool {
        self.now() >= self.down_until
    }

    /// While a model observes a process's request, what that process could know.
    pub fn timing(&self) -> Option<Timing> {
        self.timing
    }

    /// One object, in its storage version.
    pub fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.server.store.get(resource, namespace, name)
    }

    /// The objects of a resource, in key order.
    pub fn list<'a>(
        &'a self,
        resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.server.store.list(resource, namespace)
    }

    /// The pods bound to a node, from an index.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.server.store.pods_on(node)
    }

    /// The objects that name `owner` in an owner reference, from an index.
    pub fn owned_by(&self, owner: &Object) -> impl Iterator<Item = &Arc<Object>> {
        self.server.store.dependants(owner.uid()).map(|(_, object)| object)
    }

    /// Writes to the API server under a field manager, at once and without faults.
    pub fn write_as(&mut self, manager: &'static str) -> Writer<'_> {
        Writer::new(self, crate::api::Caller::environment(manager))
    }

    /// A model's own state, one per type. `None` until [`Self::state_mut`] has made it.
    pub fn state<T: Any>(&self) -> Option<&T> {
        self.states.get(&TypeId::of::<T>())?.downcast_ref()
    }

    /// A model's own state, which starts as its default.
    pub fn state_mut<T: Any + Send + Default>(&mut self) -> &mut T {
        let state = self.states.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().unwrap_or_else(|| unreachable!("states are keyed by their type"))
    }

    /// Runs `job` after a delay.
    pub fn after(&mut self, delay: Duration, job: impl FnOnce(&mut Self) + Send + 'static) {
        self.agenda.push(self.now() + delay, Job::Once(Box::new(job)));
    }

    /// The same for a job that does not keep the world from being copied.
    pub(crate) fn schedule(
        &mut self,
        delay: Duration,
        job: impl Fn(&mut Self) + Send + Sync + 'static,
    ) {
        self.agenda.push(self.now() + delay, Job::Shared(Arc::new(job)));
    }

    /// A seeded choice of delay, in milliseconds. It is zero while the cluster is being set up, and
    /// shorter in real time.
    pub fn delay(&mut self, millis: RangeInclusive<u64>) -> Duration {
        let (first, last) = if self.setting_up { (0, 0) } else { millis.into_inner() };
        Duration::from_millis(self.dice.between(first, last)) / self.haste
    }

    /// A seeded choice among options.
    pub fn choose<T>(&mut self, options: Vec<T>) -> Option<T> {
        self.dice.other.choice(options)
    }

    /// Runs `work` for a key shortly, once however often it is asked for until then.
    pub(crate) fn enqueue(
        &mut self,
        queue: &'static str,
        key: String,
        work: impl Fn(&mut Self, &str) + Send + Sync + 'static,
    ) {
        if self.agenda.queued.insert((queue, key.clone())) {
            let delay = self.delay(2..=40);
            let entry = (queue, key);
            self.schedule(delay, move |world| {
                world.agenda.queued.remove(&entry);
                work(world, &entry.1);
            });
        }
    }

    pub(crate) fn next_due(&self) -> Option<Moment> {
        self.agenda.next_due()
    }

    /// Runs the next job if it is due by `limit`; otherwise moves time on to `limit`.
    pub(crate) fn step(&mut self, limit: Moment) -> bool {
        let next = self.agenda.pop(limit);
        self.server.now = self.now().max(next.as_ref().map_or(limit, |(at, _)| *at));
        next.map(|(_, job)| job.run(self)).is_some()
    }

    pub(crate) fn run_until(&mut self, limit: Moment) {
        while self.step(limit) {}
    }

    /// Tells watches and models of new writes, in order even when a model writes in turn.
    pub(crate) fn announce(&mut self) {
        if std::mem::replace(&mut self.announcing, true) {
            return;
        }
        if let Some((process, why)) = self.server.access.take_refusal() {
            self.violate(Oracle::HasRights.name(), &process, why);
        }
        while let Some(change) = self.server.store.next_unannounced() {
            self.record_write(&change);
            self.notify_watches(&change);
            self.notify_models(&change);
        }
        self.announcing = false;
    }

    fn notify_models(&mut self, change: &Change) {
        for model in self.models.clone().iter() {
            model.observe(self, change);
        }
    }
}
