//! Where conditions and durable state are kept.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Context, Error, ErrorKind, Found, Key, Kind, Outcome, Patch, Result, Source};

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
}

/// Durable state kept by the host in its own way. Changes to it are not watched.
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

/// One primary's durable state.
#[async_trait]
pub(crate) trait Ledger: Send + Sync {
    async fn load(&self, context: &Context, name: &str, tracked: bool) -> Result<Option<String>>;
    async fn swap(
        &self,
        context: &Context,
        name: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<()>;
}

pub(crate) fn annotation(domain: &str, name: &str) -> String {
    format!("{domain}/state.{name}")
}

/// What the framework itself reads of a place.
#[derive(PartialEq)]
pub(crate) struct States {
    generation: Option<i64>,
    by_annotation: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Annotated {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    generation: Option<i64>,
    annotations: Option<BTreeMap<String, String>>,
}

pub(crate) fn states(of: &Source<()>, domain: &str) -> Source<States> {
    let prefix = annotation(domain, "");
    of.clone().project(move |Annotated { metadata }| {
        let mut by_annotation = metadata.annotations.unwrap_or_default();
        by_annotation.retain(|name, _| name.starts_with(&prefix));
        Some(States { generation: metadata.generation, by_annotation })
    })
}

#[derive(Deserialize)]
struct WithStatus {
    #[serde(default)]
    status: Value,
}

pub(crate) fn statuses(of: &Source<()>) -> Source<Value> {
    of.clone().project(|object: WithStatus| Some(object.status))
}

/// The object of a place, which is never taken to be empty just because it is missing.
pub(crate) fn required<T>(
    found: Option<Found<T>>,
    source: &Source<T>,
    key: &Key,
) -> Result<Found<T>> {
    let kind = &source.scope.resource.kind;
    found.ok_or_else(|| {
        Outcome::waiting("PlaceMissing", format!("{kind} {key} does not exist")).into()
    })
}

pub(crate) struct Annotations {
    pub(crate) source: Source<States>,
    pub(crate) key: Key,
    pub(crate) is_primary: bool,
    /// Keeps our own writes to the object from conflicting with each other.
    pub(crate) turn: Arc<futures::lock::Mutex<()>>,
}

#[async_trait]
impl Ledger for Annotations {
    async fn load(&self, context: &Context, name: &str, tracked: bool) -> Result<Option<String>> {
        let reader = context.read(&self.source).await?;
        // Whoever finds the place missing must hear when it appears.
        let tracked = tracked || reader.untracked().get(&self.key)?.is_none();
        let reader = if tracked { reader } else { reader.untracked() };
        let states = required(reader.get(&self.key)?, &self.source, &self.key)?;
        Ok(states.by_annotation.get(&context.state_annotation(name)).cloned())
    }

    async fn swap(
        &self,
        context: &Context,
        name: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<()> {
        let _turn = self.turn.lock().await;
        let reader = context.read(&self.source).await?.untracked();
        let (states, name) = (
            required(reader.get(&self.key)?, &self.source, &self.key)?,
            context.state_annotation(name),
        );
        // The version guards the write; these make sure that it is a version the pass agrees with.
        let same_spec =
            (states.uid(), states.generation) == (&context.0.primary.uid, context.0.generation);
        if states.by_annotation.get(&name).map(String::as_str) != old
            || (self.is_primary && !same_spec)
        {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} changed while {name} was decided", self.key),
            ));
        }
        let outcome = context
            .patch(&states, Patch::Merge(json!({"metadata": {"annotations": {name: new}}})))
            .await;
        refresh_if_unwatched(context, &self.source, &self.key, outcome).await
    }
}

/// No watch will bring a host's primary up to date after a write that failed, or seemed to.
pub(crate) async fn refresh_if_unwatched<T: Send + Sync + 'static>(
    context: &Context,
    source: &Source<T>,
    key: &Key,
    outcome: Result<()>,
) -> Result<()> {
    if source.scope.fed_by_hand && outcome.is_err() {
        context.fetch(source, key).await?;
    }
    outcome
}

pub(crate) struct Hosted<P> {
    pub(crate) store: Arc<dyn StateStore<P>>,
    pub(crate) primary: Arc<P>,
}

#[async_trait]
impl<P: Send + Sync + 'static> Ledger for Hosted<P> {
    async fn load(&self, _: &Context, name: &str, _: bool) -> Result<Option<String>> {
        self.store.load(&self.primary, name).await
    }

    async fn swap(
        &self,
        context: &Context,
        name: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<()> {
        context.ensure_leading()?;
        self.store.swap(&self.primary, name, old, new).await?;
        context.recheck_after(std::time::Duration::ZERO);
        Ok(())
    }
}
