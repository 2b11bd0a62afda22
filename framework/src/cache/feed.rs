//! The objects of one watch. This reconciles two orders of arrival: the watch's events, and the
//! replies to our own writes, which may come before them or after.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    applied::Applied,
    raw::{Raw, Version},
    source::Scope,
    view::{Interest, View},
};
use crate::{Error, Key, metrics::Metrics};

/// How many whole objects a view may hold back.
const MOST_UNDECODED: usize = 64;

pub(super) struct Feed {
    pub(super) scope: Arc<Scope>,
    pub(super) slots: BTreeMap<Key, Slot>,
    pub(super) views: BTreeMap<u64, View>,
    /// Why it cannot be read now.
    pub(super) failure: Option<Error>,
    /// The objects that our managers applied, by the UID of their controller.
    pub(super) children: BTreeMap<String, BTreeSet<Key>>,
    pub(super) listed_once: bool,
    /// Objects that we wrote while a list was under way, and that the watch has not shown since.
    pub(super) unconfirmed: BTreeSet<Key>,
    /// Whether the last list had an older version of some object than was known: etcd has been restored.
    pub(super) is_rewound: bool,
    /// There is reason to think that the watch has missed something.
    pub(super) wants_list: bool,
    /// Since when no watch has been known to work.
    pub(super) deaf_since: Option<Instant>,
    /// The newest version that a reply has shown, now and at the last look at the watch.
    awaited: (u64, u64),
    /// The cache's clock when the last list began and, if it has, ended.
    list: (u64, Option<u64>),
    /// The newest version that the watch has delivered.
    seen: u64,
    /// How the names of our field managers start.
    our_managers: String,
    metrics: Metrics,
}

pub(super) struct Slot {
    pub(super) uid: Arc<str>,
    pub(super) version: Version,
    /// Tells two contents of one version apart.
    digest: u64,
    pub(super) presence: Presence,
    pub(super) applied: Option<Arc<Applied>>,
    /// The cache's clock when the server last vouched for it.
    vouched: u64,
    /// Whether that was in a reply rather than in the watch.
    from_reply: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Present,
    /// Our write took it out of the selectors, and the watch has yet to say so.
    Deselected,
    /// We deleted it, and the watch has yet to say so.
    Deleted,
}

impl Feed {
    pub(super) fn new(scope: Arc<Scope>, domain: &str, metrics: Metrics) -> Self {
        Self {
            listed_once: scope.fed_by_hand,
            scope,
            slots: BTreeMap::new(),
            views: BTreeMap::new(),
            failure: None,
            children: BTreeMap::new(),
            unconfirmed: BTreeSet::new(),
            is_rewound: false,
            wants_list: false,
            deaf_since: None,
            awaited: (0, 0),
            list: (0, Some(0)),
            seen: 0,
            our_managers: format!("{domain}/"),
            metrics,
        }
    }

    pub(super) fn begin_list(&mut self, now: u64) {
        (self.list, self.seen, self.awaited, self.wants_list) = ((now, None), 0, (0, 0), false);
        self.deaf_since.get_or_insert_with(Instant::now);
        self.views.values_mut().for_each(|view| view.listing = true);
    }

    pub(super) fn is_listing(&self) -> bool {
        self.list.1.is_none()
    }

    /// Removes what the list did not have, since no event will ever say that it is gone.
    pub(super) fn end_list(&mut self, now: u64) {
        (self.list.1, self.deaf_since) = (Some(now), None);
        self.unconfirmed.clear();
        let began = self.list.0;
        for (key, slot) in self.slots.iter().filter(|(_, it)| it.from_reply && it.vouched > began) {
            self.unconfirmed.extend((slot.presence == Presence::Present).then(|| key.clone()));
        }
        let missing = self.slots.iter().filter(|(_, slot)| slot.vouched < began);
        for key in missing.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
        let recovered = self.failure.take().is_some();
        self.listed_once = true;
        for view in self.views.values_mut().filter(|view| view.listing || view.lens.keeps_nothing())
        {
            if !std::mem::replace(&mut view.synced, true) || recovered {
                view.notify(Interest::Health, None);
            }
        }
    }

    /// Whether the watch has still not shown what a reply showed before the last call.
    pub(super) fn has_missed_news(&mut self) -> bool {
        std::mem::replace(&mut self.awaited.1, self.awaited.0) > self.seen
    }

    /// Keeps readers waiting until it has been listed again.
    pub(super) fn distrust(&mut self) {
        for view in self.views.keys().copied().collect::<Vec<_>>() {
            self.catch_up(view);
        }
        self.views.values_mut().for_each(|view| (view.synced, view.listing) = (false, false));
    }

