//! Running one unit: its deadline, its panics, and the chores that follow it.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::json;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    Mail, Setup, fan,
    primary::Primary,
    unit::{ItemId, Task, UnitId},
};
use crate::{
    Context, Error, ErrorKind, Found, Kind, Outcome, Patch, Phase, Report, Result,
    cache::{Identity, Tracker},
    context::Notes,
    graph::Work,
    place,
};

const CHORE_DEADLINE: Duration = Duration::from_secs(60);
/// A failure that has not come this often in a row is routine, and neither logged nor an Event.
pub(super) const ROUTINE_FAILURES: u32 = 3;

pub(super) struct Job<P> {
    pub(super) setup: Arc<Setup<P>>,
    pub(super) id: UnitId,
    pub(super) serial: u64,
    pub(super) epoch: u64,
    pub(super) primary: Found<Primary<P>>,
    pub(super) context: Context,
    pub(super) up: bool,
    pub(super) failures: u32,
    pub(super) report: Option<Report>,
    pub(super) turn: Arc<futures::lock::Mutex<()>>,
}

pub(super) struct Done {
    pub(super) id: UnitId,
    pub(super) serial: u64,
    pub(super) epoch: u64,
    pub(super) result: Result<Outcome>,
    pub(super) notes: Notes,
    pub(super) reads: Arc<Tracker>,
    pub(super) extra: Extra,
}

#[derive(Default)]
pub(super) enum Extra {
    #[default]
    None,
    /// The items that a fan-out has, and what reports changes to them.
    Items(Vec<ItemId>, Vec<Arc<Tracker>>),
    ItemGone,
    /// The object that an item's pass was about.
    Item(Identity),
}

impl<P: Kind> Job<P> {
    pub(super) async fn run(self) -> Done {
        let (context, started) = (&self.context, Instant::now());
        let (deadline, item) = match &self.id.task {
            Task::Node(node) => (self.setup.graph.nodes[*node].deadline, None),
            Task::Item(node, (_, key)) => (self.setup.graph.nodes[*node].deadline, Some(key)),
            Task::Finalizer | Task::Status => (CHORE_DEADLINE, None),
        };
        let (kind, name) = (&self.setup.kind, &context.0.name);
        let span = tracing::info_span!("pass", %kind, primary = %self.id.primary, %name, item = item.map(tracing::field::display));
        let mut extra = Extra::None;
        let work = AssertUnwindSafe(self.work(&mut extra)).catch_unwind();
        let result = match tokio::time::timeout(deadline, work).instrument(span.clone()).await {
            Ok(Ok(result)) => result.or_else(Error::into_outcome),
            // The payload could hold anything, and the panic hook has printed it.
            Ok(Err(_)) => Err(Error::new(ErrorKind::Panicked, "the pass panicked; see the log")),
            Err(_) => Err(Error::new(
                ErrorKind::TimedOut,
                format!("the pass took longer than {}", humantime::format_duration(deadline)),
            )),
        };
        let outcome = result.clone().unwrap_or_else(|error| Outcome::failed(&error));
        self.announce(&outcome, &extra).instrument(span).await;

        let metrics = &context.0.env.metrics;
        let [graph, sub] = [("graph", kind.clone()), ("sub_reconciler", name.clone())];
        metrics
            .pass_seconds
            .get_or_create(&[graph.clone(), sub.clone()])
            .observe(started.elapsed().as_secs_f64());
        metrics
            .passes
            .get_or_create(&[graph, sub, ("phase", format!("{:?}", outcome.phase()).into())])
            .inc();
        let (notes, reads) =
            (std::mem::take(&mut *context.0.notes.lock()), context.0.tracker.clone());
        Done { id: self.id, serial: self.serial, epoch: self.epoch, result, notes, reads, extra }
    }

    async fn announce(&self, outcome: &Outcome, extra: &Extra) {
        let lasting = outcome.phase() == Phase::Failed && self.failures + 1 >= ROUTINE_FAILURES;
        if !lasting && outcome.phase() != Phase::Blocked {
            return tracing::debug!(
                reason = outcome.reason(),
                detail = outcome.message(),
                "{:?}",
                outcome.phase()
            );
        }
        tracing::warn!(reason = outcome.reason(), "{}", outcome.message());
        let about = if let Extra::Item(item) = extra { item } else { &self.primary.identity };
        self.context.record(about, "Warning", outcome.reason(), outcome.message()).await;
    }

    async fn work(&self, extra: &mut Extra) -> Result<Outcome> {
        match &self.id.task {
            Task::Node(node) => match &self.setup.graph.nodes[*node].work {
                Work::Single(single) => self.single(&**single).await,
                Work::FanOut(..) => self.survey(*node, extra).await,
            },
            Task::Item(node, _) => self.item(*node, extra).await,
            Task::Finalizer => self.finalizer().await.map(|()| Outcome::ready()),
            Task::Status => self.status().await.map(|()| Outcome::ready()),
        }
    }

