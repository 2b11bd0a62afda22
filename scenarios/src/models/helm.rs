//! Helm: a pending revision, then the objects one by one, then the verdict. It can die at any step.

use std::{collections::VecDeque, sync::Arc};

use reconvoy::{Error, Result, async_trait};
use reconvoy_reconcilers::cilium::{Helm, Release, Revision, Upgrade};
use reconvoy_sim::{ApiError, Change, Model, Object, Process, Responder, StateCopier, World};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{SYSTEM, chart::render_chart};

/// Helm as a simulated process runs it.
pub struct SimulatedHelm(Process);

impl SimulatedHelm {
    /// Helm for this process. When the process dies, a run under way may or may not go on.
    pub fn new(process: &Process) -> Self {
        Self(process.clone())
    }

    /// `helm upgrade`, by a program other than the operator.
    pub(crate) async fn run(&self, version: &str, values: Value) -> Result<()> {
        self.make(Stored { version: version.into(), values, is_ours: Some(false) }).await
    }

    /// `helm upgrade` by an operator that leaves no sign of itself in the revision, as release 3b7ddbc.
    ///
    /// # Errors
    /// If Helm fails or is killed.
    pub async fn upgrade_unlabelled(&self, version: &str, values: &Value) -> Result<()> {
        self.make(Stored { version: version.into(), values: values.clone(), is_ours: None }).await
    }

    async fn make(&self, stored: Stored) -> Result<()> {
        let process = self.0.name().to_owned();
        let verdict = self.0.effect("helm upgrade", move |world, reply| {
            // It renders the chart before its first write, and ends with whoever started it.
            let delay = world.delay(300..=2000);
            world.after(delay, move |world| {
                if reply.is_abandoned() {
                    return;
                }
                match begin(world, &process, &stored) {
                    Ok(secret) => proceed(
                        world,
                        Run { process, secret, objects: stored.objects().into(), reply },
                    ),
                    Err(why) => reply.send(Err(why)),
                }
            });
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

    async fn applied(&self, _: &Release, number: u32) -> Result<Vec<Value>> {
        let answer = self.0.call(move |world, reply| {
            reply.send(world.get("secrets", SYSTEM, &secret_name(number)).map(|it| Stored::of(it)))
        });
        let stored = answer.await.flatten().ok_or_else(|| Error::msg("release: not found"))?;
        Ok(render_chart(&stored.version, &stored.values))
    }

    async fn render(&self, upgrade: &Upgrade) -> Result<Vec<Value>> {
        Ok(render_chart(&upgrade.version, &upgrade.values))
    }

    async fn upgrade(&self, Upgrade { version, values, .. }: &Upgrade) -> Result<()> {
        self.make(Stored { version: version.clone(), values: values.clone(), is_ours: Some(true) })
            .await
    }
}

/// What a revision's Secret holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) version: String,
    pub(crate) values: Value,
    pub(crate) is_ours: Option<bool>,
}

impl Stored {
    fn of(secret: &Object) -> Self {
        serde_json::from_str(secret.annotation("release").unwrap_or_default()).unwrap_or_default()
    }

    fn secret(&self, number: u32, status: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "name": secret_name(number),
                "namespace": SYSTEM,
                "labels": {"owner": "helm", "name": "cilium", "status": status, "version": number.to_string()},
                "annotations": {"release": json!(self).to_string()},
            },
        })
    }

    /// The chart's objects, with the annotation by which Helm knows its own.
    fn objects(&self) -> Vec<Value> {
        let mut objects = render_chart(&self.version, &self.values);
        objects.iter_mut().for_each(|it| {
            it["metadata"]["annotations"]["meta.helm.sh/release-name"] = json!("cilium")
        });
        objects
    }

    /// Makes it the next revision, all at once.
    pub(crate) fn deploy(&self, world: &mut World) -> Result<(), ApiError> {
        let number = last_secret(world).map_or(1, |it| revision(it).number + 1);
        let mut objects = [self.secret(number, "deployed")].into_iter().chain(self.objects());
        objects.try_for_each(|object| world.write_as("helm").apply(object).map(drop))
    }
}

