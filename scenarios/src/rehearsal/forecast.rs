//! What a rehearsal shows: the steps, what restarts, and the verdict.

use std::{collections::BTreeMap, fmt, time::Duration};

use reconvoy_reconcilers::admin::Preview;
use reconvoy_sim::{Change, Model, Moment, Report, Span, World};
use serde::Serialize;
use serde_json::Value;

use crate::models::{NETWORKS, SYSTEM, items};

/// The outcome of a [`Rehearsal`](super::Rehearsal). Its `Display` is a report for a person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// What changes in Cilium's objects by the real chart, and what the operator would refuse.
    #[serde(flatten)]
    pub cilium: Preview,
    /// What happens, in order.
    pub steps: Vec<String>,
    /// How many pods of each of the network's workloads are deleted, and how often each other
    /// workload rolls.
    pub restarts: BTreeMap<String, u32>,
    /// What may stop working.
    pub warnings: Vec<String>,
    /// Whether the goal is reached with every invariant intact, also under faults.
    pub passed: bool,
    /// That, in words.
    pub verdict: String,
}

#[derive(Clone, Default)]
pub(super) struct Log {
    is_open: bool,
    began: Option<Moment>,
    steps: Vec<String>,
    /// The states that each node has been through, by the step that lists them.
    journeys: BTreeMap<String, usize>,
    restarts: BTreeMap<String, u32>,
}

/// Longer than the operator waits without a write.
pub(super) fn longest_wait(spec: &Value) -> Duration {
    let soak = spec["rollout"]["soak"].as_str().and_then(|it| it.duration().ok());
    Duration::from_secs(150) + soak.unwrap_or_default()
}

impl Log {
    pub(super) fn start(&mut self) {
        self.is_open = true;
    }

    pub(super) fn finish(world: &World) -> Self {
        world.state::<Self>().cloned().unwrap_or_default()
    }

    fn step(&mut self, at: Moment, text: &str) {
        let seconds = at.since(*self.began.get_or_insert(at)).as_secs();
        self.steps.push(format!("{:>4}m{:02}s  {text}", seconds / 60, seconds % 60));
    }
}

/// The variant that a machine's annotation has changed to.
fn entered(change: &Change, machine: &str) -> Option<String> {
    let [before, after] = [&change.before, &change.after].map(|object| {
        let stored = object.as_ref()?.annotation(&format!("reconvoy.dev/state.{machine}"))?;
        let state = serde_json::from_str::<Value>(stored).ok()?["state"].take();
        state.as_str().map(String::from).or_else(|| state.as_object()?.keys().next().cloned())
    });
    (before != after).then(|| after.unwrap_or("AtRest".into()))
}

pub(super) struct Recorder;

impl Model for Recorder {
    fn observe(&self, world: &mut World, change: &Change) {
        let (object, log) = (change.object(), world.state_mut::<Log>());
        let kind = object["kind"].as_str().unwrap_or_default();
        match &*change.resource {
            _ if !log.is_open => {}
            NETWORKS => entered(change, "handover").iter().for_each(|stage| {
                log.step(change.at, &format!("the cluster is in the stage {stage}"))
            }),
            "nodes" => {
                let Some(state) = entered(change, "node") else { return };
                let is_at_rest = ["AtRest", "Kpr", "Late"].contains(&state.as_str());
                match log.journeys.get(object.name()) {
                    Some(step) => log.steps[*step] += &format!(", {state}"),
                    None if is_at_rest => {}
                    None => {
                        log.journeys.insert(object.name().into(), log.steps.len());
                        log.step(change.at, &format!("{}: {state}", object.name()));
                    }
                }
                log.journeys.retain(|node, _| !is_at_rest || node != object.name());
            }
            "secrets" if change.before.is_none() && object.label("owner") == Some("helm") => {
                log.step(change.at, "Helm makes a revision")
            }
            "configmaps" if object.name() == "kube-proxy" && change.alters("/data") => {
                log.step(change.at, "kube-proxy's config.conf gets the new settings")
            }
            "daemonsets.apps"
                if object.name() == "kube-proxy" && change.alters("/spec/template") =>
            {
                log.step(
                    change.at,
                    "kube-proxy's pod template changes, and no pod restarts for that",
                )
            }
            "pods" if change.begins_deletion() && object.namespace() == SYSTEM => {
                let app = object.label("k8s-app").or(object.label("name")).filter(|_| {
                    items(&object["metadata"]["ownerReferences"])
                        .iter()
                        .any(|it| it["controller"] == true)
                });
                app.into_iter().for_each(|app| *log.restarts.entry(app.into()).or_default() += 1);
            }
            _ if change.actor.is_process()
                && change.before.is_some()
                && change.alters("/spec/template/metadata/annotations/reconvoy.dev~1proxy-env") =>
            {
                let name = format!("{kind} {}/{}", object.namespace(), object.name());
                log.step(change.at, &format!("{name} rolls for the proxy"));
                *log.restarts.entry(name).or_default() += 1;
            }
            _ => {}
        }
    }
}

impl Forecast {
    pub(super) fn unrehearsed(cilium: Preview, warnings: Vec<String>) -> Self {
        let verdict = "FAIL: the operator would leave Cilium as it is".into();
        Self {
            cilium,
            steps: Vec::new(),
            restarts: BTreeMap::new(),
            warnings,
            passed: false,
            verdict,
        }
    }

    pub(super) fn rehearsed(
        self,
        log: Log,
        undisturbed: &Report,
        faulty: Option<(u64, &Report)>,
    ) -> Self {
        let failures = faulty.map_or(&[][..], |(_, report)| report.failures());
        let verdict = match (undisturbed.failures().first(), failures.first(), faulty) {
            (Some(failure), ..) => format!("FAIL without any fault: {}", failure.violation),
            (_, Some(first), Some((seeds, _))) => format!(
                "FAIL in {} of {seeds} runs under faults, first in seed {}: {}",
                failures.len(),
                first.seed,
                first.violation
            ),
            (.., Some((seeds, _))) => format!(
                "PASS: it reaches the goal with every invariant intact, also in {seeds} runs under faults"
            ),
            _ => {
                "PASS: it reaches the goal with every invariant intact; no faults were tried".into()
            }
        };
        Self {
            steps: log.steps,
            restarts: log.restarts,
            passed: undisturbed.passed() && failures.is_empty(),
            verdict,
            ..self
        }
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.cilium)?;
        if !self.cilium.refusals.is_empty() {
            return writeln!(f, "{}", self.verdict);
        }
        writeln!(
            f,
            "Steps, with pods that start within seconds:{}",
            if self.steps.is_empty() { " none" } else { "" }
        )?;
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        writeln!(
            f,
            "\nRestarts and removals:{}",
            if self.restarts.is_empty() { " none" } else { "" }
        )?;
        self.restarts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>6}  {name}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))?;
        writeln!(f, "{}\n{}", if self.warnings.is_empty() { "" } else { "\n" }, self.verdict)
    }
}
