//! Declarations, and how they become what a pass is handed.

use std::{any::type_name, ops::Range, sync::Arc};

use crate::{Context, Outcome, Result, Rights, Source, cache::Erased};

/// A declaration that gives each pass a `T`. Every handle has a function that makes one, such as
/// [`Watched::declare`](crate::Watched::declare).
#[must_use]
pub struct Input<T> {
    pub(crate) needs: Needs,
    pub(crate) bind: Arc<Bind<T>>,
}

type Bind<T> = dyn Fn(&Context) -> Result<T> + Send + Sync;

/// What a declaration asks of the graph.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    pub(crate) edges: Vec<Edge>,
    /// The sources that are kept synced from the start.
    pub(crate) watches: Vec<Source<()>>,
    pub(crate) children: Vec<Source<()>>,
    pub(crate) records: Vec<Arc<str>>,
    pub(crate) rights: Rights,
    /// Whether it has records or can commit, both of which need a place for state.
    pub(crate) keeps_state: bool,
}

#[derive(Clone)]
pub(crate) struct Edge {
    /// Tells the outputs of one graph from another's.
    pub(crate) graph: Arc<()>,
    /// One entry, or all of a nested graph.
    pub(crate) from: Range<usize>,
    pub(crate) awaits: Awaits,
    /// Whether a commit checks all that the value was made from.
    pub(crate) is_deep: bool,
    pub(crate) type_name: &'static str,
}

#[derive(Clone)]
pub(crate) enum Awaits {
    Ready,
    /// An output that passes this test.
    Value(Arc<dyn Fn(&Erased) -> bool + Send + Sync>),
    /// The end of its pass, however that went.
    Rest,
}

impl Needs {
    pub(crate) fn of_state() -> Self {
        Self { keeps_state: true, ..Self::default() }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.edges.extend(other.edges);
        self.watches.extend(other.watches);
        self.children.extend(other.children);
        self.records.extend(other.records);
        self.rights = std::mem::take(&mut self.rights).and(other.rights);
        self.keeps_state |= other.keeps_state;
    }
}

impl<T> Input<T> {
    pub(crate) fn new(needs: Needs, bind: impl Fn(&Context) -> T + Send + Sync + 'static) -> Self {
        Self { needs, bind: Arc::new(move |context| Ok(bind(context))) }
    }
}

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        Self { needs: self.needs.clone(), bind: self.bind.clone() }
    }
}

/// All that a sub-reconciler takes: an [`Input`], an [`Output`], or a tuple or `Vec` of such.
pub trait Inputs: Sized {
    /// What its function is handed.
    type Given: 'static;

    /// All of it as one declaration.
    fn into_input(self) -> Input<Self::Given>;

    /// Hands the function something made of them instead, such as a struct with named fields.
    fn given_as<U>(self, make: impl Fn(Self::Given) -> U + Send + Sync + 'static) -> Input<U> {
        let Input { needs, bind } = self.into_input();
        Input { needs, bind: Arc::new(move |context| bind(context).map(&make)) }
    }
}

impl<T: 'static> Inputs for Input<T> {
    type Given = T;

    fn into_input(self) -> Self {
        self
    }
}

impl<I: Inputs + Clone> Inputs for &I {
    type Given = I::Given;

    fn into_input(self) -> Input<I::Given> {
        I::into_input(self.clone())
    }
}

impl<I: Inputs> Inputs for Vec<I> {
    type Given = Vec<I::Given>;

    fn into_input(self) -> Input<Self::Given> {
        let (mut needs, mut binds) = (Needs::default(), Vec::new());
        for input in self.into_iter().map(I::into_input) {
            needs.add(input.needs);
            binds.push(input.bind);
        }
        Input {
            needs,
            bind: Arc::new(move |context| binds.iter().map(|bind| bind(context)).collect()),
        }
    }
}

impl Inputs for () {
    type Given = ();