    pub(super) fn fail(&mut self, error: Error) {
        if self.failure.replace(error.clone()).is_none_or(|earlier| earlier.kind() != error.kind())
        {
            self.views.values_mut().for_each(|view| view.notify(Interest::Health, None));
        }
    }

    /// The kind itself is gone, and so are its objects.
    pub(super) fn clear(&mut self) {
        self.slots.keys().cloned().collect::<Vec<_>>().iter().for_each(|key| self.remove(key));
    }

    pub(super) fn watched(&mut self, raw: &Raw, now: u64) {
        let (key, version) = (raw.key(), raw.version());
        self.seen = self.seen.max(version.order);

        // A list outranks all that was known before it began. After a restore of etcd it has older
        // versions, and known ones with another content.
        let is_outranked = |slot: &Slot| {
            let differs = slot.version != version
                || slot.digest != raw.digest
                || slot.presence != Presence::Present;
            differs && self.list.1.is_none() && slot.vouched < self.list.0
        };
        self.is_rewound |= self
            .slots
            .get(&key)
            .is_some_and(|it| is_outranked(it) && version.is_before(&it.version));
        if let Some(slot) = self.slots.get_mut(&key).filter(|it| !is_outranked(it)) {
            let deleted = slot.presence == Presence::Deleted && *slot.uid == *raw.uid();
            if deleted
                || version.is_before(&slot.version)
                || (version == slot.version && version.order > 0)
            {
                slot.vouched = now;
                slot.from_reply &= version != slot.version;
                if !slot.from_reply {
                    self.unconfirmed.remove(&key);
                }
                // Only a view that came late has not seen this version.
                if version == slot.version && slot.presence == Presence::Present {
                    self.fill(&key, Some(raw), false, |view| !view.synced);
                }
                return;
            }
        }
        self.unconfirmed.remove(&key);
        self.store(&key, raw, Presence::Present, now, false);
    }

    pub(super) fn watched_deletion(&mut self, raw: &Raw) {
        let (key, version) = (raw.key(), raw.version());
        self.seen = self.seen.max(version.order);
        if self.slots.get(&key).is_some_and(|slot| !version.is_before(&slot.version)) {
            self.remove(&key);
        }
    }

    /// Takes in the reply to a request that was sent at `sent`.
    pub(super) fn replied(&mut self, raw: &Raw, sent: u64, now: u64) {
        let (key, version) = (raw.key(), raw.version());
        if raw.is_expired() {
            return self.deleted(&key, raw.uid(), now);
        }
        let known = self.slots.get(&key);
        // A server goes back on what it has said only after a restore of etcd.
        self.wants_list |= !self.scope.fed_by_hand
            && known.is_some_and(|slot| slot.vouched < sent && version.is_before(&slot.version));
        let outdated = known.is_some_and(|slot| {
            !slot.version.is_before(&version)
                || (slot.presence == Presence::Deleted && *slot.uid == *raw.uid())
        });
        // Once the watch is past this version, a missing slot means that it was deleted since.
        if outdated || (known.is_none() && version.order <= self.seen && self.list.1.is_some()) {
            return;
        }
        let selected = self.scope.selects(raw);
        if known.is_none() && !selected {
            return;
        }
        if selected {
            self.awaited.0 = self.awaited.0.max(version.order);
        }
        if known.is_none() && self.list.1.is_some_and(|ended| sent < ended) {
            self.unconfirmed.insert(key.clone());
        }
        self.store(
            &key,
            raw,
            if selected { Presence::Present } else { Presence::Deselected },
            now,
            true,
        );
    }

    /// The server has said that this object no longer exists.
    pub(super) fn deleted(&mut self, key: &Key, uid: &str, now: u64) {
        let Some(slot) = self.slots.get_mut(key).filter(|slot| *slot.uid == *uid) else { return };
        (slot.presence, slot.vouched) = (Presence::Deleted, now);
        self.show(key, None, false);
        if self.scope.fed_by_hand {
            self.slots.remove(key);
        }
    }

    fn remove(&mut self, key: &Key) {
        self.show(key, None, false);
        self.slots.remove(key);
        self.unconfirmed.remove(key);
    }

    fn store(&mut self, key: &Key, raw: &Raw, presence: Presence, vouched: u64, from_reply: bool) {
        let old = self.slots.remove(key);
        let same = old.as_ref().filter(|old| *old.uid == *raw.uid());
        let (replaced, uid) =
            (same.is_none(), same.map_or_else(|| raw.uid().into(), |old| old.uid.clone()));
        let applied = old.and_then(|old| old.applied);
        let (version, digest) = (raw.version(), raw.digest);
        let slot = Slot { uid, version, digest, presence, applied, vouched, from_reply };
        self.slots.insert(key.clone(), slot);
        self.show(key, Some(raw).filter(|_| presence == Presence::Present), replaced);
    }