fn secret_name(number: u32) -> String {
    format!("sh.helm.release.v1.cilium.v{number}")
}

struct Run {
    process: String,
    secret: Arc<Object>,
    objects: VecDeque<Value>,
    reply: Responder<Result<(), String>>,
}

/// Set by the fault that kills Helm: the next step of any run is its last.
#[derive(Clone, Default)]
struct Doomed(bool);

/// The Secrets in which Helm keeps a release's history.
pub(crate) struct History;

impl Model for History {
    /// Each attempt leaves a revision.
    fn is_history(&self, subject: &str, _: &str) -> bool {
        subject.starts_with("secrets/kube-system/sh.helm.release.v1.cilium.v")
    }

    /// Each killed run leaves a pending one.
    fn excuses_deletion(&self, _: &World, change: &Change) -> bool {
        change.is("secrets")
            && change.object().label("status").is_some_and(|it| it.starts_with("pending"))
    }

    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Doomed>()]
    }
}

fn revision(secret: &Object) -> Revision {
    let Stored { version, values, is_ours } = Stored::of(secret);
    let number = secret.label("version").and_then(|it| it.parse().ok()).unwrap_or(0);
    let mut revision =
        Revision::new(number, secret.label("status").unwrap_or_default(), &version, values);
    revision.is_ours = is_ours;
    revision
}

fn last_secret(world: &World) -> Option<&Arc<Object>> {
    let secrets = world.list("secrets", SYSTEM).filter(|it| it.label("owner") == Some("helm"));
    secrets.max_by_key(|it| it.label("version").and_then(|it| it.parse::<u32>().ok()))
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
    let stored = Stored { version, values, is_ours: Some(true) };
    let secrets = [(1, "pending-upgrade"), (2, "pending-rollback")]
        .map(|(step, status)| stored.secret(number + step, status));
    let mut objects = secrets.into_iter().chain(stored.objects().into_iter().take(2));
    objects.try_for_each(|object| world.write_as("helm").apply(object).map(drop))
}

/// An administrator's `helm upgrade --install`.
pub(crate) fn install(world: &mut World, version: &str, values: &Value) -> Result<(), ApiError> {
    Stored { version: version.into(), values: values.clone(), is_ours: Some(false) }.deploy(world)
}

/// The first revision's version and values, once more.
pub(crate) fn rerun_first(world: &mut World) -> Result<(), ApiError> {
    let first = world.get("secrets", SYSTEM, &secret_name(1)).map(|it| Stored::of(it));
    first.map_or(Ok(()), |first| first.deploy(world))
}

pub(super) fn in_force(world: &World) -> Option<Stored> {
    last_secret(world).map(|it| Stored::of(it))
}

pub(crate) fn kill(world: &mut World) -> Option<String> {
    world.state_mut::<Doomed>().0 = true;
    Some("Helm will get SIGKILL during its current or next run".into())
}

fn begin(world: &mut World, process: &str, stored: &Stored) -> Result<Arc<Object>, String> {
    if !world.is_serving() {
        return Err("Kubernetes cluster unreachable".into());
    }
    let last = last_secret(world).map(|secret| revision(secret));
    if last.as_ref().is_some_and(|it| it.status.starts_with("pending")) {
        return Err("another operation (install/upgrade/rollback) is in progress".into());
    }
    let pending = stored.secret(last.map_or(1, |it| it.number + 1), "pending-upgrade");
    world.write_as("helm").for_process(process).create(pending).map_err(|error| error.to_string())
}

fn proceed(world: &mut World, mut run: Run) {
    let delay = world.delay(100..=900);
    world.after(delay, move |world| {
        let doomed = world.state_mut::<Doomed>().0 && world.choose(vec![true, false]) == Some(true);
        if doomed || !world.is_serving() || (run.reply.is_abandoned() && world.choose(vec![true, false, false]) == Some(true)) {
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
