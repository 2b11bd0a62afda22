//! Where one primary's commits are put in order, and made in batches.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{future::join_all, lock::Mutex};
use serde::{Deserialize, Serialize};

use super::{Deed, Intent, Outputs, request::Request};
use crate::{
    Context, Error, ErrorKind, Result, budget::Budget, cache::Refresh, context::ledger::Page,
    record, sync::Lock, write::Write,
};

/// The name of the record of intents.
const INTENTS: &str = "intents";
/// How long a batch waits for a write. An admission webhook may take 30 seconds.
const PATIENCE: Duration = Duration::from_secs(35);
/// How soon a pass tries again that was held up by something which only the clerk has read.
const RECHECK: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Intents {
    /// Tells this record from any other with the same intents.
    nonce: String,
    open: Vec<Intent>,
}

pub(crate) struct Desk {
    pub(crate) outputs: Lock<Outputs>,
    /// The primary's, as the cache has it now.
    pub(super) fingerprint: Box<dyn Fn() -> Option<u64> + Send + Sync>,
    /// Has the engine run an entry, or for `None` the chore that tidies the record away.
    pub(super) wake: Box<dyn Fn(Option<usize>) + Send + Sync>,
    /// Held for a whole batch.
    pub(super) sitting: Mutex<()>,
    /// Keeps our own writes to the primary from conflicting with each other.
    pub(crate) pen: Mutex<()>,
    waiting: Lock<Vec<Weak<Request>>>,
    book: Lock<Book>,
}

#[derive(Default)]
struct Book {
    /// The record as we last wrote it or took it in.
    known: Option<String>,
    /// Rises whenever another leader may have committed something.
    era: u64,
    /// The writes that may yet land, each with the budget under which it would begin an item.
    unsettled: Vec<(Intent, Option<Arc<Budget>>)>,
}

impl Desk {
    pub(crate) fn new(
        entries: usize,
        fingerprint: impl Fn() -> Option<u64> + Send + Sync + 'static,
        wake: impl Fn(Option<usize>) + Send + Sync + 'static,
    ) -> Self {
        let outputs = Outputs {
            values: vec![None; entries],
            evidence: vec![None; entries],
            changes: 0,
            changed_at: vec![0; entries],
        };
        let (sitting, pen, waiting, book) = Default::default();
        let (fingerprint, wake) = (Box::new(fingerprint), Box::new(wake));
        Self { outputs: Lock::new(outputs), fingerprint, wake, sitting, pen, waiting, book }
    }

    pub(super) fn enqueue(&self, request: &Arc<Request>) {
        self.waiting.lock().push(Arc::downgrade(request));
    }

    /// Makes one batch, and leaves the requests that do not fit it. `clerk` is the pass that does the work.
    pub(super) async fn sit(&self, clerk: &Context) {
        let mut requests: Vec<_> = self.waiting.lock().iter().filter_map(Weak::upgrade).collect();
        requests.retain(|request| request.is_open());
        *self.waiting.lock() = requests.iter().map(Arc::downgrade).collect();
        if let Err(error) = self.serve(clerk, &requests).await {
            for request in requests.iter().filter(|it| it.is_open()) {
                request.context.recheck_after(RECHECK);
                request.answer(Err(undecided(error.clone())));
            }
        }
    }

    /// The order of these steps is the argument.
    async fn serve(&self, clerk: &Context, requests: &[Arc<Request>]) -> Result<()> {
        let (pen, ledger) = (self.pen.lock().await, &clerk.0.ledger);
        clerk.0.fence.check()?;
        // Writing the record shows up a stale view of it, but a check writes nothing.
        if let Some(place) =
            ledger.address().filter(|_| requests.iter().any(|it| matches!(it.deed, Deed::Check)))
        {
            clerk.0.env.cache().fetch(&place).await?;
        }
        let page = ledger.page(clerk, names(requests)).await?;
        self.settle(clerk, &page).await?;

        let era = self.book.lock().era;
        let is_unlisted = |it: &&Arc<Budget>| it.slots.lock().listed_in != Some(era);
        let unlisted =
            |request: &Request| request.start().map(|it| &it.budget).filter(is_unlisted).cloned();
        let due = requests.iter().map(|it| &**it).filter(|it| unlisted(it).is_none());
        let admitted = validate(clerk, due.collect(), &page).await?;
        if let [only] = admitted[..]
            && only.writes_ledger()
        {
            only.answer(write_ledger(only, &page).await.map_err(undecided));
            return Ok(());
        }
        let unlisted = requests.iter().find_map(|it| unlisted(it));
        if unlisted.is_some() || admitted.iter().any(|it| !it.writes().is_empty()) {
            self.record(clerk, &page, &admitted).await?;
        }
        drop(pen);
        join_all(admitted.into_iter().map(|it| self.act(it))).await;

        // Now that the record is ours, it will show if another leader begins an item after this list.
        if let Some(budget) = unlisted {
            let (mut refresh, cache) = (Refresh::default(), clerk.0.env.cache());
            budget.items.iter().for_each(|source| cache.open(source).ask(&mut refresh));
            refresh.run(cache).await?;
            budget.doubt();
            budget.slots.lock().listed_in = Some(era);
        }
        Ok(())
    }

    /// Afterwards no write that was recorded up to this page can land any more.
    async fn settle(&self, clerk: &Context, page: &Page) -> Result<()> {
        let unsettled = {
            let (mut book, text) = (self.book.lock(), page.text(INTENTS));
            if book.known.as_deref() != text {
                let theirs =
                    text.map(|text| record::decode::<Intents>(INTENTS, text)).transpose()?;
                book.unsettled
                    .extend(theirs.into_iter().flat_map(|it| it.open).map(|it| (it, None)));
                (book.known, book.era) = (text.map(String::from), book.era + 1);
            }
            book.unsettled.clone()
        };
        for (intent, budget) in unsettled {
            intent.settle(clerk).await?;
            budget.iter().for_each(|budget| budget.doubt());
            self.forget(&intent);
        }
        Ok(())
    }

