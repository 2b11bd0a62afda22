//! A sub-reconciler's function, with its types hidden.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use crate::{
    Context, Error, Found, Input, Item, Outcome, Result,
    cache::{Erased, Identity},
};

/// What a pass ends with: `()` for Ready, an [`Outcome`], or an outcome and the value of the entry's
/// [`Output`](crate::Output). To end without a value, pass an outcome up as an error.
pub trait Reply: Send + 'static {
    /// The value.
    type Value: PartialEq + Send + Sync + 'static;

    /// Takes it apart.
    fn into_parts(self) -> (Outcome, Self::Value);
}

impl Reply for () {
    type Value = ();

    fn into_parts(self) -> (Outcome, ()) {
        (Outcome::ready(), ())
    }
}

impl Reply for Outcome {
    type Value = ();

    fn into_parts(self) -> (Outcome, ()) {
        (self, ())
    }
}

impl<T: PartialEq + Send + Sync + 'static> Reply for (Outcome, T) {
    type Value = T;

    fn into_parts(self) -> Self {
        self
    }
}

type Given = Option<(Identity, Erased)>;
type Ending = BoxFuture<'static, Result<(Outcome, Erased)>>;

pub(crate) struct Work<P> {
    /// It takes the item, if it is a fan-out's.
    pub(crate) run: Box<dyn Fn(Arc<P>, Given, Context) -> Result<Ending> + Send + Sync>,
    /// Compares two of its values.
    pub(crate) is_same: fn(&Erased, &Erased) -> bool,
}

impl<P: 'static> Work<P> {
    pub(super) fn single<I: 'static, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        input: &Input<I>,
        pass: impl Fn(I, Arc<P>, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let bind = input.bind.clone();
        Self::new(move |primary, _, context| Ok(pass(bind(&context)?, primary, context)))
    }

    pub(super) fn each<
        I: 'static,
        T: Send + Sync + 'static,
        R: Reply,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        input: &Input<I>,
        pass: impl Fn(I, Arc<P>, Item<T>, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let bind = input.bind.clone();
        Self::new(move |primary, given, context| {
            let found = given
                .and_then(|(identity, it)| Some(Found { identity, value: it.downcast().ok()? }));
            let found = found.ok_or_else(|| Error::msg("the item is of another type"))?;
            Ok(pass(bind(&context)?, primary, Item { found, context: context.clone() }, context))
        })
    }

    fn new<R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        start: impl Fn(Arc<P>, Given, Context) -> Result<F> + Send + Sync + 'static,
    ) -> Self {
        let erased = |reply: Result<R>| {
            reply.map(R::into_parts).map(|(outcome, value)| (outcome, Arc::new(value) as Erased))
        };
        Self {
            run: Box::new(move |primary, given, context| {
                Ok(start(primary, given, context)?.map(erased).boxed())
            }),
            is_same: |a, b| a.downcast_ref::<R::Value>() == b.downcast_ref::<R::Value>(),
        }
    }
}
