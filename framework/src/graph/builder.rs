//! Describing a graph.

use std::{
    any::{Any, TypeId, type_name},
    sync::Arc,
    time::Duration,
};

use super::{Condition, FanOut, Graph, GraphError, Settings, Storage, SubReconciler, Work, layout};
use crate::{Kind, Place, Report, Source, StateStore};

/// Builds a [`Graph`]. The methods from [`after`](Self::after) to [`optional`](Self::optional)
/// describe the entry that was added last.
///
/// ```
/// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap as Website};
/// # use reconvoy::{Graph, Outcome, from_fn};
/// # let step = |name| from_fn(name, |_, _| async { Ok(Outcome::ready()) });
/// let graph = Graph::<Website>::builder()
///     .add(step("config"))
///     .add(step("workload")).after("config").owns::<Deployment>()
///     .add(step("dns")).after("workload").when(|site| site.data.is_some())
///     .build()?;
/// # Ok::<(), reconvoy::GraphError>(())
/// ```
#[must_use]
pub struct GraphBuilder<P> {
    pub(super) entries: Vec<Entry<P>>,
    pub(super) settings: Settings<P>,
    pub(super) disabled: Vec<String>,
    /// The first entry of what was added last: a nested graph adds several.
    last: usize,
}

pub(super) struct Entry<P> {
    pub(super) name: String,
    pub(super) work: Work<P>,
    pub(super) after: Vec<(String, Option<(TypeId, &'static str)>)>,
    pub(super) conditions: Vec<Condition<P>>,
    pub(super) owns: Vec<Source<()>>,
    pub(super) deadline: Option<Duration>,
    pub(super) in_summary: bool,
    pub(super) tally: Option<String>,
    pub(super) remarks: Option<String>,
    pub(super) durable_slots: bool,
    pub(super) outlasts_deletion: bool,
    /// What a nested graph keeps synced, unless it is disabled.
    pub(super) warm: Vec<Source<()>>,
}

/// What an edge can point at: a sub-reconciler, or the name of any entry.
pub trait Name<P, Which> {
    /// The entry's name.
    fn into_name(self) -> String;
}

impl<P> Name<P, &'static str> for &str {
    fn into_name(self) -> String {
        self.into()
    }
}

impl<P: Sync, S: SubReconciler<P>> Name<P, ()> for S {
    fn into_name(self) -> String {
        self.name().into()
    }
}

impl<P: Kind> GraphBuilder<P> {
    pub(super) fn new() -> Self {
        let settings = Settings {
            primaries: Source::<P>::all().bare(),
            warm: Vec::new(),
            finalizer: None,
            summary: None,
            conditions: Some(Place::primary()),
            state: Storage::Annotations(Place::primary()),
            callback: None,
            concurrency: 16,
        };
        Self { entries: Vec::new(), settings, disabled: Vec::new(), last: 0 }
    }

    /// Adds a sub-reconciler.
    #[expect(clippy::should_implement_trait, reason = "it is no sum")]
    pub fn add(self, sub_reconciler: impl SubReconciler<P>) -> Self {
        self.push(sub_reconciler.name().into(), Work::Single(Arc::new(sub_reconciler)))
    }

    /// Adds a fan-out.
    pub fn for_each(self, fan_out: impl FanOut<P>) -> Self {
        let sources = fan_out.items().iter().map(Source::erased).collect();
        self.push(fan_out.name().into(), Work::FanOut(Arc::new(fan_out), sources))
    }

    /// Adds another graph's entries as one, with one condition and one field manager. Its other
    /// settings are not used.
    pub fn nest(mut self, name: &str, inner: Self) -> Self {
        self.last = self.entries.len();
        let mut warm = inner.settings.warm;
        self.entries.extend(inner.entries.into_iter().map(|mut entry| {
            entry.warm.append(&mut warm);
            entry.name = format!("{name}/{}", entry.name);
            entry.after.iter_mut().for_each(|(from, _)| *from = format!("{name}/{from}"));
            entry
        }));
        self
    }

    fn push(mut self, name: String, work: Work<P>) -> Self {
        self.last = self.entries.len();
        self.entries.push(Entry {
            name,
            work,
            after: Vec::new(),
            conditions: Vec::new(),
            owns: Vec::new(),
            deadline: None,
            in_summary: true,
            tally: None,
            remarks: None,
            durable_slots: false,
            outlasts_deletion: false,
            warm: Vec::new(),
        });
        self
    }

    fn edit_last(mut self, edit: impl FnMut(&mut Entry<P>)) -> Self {
        self.entries[self.last..].iter_mut().for_each(edit);
        self
    }

    /// Runs it only while another entry is Ready.
    pub fn after<Which>(self, other: impl Name<P, Which>) -> Self {
        let name = other.into_name();
        self.edit_last(|entry| entry.after.push((name.clone(), None)))
    }

    /// Runs it once another entry has published a `T`, even if that one is not Ready.
    pub fn needs<T: Any>(self, other: &str) -> Self {
        self.edit_last(|entry| {
            entry.after.push((other.into(), Some((TypeId::of::<T>(), type_name::<T>()))))
        })
    }

    /// Runs it only while `condition` holds. Otherwise it and all that comes after it are torn down.
    pub fn when(self, condition: impl Fn(&P) -> bool + Send + Sync + 'static) -> Self {
        let condition: Condition<P> = Arc::new(condition);
        self.edit_last(|entry| entry.conditions.push(condition.clone()))
    }

    /// Declares a kind of which it has children; see [`Context::own`](crate::Context::own).
    pub fn owns<K: Kind>(self) -> Self {
        self.edit_last(|entry| entry.owns.push(Source::<K>::all().bare()))
    }

    /// Cancels a pass that takes longer than this: one minute by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.edit_last(|entry| entry.deadline = entry.deadline.or(Some(deadline)))
    }

    /// Keeps a count of a fan-out's items by reason in this field of the status.
    pub fn tally(self, field: &str) -> Self {
        self.edit_last(|entry| entry.tally = Some(field.into()))
    }

    /// Lists up to 20 of a fan-out's items that have a message, worst first, in this field of the
    /// status. Each has a `name`, a `reason` and a `message`.
    pub fn remarks(self, field: &str) -> Self {
        self.edit_last(|entry| entry.remarks = Some(field.into()))
    }

    /// Also keeps a fan-out's budget slots in durable state, so that the limit holds even while a
    /// deposed leader still acts. It costs two writes per item, and covers limits up to 64.
    pub fn durable_slots(self) -> Self {
        self.edit_last(|entry| entry.durable_slots = true)
    }

    /// Goes on reconciling it while the primary is being deleted, in place of a teardown. The
    /// finalizer holds until it is Ready. What it comes after must do the same.
    pub fn outlasts_deletion(self) -> Self {
        self.edit_last(|entry| entry.outlasts_deletion = true)
    }

    /// Leaves it out of the summary condition. It keeps its own.
    pub fn optional(self) -> Self {
        self.edit_last(|entry| entry.in_summary = false)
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

    /// Keeps a source synced even on standby. The primaries, children and items always are.
    pub fn warm<T: Send + Sync + 'static>(mut self, source: &Source<T>) -> Self {
        self.settings.warm.push(source.erased());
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
    /// If a name is invalid, used twice or unknown, or the edges form a cycle.
    pub fn build(self) -> Result<Graph<P>, GraphError> {
        layout::arrange(self)
    }
}
