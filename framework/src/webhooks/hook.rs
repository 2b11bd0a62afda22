//! One webhook: its function, and the writes that it is asked about.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use json_patch::Patch;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    rebase::rebase,
    review::{Request, Review, Warnings},
};
use crate::{Cache, Outcome, Result, Rights, Source, Verb};

type Function = dyn Fn(Request, Cache, Warnings) -> BoxFuture<'static, Result<Patch>> + Send + Sync;

/// A function that the API server asks before it creates or updates an object of a [`Source`]. That
/// source gives the kind, the type, and any namespace and labels.
///
/// It refuses a write with [`Outcome::blocked`]. It runs on every replica, for dry runs too, and so it
/// can read and cannot write.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use reconvoy::{Outcome, Source, Webhook};
///
/// let all = Source::<Deployment>::all();
/// let defaults = Webhook::defaulting("replicas", &all, |mut it, _| async move {
///     it.spec.get_or_insert_default().min_ready_seconds.get_or_insert(5);
///     Ok(it)
/// });
/// let checks = Webhook::validating("size", &all, |it, _| async move {
///     match it.spec.and_then(|it| it.replicas) {
///         Some(100..) => Err(Outcome::blocked("TooMany", "spec.replicas: at most 99").into()),
///         _ => Ok(()),
///     }
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Webhook {
    pub(super) name: String,
    pub(super) objects: Source<()>,
    pub(super) is_mutating: bool,
    pub(super) operations: Vec<&'static str>,
    pub(super) conditions: Vec<String>,
    pub(super) is_optional: bool,
    pub(super) timeout: Duration,
    pub(super) watches: Vec<Source<()>>,
    pub(super) rights: Rights,
    pub(super) function: Arc<Function>,
}

impl Webhook {
    /// One that returns the object as it is to be stored. Fields that `T` does not have are kept. An
    /// object that is no `T` is left to the server's validation.
    pub fn defaulting<T, F>(
        name: &str,
        objects: &Source<T>,
        function: impl Fn(T, Review<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Serialize + Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let function = Arc::new(function);
        let answer = move |request: Request, cache, warnings| {
            let function = function.clone();
            async move {
                let Ok((object, review)) = request.decode::<T>(cache, warnings) else {
                    return Ok(Patch::default());
                };
                let (sent, before) = (request.subject(), serde_json::to_value(&object)?);
                let after = serde_json::to_value(function(object, review).await?)?;
                Ok(json_patch::diff(sent, &rebase(sent, &before, &after)))
            }
            .boxed()
        };
        Self { is_mutating: true, ..Self::new(name, objects.erased(), Arc::new(answer)) }
    }

    /// One that only accepts or refuses. It sees the object after all defaulting, and an object that
    /// is no `T` is refused.
    pub fn validating<T, F>(
        name: &str,
        objects: &Source<T>,
        function: impl Fn(T, Review<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let answer = move |request: Request, cache, warnings| {
            let verdict = request.decode::<T>(cache, warnings).map(|it| function(it.0, it.1));
            async move {
                verdict.map_err(|why| Outcome::blocked("Invalid", why.to_string()))?.await?;
                Ok(Patch::default())
            }
            .boxed()
        };
        Self::new(name, objects.erased(), Arc::new(answer))
    }

    fn new(name: &str, objects: Source<()>, function: Arc<Function>) -> Self {
        Self {
            name: name.into(),
            objects,
            is_mutating: false,
            operations: vec!["CREATE", "UPDATE"],
            conditions: Vec::new(),
            is_optional: false,
            timeout: Duration::from_secs(10),
            watches: Vec::new(),
            rights: Rights::default(),
            function,
        }
    }

    /// It is not asked about updates.
    pub fn only_creations(mut self) -> Self {
        self.operations.retain(|it| *it != "UPDATE");
        self
    }

    /// It is asked about deletions too, with the object that would go.
    pub fn also_deletions(mut self) -> Self {
        self.operations.push("DELETE");
        self
    }

    /// It is asked only where this CEL expression over `object`, `oldObject` and `request` holds. The
    /// API server decides that, so other writes never wait for the operator.
    pub fn when(mut self, expression: &str) -> Self {
        self.conditions.push(expression.into());
        self
    }

    /// Lets a write go on if the webhook fails, or has not answered in this time, of 1 to 30 seconds.
    /// By default the write is refused then, after ten.
    pub fn optional(self, timeout: Duration) -> Self {
        Self { is_optional: true, timeout, ..self }
    }

    /// Declares a source that it [reads](Review::read), which every replica then watches.
    pub fn watching<U: Send + Sync + 'static>(mut self, source: &Source<U>) -> Self {
        self.watches.push(source.erased());
        Self { rights: self.rights.and(Rights::of(source, Verb::READ)), ..self }
    }

    /// Declares a source from which it [fetches](Review::fetch).
    pub fn fetching<U>(self, source: &Source<U>) -> Self {
        Self { rights: self.rights.and(Rights::of(source, &[Verb::Get])), ..self }
    }

    pub(super) fn path(&self) -> String {
        format!("/{}/{}", if self.is_mutating { "default" } else { "validate" }, self.name)
    }
}
