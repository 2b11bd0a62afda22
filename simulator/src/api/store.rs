//! The objects, their recent history, and the indexes that controllers need.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use indexmap::{IndexMap, map::Entry};
use rustc_hash::FxBuildHasher;

use super::{
    change::{Actor, Change},
    object::{Object, key},
};
use crate::{Moment, json::Json};

/// Like the watch cache, a resource remembers its last changes however old they are.
const MIN_HISTORY: usize = 100;
const HISTORY_AGE: Duration = Duration::from_secs(300);

pub(crate) type Objects = BTreeMap<String, Arc<Object>>;

#[derive(Clone, Default)]
struct Table {
    objects: Objects,
    /// The keys of those that have no controller.
    orphans: BTreeSet<String>,
    history: VecDeque<Arc<Change>>,
    /// Changes up to this version are forgotten.
    floor: u64,
    last_write: u64,
}

/// Sorted, and hashed as well since every request looks several up.
type Tables = IndexMap<Arc<str>, Table, FxBuildHasher>;

fn table_of<'a>(tables: &'a mut Tables, resource: &Arc<str>) -> &'a mut Table {
    match tables.entry(resource.clone()) {
        Entry::Occupied(it) => it.into_mut(),
        Entry::Vacant(it) => it.insert_sorted(Table::default()).1,
    }
}

#[derive(Clone, Default)]
pub(crate) struct Store {
    tables: Tables,
    version: u64,
    oldest_version: u64,
    /// The last version of what a new cluster has.
    first_version: u64,
    by_owner: BTreeMap<String, BTreeSet<(Arc<str>, String)>>,
    pods_by_node: BTreeMap<String, BTreeSet<String>>,
    /// Changes that nobody has been told of yet.
    unannounced: VecDeque<Arc<Change>>,
}

