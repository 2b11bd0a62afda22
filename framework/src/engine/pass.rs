//! Running one unit: its deadline, its panics, and the chores that follow it.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    Mail, Setup,
    primary::Primary,
    unit::{Failures, ItemId, Task, UnitId},
};
use crate::{
    Context, Error, ErrorKind, Found, Kind, Outcome, Phase, Report, Result, Source,
    budget::Claim,
    cache::{Erased, Identity, Tracker},
    context::Notes,
    graph::Node,
    handles,
};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Job<P> {
    pub(super) setup: Arc<Setup<P>>,
    pub(super) id: UnitId,
    pub(super) serial: u64,
    pub(super) epoch: u64,
    pub(super) primary: Found<Primary<P>>,
    pub(super) context: Context,
    pub(super) failures: Failures,
    pub(super) report: Option<Report>,
    pub(super) is_rolling_out: bool,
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
    Output(Erased),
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
            _ => (None, None),
        };
        let deadline = deadline.unwrap_or(DEFAULT_DEADLINE);
        let (kind, name) = (&self.setup.kind, &context.0.role.name);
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
        let outcome = result.clone().unwrap_or_else(|error| error.as_failure());
        let is_lasting = result.as_ref().is_err_and(|error| self.failures.and(error).have_lasted());
        self.announce(&outcome, is_lasting, &extra).instrument(span).await;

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

    async fn announce(&self, outcome: &Outcome, is_lasting: bool, extra: &Extra) {
        if !is_lasting && outcome.phase() != Phase::Blocked {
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
        let nodes = &self.setup.graph.nodes;
        match &self.id.task {
            Task::Node(index) => match &nodes[*index].items {
                None => self.single(&nodes[*index], extra).await,
                Some(sources) => self.survey(*index, sources, extra).await,
            },
            Task::Item(index, _) => self.item(&nodes[*index], extra).await,
            Task::Finalizer => self.finalizer().await.map(|()| Outcome::ready()),
            Task::Status => self.status().await.map(|()| Outcome::ready()),
            Task::Tidy => self.tidy().await.map(|()| Outcome::ready()),
        }
    }

    async fn call(
        &self,
        node: &Node<P>,
        item: Option<(Identity, Erased)>,
    ) -> Result<(Outcome, Erased)> {
        match if self.context.0.is_teardown { node.teardown.as_ref() } else { Some(&node.work) } {
            Some(work) => {
                (work.run)(self.primary.object.clone(), item, self.context.clone())?.await
            }
            None => Ok((Outcome::ready(), Arc::new(()))),
        }
    }

    async fn single(&self, node: &Node<P>, extra: &mut Extra) -> Result<Outcome> {
        let (outcome, value) = self.call(node, None).await?;
        *extra = Extra::Output(value);
        // A pass that ended early has not named all of its children.
        if !outcome.is_ready() {
            return Ok(outcome);
        }
        Ok(match handles::prune(&self.context).await? {
            Some(child) if self.context.0.is_teardown => {
                Outcome::waiting("Deleting", format!("{} is being deleted", child.address))
            }
            _ => outcome,
        })
    }

    async fn survey(
        &self,
        index: usize,
        sources: &[Source<()>],
        extra: &mut Extra,
    ) -> Result<Outcome> {
        self.settle_stored_slots(sources).await?;
        let (mut items, mut listeners) = (Vec::new(), Vec::new());
        for (number, source) in sources.iter().enumerate() {
            let (mailbox, primary) = (self.setup.mailbox.clone(), self.id.primary.clone());
            let listener = Tracker::new(
                self.setup.env.cache(),
                Arc::new(move |change| {
                    if let Some((key, _)) = change {
                        let task = Task::Item(index, (number, key.clone()));
                        mailbox.send(Mail::Due(UnitId { primary: primary.clone(), task }));
                    }
                }),
            );
            let keys = self.context.read(source).await?.tracked_by(&listener).keys();
            items.extend(keys.into_iter().map(|key| (number, key)));
            listeners.push(listener);
        }
        *extra = Extra::Items(items, listeners);
        Ok(Outcome::ready())
    }

    async fn item(&self, node: &Node<P>, extra: &mut Extra) -> Result<Outcome> {
        let Some(subject) = &self.context.0.subject else { return Ok(Outcome::ready()) };
        // The fan-out itself listens to its items.
        match self.setup.env.cache().open(&subject.source).get_erased(&subject.key) {
            Err(error) => {
                self.context.0.notes.lock().claim = Some(Claim::Unchanged);
                Ok(Outcome::blocked("Undecodable", error.to_string()))
            }
            Ok(None) => {
                *extra = Extra::ItemGone;
                Ok(Outcome::ready())
            }
            Ok(Some((identity, value))) => {
                *extra = Extra::Item(identity.clone());
                self.context.0.notes.lock().item = Some(value.clone());
                Ok(self.call(node, Some((identity, value))).await?.0)
            }
        }
    }
}
