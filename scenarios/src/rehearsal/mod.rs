//! Rehearsing a change on a simulated copy of a live cluster.

mod forecast;
mod snapshot;

use std::sync::{Arc, Mutex, PoisonError};

use reconvoy_reconcilers::{
    ClusterNetwork,
    admin::{self, Preview},
    cilium::Helm,
};
use reconvoy_sim::{Oracle, Search, Sim, Step, World};
use serde_json::{Value, json};

pub use self::forecast::Forecast;
use self::{forecast::Log, snapshot::Snapshot};
use crate::{
    catalog,
    models::{self, NETWORKS, flux},
};

/// A live cluster's copy, and the `ClusterNetwork` to try on it.
pub struct Rehearsal {
    snapshot: Arc<Snapshot>,
    spec: Value,
    preview: Preview,
    warnings: Vec<String>,
}

impl Rehearsal {
    /// Compares Cilium with its real chart, and copies what bears on the change. It only reads.
    ///
    /// # Errors
    /// If the cluster or Cilium's release cannot be read.
    pub async fn copy(
        client: &kube::Client,
        helm: &dyn Helm,
        network: &ClusterNetwork,
    ) -> reconvoy::Result<Self> {
        let mut spec = json!(network.spec);
        let mut preview = admin::preview(client, helm, network).await?;
        let snapshot = Snapshot::take(client, preview.present.take(), &spec).await?.into();
        let admin::Hazards { refusals, mut warnings, .. } = admin::hazards(client, network).await?;
        preview.refusals.extend(refusals);
        for brake in ["nodeSelector", "paused"] {
            let removed = spec
                .get_mut("rollout")
                .and_then(Value::as_object_mut)
                .and_then(|it| it.remove(brake));
            if removed.is_some_and(|it| !it.is_null() && it != false) {
                warnings.push(format!(
                    "spec.rollout.{brake}: is left out here, to rehearse the whole change"
                ));
            }
        }
        if !spec["kubelet"].is_null() {
            warnings.push("spec.kubelet: is not rehearsed, since no node agent runs here".into());
        }
        snapshot::relocate(&mut spec);
        Ok(Self { snapshot, spec, preview, warnings })
    }

    /// Runs the real reconcilers on the copy: once undisturbed, and then under so many seeds of faults.
    pub fn run(&self, seeds: u64) -> Forecast {
        let forecast = Forecast::unrehearsed(self.preview.clone(), self.warnings.clone());
        if !self.preview.refusals.is_empty() {
            return forecast;
        }
        let log = Arc::new(Mutex::new(Log::default()));
        let sink = log.clone();
        let keep = move |world: &World| {
            *sink.lock().unwrap_or_else(PoisonError::into_inner) = Log::finish(world);
            Value::Null
        };
        let undisturbed = Search::new()
            .seeds(0)
            .run(&self.sim().model(forecast::Recorder).end_state("the log", keep));
        let log = std::mem::take(&mut *log.lock().unwrap_or_else(PoisonError::into_inner));
        let faulty = (undisturbed.passed() && seeds > 0)
            .then(|| Search::new().seeds(seeds).run(&self.sim()));
        forecast.rehearsed(log, &undisturbed, faulty.as_ref().map(|report| (seeds, report)))
    }

    fn sim(&self) -> Sim {
        let (snapshot, spec) = (self.snapshot.clone(), self.spec.clone());
        let mut sim =
            catalog::cluster_network(Sim::new().named("plan").nodes(0)).load(models::OPENSHIFT_CRD);
        // The model of a node knows only kube-proxy and Cilium.
        if spec["cilium"]["version"].is_string() || spec["cilium"]["external"] == true {
            sim = catalog::nodes(sim);
        }
        if spec["cilium"]["external"] == true {
            sim = sim.load(models::OTHER_CNI);
        }
        // What is in force already has had its restarts, so the copy gets an hour to catch up.
        let start = if snapshot.is_settled { "1h" } else { "0s" };
        let change = Step::run("the ClusterNetwork is applied", move |world| {
            world.state_mut::<Log>().start();
            let mut network = json!({"apiVersion": "reconvoy.dev/v1alpha1", "kind": "ClusterNetwork", "metadata": {"name": "cluster"}});
            let live = world.get(NETWORKS, "", "cluster").map(|it| it.json().clone());
            network = live.clone().unwrap_or(network);
            network["spec"] = spec.clone();
            let mut kubectl = world.write_as("kubectl");
            if live.is_some() { kubectl.replace(network) } else { kubectl.create(network) }
                .map(drop)
        });
        let sim = sim.model(flux::Flux).setup(move |world| snapshot.restore(world));
        // Faults take a large cluster by other roads to the same routing, which the invariants judge.
        let sim = [Oracle::SameEndState, Oracle::NoExtraDeletions]
            .into_iter()
            .fold(sim, Sim::without_oracle);
        let quiet = forecast::longest_wait(&self.spec);
        let patience = quiet * (self.snapshot.size as u32 * 4 + 12);
        sim.replicas("operator", 2, crate::operator)
            .at(start, change)
            .quiet_for(quiet)
            .converges_within(patience)
    }
}