    fn show(&mut self, key: &Key, raw: Option<&Raw>, replaced: bool) {
        self.track_applied(key, raw, replaced);
        self.fill(key, raw, replaced, |_| true);
    }

    fn fill(&mut self, key: &Key, raw: Option<&Raw>, replaced: bool, wanted: fn(&View) -> bool) {
        let decoder = Decoder { kind: &self.scope.resource.kind, metrics: &self.metrics };
        for view in
            self.views.values_mut().filter(|view| wanted(view) && !view.lens.keeps_nothing())
        {
            if view.is_heeded() || !view.synced {
                decoder.store(view, key, raw, replaced);
            } else if raw.is_none() && !view.values.contains_key(key) {
                view.undecoded.remove(key);
            } else if view.undecoded.insert(key.clone(), raw.cloned()).is_none()
                && view.undecoded.len() > MOST_UNDECODED
            {
                decoder.catch_up(view);
            }
        }
    }

    /// Brings a view up to date, before it is read.
    pub(super) fn catch_up(&mut self, view: u64) {
        let decoder = Decoder { kind: &self.scope.resource.kind, metrics: &self.metrics };
        self.views.get_mut(&view).into_iter().for_each(|view| decoder.catch_up(view));
    }

    fn track_applied(&mut self, key: &Key, raw: Option<&Raw>, replaced: bool) {
        let is_ours = |manager: &str| manager.starts_with(&self.our_managers);
        let raw = raw.filter(|raw| raw.has_applier(&self.our_managers));
        let new = raw.map(|raw| Arc::new(Applied::of(&raw.json_with_managed_fields(), is_ours)));
        let Some(slot) = self.slots.get_mut(key) else { return };
        let old = std::mem::replace(&mut slot.applied, new.clone());
        if old == new && !replaced {
            return;
        }
        if let Some(owner) = old.as_ref().and_then(|old| old.controller.as_ref())
            && self.children.get_mut(owner).is_some_and(|keys| keys.remove(key) && keys.is_empty())
        {
            self.children.remove(owner);
        }
        if let Some(owner) = new.as_ref().and_then(|new| new.controller.clone()) {
            self.children.entry(owner).or_default().insert(key.clone());
        }
        let owners = [old, new].into_iter().flatten().filter_map(|it| it.controller.clone());
        for interest in owners.map(Interest::Children).chain([Interest::Applied(key.clone())]) {
            self.views.values_mut().for_each(|view| view.notify(interest.clone(), None));
        }
    }
}

struct Decoder<'a> {
    kind: &'a str,
    metrics: &'a Metrics,
}

impl Decoder<'_> {
    fn catch_up(&self, view: &mut View) {
        while let Some((key, raw)) = view.undecoded.pop_first() {
            self.store(view, &key, raw.as_ref(), false);
        }
    }

    fn store(&self, view: &mut View, key: &Key, raw: Option<&Raw>, replaced: bool) {
        let kind = self.kind;
        let explain = |error: serde_json::Error| {
            // The parser quotes the value that it stumbled over.
            let why = if kind == "Secret" {
                "its content is not shown".into()
            } else {
                error.to_string()
            };
            tracing::warn!(kind, %key, why, "an object cannot be decoded");
            self.metrics.undecodable.get_or_create(&[("kind", kind.into())]).inc();
            format!("{kind} {key} cannot be decoded: {why}")
        };
        let value = raw.and_then(|raw| view.lens.look_at(raw).map_err(explain).transpose());
        view.set(key, value, replaced);
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::Source;

    #[test]
    fn a_list_replaces_what_an_undone_write_of_the_same_version_said() {
        let source = Source::<ConfigMap>::all();
        let mut feed = Feed::new(source.scope.clone(), "example.com", Metrics::default());
        feed.views.insert(0, View::new(source.lens.clone(), false));
        let mut clock = 1..;
        let mut list = |rest: &str| {
            let text =
                format!(r#"{{"metadata": {{"name": "a", "resourceVersion": "7"}}, {rest}}}"#);
            let raw: Raw = serde_json::from_str(&text).unwrap();
            feed.begin_list(clock.next().unwrap());
            feed.watched(&raw, clock.next().unwrap());
            feed.end_list(clock.next().unwrap());
            feed.catch_up(0);
            feed.views[&0].values[&raw.key()].clone().unwrap().downcast::<ConfigMap>().unwrap()
        };
        let undone = list(r#""apiVersion": "v1", "kind": "ConfigMap", "data": {"b": "undone"}"#);
        assert!(Arc::ptr_eq(&undone, &list(r#""data": {"b": "undone"}"#)), "nothing has changed");
        assert_eq!(list(r#""data": {"b": "true"}"#).data.as_ref().unwrap()["b"], "true");
    }
}
