//! Reading objects.

use kube::core::Selector;

use crate::{Context, Found, Input, Key, Reader, Result, Rights, Source, Verb, input::Needs};

/// Reads the objects of a [`Source`], each as a `T`. The pass runs again when what it read changes.
///
/// Its methods fail if the kind is forbidden or not installed, which is never taken for absence.
pub struct Watched<T> {
    source: Source<T>,
    context: Context,
}

impl<T: Send + Sync + 'static> Watched<T> {
    /// Declares a source that is watched from the start, even on standby.
    pub fn declare(source: Source<T>) -> Input<Self> {
        Self::with(Needs { watches: vec![source.erased()], ..Needs::default() }, source)
    }

    /// Declares a source of which only as much is watched as passes read, for as long as they do.
    /// Use it for what the primary names, or for a kind that may not be installed.
    pub fn on_demand(source: Source<T>) -> Input<Self> {
        Self::with(Needs::default(), source)
    }

    fn with(needs: Needs, source: Source<T>) -> Input<Self> {
        let needs = Needs { rights: Rights::of(&source, Verb::READ), ..needs };
        Input::new(needs, move |context| Self { source: source.clone(), context: context.clone() })
    }

    /// The cache of the whole source, once it has been listed.
    pub async fn read(&self) -> Result<Reader<T>> {
        self.context.read(&self.source).await
    }

    /// The same, untracked: no change runs the pass again, and no commit checks it. This is for what
    /// is taken along in a write, and is never the reason for one.
    pub async fn glance(&self) -> Result<Reader<T>> {
        self.context.0.env.cache().read(&self.source).await
    }

    /// One object from the cache.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Option<Found<T>>> {
        let key = key.into();
        self.read().await?.get(key)
    }

    /// One object from the server itself. This starts no watch, and is not tracked.
    pub async fn fetch(&self, key: impl Into<Key>) -> Result<Option<Found<T>>> {
        let address = self.source.address(key.into());
        let raw = self.context.0.env.cache().fetch(&address).await?;
        Ok(raw.map(|raw| self.source.interpret(&raw)).transpose()?.flatten())
    }

    /// The same for one object, with a watch of its own.
    #[must_use]
    pub fn only(&self, key: impl Into<Key>) -> Self {
        self.narrowed(|source| source.only(key))
    }

    /// The same for one namespace.
    #[must_use]
    pub fn namespace(&self, namespace: &str) -> Self {
        self.narrowed(|source| source.namespace(namespace))
    }

    /// The same for the objects with these labels.
    #[must_use]
    pub fn labels(&self, selector: impl Into<Selector>) -> Self {
        self.narrowed(|source| source.labels(selector))
    }

    fn narrowed(&self, narrow: impl FnOnce(Source<T>) -> Source<T>) -> Self {
        Self { source: narrow(self.source.clone()), context: self.context.clone() }
    }
}
