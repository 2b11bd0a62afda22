//! Making objects that do not belong to the primary.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;

use crate::{
    Context, Effect, Input, Key, Result, Rights, Source, Verb,
    context::commit::Action,
    input::Needs,
    write::{Method, Write},
};

/// Creates objects of one kind.
pub struct Creates<K> {
    source: Source<K>,
    context: Context,
    manager: Option<Arc<str>>,
}

/// An object that is yet to be created. Await it, or [commit](Context::commit) it.
#[must_use = "await it, or give it to Context::commit"]
pub struct Creation(BoxFuture<'static, Result<()>>);

impl<K: Serialize + Send + Sync + 'static> Creates<K> {
    /// Declares the kind, and the namespace if the source has one.
    pub fn declare(source: Source<K>) -> Input<Self> {
        let needs = Needs { rights: Rights::of(&source, &[Verb::Create]), ..Needs::of_state() };
        Input::new(needs, move |context| Self {
            source: source.clone(),
            context: context.clone(),
            manager: None,
        })
    }

    /// The same under another field manager than the sub-reconciler's.
    #[must_use]
    pub fn writing_as(self, manager: Arc<str>) -> Self {
        Self { manager: Some(manager), ..self }
    }

    /// Creates an object with this key, by default in the source's namespace. If there is one, that is
    /// a conflict.
    pub fn create(&self, key: impl Into<Key>, object: &K) -> Creation {
        let (context, manager) = (self.context.clone(), self.manager.clone());
        let object = serde_json::to_value(object).map_err(Into::into);
        let write =
            object.and_then(|it| Write::whole(Method::Create, &self.source, &key.into(), it));
        Creation(async move { context.send(&Write { manager, ..write? }).await.map(drop) }.boxed())
    }
}

impl IntoFuture for Creation {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        self.0
    }
}

impl From<Creation> for Effect<'_> {
    fn from(creation: Creation) -> Self {
        Self(Ok(Action::Unguarded(creation.0)))
    }
}

/// Keeps fields of objects as they should be, by server-side apply. Unlike [children](crate::Children),
/// they get no owner and are never deleted.
pub struct Applies<K> {
    source: Source<K>,
    context: Context,
}

impl<K: Serialize + Send + Sync + 'static> Applies<K> {
    /// Declares a source, which must cover the objects.
    pub fn declare(source: Source<K>) -> Input<Self> {
        let rights = Rights::of(&source, &[Verb::READ, &[Verb::Create, Verb::Patch]].concat());
        let needs = Needs { rights, watches: vec![source.bare()], ..Needs::default() };
        Input::new(needs, move |context| Self { source: source.clone(), context: context.clone() })
    }

    /// Applies an object with force, unless the fields that this sub-reconciler owns already match.
    /// The pass runs again if someone changes them. Returns whether it wrote.
    pub async fn apply(&self, key: impl Into<Key>, object: &K) -> Result<bool> {
        let (method, object) = (Method::Apply { force: true }, serde_json::to_value(object)?);
        let write = Write::whole(method, &self.source, &key.into(), object)?;
        self.context.apply(&self.source.bare(), &write).await
    }
}
