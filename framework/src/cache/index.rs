//! Filing objects under terms, so that a pass reads only those that it is about.

use std::{
    any::{Any, TypeId},
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::source::Erased;
use crate::Key;

/// A term under which objects that are kept as `T` are filed. The type is the index: it is built
/// when a [`Reader`](crate::Reader) is first asked about it, and kept up to date from then on.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
///
/// #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
/// struct OnNode(String);
///
/// impl reconvoy::Index<Pod> for OnNode {
///     fn terms(pod: &Pod) -> Vec<Self> {
///         pod.spec.iter().filter_map(|spec| spec.node_name.clone()).map(Self).collect()
///     }
///
///     fn field(&self) -> Option<(&'static str, String)> {
///         Some(("spec.nodeName", self.0.clone()))
///     }
/// }
/// ```
pub trait Index<T>: Clone + Ord + Send + Sync + 'static {
    /// The terms of one object.
    fn terms(object: &T) -> Vec<Self>;

    /// A selectable field and its value, by which the server finds the objects under this term.
    /// Without one, a [commit](crate::Context::commit) that rests on the term lists the whole source.
    fn field(&self) -> Option<(&'static str, String)> {
        None
    }
}

trait AnyTerm: Any + Send + Sync {
    fn compare(&self, other: &dyn Any) -> Ordering;
}

impl<I: Any + Ord + Send + Sync> AnyTerm for I {
    fn compare(&self, other: &dyn Any) -> Ordering {
        other.downcast_ref().map_or(Ordering::Less, |other| self.cmp(other))
    }
}

/// A term whose type is hidden. It is compared only with others of its index.
#[derive(Clone)]
pub(crate) struct Term(Arc<dyn AnyTerm>);

impl Term {
    pub(super) fn new(term: impl Any + Ord + Send + Sync) -> Self {
        Self(Arc::new(term))
    }

    pub(super) fn typed<I: Any>(&self) -> Option<&I> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl Ord for Term {
    fn cmp(&self, other: &Self) -> Ordering {
        AnyTerm::compare(&*self.0, &*other.0 as &dyn Any)
    }
}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Term {}

/// One index of one view.
pub(super) struct Filing {
    pub(super) id: TypeId,
    terms_of: fn(&Erased) -> BTreeSet<Term>,
    pub(super) keys: BTreeMap<Term, BTreeSet<Key>>,
}

impl Filing {
    pub(super) fn new<T: 'static, I: Index<T>>() -> Self {
        let terms_of = |value: &Erased| {
            value.downcast_ref().into_iter().flat_map(I::terms).map(Term::new).collect()
        };
        Self { id: TypeId::of::<I>(), terms_of, keys: BTreeMap::new() }
    }

    pub(super) fn terms_of(&self, value: Option<&Erased>) -> BTreeSet<Term> {
        value.map(self.terms_of).unwrap_or_default()
    }

    /// Returns whether the term has got its first object, or lost its last.
    pub(super) fn file(&mut self, term: &Term, key: &Key, is_member: bool) -> bool {
        let members = self.keys.entry(term.clone()).or_default();
        let was_empty = members.is_empty();
        let _ = if is_member { members.insert(key.clone()) } else { members.remove(key) };
        let is_empty = members.is_empty();
        if is_empty {
            self.keys.remove(term);
        }
        was_empty != is_empty
    }
}
