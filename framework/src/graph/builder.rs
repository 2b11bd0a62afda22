//! Describing a graph.

use std::{marker::PhantomData, sync::Arc};

use super::{Entry, Graph, GraphError, Node, Reply, Settings, Storage, Work, check};
use crate::{
    Context, Inputs, Item, Kind, Output, Place, Report, Result, Rights, Source, StateStore, Verb,
    input::Needs,
};

/// Builds a [`Graph`]. An entry can depend only on those before it, so there is never a cycle.
///
/// ```
/// # use std::sync::Arc;
/// # use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
/// use reconvoy::{Children, Context, Graph, Outcome, Result};
///
/// async fn choose(_: (), team: Arc<Namespace>, _: Context) -> Result<(Outcome, String)> {
///     Ok((Outcome::ready(), format!("Welcome to {:?}", team.metadata.name)))
/// }
///
/// async fn greet(
///     (text, maps): (Arc<String>, Children<ConfigMap>),
///     team: Arc<Namespace>,
///     _: Context,
/// ) -> Result<()> {
///     let data = Some([("text".into(), text.to_string())].into());
///     let key = format!("{}/welcome", reconvoy::Key::of(&*team));
///     maps.own(key, ConfigMap { data, ..ConfigMap::default() }).await
/// }
///
/// let mut graph = Graph::builder();
/// let text = graph.add("choose", (), choose).output();
/// graph.add("greet", (text, Children::declare()), greet);
/// graph.without_conditions().build()?;
/// # Ok::<(), reconvoy::GraphError>(())
/// ```
#[must_use]
pub struct GraphBuilder<P> {
    id: Arc<()>,
    nodes: Vec<Node<P>>,
    settings: Settings<P>,
    disabled: Vec<String>,
    /// What the names of a nested graph's entries start with.
    prefix: String,
}

impl<P: Kind> GraphBuilder<P> {
    pub(super) fn new() -> Self {
        let settings = Settings {
            primaries: Source::<P>::all().bare(),
            finalizer: None,
            summary: None,
            conditions: Some(Place::primary()),
            state: Storage::Annotations(Place::primary()),
            callback: None,
            concurrency: 16,
        };
        let (id, nodes, disabled, prefix) = Default::default();
        Self { id, nodes, settings, disabled, prefix }
    }

