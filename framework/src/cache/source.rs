//! What to watch, and what to keep of it.

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
    core::{ClusterResourceScope, Selector, SelectorExt},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::raw::Raw;
use crate::Key;

pub(crate) type Erased = Arc<dyn Any + Send + Sync>;
type Decode = dyn Fn(&str) -> serde_json::Result<Option<Erased>> + Send + Sync;

/// A resource whose kind is known from its Rust type: any of `k8s_openapi`, or a custom resource.
pub trait Kind:
    Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Send + Sync + 'static> Kind
    for K
{
}

/// A set of objects to read from the cache, each as a `T`.
///
/// Sources of the same kind, namespace and selectors share one watch, whatever they keep. Build a
/// source with a projection once and store it: each one built is kept separately.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
///
/// let hosts = reconvoy::Source::<Pod>::all()
///     .namespace("kube-system")
///     .project(|pod: Pod| pod.spec?.node_name);
/// ```
#[must_use]
pub struct Source<T> {
    pub(crate) scope: Arc<Scope>,
    pub(crate) lens: Lens,
    item: PhantomData<fn() -> T>,
}

/// What one watch covers.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) resource: Arc<ApiResource>,
    pub(crate) namespaced: bool,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Selector,
    pub(crate) fields: Vec<(String, String)>,
    /// Not watched: the objects come from a host controller and from the replies to writes.
    pub(crate) fed_by_hand: bool,
}

/// How objects become a source's values.
#[derive(Clone)]
pub(crate) struct Lens {
    id: LensId,
    decode: Arc<Decode>,
    sees_managed_fields: bool,
    pub(super) same: fn(&Erased, &Erased) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LensId {
    Whole(TypeId),
    Custom(u64),
}

impl LensId {
    /// Only ever compared for equality, so the count leaks no order into a run.
    fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Custom(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl<K: Kind> Source<K> {
    /// Every object of a kind.
    pub fn all() -> Self {
        let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
        Self::whole(ApiResource::erase::<K>(&()), namespaced)
    }
}

impl Source<DynamicObject> {
    /// Every object of a kind that has no Rust type. Its CRD need not exist yet.
    pub fn dynamic(resource: ApiResource, scope: kube::core::discovery::Scope) -> Self {
        Self::whole(resource, scope == kube::core::discovery::Scope::Namespaced)
    }
}

impl<T: Send + Sync + 'static> Source<T> {
    fn whole(resource: ApiResource, namespaced: bool) -> Self
    where
        T: DeserializeOwned,
    {
        let scope = Scope {
            resource: resource.into(),
            namespaced,
            namespace: None,
            labels: Selector::default(),
            fields: Vec::new(),
            fed_by_hand: false,
        };
        let lens = Lens {
            id: LensId::Whole(TypeId::of::<T>()),
            decode: Arc::new(|json| Ok(Some(Arc::new(serde_json::from_str::<T>(json)?)))),
            sees_managed_fields: false,
            same: |_, _| false,
        };
        Self { scope: scope.into(), lens, item: PhantomData }
    }

    /// Only the objects of one namespace.
    pub fn namespace(mut self, namespace: &str) -> Self {
        Arc::make_mut(&mut self.scope).namespace = Some(namespace.into());
        self
    }

    /// Only the objects with these labels.
    pub fn labels(mut self, selector: impl Into<Selector>) -> Self {
        Arc::make_mut(&mut self.scope).labels = selector.into();
        self
    }

    /// Only the objects in which a selectable field, such as `spec.nodeName`, has this value.
    pub fn field(mut self, path: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.scope).fields.push((path.into(), value.into()));
        self
    }

    /// Only one object. RBAC can grant this by `resourceNames`.
    pub fn only(self, key: impl Into<Key>) -> Self {
        let key = key.into();
        let named = self.field("metadata.name", key.name());
        match key.namespace() {
            Some(namespace) => named.namespace(namespace),
            None => named,
        }
    }

    /// Keeps `metadata.managedFields`. Otherwise it is dropped before an object is decoded, which
    /// about halves the time and memory that each takes.
    pub fn with_managed_fields(mut self) -> Self {
        self.lens.sees_managed_fields = true;
        self
    }

    /// Keeps only what `project` makes of each object, and nothing where it returns `None`. Readers
    /// run again only when that changes. `From` is any type that the object's JSON decodes as.
    pub fn project<From: DeserializeOwned, U: PartialEq + Send + Sync + 'static>(
        self,
        project: impl Fn(From) -> Option<U> + Send + Sync + 'static,
    ) -> Source<U> {
        self.decode_with(move |json| {
            let object = serde_json::from_str(json)?;
            // It runs in the watch's task, which everyone shares.
            catch_unwind(AssertUnwindSafe(|| project(object)))
                .map_err(|_| serde::de::Error::custom("its projection panicked"))
        })
    }