    fn forget(&self, intent: &Intent) {
        self.book.lock().unsettled.retain(|(other, _)| other != intent);
    }

    async fn record(&self, clerk: &Context, page: &Page, admitted: &[&Request]) -> Result<()> {
        let mut unsettled = Vec::new();
        for request in admitted {
            let budget = request.start().map(|it| &it.budget);
            unsettled.extend(request.targets().map(|target| (Intent::on(target), budget.cloned())));
        }
        let open = unsettled.iter().map(|(intent, _)| intent.clone()).collect();
        let text = record::encode(&Intents { nonce: format!("{:016x}", clerk.random()), open })?;
        clerk.0.ledger.write(clerk, page, INTENTS, Some(&text)).await?;
        let mut book = self.book.lock();
        (book.known, book.unsettled) = (Some(text), unsettled);
        (self.wake)(None);
        Ok(())
    }

    async fn act(&self, request: &Request) {
        let outcomes =
            join_all(request.writes().iter().map(|write| self.send(request, write))).await;
        request.answer(outcomes.into_iter().collect());
    }

    async fn send(&self, request: &Request, write: &Write) -> Result<()> {
        let silent =
            |_| Error::new(ErrorKind::Unavailable, format!("no answer about {}", write.address));
        let reply =
            tokio::time::timeout(PATIENCE, request.context.send(write)).await.map_err(silent)?;
        // Even a conflict leaves it open, since the client may have sent the write twice.
        let is_refused = reply.as_ref().is_err_and(Error::is_refusal);
        if reply.is_ok() || is_refused {
            write.guard.iter().for_each(|target| self.forget(&Intent::on(target)));
        }
        if let Some(start) = request.start().filter(|_| is_refused) {
            start.budget.slots.lock().release(&start.item);
        }
        reply.map(drop).map_err(undecided)
    }

    /// Settles what is open, and removes the record once it has been the same for a while. Returns
    /// whether there was one.
    pub(crate) async fn tidy(&self, context: &Context, after: Duration) -> Result<bool> {
        let ledger = &context.0.ledger;
        if ledger.read_if_placed(context, INTENTS).await?.is_none() {
            return Ok(false);
        }
        let (_sitting, _pen) = (self.sitting.lock().await, self.pen.lock().await);
        let page = ledger.page(context, vec![INTENTS.into()]).await?;
        self.settle(context, &page).await?;
        // Only a version shows that a record which is absent has been there meanwhile.
        if ledger.address().is_none() {
            return Ok(false);
        }
        if page.text(INTENTS).is_some_and(|text| context.has_lasted(text, after)) {
            ledger.write(context, &page, INTENTS, None).await?;
            // While there is no record, another leader can commit and leave no trace.
            let mut book = self.book.lock();
            (book.known, book.era) = (None, book.era + 1);
        }
        Ok(true)
    }
}

/// The records that a batch reads or writes.
fn names(requests: &[Arc<Request>]) -> Vec<Arc<str>> {
    let mut names = vec![INTENTS.into()];
    for request in requests {
        names.extend(request.basis().record_names());
        if let Deed::Record(name, _) = &request.deed {
            names.push(name.clone());
        }
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// The requests whose decisions hold on the server, and that can land in any order.
async fn validate<'a>(
    clerk: &Context,
    requests: Vec<&'a Request>,
    page: &Page,
) -> Result<Vec<&'a Request>> {
    let holds = |request: &Request| request.check(page).and(has_slot(request));
    let (candidates, mut refresh) = (sift(requests, holds), Refresh::default());
    candidates.iter().for_each(|request| request.ask(&mut refresh));
    if clerk.0.ledger.address().as_ref() != Some(&clerk.0.primary.address) {
        refresh.object(clerk.0.primary.address.clone());
    }
    refresh.run(clerk.0.env.cache()).await?;
    let mut admitted = Vec::<&Request>::new();
    for request in sift(candidates, holds) {
        // One that has to wait for another is judged again in the next batch.
        if admitted.iter().all(|other| other.is_apart_from(request)) {
            admitted.push(request);
        }
    }
    Ok(admitted)
}

/// Answers the requests that fail a test, and returns the others.
fn sift<'a>(
    requests: impl IntoIterator<Item = &'a Request>,
    test: impl Fn(&Request) -> Result<()>,
) -> Vec<&'a Request> {
    let passes = |request: &&Request| test(request).map_err(|why| request.answer(Err(why))).is_ok();
    requests.into_iter().filter(passes).collect()
}

fn has_slot(request: &Request) -> Result<()> {
    match request.start().is_none_or(|it| it.budget.slots.lock().admits(&it.item)) {
        true => Ok(()),
        false => Err(Error::outdated("the rollout")),
    }
}

async fn write_ledger(Request { context, deed, .. }: &Request, page: &Page) -> Result<()> {
    match deed {
        Deed::Record(name, text) => {
            context.0.ledger.write(context, page, name, text.as_deref()).await
        }
        Deed::Writes(writes, _) => {
            for write in writes {
                context.send(write).await?;
            }
            Ok(())
        }
        Deed::Check => Ok(()),
    }
}

/// A conflict only says that the decision has to be made again.
fn undecided(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conflict => Error::new(ErrorKind::Outdated, error.to_string()),
        _ => error,
    }
}