    /// Adds a sub-reconciler: a function of its inputs and the primary. Its name goes into its condition
    /// and its field manager, so objects in clusters carry it.
    ///
    /// A pass moves the cluster towards what the primary asks for, and says how things stand. It runs
    /// again when the primary's spec or metadata changes, or an input, or an object that it read. After
    /// an error it is retried with backoff. It can be cancelled at any `await`, as by a crash, so each
    /// effect must be safe to repeat.
    pub fn add<I: Inputs, R: Reply, F: Future<Output = Result<R>> + Send + 'static>(
        &mut self,
        name: &str,
        inputs: I,
        pass: impl Fn(I::Given, Arc<P>, Context) -> F + Send + Sync + 'static,
    ) -> Entry<'_, P, R::Value> {
        let input = inputs.into_input();
        self.push(name, Work::single(&input, pass), None, input.needs)
    }

    /// Adds a fan-out: one pass for each object of these sources. Each item has its own reads, errors
    /// and backoff, so a change or a failure costs one item's pass and holds up no other. They share one
    /// condition, which is Ready when all are, and one rollout budget.
    pub fn for_each<T, I, R, F>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = Source<T>>,
        inputs: I,
        pass: impl Fn(I::Given, Arc<P>, Item<T>, Context) -> F + Send + Sync + 'static,
    ) -> Entry<'_, P, (), Item<T>>
    where
        T: Send + Sync + 'static,
        I: Inputs,
        R: Reply<Value = ()>,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let (input, watches): (_, Vec<_>) =
            (inputs.into_input(), items.into_iter().map(|it| it.erased()).collect());
        let (work, items) = (Work::each(&input, pass), watches.clone().into());
        let rights = watches.iter().map(|source| Rights::of(source, Verb::READ)).collect();
        let mut needs = Needs { watches, rights, ..Needs::default() };
        needs.add(input.needs);
        self.push(name, work, Some(items), needs)
    }

    /// Makes one entry of all that `inner` adds, with one condition and one field manager. Its output
    /// is the one that `inner` returns, and it is Ready when all of them are.
    pub fn nest<T>(
        &mut self,
        name: &str,
        inner: impl FnOnce(&mut Self) -> Output<T>,
    ) -> Entry<'_, P, T, Self> {
        let (first, outer) = (self.nodes.len(), self.prefix.clone());
        self.prefix = format!("{outer}{name}/");
        let mut output = inner(self);
        (self.prefix, output.whole.from) = (outer, first..self.nodes.len());
        Entry { nodes: &mut self.nodes, output, sort: PhantomData }
    }

    fn push<T: Send + Sync + 'static, Sort>(
        &mut self,
        name: &str,
        work: Work<P>,
        items: Option<Arc<[Source<()>]>>,
        needs: Needs,
    ) -> Entry<'_, P, T, Sort> {
        let output = Output::of(&self.id, self.nodes.len());
        self.nodes.push(Node {
            name: format!("{}{name}", self.prefix).into(),
            work,
            teardown: None,
            items,
            needs,
            ancestors: Vec::new(),
            conditions: Vec::new(),
            deadline: None,
            in_summary: true,
            disabled: false,
            tally: None,
            remarks: None,
            outlasts_deletion: false,
        });
        Entry { nodes: &mut self.nodes, output, sort: PhantomData }
    }

    /// Turns an entry off: it neither runs nor tears down, and what comes after it waits.
    pub fn disable(mut self, name: &str) -> Self {
        self.disabled.push(name.into());
        self
    }

    /// Reconciles only these primaries, rather than all of the kind.
    pub fn primaries(mut self, source: Source<P>) -> Self {
        self.settings.primaries = source.bare();
        self
    }

    /// Holds each primary with the finalizer `DOMAIN/NAME` until everything is torn down.
    pub fn finalizer(mut self, name: &str) -> Self {
        self.settings.finalizer = Some(name.into());
        self
    }

    /// Names the condition that sums up the others. An operator calls it `Ready` by default; an
    /// embedded graph has none, since that name is its host's.
    pub fn summary(mut self, condition: &str) -> Self {
        self.settings.summary = Some(condition.into());
        self
    }

    /// Chooses the object whose status gets the conditions. Other conditions there are left alone.
    pub fn conditions_in(mut self, place: Place<P>) -> Self {
        self.settings.conditions = Some(place);
        self
    }

    /// Writes no conditions anywhere.
    pub fn without_conditions(mut self) -> Self {
        self.settings.conditions = None;
        self
    }

    /// Calls `callback` whenever a primary's report has changed.
    pub fn on_report(mut self, callback: impl Fn(&P, &Report) + Send + Sync + 'static) -> Self {
        self.settings.callback = Some(Arc::new(callback));
        self
    }

    /// Chooses the object whose annotations hold durable state.
    pub fn state_in(mut self, place: Place<P>) -> Self {
        self.settings.state = Storage::Annotations(place);
        self
    }

    /// Hands durable state to the host instead.
    pub fn state_store(mut self, store: impl StateStore<P>) -> Self {
        self.settings.state = Storage::Hosted(Arc::new(store));
        self
    }

    /// Sets how many passes may run at once: 16 by default.
    pub fn concurrency(mut self, passes: usize) -> Self {
        self.settings.concurrency = passes.max(1);
        self
    }

    /// Checks the graph.
    ///
    /// # Errors
    /// If a name is invalid, used twice or unknown, or an output is another graph's.
    pub fn build(self) -> Result<Graph<P>, GraphError> {
        check::graph(&self.id, self.nodes, self.settings, &self.disabled)
    }
}
