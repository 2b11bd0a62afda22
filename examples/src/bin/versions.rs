//! A backup's state machine, upgraded from v1 to v2 and rolled back, in the simulator.
//!
//! v2 renames a field and adds a step. It migrates what v1 stored. After a rollback, v1 carries on
//! from every state that it knows, and holds any other untouched until v2 is back.

use std::{process::ExitCode, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{
    Context, Env, Graph, GraphError, Machine, Operator, Outcome, Result, State, Stored,
};
use reconvoy_sim::{Process, Sim, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A machine in which each state takes a minute.
trait Backup: State {
    fn next(&self) -> Option<Self>;
}

#[derive(Clone, Serialize, Deserialize)]
enum V1 {
    Idle,
    Copying { to: String },
    Done,
}

impl State for V1 {
    const NAME: &str = "backup";
    const TRANSITIONS: &[(&str, &str)] = &[("Idle", "Copying"), ("Copying", "Done")];

    fn initial() -> Self {
        Self::Idle
    }
}

impl Backup for V1 {
    fn next(&self) -> Option<Self> {
        match self {
            Self::Idle => Some(Self::Copying { to: "vault".into() }),
            Self::Copying { .. } => Some(Self::Done),
            Self::Done => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum V2 {
    Idle,
    Copying { bucket: String },
    Verifying { bucket: String },
    Done,
}

impl State for V2 {
    const NAME: &str = "backup";
    const TRANSITIONS: &[(&str, &str)] =
        &[("Idle", "Copying"), ("Copying", "Verifying"), ("Verifying", "Done")];
    const VERSION: u32 = 2;

    fn initial() -> Self {
        Self::Idle
    }

    fn migrate(_from: u32, state: Value) -> Result<Value, String> {
        Ok(state
            .pointer("/Copying/to")
            .map_or(state.clone(), |to| json!({"Copying": {"bucket": to}})))
    }

    fn stored_version(&self) -> u32 {
        if matches!(self, Self::Idle | Self::Done) { 1 } else { 2 }
    }
}

impl Backup for V2 {
    fn next(&self) -> Option<Self> {
        match self {
            Self::Idle => Some(Self::Copying { bucket: "vault".into() }),
            Self::Copying { bucket } => Some(Self::Verifying { bucket: bucket.clone() }),
            Self::Verifying { .. } => Some(Self::Done),
            Self::Done => None,
        }
    }
}

async fn pass<S: Backup>(backup: Stored<Machine<S>>, context: Context) -> Result<Outcome> {
    let machine = backup.read().await?;
    let Some(next) = machine.state().next() else { return Ok(Outcome::ready()) };
    if context.has_lasted(&serde_json::to_string(machine.state())?, Duration::from_secs(60)) {
        backup.advance(&machine, next).await?;
    }
    Ok(Outcome::waiting("Working", "the backup is under way"))
}

async fn run<S: Backup>(process: Process) -> Result<(), GraphError> {
    let mut graph = Graph::<ConfigMap>::builder().without_conditions();
    graph.add("backup", Stored::machine(), |backup, _, context| pass::<S>(backup, context));
    let env = Env::seeded(process.client(), process.clock(), process.seed());
    Operator::new(env).add(graph.build()?).run(process.shutdown()).await;
    Ok(())
}

fn main() -> ExitCode {
    fn state(object: &reconvoy_sim::Object) -> &str {
        object.annotation("reconvoy.dev/state.backup").unwrap_or_default()
    }
    let report = Sim::new()
        .named("v1 to v2, back, and forward again")
        .load("{apiVersion: v1, kind: ConfigMap, metadata: {name: nightly}}")
        .process("operator", run::<V1>)
        .at("70s", Step::upgrade("operator", run::<V2>))
        .at("150s", Step::upgrade("operator", run::<V1>).described("roll back"))
        .at("10m", Step::upgrade("operator", run::<V2>))
        .invariant_of_changes("a backup never starts over", |_, change| {
            let before = change.before.as_deref().map_or("", state);
            before.is_empty()
                || before == state(change.object())
                || !state(change.object()).contains("Copying")
        })
        .expect("the backup is done", |it| {
            it.list("configmaps", "default").all(|it| state(it).contains("Done"))
        })
        .run();
    print!("{report}");
    if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
