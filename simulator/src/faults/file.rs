//! A plan as a file to keep.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Cue, Fault, Plan, Planned, cue::Occurrence};
use crate::{ScenarioError, hint::suggestion, time::Time, yaml};

/// The faults of one run, each tied to an event, such as a process's first patch of `node-2` after
/// a certain transition. Unlike a seed, it still means the same when the code makes other requests.
///
/// A [`Report`](crate::Report::plan) has the one for its first failure. Printing it gives YAML, and
/// parsing reads that back for [`Sim::replay`](crate::Sim::replay).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FaultPlan {
    version: u32,
    scenario: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nodes: Option<usize>,
    /// What went wrong when it was made. It is for readers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    showed: String,
    seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    episode: Option<Checkpoint>,
    faults: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<Occurrence>,
    at: Occurrence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    fault: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<Occurrence>,
    at: Occurrence,
    #[serde(default, skip_serializing_if = "is_default")]
    delay: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    lasts: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    bystander: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    dice: u32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FaultPlan {
    pub(crate) fn of(scenario: &str, nodes: usize, plan: Plan, showed: String) -> Self {
        let entry = |it: Planned| Entry {
            fault: it.fault.name().into(),
            after: it.cue.after,
            at: it.cue.at,
            delay: Time(it.delay),
            lasts: Time(it.lasts),
            target: it.target,
            bystander: it.hits_bystander,
            dice: it.dice,
        };
        Self {
            version: 1,
            scenario: scenario.into(),
            nodes: Some(nodes),
            showed,
            seed: plan.seed,
            episode: plan.from.map(|Cue { after, at }| Checkpoint { after, at }),
            faults: plan.faults.into_iter().map(entry).collect(),
        }
    }

    /// The name of the scenario that it was made for.
    pub fn scenario(&self) -> &str {
        &self.scenario
    }

    pub(crate) fn nodes(&self) -> Option<usize> {
        self.nodes
    }

    /// Fails if the simulation does not know one of its faults.
    pub(crate) fn resolve(&self, known: &[Fault]) -> Result<Plan, String> {
        let planned = |it: Entry| {
            let fault = known.iter().find(|known| known.name() == it.fault).ok_or_else(|| {
                let hint = suggestion(&it.fault, known.iter().map(|it| it.name()));
                format!("the plan has the fault {:?}, and there is none; {hint}", it.fault)
            })?;
            let (delay, lasts, cue) = (it.delay.0, it.lasts.0, Cue { after: it.after, at: it.at });
            Ok(Planned {
                delay,
                lasts,
                target: it.target,
                hits_bystander: it.bystander,
                dice: it.dice,
                ..Planned::at(*fault, cue)
            })
        };
        Ok(Plan {
            from: self.episode.clone().map(|Checkpoint { after, at }| Cue { after, at }),
            faults: self.faults.iter().cloned().map(planned).collect::<Result<_, String>>()?,
            ..Plan::fault_free(self.seed)
        })
    }
}

impl fmt::Display for FaultPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_saphyr::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for FaultPlan {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        yaml::only_document(text, "fault plan", |it: &Self| it.version)
    }
}
