//! Oracles about writes that should not happen, and who is to blame for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use http::request::Parts;

use crate::{
    Change, Moment, Oracle, World, diff,
    world::journal::{Entry, Event},
};

const HOT_REQUESTS: u32 = 1000;
/// Making and losing an object are several events, and each may be worth a pass.
const REQUESTS_FOR_ONE_ANSWER: u32 = 10;
const HOT_WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct RequestRates {
    since: Moment,
    counts: BTreeMap<(usize, u64), u32>,
}

impl RequestRates {
    /// Counts a request, and describes its rate if that is a hot loop.
    pub(crate) fn count(&mut self, member: usize, head: &Parts, now: Moment) -> Option<String> {
        if now.since(self.since) > HOT_WINDOW {
            *self = Self { since: now, counts: BTreeMap::new() };
        }
        // Creations all share one path, and many of them are no loop.
        if head.method == http::Method::POST && !head.uri.path().ends_with("/eviction") {
            return None;
        }
        let request = xxhash_rust::xxh3::xxh3_64(head.uri.path().as_bytes());
        let count = self.counts.entry((member, request)).or_default();
        *count += 1;
        (*count == HOT_REQUESTS).then(|| format!("was sent {HOT_REQUESTS} times within a minute"))
    }
}

fn changes(entries: &[Entry]) -> impl DoubleEndedIterator<Item = &Arc<Change>> {
    entries.iter().filter_map(|entry| match &entry.event {
        Event::Write(change) => Some(change),
        _ => None,
    })
}

/// Whether the cluster has of late been deleting what this process creates. Its requests then
/// answer news and are no hot loop, and `silence` fails if that never ends.
pub(crate) fn is_being_undone(entries: &[Entry], process: &str, now: Moment) -> bool {
    let recent = changes(entries).rev().take_while(|it| now.since(it.at) <= HOT_WINDOW);
    let (mut deleted, mut undone) = (BTreeSet::new(), 0);
    for change in recent {
        match change.actor.is_process() {
            false if change.begins_deletion() => drop(deleted.insert(change.object().uid())),
            true if change.before.is_none() && change.actor.name() == process => {
                undone += u32::from(deleted.contains(change.object().uid()))
            }
            _ => {}
        }
    }
    undone >= HOT_REQUESTS / REQUESTS_FOR_ONE_ANSWER
}

/// The writers who took turns at one field of the object that changed last.
pub(crate) fn find_fight(entries: &[Entry]) -> Option<(String, String)> {
    const TURNS: usize = 6;
    let last = changes(entries).rev().take(200).find(|change| change.actor.is_process())?;
    let same =
        changes(entries).rev().take(2000).filter(|it| it.object().uid() == last.object().uid());
    let recent: Vec<_> =
        same.take(50).map(|change| (change.actor.name(), diff::fields(change))).collect();
    diff::fields(last).into_iter().find_map(|field| {
        let touching =
            recent.iter().filter(|(_, fields)| fields.iter().any(|it| it.path == field.path));
        let mut writers: Vec<_> = touching.map(|(writer, _)| *writer).collect();
        writers.dedup();
        let message = || {
            format!("{} and {} keep undoing each other at {}", writers[0], writers[1], field.path)
        };
        (writers.len() >= TURNS).then(|| (last.subject(), message()))
    })
}

/// Explains a cluster that never comes to rest.
pub(crate) fn blame_unrest(world: &mut World, quiet: Duration, idle_write: Option<&str>) {
    if let Some((subject, message)) = find_fight(&world.journal.entries) {
        return world.violate(Oracle::NoFight.name(), &subject, message);
    }
    let now = world.now();
    let recent =
        || changes(&world.journal.entries).rev().take_while(|it| now.since(it.at) <= quiet);
    let culprit = recent().find(|change| change.actor.is_process()).or(recent().next());
    let (subject, message) = match culprit {
        Some(change) => {
            (change.subject(), format!("{} still {}", change.actor.name(), diff::summary(change)))
        }
        None => (
            String::new(),
            format!("{} is still sent, and changes nothing", idle_write.unwrap_or("a write")),
        ),
    };
    world.violate(Oracle::Silence.name(), &subject, message);
}

fn restarts_a_workload(change: &Change) -> bool {
    let workload =
        ["deployments.apps", "daemonsets.apps", "statefulsets.apps"].iter().any(|it| change.is(it));
    let rolls = workload && change.before.is_some() && change.alters("/spec/template");
    change.actor.is_process() && (rolls || (change.is("pods") && change.begins_deletion()))
}

/// Whether a process has restarted a workload since the entry `first`.
pub(crate) fn has_restarted(world: &World, first: usize) -> bool {
    changes(world.journal.since(first)).any(|it| restarts_a_workload(it))
}

/// Fails if so.
pub(crate) fn blame_restart(world: &mut World, first: usize) {
    let restarts = changes(world.journal.since(first)).filter(|it| restarts_a_workload(it));
    for change in restarts.cloned().collect::<Vec<_>>() {
        let message = format!("once restarted, {} {}", change.actor.name(), diff::summary(&change));
        world.violate(Oracle::HarmlessRestart.name(), &change.subject(), message);
    }
}

/// Fails if a process has written anything since the entry `first`.
pub(crate) fn blame_any_write(world: &mut World, first: usize, idle_write: Option<&str>) {
    let written = changes(world.journal.since(first)).filter(|change| change.actor.is_process());
    for change in written.cloned().collect::<Vec<_>>() {
        let message = format!("once restarted, {} {}", change.actor.name(), diff::summary(&change));
        world.violate(Oracle::Silence.name(), &change.subject(), message);
    }
    if let Some(write) = idle_write {
        world.violate(
            Oracle::Silence.name(),
            "",
            format!("after a restart, {write} is sent and changes nothing"),
        );
    }
}