    fn into_input(self) -> Input<()> {
        Input::new(Needs::default(), |_| ())
    }
}

macro_rules! tuples {
    ($only:ident $last:ident) => {};
    ($first:ident $one:ident $($kind:ident $input:ident)+) => {
        impl<$first: Inputs, $($kind: Inputs),+> Inputs for ($first, $($kind),+) {
            type Given = ($first::Given, $($kind::Given),+);

            fn into_input(self) -> Input<Self::Given> {
                let ($one, $($input),+) = self;
                let Input { mut needs, bind: $one } = $one.into_input();
                $(let Input { needs: more, bind: $input } = $input.into_input();
                needs.add(more);)+
                Input { needs, bind: Arc::new(move |context| Ok(($one(context)?, $($input(context)?),+))) }
            }
        }
        tuples!($($kind $input)+);
    };
}

tuples!(A a B b C c D d E e F f G g H h);

/// The value that an entry's passes end with. Taking it as an input is the edge: the taker is handed
/// an `Arc<T>`, runs once there is one, even while the entry is Waiting, and again when it changes.
#[must_use]
pub struct Output<T> {
    /// For [`after`](crate::Entry::after).
    pub(crate) whole: Edge,
    /// The entry that has the value.
    pub(crate) entry: usize,
    pub(crate) pick: Arc<Pick<T>>,
}

type Pick<T> = dyn Fn(&Erased) -> Option<Arc<T>> + Send + Sync;

impl<T: Send + Sync + 'static> Output<T> {
    pub(crate) fn of(graph: &Arc<()>, entry: usize) -> Self {
        let (graph, from) = (graph.clone(), entry..entry + 1);
        let whole = Edge { graph, from, awaits: Awaits::Ready, is_deep: true, type_name: "" };
        Self { whole, entry, pick: Arc::new(|value| value.clone().downcast().ok()) }
    }

    /// A part of it. Whoever takes that waits while there is none.
    pub fn part<U>(
        &self,
        part: impl Fn(&T) -> Option<Arc<U>> + Send + Sync + 'static,
    ) -> Output<U> {
        let pick = self.pick.clone();
        let pick = Arc::new(move |value: &Erased| part(&*pick(value)?));
        Output { whole: self.whole.clone(), entry: self.entry, pick }
    }

    /// A commit that rests on it checks the primary and the records behind it, but not the other objects
    /// that it was made from. This is for an output that sums up a whole cluster, and is taken by a pass
    /// for each node. Whatever must not be stale in it then belongs in a record.
    pub fn shallow(mut self) -> Self {
        self.whole.is_deep = false;
        self
    }

    /// An input that does not wait for a value. A teardown needs this, since the entries before it may
    /// not have run since the process started.
    pub fn if_any(&self) -> Input<Option<Arc<T>>> {
        self.taken(Awaits::Rest)
    }

    fn taken(&self, awaits: Awaits) -> Input<Option<Arc<T>>> {
        let (entry, pick) = (self.entry, self.pick.clone());
        let edge = Edge {
            from: entry..entry + 1,
            awaits,
            type_name: type_name::<T>(),
            ..self.whole.clone()
        };
        Input::new(Needs { edges: vec![edge], ..Needs::default() }, move |context| {
            context.0.desk.outputs.lock().values[entry].as_ref().and_then(&*pick)
        })
    }
}

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        Self { whole: self.whole.clone(), entry: self.entry, pick: self.pick.clone() }
    }
}

impl<T: Send + Sync + 'static> Inputs for Output<T> {
    type Given = Arc<T>;

    fn into_input(self) -> Input<Arc<T>> {
        let pick = self.pick.clone();
        let Input { needs, bind } =
            self.taken(Awaits::Value(Arc::new(move |it| pick(it).is_some())));
        let lacking = || Outcome::waiting("Dependency", "waits for an input").into();
        Input { needs, bind: Arc::new(move |context| bind(context)?.ok_or_else(lacking)) }
    }
}
