//! How a graph stands for one primary.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Outcome, Phase, merge::difference};

const MAX_MESSAGE_BYTES: usize = 2048;

/// The outcome of each sub-reconciler for one primary. It is never an error: what a failure should
/// mean for a host's own status is for the host to decide.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub(crate) entries: Vec<Entry>,
    pub(crate) fields: BTreeMap<String, Value>,
    /// The fields that count or list the items of fan-outs.
    pub(crate) tallies: BTreeMap<String, Value>,
    pub(crate) generation: Option<i64>,
    pub(crate) summary: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) name: String,
    /// `None` until it has finished a pass for the current spec.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) in_summary: bool,
}

impl Report {
    /// Whether every sub-reconciler is Ready, but for the optional ones.
    pub fn is_ready(&self) -> bool {
        !self.entries.is_empty() && self.overall().is_some_and(|outcome| outcome.is_ready())
    }

    /// A field of the status: one that a sub-reconciler has reported, or a tally.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.get(name).or_else(|| self.tallies.get(name))
    }

    /// One sub-reconciler's outcome, if it has one for the current spec.
    pub fn outcome(&self, name: &str) -> Option<&Outcome> {
        self.outcomes().find(|(known, _)| *known == name).map(|(_, outcome)| outcome)
    }

    /// Each sub-reconciler's name and outcome, in graph order.
    pub fn outcomes(&self) -> impl Iterator<Item = (&str, &Outcome)> {
        self.entries.iter().filter_map(|entry| Some((entry.name.as_str(), entry.outcome.as_ref()?)))
    }

    /// Puts the report's conditions among others, for a host that writes its status itself. A
    /// condition keeps its transition time while its status stays the same.
    pub fn merge_into(&self, conditions: &mut Vec<Condition>, now: std::time::SystemTime) {
        let now = jiff::Timestamp::try_from(now).unwrap_or_default();
        let own = self.outcomes().map(|(name, outcome)| (condition_type(name), outcome.clone()));
        for (kind, outcome) in own.chain(self.summary.clone().zip(self.overall())) {
            let status = if outcome.is_ready() { "True" } else { "False" };
            let index = conditions.iter().position(|it| it.type_ == kind);
            let unchanged = index.map(|it| &conditions[it]).filter(|it| it.status == status);
            let whole_seconds = jiff::Timestamp::from_second(now.as_second()).unwrap_or(now);
            let condition = Condition {
                last_transition_time: unchanged
                    .map_or(Time(whole_seconds), |it| it.last_transition_time.clone()),
                message: outcome.message()
                    [..outcome.message().floor_char_boundary(MAX_MESSAGE_BYTES)]
                    .into(),
                observed_generation: self.generation,
                reason: outcome.reason().into(),
                status: status.into(),
                type_: kind,
            };
            match index {
                Some(index) => conditions[index] = condition,
                None => conditions.push(condition),
            }
        }
    }

    /// Whether all that is new since an earlier report is how far some work has got.
    pub(crate) fn is_progress_on(&self, earlier: &Self) -> bool {
        let waits = |it: &Entry| it.outcome.as_ref().is_some_and(|it| it.phase() == Phase::Waiting);
        (self.generation, &self.fields) == (earlier.generation, &earlier.fields)
            && self.entries.iter().any(waits)
            && self
                .entries
                .iter()
                .zip(&earlier.entries)
                .all(|(new, old)| new == old || (waits(new) && waits(old)))
    }

    /// The worst outcome that counts; `None` while that may still turn out worse than Ready.
    fn overall(&self) -> Option<Outcome> {
        let counted = || self.entries.iter().filter(|entry| entry.in_summary);
        let known = counted().filter_map(|entry| Some((&entry.name, entry.outcome.as_ref()?)));
        match known.rev().max_by_key(|(_, outcome)| outcome.phase()) {
            Some((name, worst)) if worst.phase() != Phase::Ready => {
                Some(worst.clone().with_message(format!("{name}: {}", worst.message())))
            }
            _ => counted().all(|entry| entry.outcome.is_some()).then(Outcome::ready),
        }
    }

    /// The merge patch that brings a status up to date, unless it is. Others' conditions pass
    /// through as JSON, so that no field of theirs is lost.
    pub(crate) fn status_patch(&self, status: &Value, now: std::time::SystemTime) -> Option<Value> {
        let mut all = status["conditions"].as_array().cloned().unwrap_or_default();
        let before: Vec<_> = all.iter().filter_map(|it| Condition::deserialize(it).ok()).collect();
        let mut after = before.clone();
        self.merge_into(&mut after, now);
        // A summary that is not known yet must not go on saying Ready of an older spec.
        let outdated = |it: &&mut Condition| {
            Some(&it.type_) == self.summary.as_ref() && it.observed_generation != self.generation
        };
        if let Some(summary) = after.iter_mut().find(outdated) {
            (summary.status, summary.reason, summary.message) =
                ("Unknown".into(), "Reconciling".into(), String::new());
            summary.observed_generation = self.generation;
        }
        for changed in after.iter().filter(|it| !before.contains(it)) {
            match all.iter_mut().find(|it| it["type"] == changed.type_) {
                Some(existing) => *existing = json!(changed),
                None => all.push(json!(changed)),
            }
        }
        let mut patch = json!({});
        for (name, value) in self.fields.iter().chain(&self.tallies) {
            if let Some(change) = difference(&status[name], value) {
                patch[name] = change;
            }
        }
        if after != before {
            patch["conditions"] = all.into();
        }
        (patch != json!({})).then(|| json!({"status": patch}))
    }
}

/// `proxy-env` becomes `ProxyEnvReady`.
fn condition_type(name: &str) -> String {
    let capitalised =
        |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    name.split('-').filter_map(capitalised).chain(["Ready".into()]).collect()
}
