//! The object that a fan-out's pass is about.

use std::sync::Arc;

use crate::{
    Error, ErrorKind, Key, Result, Source,
    budget::Slots,
    cache::{Address, Cache, raw::Version},
    sync::Lock,
};

pub(crate) struct Item {
    /// Its name in messages and slots.
    pub(crate) label: Key,
    pub(crate) source: Source<()>,
    pub(crate) key: Key,
    /// What the pass was handed, or made of that with a guarded write.
    pub(crate) version: Lock<Option<Version>>,
    pub(crate) slots: Arc<Lock<Slots>>,
    pub(crate) durable_slots: bool,
    pub(crate) is_new: bool,
}

impl Item {
    pub(super) fn is_at(&self, address: &Address) -> bool {
        self.key == address.key && self.source.scope.resource == address.resource
    }

    /// Fails with a conflict unless the pass knows it as the server has it. The next pass will.
    pub(super) async fn confirm(&self, cache: &Cache) -> Result<()> {
        let address = self.source.address(self.key.clone());
        cache.fetch(&address).await?;
        let live = cache.open(&self.source).get_erased(&self.key).ok().flatten();
        if live.map(|(identity, _)| identity.version) == *self.version.lock() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Conflict, format!("{address} has changed since it was read")))
    }
}