    /// Keeps each object as a `U`: a serde type with only the fields that matter. Unlike a
    /// projection, such a source can be built anew in every pass.
    pub fn decoded_as<U: DeserializeOwned + PartialEq + Send + Sync + 'static>(self) -> Source<U> {
        let mut source = self.project(Some::<U>);
        source.lens.id = LensId::Whole(TypeId::of::<Option<U>>());
        source
    }

    pub(crate) fn decode_with<U: PartialEq + Send + Sync + 'static>(
        self,
        decode: impl Fn(&str) -> serde_json::Result<Option<U>> + Send + Sync + 'static,
    ) -> Source<U> {
        let lens = Lens {
            id: LensId::unique(),
            decode: Arc::new(move |json| Ok(decode(json)?.map(|value| Arc::new(value) as Erased))),
            sees_managed_fields: self.lens.sees_managed_fields,
            same: |a, b| a.downcast_ref::<U>() == b.downcast_ref::<U>(),
        };
        Source { scope: self.scope, lens, item: PhantomData }
    }

    pub(crate) fn fed_by_hand(mut self) -> Self {
        Arc::make_mut(&mut self.scope).fed_by_hand = true;
        self
    }

    /// The same watch, keeping nothing but what the cache itself needs.
    pub(crate) fn bare(&self) -> Source<()> {
        let lens = Lens {
            id: LensId::Whole(TypeId::of::<()>()),
            decode: Arc::new(|_| Ok(None)),
            sees_managed_fields: false,
            same: |_, _| true,
        };
        Source { scope: self.scope.clone(), lens, item: PhantomData }
    }

    /// The same source, for code that only passes its values on.
    pub(crate) fn erased(&self) -> Source<()> {
        Source { scope: self.scope.clone(), lens: self.lens.clone(), item: PhantomData }
    }
}

impl<T> Clone for Source<T> {
    fn clone(&self) -> Self {
        Self { scope: self.scope.clone(), lens: self.lens.clone(), item: PhantomData }
    }
}

impl Lens {
    pub(super) fn look_at(&self, raw: &Raw) -> serde_json::Result<Option<Erased>> {
        match self.sees_managed_fields {
            true => (self.decode)(&raw.json_with_managed_fields()),
            false => (self.decode)(raw.json()),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.id, self.sees_managed_fields) == (other.id, other.sees_managed_fields)
    }

    pub(super) fn keeps_nothing(&self) -> bool {
        self.id == LensId::Whole(TypeId::of::<()>())
    }
}

#[derive(serde::Deserialize)]
struct Head {
    metadata: Value,
}

impl Scope {
    /// The only name that its objects can have.
    pub(crate) fn name(&self) -> Option<&str> {
        self.fields.iter().find(|(path, _)| path == "metadata.name").map(|(_, name)| name.as_str())
    }

    pub(super) fn field_selector(&self) -> String {
        self.fields
            .iter()
            .map(|(path, value)| format!("{path}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub(super) fn is_of(&self, resource: &ApiResource) -> bool {
        // Every read looks through all watches, and the plural tells most apart at once.
        self.resource.plural == resource.plural && *self.resource == *resource
    }

    pub(super) fn is_same_watch(&self, other: &Self, default_namespace: Option<&str>) -> bool {
        self.is_of(&other.resource)
            && self.watched_namespace(default_namespace)
                == other.watched_namespace(default_namespace)
            && (&self.labels, &self.fields, self.fed_by_hand)
                == (&other.labels, &other.fields, other.fed_by_hand)
    }

    pub(super) fn watched_namespace<'a>(&'a self, default: Option<&'a str>) -> Option<&'a str> {
        self.namespace.as_deref().or(default).filter(|_| self.namespaced)
    }

    /// Whether the selectors take an object, as the server would decide.
    pub(super) fn selects(&self, raw: &Raw) -> bool {
        if self.labels.selects_all() && self.fields.is_empty() {
            return true;
        }
        let object = match self.fields.iter().all(|(path, _)| path.starts_with("metadata.")) {
            true => serde_json::from_str(raw.json())
                .map(|Head { metadata }| [("metadata", metadata)].into_iter().collect()),
            false => serde_json::from_str::<Value>(raw.json()),
        };
        let object = object.unwrap_or_default();
        let labels =
            serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
        let has = |(path, wanted): &(String, String)| match path
            .split('.')
            .fold(&object, |it, step| &it[step])
        {
            Value::String(text) => text == wanted,
            Value::Null => matches!(wanted.as_str(), "" | "false"),
            other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
        };
        self.labels.matches(&labels) && self.fields.iter().all(has)
    }
}
