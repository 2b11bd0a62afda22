//! What a decision rests on.

use std::sync::Arc;

use crate::{
    Context, Error, Result,
    cache::{Address, Erased, Refresh, Tracker},
    context::ledger::{Page, Records},
};

/// The outputs of one primary's entries, and what each was made from.
pub(crate) struct Outputs {
    pub(crate) values: Vec<Option<Erased>>,
    pub(crate) evidence: Vec<Option<Evidence>>,
    /// How often any has changed, and that count at the last change of each.
    pub(crate) changes: u64,
    pub(crate) changed_at: Vec<u64>,
}

impl Outputs {
    /// An entry has another value, or is no longer Ready.
    pub(crate) fn note_change(&mut self, entry: usize) {
        self.changes += 1;
        self.changed_at[entry] = self.changes;
    }
}

/// What one pass has read.
#[derive(Clone)]
pub(crate) struct Evidence {
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) records: Records,
}

/// The reads of a pass, and of those that it comes after.
pub(super) struct Basis<'a> {
    context: &'a Context,
    /// The pass's own comes first.
    trackers: Vec<Arc<Tracker>>,
    /// Each with the entry that read it, if that is another.
    records: Vec<(Option<usize>, Records)>,
}

impl<'a> Basis<'a> {
    pub(super) fn of(context: &'a Context) -> Self {
        let pass = &context.0;
        let mut trackers = vec![pass.tracker.clone()];
        let mut records = vec![(None, pass.notes.lock().records.clone())];
        let outputs = pass.desk.outputs.lock();
        // The entries before a teardown may not be running, so nothing keeps their reads current.
        for (entry, is_whole) in pass.role.upstream.iter().filter(|_| !pass.is_teardown) {
            if let Some(evidence) = &outputs.evidence[*entry] {
                trackers.extend(is_whole.then(|| evidence.tracker.clone()));
                records.push((Some(*entry), evidence.records.clone()));
            }
        }
        Self { context, trackers, records }
    }

    pub(super) fn record_names(&self) -> impl Iterator<Item = Arc<str>> {
        self.records.iter().flat_map(|(_, records)| records.keys().cloned())
    }

    /// The object of a fan-out's pass, which is handed to it rather than read.
    pub(super) fn item(&self) -> Option<Address> {
        self.context.0.subject.as_ref().map(|it| it.source.address(it.key.clone()))
    }

    pub(super) fn ask(&self, refresh: &mut Refresh) {
        self.trackers.iter().for_each(|tracker| tracker.ask(refresh));
    }

    pub(super) fn covers(&self, address: &Address) -> bool {
        self.item().as_ref() == Some(address) || self.trackers.iter().any(|it| it.covers(address))
    }

    /// Fails if the cache or the page shows anything else than was read.
    pub(super) fn check(&self, page: &Page) -> Result<()> {
        let pass = &self.context.0;
        let (item, written) = {
            let notes = pass.notes.lock();
            (notes.item.clone(), notes.written.clone())
        };
        if (pass.desk.fingerprint)() != Some(pass.fingerprint) {
            return Err(Error::outdated(&pass.primary.address));
        }
        for (reader, records) in &self.records {
            if let Some((name, _)) =
                records.iter().find(|(name, text)| page.text(name) != text.as_deref())
            {
                // A host's store wakes nobody.
                reader.iter().for_each(|entry| (pass.desk.wake)(Some(*entry)));
                return Err(Error::outdated(format!("the record {name:?}")));
            }
        }
        if let Some((subject, given)) = pass.subject.as_ref().zip(item) {
            let cached = pass.env.cache().open(&subject.source).get_erased(&subject.key)?;
            if !cached.is_some_and(|(_, value)| Arc::ptr_eq(&value, &given)) {
                return Err(Error::outdated(&subject.label));
            }
        }
        if pass
            .role
            .upstream
            .keys()
            .any(|it| pass.desk.outputs.lock().changed_at[*it] > pass.output_changes)
        {
            return Err(Error::outdated("an input"));
        }
        let mut own = [&written[..]].into_iter();
        match self.trackers.iter().all(|tracker| tracker.holds(own.next().unwrap_or_default())) {
            true => Ok(()),
            false => Err(Error::outdated("an object that was read")),
        }
    }
}
