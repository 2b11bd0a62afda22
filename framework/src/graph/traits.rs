//! The two kinds of sub-reconciler.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;

use crate::{
    Context, Found, Outcome, Result, Source,
    cache::{Erased, Identity},
};

/// One concern of a controller whose primary resource is `P`.
///
/// A pass looks at the cluster through its [`Context`], moves it towards what the primary asks
/// for, and says how things stand. It runs again when the primary's spec or metadata changes, when
/// a result that it took changes, or when an object that it read changes. After an error it is
/// retried with backoff. It can be cancelled at any `await`, as by a crash, so each effect must be
/// safe to repeat.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
/// use reconvoy::{Context, Outcome, Result, SubReconciler, async_trait};
///
/// struct Welcome;
///
/// #[async_trait]
/// impl SubReconciler<Namespace> for Welcome {
///     async fn reconcile(&self, namespace: &Namespace, context: &Context) -> Result<Outcome> {
///         let metadata = serde_json::json!({"name": "welcome", "namespace": namespace.metadata.name});
///         context.own::<ConfigMap>(serde_json::json!({"metadata": metadata})).await?;
///         Ok(Outcome::ready())
///     }
/// }
/// ```
#[async_trait]
pub trait SubReconciler<P: Sync>: Send + Sync + 'static {
    /// Its name in edges, conditions and field managers. By default the type's, in kebab case.
    /// Objects in clusters carry it, so spell it out before renaming the type.
    fn name(&self) -> Cow<'static, str> {
        type_name::<Self>()
    }

    /// Makes one pass.
    async fn reconcile(&self, primary: &P, context: &Context) -> Result<Outcome>;

    /// Undoes its work when its [`when`](crate::GraphBuilder::when) condition ends, or the primary
    /// is deleted under a [`finalizer`](crate::GraphBuilder::finalizer). It runs until it is Ready,
    /// after the teardown of its dependants; then its children are deleted.
    async fn teardown(&self, _primary: &P, _context: &Context) -> Result<Outcome> {
        Ok(Outcome::ready())
    }
}

/// A sub-reconciler with one pass per object of a source. Each item has its own reads, errors and
/// backoff, so a change or a failure costs one item's pass and holds up no other. Together they are
/// Ready when all are.
#[async_trait]
pub trait FanOut<P: Sync>: Send + Sync + 'static {
    /// What the source keeps of each object.
    type Item: Send + Sync + 'static;

    /// As [`SubReconciler::name`].
    fn name(&self) -> Cow<'static, str> {
        type_name::<Self>()
    }

    /// The objects. With several sources, their items share one condition and one rollout budget.
    fn items(&self) -> Vec<Source<Self::Item>>;

    /// Makes one pass for one item.
    async fn reconcile(
        &self,
        primary: &P,
        item: &Found<Self::Item>,
        context: &Context,
    ) -> Result<Outcome>;

    /// As [`SubReconciler::teardown`], for one item.
    async fn teardown(
        &self,
        _primary: &P,
        _item: &Found<Self::Item>,
        _context: &Context,
    ) -> Result<Outcome> {
        Ok(Outcome::ready())
    }
}

fn type_name<T: ?Sized>() -> Cow<'static, str> {
    let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    let mut name = String::new();
    for letter in path.rsplit("::").next().unwrap_or_default().chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('-'));
        name.extend(letter.to_lowercase());
    }
    name.into()
}

/// A sub-reconciler made of a closure.
pub fn from_fn<P, F>(
    name: &'static str,
    pass: impl Fn(Arc<P>, Context) -> F + Send + Sync + 'static,
) -> impl SubReconciler<P>
where
    P: Clone + Send + Sync + 'static,
    F: Future<Output = Result<Outcome>> + Send,
{
    FromFn(name, pass)
}

struct FromFn<C>(&'static str, C);

#[async_trait]
impl<P, C, F> SubReconciler<P> for FromFn<C>
where
    P: Clone + Send + Sync + 'static,
    C: Fn(Arc<P>, Context) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Outcome>> + Send,
{
    fn name(&self) -> Cow<'static, str> {
        self.0.into()
    }

    async fn reconcile(&self, primary: &P, context: &Context) -> Result<Outcome> {
        (self.1)(Arc::new(primary.clone()), context.clone()).await
    }
}

/// A fan-out whose item type is hidden.
#[async_trait]
pub(crate) trait AnyFanOut<P>: Send + Sync {
    async fn pass(
        &self,
        primary: &P,
        item: (Identity, Erased),
        context: &Context,
        up: bool,
    ) -> Result<Outcome>;
}

#[async_trait]
impl<P: Sync, F: FanOut<P>> AnyFanOut<P> for F {
    async fn pass(
        &self,
        primary: &P,
        (identity, value): (Identity, Erased),
        context: &Context,
        up: bool,
    ) -> Result<Outcome> {
        let value =
            value.downcast().map_err(|_| crate::Error::msg("the item is of another type"))?;
        let item = Found { identity, value };
        if up {
            self.reconcile(primary, &item, context).await
        } else {
            self.teardown(primary, &item, context).await
        }
    }
}
