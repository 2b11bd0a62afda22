//! Changing objects that were read.

use std::{marker::PhantomData, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Context, Effect, Found, Input, Kind, Machine, Patch, Result, Rights, Source, State, Verb,
    cache::Identity,
    context::commit::{Action, Start},
    input::Needs,
    merge::difference,
    write::Write,
};

/// A value that an edit can change: any whole object, or a projection that says how it is written.
pub trait Editable: Clone {
    /// What can be edited, laid out as in the object. A field that an edit leaves alone is not sent, and
    /// one that it makes null or drops is removed. A list is sent whole.
    fn fields(&self) -> impl Serialize;
}

impl<K: Kind + Clone + Serialize> Editable for K {
    fn fields(&self) -> impl Serialize {
        self
    }
}

/// Changes objects that were read as `T`. A change lands only on the version that was read.
pub struct Edits<T> {
    context: Context,
    manager: Option<Arc<str>>,
    item: PhantomData<fn(T)>,
}

/// A change that is yet to be made. Await it if a later pass can simply put it right. Else
/// [commit](Context::commit) it.
#[must_use = "await it, or give it to Context::commit"]
pub struct Edit {
    context: Context,
    /// `None` if it would change nothing.
    write: Result<Option<Write>>,
}

impl<T: 'static> Edits<T> {
    /// Declares the objects.
    pub fn declare(source: &Source<T>) -> Input<Self> {
        Self::declare_all([source])
    }

    /// Declares the objects of several sources, such as those of a fan-out.
    pub fn declare_all<'a>(sources: impl IntoIterator<Item = &'a Source<T>>) -> Input<Self> {
        let rights =
            sources.into_iter().map(|it| Rights::of(it, &[Verb::Get, Verb::Patch])).collect();
        let needs = Needs { rights, ..Needs::of_state() };
        Input::new(needs, |context| Self {
            context: context.clone(),
            manager: None,
            item: PhantomData,
        })
    }

    /// The same under another field manager than the sub-reconciler's.
    #[must_use]
    pub fn writing_as(self, manager: Arc<str>) -> Self {
        Self { manager: Some(manager), ..self }
    }

    /// Sends what `change` makes different in a copy of the object, and nothing if it makes no difference.
    pub fn edit(&self, object: &Found<T>, change: impl FnOnce(&mut T)) -> Edit
    where
        T: Editable,
    {
        let patch = changes(&**object, change);
        self.with(patch.map(|patch| Some(Write::merge(&object.identity, patch?))))
    }

    /// Like [`Self::edit`], and in the same write moves a machine that is kept on the object. With
    /// `None` for `next` it returns to its initial state, and its annotation is removed.
    pub fn advance<S: State>(
        &self,
        object: &Found<T>,
        (machine, next): (&Machine<S>, Option<S>),
        change: impl FnOnce(&mut T),
    ) -> Edit
    where
        T: Editable,
    {
        let patch = changes(&**object, change);
        self.with(
            patch.and_then(|patch| self.moving(&object.identity, patch, machine, next)).map(Some),
        )
    }

    /// Sends a patch as it is, for what needs positions in lists or the ownership of fields.
    pub fn patch(&self, object: &Found<T>, patch: Patch) -> Edit {
        self.with(Ok(Some(Write::patch(&object.identity, patch))))
    }

    fn moving<S: State>(
        &self,
        target: &Identity,
        patch: Option<Value>,
        machine: &Machine<S>,
        next: Option<S>,
    ) -> Result<Write> {
        let (is_kept, mut patch) = (next.is_some(), patch.unwrap_or_default());
        let (moved, transition) =
            machine.moved(next.unwrap_or_else(S::initial), self.context.0.env.now())?;
        patch["metadata"]["annotations"][self.context.state_annotation(S::NAME)] =
            json!(moved.stored.filter(|_| is_kept));
        Ok(Write { transition, ..Write::merge(target, patch) })
    }

    fn with(&self, write: Result<Option<Write>>) -> Edit {
        let signed = |write: Write| Write { manager: self.manager.clone(), ..write };
        Edit { context: self.context.clone(), write: write.map(|it| it.map(signed)) }
    }
}

fn changes<T: Editable>(object: &T, change: impl FnOnce(&mut T)) -> Result<Option<Value>> {
    let mut copy = object.clone();
    change(&mut copy);
    Ok(difference(&serde_json::to_value(object.fields())?, &serde_json::to_value(copy.fields())?))
}

impl Edit {
    pub(super) fn into_effect(self, start: Option<Start>) -> Effect<'static> {
        Effect(self.write.map(|write| Action::Guarded(Vec::from_iter(write), start)))
    }
}

impl IntoFuture for Edit {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        async move {
            let Some(write) = self.write? else { return Ok(()) };
            self.context.send(&write).await.map(drop)
        }
        .boxed()
    }
}

impl From<Edit> for Effect<'_> {
    fn from(edit: Edit) -> Self {
        edit.into_effect(None)
    }
}
