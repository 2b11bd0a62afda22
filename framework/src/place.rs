//! Where conditions and durable state are kept.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use crate::{Key, Kind, Result, Source};

/// An object that holds conditions in its status, or durable state in its annotations.
pub struct Place<P>(pub(crate) Option<Elsewhere<P>>);

pub(crate) struct Elsewhere<P> {
    pub(crate) source: Source<()>,
    pub(crate) key: Arc<dyn Fn(&P) -> Key + Send + Sync>,
}

impl<P> Place<P> {
    /// The primary itself, which is the default.
    pub fn primary() -> Self {
        Self(None)
    }

    /// Another object, which must exist. `key` finds it among those of the source.
    pub fn object<K: Kind>(
        source: Source<K>,
        key: impl Fn(&P) -> Key + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Elsewhere { source: source.bare(), key: Arc::new(key) }))
    }

    pub(crate) fn source<'a>(&'a self, primaries: &'a Source<()>) -> &'a Source<()> {
        self.0.as_ref().map_or(primaries, |it| &it.source)
    }

    pub(crate) fn key(&self, primary: &P) -> Key
    where
        P: Kind,
    {
        self.0.as_ref().map_or_else(|| Key::of(primary), |it| (it.key)(primary))
    }
}

/// Durable state kept by the host in its own way. Changes to it are not watched. Each name is swapped on
/// its own, so while two leaders act, one's change of a record is not ordered with the other's commits.
#[async_trait]
pub trait StateStore<P>: Send + Sync + 'static {
    /// The text stored under a name.
    async fn load(&self, primary: &P, name: &str) -> Result<Option<String>>;

    /// Stores `new`, or removes the entry for `None`, but only if it still is `old`. It must fail
    /// otherwise, atomically: that is what keeps two leaders from both acting.
    async fn swap(
        &self,
        primary: &P,
        name: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<()>;
}

#[derive(Deserialize)]
struct WithStatus {
    #[serde(default)]
    status: Value,
}

pub(crate) fn statuses(of: &Source<()>) -> Source<Value> {
    of.clone().project(|object: WithStatus| Some(object.status))
}
