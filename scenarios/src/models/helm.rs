//! Helm: a pending revision, then the objects one by one, then the verdict. It can die at any step.

use std::{collections::VecDeque, sync::Arc};

use reconvoy::{Error, Result, async_trait};
use reconvoy_reconcilers::cilium::{Helm, Release, Revision, Upgrade};
use reconvoy_sim::{ApiError, Change, Model, Object, Process, Responder, World};
use serde_json::{Value, json};

use super::{SYSTEM, chart::render_chart};

/// Helm as a simulated process runs it.
pub struct SimulatedHelm(Process);

impl SimulatedHelm {
    /// Helm for this process. When the process dies, a run under way may or may not go on.
    pub fn new(process: &Process) -> Self {
        Self(process.clone())
    }

    pub(crate) async fn run(&self, version: &str, values: Value) -> Result<()> {
        let (process, version) = (self.0.name().to_owned(), version.to_owned());
        let verdict =
            self.0.call(move |world, reply| match begin(world, &process, &version, &values) {
                Ok(secret) => proceed(
                    world,
                    Run { process, secret, objects: rendered(&version, &values).into(), reply },
                ),
                Err(why) => reply.send(Err(why)),
            });
        verdict.await.unwrap_or_else(|| Err("helm was killed".into())).map_err(Error::msg)
    }
}

#[async_trait]
impl Helm for SimulatedHelm {
    async fn latest(&self, _: &Release) -> Result<Option<Revision>> {
        let answer = self
            .0
            .call(|world, reply| reply.send(last_secret(world).map(|secret| revision(secret))));
        answer.await.ok_or_else(|| Error::msg("helm was killed"))
    }

    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        self.run(&upgrade.version, upgrade.values.clone()).await
    }
}

struct Run {
    process: String,
    secret: Arc<Object>,
    objects: VecDeque<Value>,
    reply: Responder<Result<(), String>>,
}

/// Set by the fault that kills Helm: the next step of any run is its last.
#[derive(Default)]
struct Doomed(bool);

fn revision(secret: &Object) -> Revision {
    let stored: Value =
        serde_json::from_str(secret.annotation("release").unwrap_or_default()).unwrap_or_default();
    let number = secret.label("version").and_then(|it| it.parse().ok()).unwrap_or(0);
    let version = stored["version"].as_str().unwrap_or_default();
    Revision::new(
        number,
        secret.label("status").unwrap_or_default(),
        version,
        stored["values"].clone(),
    )
}

fn last_secret(world: &World) -> Option<&Arc<Object>> {
    let secrets = world.list("secrets", SYSTEM).filter(|it| it.label("owner") == Some("helm"));
    secrets.max_by_key(|it| it.label("version").and_then(|it| it.parse::<u32>().ok()))
}

fn secret(number: u32, status: &str, version: &str, values: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {
            "name": format!("sh.helm.release.v1.cilium.v{number}"),
            "namespace": SYSTEM,
            "labels": {"owner": "helm", "name": "cilium", "status": status, "version": number.to_string()},
            "annotations": {"release": json!({"version": version, "values": values}).to_string()},
        },
    })
}

/// The chart's objects, with the mark by which Helm knows its own.
fn rendered(version: &str, values: &Value) -> Vec<Value> {
    let mut objects = render_chart(version, values);
    objects.iter_mut().for_each(|it| {
        it["metadata"]["annotations"]["meta.helm.sh/release-name"] = json!("cilium")
    });
    objects
}

/// What two killed runs leave: two pending revisions, and some of the last one's objects.
pub(crate) fn abandon_two_revisions(world: &mut World) -> Result<(), ApiError> {
    let Some(Revision { number, version, mut values, .. }) =
        last_secret(world).map(|it| revision(it))
    else {
        return Ok(());
    };
    values["MTU"] = json!(1400);
    values["annotations"] = json!({"reconvoy.dev/values": "abandoned"});
    let secrets = [(1, "pending-upgrade"), (2, "pending-rollback")]
        .map(|(step, status)| secret(number + step, status, &version, &values));
    let mut objects = rendered(&version, &values).into_iter().take(2).chain(secrets);
    objects.try_for_each(|object| world.write_as("helm").apply(object).map(drop))
}

/// Flux: some time after the ConfigMap `default/cilium-values` changes, it applies the chart.
pub(crate) struct Flux;

impl Model for Flux {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("configmaps") && change.object().name() == "cilium-values" {
            let delay = world.delay(1000..=30_000);
            world.after(delay, |world| {
                let data = world
                    .get("configmaps", "default", "cilium-values")
                    .map(|it| it["data"].clone())
                    .unwrap_or_default();
                let values =
                    data["values.yaml"].as_str().and_then(|it| serde_saphyr::from_str(it).ok());
                if let (Some(version), Some(values)) = (data["version"].as_str(), values) {
                    install(world, version, &values).ok();
                }
            });
        }
    }
}

/// An administrator's `helm install`, before the run begins.
pub(crate) fn install(world: &mut World, version: &str, values: &Value) -> Result<(), ApiError> {
    let mut objects =
        rendered(version, values).into_iter().chain([secret(1, "deployed", version, values)]);
    objects.try_for_each(|object| world.write_as("helm").apply(object).map(drop))
}

pub(crate) fn kill(world: &mut World) -> Option<String> {
    world.state_mut::<Doomed>().0 = true;
    Some("Helm will get SIGKILL during its current or next run".into())
}

fn begin(
    world: &mut World,
    process: &str,
    version: &str,
    values: &Value,
) -> Result<Arc<Object>, String> {
    let last = last_secret(world).map(|secret| revision(secret));
    if last.as_ref().is_some_and(|it| it.status.starts_with("pending")) {
        return Err("another operation (install/upgrade/rollback) is in progress".into());
    }
    let pending = secret(last.map_or(1, |it| it.number + 1), "pending-upgrade", version, values);
    world.write_as("helm").for_process(process).create(pending).map_err(|error| error.to_string())
}

fn proceed(world: &mut World, mut run: Run) {
    let delay = world.delay(100..=900);
    world.after(delay, move |world| {
        let doomed = world.state_mut::<Doomed>().0 && world.choose(vec![true, false]) == Some(true);
        if doomed || (run.reply.is_abandoned() && world.choose(vec![true, false, false]) == Some(true)) {
            world.state_mut::<Doomed>().0 = false;
            return world.note(&run.process, "Helm dies, and leaves its revision pending");
        }
        let mut helm = world.write_as("helm").for_process(&run.process);
        let outcome = match run.objects.pop_front().map(|object| helm.apply(object)) {
            Some(Ok(_)) => return proceed(world, run),
            Some(Err(error)) => Err(error.to_string()),
            None => Ok(()),
        };
        let status = if outcome.is_ok() { "deployed" } else { "failed" };
        helm.merge(&run.secret, json!({"metadata": {"labels": {"status": status}}})).ok();
        let Revision { number, version, values, .. } = revision(&run.secret);
        let replaces = values["kubeProxyReplacement"].as_str().unwrap_or("false");
        world.note(&run.process, format!("Helm revision {number} is {status}: Cilium {version}, kubeProxyReplacement={replaces}"));
        run.reply.send(outcome);
    });
}