    async fn single(&self, single: &dyn crate::SubReconciler<P>) -> Result<Outcome> {
        let (primary, context) = (&*self.primary.object, &self.context);
        let outcome = if self.up {
            single.reconcile(primary, context).await?
        } else {
            single.teardown(primary, context).await?
        };
        // A pass that ended early has not named all of its children.
        if !outcome.is_ready() {
            return Ok(outcome);
        }
        Ok(match context.prune().await? {
            Some(child) if !self.up => {
                Outcome::waiting("Deleting", format!("{} is being deleted", child.address))
            }
            _ => outcome,
        })
    }

    async fn survey(&self, index: usize, extra: &mut Extra) -> Result<Outcome> {
        let node = &self.setup.graph.nodes[index];
        let Work::FanOut(_, sources) = &node.work else { return Ok(Outcome::ready()) };
        let (mut items, mut listeners) = (Vec::new(), Vec::new());
        for (number, source) in sources.iter().enumerate() {
            let (mailbox, primary) = (self.setup.mailbox.clone(), self.id.primary.clone());
            let listener = Tracker::new(
                self.setup.env.cache(),
                Arc::new(move |change| {
                    if let Some((key, _)) = change {
                        let task = Task::Item(index, (number, key.clone()));
                        mailbox.send(Mail::Item(UnitId { primary: primary.clone(), task }));
                    }
                }),
            );
            let reader = self.context.read(source).await?;
            if node.durable_slots {
                // The cache may lack a holder only because it is behind. The reply mends that.
                let (_, holders) = self.context.stored_slots().await?;
                for key in holders.iter().filter_map(|it| fan::key_of(sources, number, it)) {
                    if reader.untracked().get_erased(&key).is_ok_and(|it| it.is_none()) {
                        self.setup.env.cache().fetch(&source.address(key)).await?;
                    }
                }
            }
            let keys = reader.tracked_by(&listener).keys();
            items.extend(keys.into_iter().map(|key| (number, key)));
            listeners.push(listener);
        }
        if node.durable_slots {
            let labels: std::collections::BTreeSet<_> =
                items.iter().map(|id| fan::label(sources, id)).collect();
            self.context.free_stored_slots(|holder| !labels.contains(holder)).await?;
        }
        *extra = Extra::Items(items, listeners);
        Ok(Outcome::ready())
    }

    async fn item(&self, index: usize, extra: &mut Extra) -> Result<Outcome> {
        let (node, context) = (&self.setup.graph.nodes[index], &self.context);
        let (Work::FanOut(fan_out, _), Some(item)) = (&node.work, &context.0.item) else {
            return Ok(Outcome::ready());
        };
        // The fan-out itself listens to its items.
        let found = match self.setup.env.cache().open(&item.source).get_erased(&item.key) {
            Err(error) => return Ok(Outcome::blocked("Undecodable", error.to_string())),
            Ok(found) => found,
        };
        let gone = found.is_none();
        let outcome = match found {
            None => Outcome::ready(),
            Some(found) => {
                *item.version.lock() = Some(found.0.version.clone());
                *extra = Extra::Item(found.0.clone());
                fan_out
                    .pass(&self.primary.object, found, context, self.up)
                    .await
                    .or_else(Error::into_outcome)?
            }
        };
        context.free_unclaimed_slot(item).await?;
        if gone {
            *extra = Extra::ItemGone;
        }
        Ok(outcome)
    }

    async fn finalizer(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let (setup, key) = (&self.setup, &self.id.primary);
        let latest = setup.env.cache().open(&setup.primaries).get(key)?;
        // Only the primary that was seen torn down may be let go.
        let same = |it: &Found<Primary<P>>| {
            it.uid() == self.primary.uid() && it.deleting == self.primary.deleting
        };
        let (Some(primary), Some(ours)) = (latest.filter(same), &setup.finalizer) else {
            return Ok(());
        };
        if primary.finalized != primary.deleting {
            return Ok(());
        }
        let others = primary.finalizers.iter().filter(|it| *it != ours);
        let finalizers: Vec<_> = others.chain((!primary.deleting).then_some(ours)).collect();
        let outcome = self
            .context
            .patch(&primary, Patch::Merge(json!({"metadata": {"finalizers": finalizers}})))
            .await;
        place::refresh_if_unwatched(&self.context, &setup.primaries, key, outcome).await
    }

    async fn status(&self) -> Result<()> {
        let (setup, context) = (&self.setup, &self.context);
        let (Some(report), Some(source), Some(place)) =
            (&self.report, &setup.statuses, &setup.graph.settings.conditions)
        else {
            return Ok(());
        };
        let key = place
            .0
            .as_ref()
            .map_or_else(|| self.id.primary.clone(), |it| (it.key)(&self.primary.object));
        let _turn = self.turn.lock().await;
        let tracked = context.read(source).await?;
        let Some(status) = tracked.untracked().get(&key)? else {
            return tracked.get(&key).map(drop);
        };
        let namesake = place.0.is_none() && status.uid() != self.primary.uid();
        if let Some(patch) = report.status_patch(&status, context.now()).filter(|_| !namesake) {
            let outcome = context.patch_status(&status, Patch::Merge(patch)).await;
            place::refresh_if_unwatched(context, source, &key, outcome).await?;
        }
        // Listening only now keeps our own write from waking us, even if the server pruned it.
        tracked.get(&key).map(drop)
    }
}