impl Store {
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.by_key(resource, &key(namespace, name))
    }

    pub(crate) fn by_key(&self, resource: &str, key: &str) -> Option<&Arc<Object>> {
        self.tables.get(resource)?.objects.get(key)
    }

    pub(crate) fn has_any(&self, resource: &str) -> bool {
        self.tables.get(resource).is_some_and(|table| !table.objects.is_empty())
    }

    /// The version at which a resource last changed.
    pub(crate) fn last_write(&self, resource: &str) -> u64 {
        self.tables.get(resource).map_or(0, |table| table.last_write)
    }

    /// Makes what is stored now the past, which nobody is told of.
    pub(crate) fn end_bootstrap(&mut self) {
        self.first_version = self.version;
        self.unannounced.clear();
    }

    /// Raises the version, as writes to other resources would.
    pub(crate) fn skip_versions(&mut self, count: u64) {
        self.version += count;
    }

    /// Whether every new cluster has this object just as it is.
    pub(crate) fn is_pristine(&self, object: &Object) -> bool {
        object.version().parse().is_ok_and(|it: u64| it <= self.first_version)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &Arc<str>> {
        self.tables.keys()
    }

    /// The objects of a namespace, or all of them for "".
    pub(crate) fn list<'a>(
        &'a self,
        resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let range = self.tables.get(resource).map(|table| table.objects.range(span(namespace, "")));
        range.into_iter().flatten().map(|(_, object)| object)
    }

    /// The objects after the key `after` as they were at `version`; `None` if that is forgotten.
    pub(crate) fn list_at(
        &self,
        resource: &str,
        namespace: &str,
        after: &str,
        version: u64,
    ) -> Option<Vec<Arc<Object>>> {
        let Some(table) = self.tables.get(resource) else { return Some(Vec::new()) };
        let pick = |objects: &Objects| {
            objects.range(span(namespace, after)).map(|(_, object)| object.clone()).collect()
        };
        let mut later = self.changes_since(resource, version)?.rev().peekable();
        if later.peek().is_none() {
            return Some(pick(&table.objects));
        }
        let mut past = table.objects.clone();
        for change in later {
            match &change.before {
                Some(before) => past.insert(before.key(), before.clone()),
                None => past.remove(&change.object().key()),
            };
        }
        Some(pick(&past))
    }

    pub(crate) fn changes_since<'a>(
        &'a self,
        resource: &str,
        version: u64,
    ) -> Option<impl DoubleEndedIterator<Item = &'a Arc<Change>> + use<'a>> {
        let table = self.tables.get(resource);
        if table.is_some_and(|table| version < table.floor) {
            return None;
        }
        Some(table.into_iter().flat_map(move |table| {
            table.history.range(table.history.partition_point(|it| it.version <= version)..)
        }))
    }

    /// The oldest version at which every resource can still be read.
    pub(crate) fn oldest_version(&self) -> u64 {
        self.oldest_version
    }

    pub(crate) fn dependants(&self, uid: &str) -> impl Iterator<Item = (&Arc<str>, &Arc<Object>)> {
        let keys = self.by_owner.get(uid).into_iter().flatten();
        keys.filter_map(|(resource, key)| Some((resource, self.by_key(resource, key)?)))
    }

    /// The objects of a namespace that a controller could adopt.
    pub(crate) fn orphans(&self, resource: &str, namespace: &str) -> Vec<Arc<Object>> {
        let Some(table) = self.tables.get(resource) else { return Vec::new() };
        let keys = table.orphans.range(span(namespace, ""));
        keys.filter_map(|key| table.objects.get(key)).cloned().collect()
    }

    pub(crate) fn pod_count(&self, node: &str) -> usize {
        self.pods_by_node.get(node).map_or(0, BTreeSet::len)
    }

    /// The pods bound to a node; for "", those not bound yet.
    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.pods_by_node.get(node).into_iter().flatten().filter_map(|key| self.by_key("pods", key))
    }

    pub(crate) fn put(
        &mut self,
        resource: &Arc<str>,
        mut object: Object,
        actor: &Actor,
        at: Moment,
    ) -> Arc<Object> {
        self.version += 1;
        object.stamp("resourceVersion", self.version.to_string());
        let object = Arc::new(object);
        let table = table_of(&mut self.tables, resource);
        let before = table.objects.insert(object.key(), object.clone());
        self.record(Change {
            resource: resource.clone(),
            before,
            after: Some(object.clone()),
            actor: actor.clone(),
            at,
            version: self.version,
            latest: object.clone(),
        });
        object
    }

    pub(crate) fn remove(&mut self, resource: &Arc<str>, key: &str, actor: &Actor, at: Moment) {
        let removed = self.tables.get_mut(resource).and_then(|table| table.objects.remove(key));
        let Some(before) = removed else { return };
        self.version += 1;
        self.record(Change {
            resource: resource.clone(),
            before: Some(before.clone()),
            after: None,
            actor: actor.clone(),
            at,
            version: self.version,
            latest: before,
        });
    }

    /// Forgets all history, so that every watch which resumes must list again.
    pub(crate) fn compact(&mut self) {
        self.oldest_version = self.version;
        for table in self.tables.values_mut() {
            table.history.clear();
            table.floor = self.version;
        }
    }

    /// Puts every object back as an earlier copy has it. The version goes back too, unless it is `raised`.
    pub(crate) fn restore(&mut self, backup: Self, raised: bool, at: Moment) {
        let present = std::mem::replace(self, backup);
        self.version += if raised { 1_000_000 } else { 0 };
        let resources: BTreeSet<_> = present.resources().chain(self.resources()).cloned().collect();
        for resource in resources {
            let keys = [&present, &*self]
                .into_iter()
                .flat_map(|it| it.list(&resource, ""))
                .map(|it| it.key());
            for key in keys.collect::<BTreeSet<_>>() {
                let steps = match [&present, &*self].map(|it| it.by_key(&resource, &key).cloned()) {
                    [Some(old), Some(new)] if Arc::ptr_eq(&old, &new) => continue,
                    [Some(old), Some(new)] if old.uid() != new.uid() => {
                        vec![(Some(old), None), (None, Some(new))]
                    }
                    [old, new] => vec![(old, new)],
                };
                for (before, after) in steps {
                    let (resource, actor, version) =
                        (resource.clone(), Actor::RESTORE, self.version);
                    let latest = after.clone().or(before.clone());
                    self.unannounced.extend(latest.map(|latest| {
                        Arc::new(Change { resource, before, after, actor, at, version, latest })
                    }));
                }
            }
        }
        self.compact();
    }

    pub(crate) fn next_unannounced(&mut self) -> Option<Arc<Change>> {
        self.unannounced.pop_front()
    }

    fn record(&mut self, change: Change) {
        self.reindex(&change);
        let change = Arc::new(change);
        let table = table_of(&mut self.tables, &change.resource);
        table.last_write = change.version;
        table.history.push_back(change.clone());
        while table.history.len() > MIN_HISTORY
            && let Some(oldest) = table.history.front()
            // What was set up before the first moment is of any age.
            && (change.at.since(oldest.at) > HISTORY_AGE || oldest.at == Moment::START)
        {
            table.floor = oldest.version;
            self.oldest_version = self.oldest_version.max(table.floor);
            table.history.pop_front();
        }
        self.unannounced.push_back(change);
    }

    fn reindex(&mut self, change: &Change) {
        let key = change.object().key();
        let sides = [&change.before, &change.after].map(Option::as_deref);
        let [old, new] = sides.map(|side| side.map_or(&[][..], Object::owners));
        if old != new {
            let entry = (change.resource.clone(), key.clone());
            for owner in old {
                unlist(&mut self.by_owner, owner["uid"].text(), &entry);
            }
            for owner in new {
                self.by_owner.entry(owner["uid"].text().into()).or_default().insert(entry.clone());
            }
        }
        let [was_orphan, is_orphan] =
            sides.map(|side| side.is_some_and(|it| it.controller().is_none()));
        if was_orphan != is_orphan
            && let Some(table) = self.tables.get_mut(&change.resource)
        {
            match is_orphan {
                true => table.orphans.insert(key.clone()),
                false => table.orphans.remove(&key),
            };
        }
        let [old, new] = sides.map(|side| side.map(|pod| pod["spec"]["nodeName"].text()));
        if change.is("pods") && old != new {
            if let Some(node) = old {
                unlist(&mut self.pods_by_node, node, &key);
            }
            if let Some(node) = new {
                self.pods_by_node.entry(node.into()).or_default().insert(key);
            }
        }
    }
}

fn unlist<T: Ord>(index: &mut BTreeMap<String, BTreeSet<T>>, under: &str, entry: &T) {
    if index.get_mut(under).is_some_and(|set| set.remove(entry) && set.is_empty()) {
        index.remove(under);
    }
}

/// The keys of a namespace that follow `after`.
fn span(namespace: &str, after: &str) -> (Bound<String>, Bound<String>) {
    if namespace.is_empty() {
        return (Bound::Excluded(after.to_owned()), Bound::Unbounded);
    }
    // '0' is the character after '/'.
    let (first, end) = ([namespace, "/"].concat(), [namespace, "0"].concat());
    (Bound::Excluded(after.to_owned().clamp(first, end.clone())), Bound::Included(end))
}
