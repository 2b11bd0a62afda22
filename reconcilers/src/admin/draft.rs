//! A spec that is being put together from what runs.

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    api::{
        LiveConfig,
        names::SYSTEM,
        resource::{ClusterNetwork, NAME},
    },
    cilium::{Difference, Installation},
    config,
    spec::{
        Ranges,
        cilium::{stamps::is_stamp, values::*},
    },
    support::{
        paths::{join, leaves, put, remove, set, text},
        secrecy::secret_leaves,
    },
};

#[derive(Clone)]
pub(super) struct Draft {
    pub(super) spec: Value,
    /// Cilium's, which are kept apart until they are final.
    pub(super) values: Value,
    pub(super) notes: Vec<String>,
    /// Whether the Cilium in the spec replaces kube-proxy.
    pub(super) replaces: bool,
}

impl Default for Draft {
    fn default() -> Self {
        Self { spec: json!({}), values: json!({}), notes: Vec::new(), replaces: false }
    }
}

impl Draft {
    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Sets a field, unless that would make the spec invalid. Returns whether it did.
    pub(super) fn try_set(&mut self, path: &str, value: Value) -> bool {
        let mut tried = self.spec.clone();
        set(&mut tried, path, value);
        let network = serde_json::from_value(tried.clone()).map(|it| ClusterNetwork::new(NAME, it));
        let is_valid = network.is_ok_and(|it| config::check(&it).is_ok());
        if is_valid {
            self.spec = tried;
        }
        is_valid
    }

    /// The same for the ranges in a text. Without any, it sets nothing.
    pub(super) fn try_ranges(&mut self, path: &str, list: &str) -> bool {
        let all = list.split([',', ' ']).filter_map(|it| it.parse::<IpNet>().ok());
        let all: Vec<_> = all.map(|it| it.trunc().to_string()).collect();
        all.is_empty() || self.try_set(path, json!(all))
    }

    /// Moves what the spec has fields for out of the recorded values, wherever that changes nothing.
    pub(super) fn take(
        &mut self,
        recorded: &Value,
        live: &LiveConfig,
        installation: &Installation,
    ) {
        self.values = if recorded.is_object() { recorded.clone() } else { json!({}) };
        let stamps = leaves(recorded).into_keys().filter(|it| is_stamp(it));
        stamps.chain(OWNED.map(|it| it.0.into())).for_each(|path| remove(&mut self.values, &path));
        self.take_endpoint(live, installation);
        self.take_pools(live);
        let (_, healthz, checks) = live.routing();
        self.replaces = live.replaces();
        let healthz = (live.replaces() || !healthz.is_empty()).then_some(healthz);
        set(&mut self.spec, "cilium.healthzBindAddress", json!(healthz));
        set(&mut self.spec, "cilium.nodePortHealthCheck", json!((!checks).then_some(false)));
    }

    fn take_endpoint(&mut self, live: &LiveConfig, installation: &Installation) {
        // The pods have the endpoint that a value such as `auto` stood for.
        let [host, port] = ["HOST", "PORT"].map(|it| installation.endpoint(it));
        let is_plain = !text(&self.values["k8sServiceHost"]).is_empty()
            && text(&self.values["k8sServiceHostRef"]["name"]).is_empty();
        let port = port.and_then(|it| it.parse::<u16>().ok()).filter(|_| is_plain);
        if port.is_none() || !self.try_set("apiServer", json!({"host": host, "port": port})) {
            if host.is_some() || !live.get("k8s-api-server-urls").is_empty() {
                return self.note("Cilium's way to the API server stays in its values. A handover needs spec.apiServer in its place, which restarts each agent once, and also every workload that has the proxy by Patch or Apply.");
            }
            self.note("Cilium reaches the API server through a Service. A handover needs spec.apiServer, which restarts each agent once, and also every workload that has the proxy by Patch or Apply.");
        }
        ENDPOINT.iter().for_each(|key| remove(&mut self.values, key));
    }

    /// The pods' ranges are Cilium's pools if it has any, and kubeadm's if those are of its families.
    fn take_pools(&mut self, live: &LiveConfig) {
        let pools = FAMILIES.each_ref().map(|it| live.get(&it.pool_key())).join(" ");
        if !self.try_ranges("podCIDRs", &pools) {
            remove(&mut self.spec, "podCIDRs");
        }
        let listed: Vec<_> =
            serde_json::from_value(self.spec["podCIDRs"].clone()).unwrap_or_default();
        let ranges = Ranges::parse(&listed, &[]).unwrap_or_default();
        if FAMILIES.iter().any(|it| it.is_on(live) == it.ranges(&ranges.pods).is_empty()) {
            return remove(&mut self.spec, "podCIDRs");
        }
        for family in &FAMILIES {
            if family.is_computed(&self.values, &ranges) {
                remove(&mut self.values, family.pool);
            }
        }
    }

    /// The spec with the values in it. Nulls go into a list, since kubectl may drop them.
    pub(super) fn whole(&self) -> Value {
        let (mut spec, mut values) = (self.spec.clone(), self.values.clone());
        let nulls: Vec<_> =
            leaves(&self.values).into_iter().filter(|it| it.1.is_null()).map(|it| it.0).collect();
        nulls.iter().for_each(|path| remove(&mut values, path));
        set(&mut spec, "cilium.values", json!(Some(values).filter(|it| *it != json!({}))));
        set(&mut spec, "cilium.nullValues", json!(Some(nulls).filter(|it| !it.is_empty())));
        spec
    }

    fn is_by_flux(&self) -> bool {
        !self.spec["cilium"]["configMap"].is_null()
    }

    /// Adds the value that renders what is live, if there is one.
    pub(super) fn keep(&mut self, difference: &Difference) -> bool {
        // A key that the chart has too would be there twice, which Flux refuses.
        let is_twice =
            difference.setting().is_some() && difference.wanted.is_some() && self.is_by_flux();
        let both = difference.kept_by().filter(|_| !is_twice).zip(difference.live.clone());
        let Some((path, live)) = both else { return false };
        if path.ends_with("-checksum") {
            // The operator restarts pods for new settings, at its own pace.
            let component = difference.component().unwrap_or_default();
            remove(&mut self.values, &join(component, "rollOutPods"));
            self.note(format!("values.{path} holds the last checksum, so that nothing restarts now. You can remove it with your next change."));
        } else {
            self.note(format!(
                "{difference}. values.{path} keeps that, and overrides any other value for it."
            ));
        }
        put(&mut self.values, &path, live);
        true
    }

    /// Takes out what looks secret, and what the `ClusterNetwork` has in its Secret already.
    pub(super) fn hide_secrets(&mut self, hidden: &Value, reference: Option<Value>) {
        let (before, known) = (self.values.clone(), leaves(hidden));
        let new: Vec<_> =
            secret_leaves(&before).map(|it| it.0).filter(|it| !known.contains_key(it)).collect();
        new.iter().chain(known.keys()).for_each(|path| remove(&mut self.values, path));
        let mut place = "Keep them with the HelmRelease";
        if self.values != before && !self.is_by_flux() {
            let own = json!({"namespace": SYSTEM, "name": "cilium-secret-values"});
            self.spec["cilium"]["valuesSecretRef"] = reference.unwrap_or(own);
            place = "Put them under the key values.yaml of the Secret in valuesSecretRef first";
        }
        if !new.is_empty() {
            self.note(format!(
                "These values are secret, and left out. {place}: {}",
                new.join(", ")
            ));
        }
    }
}
