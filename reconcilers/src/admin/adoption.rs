//! The `spec.cilium` that leaves a running Cilium as it is, or why there is none.

use kube::Client;
use reconvoy::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::{
    describe::{ranges, try_set},
    found::{self, Found},
};
use crate::{
    SYSTEM,
    cilium::{
        Difference, Helm, Installation, LiveConfig, Owner, Release, Review, STAMP, Version, flux,
        paths::{self, join, leaves, remove, set, text},
        stamps::is_stamp,
        values::{ENDPOINT, FAMILIES, OWNED},
    },
    fields::Ranges,
    handover::NetworkSettings,
    secrecy::masked,
};

/// Keeping an edit can change a checksum, which then has to be kept too.
const ROUNDS: usize = 3;
const BY_HAND: &str = "write spec.cilium yourself, with its version and all its values. `reconvoy plan` then lists what differs from what runs, and the annotation that hands it over";

pub(super) enum Adoption {
    Kept {
        spec: Value,
        notes: Vec<String>,
        replaces: bool,
    },
    /// The notes that say why.
    LeftOut(Vec<String>),
}

fn left_out(why: impl std::fmt::Display) -> Adoption {
    Adoption::LeftOut(vec![format!("Cilium is left out: {why}.")])
}

/// `base` is the spec so far.
pub(super) async fn attempt(
    client: &Client,
    helm: &dyn Helm,
    found: &Found,
    (release, chart): (&Release, Option<&str>),
    base: &Value,
) -> Result<Adoption> {
    let installation = Installation::read(client, helm, release, true).await?;
    let owner = installation.any_owner(client).await?;
    let (live, version, recorded) = match obstacle(&installation, owner.as_ref(), release) {
        Ok(parts) => parts,
        Err(why) => return Ok(left_out(why)),
    };
    let mut draft = Draft::new(base, recorded, live, &installation);
    draft.spec["cilium"]["version"] = version.to_string().into();
    draft.spec["cilium"]["helm"] =
        json!({"release": installation.release.name, "namespace": release.namespace});
    set(&mut draft.spec, "cilium.helm.chart", json!(chart));
    let earlier = found.network.as_ref().and_then(|it| it.spec.cilium.as_ref());
    if let Some(Owner::Flux(key)) = &owner {
        let own = json!({"namespace": key.namespace(), "name": "reconvoy-cilium-values"});
        draft.spec["cilium"]["configMap"] =
            earlier.and_then(|it| it.config_map.as_ref()).map_or(own, |it| json!(it));
    }
    match draft.settle(client, helm, found, &installation).await {
        Err(error) if error.kind() == ErrorKind::Other => {
            return Ok(left_out(format!(
                "it could not be compared with its chart ({error}). If the chart comes from a mirror or a file, name that with --chart"
            )));
        }
        Ok(rest) if !rest.is_empty() => {
            let lead = "Cilium is left out, since no spec could be found that keeps the following. Undo it, or add spec.cilium yourself and see `reconvoy plan`:";
            return Ok(Adoption::LeftOut([lead.into()].into_iter().chain(rest).collect()));
        }
        other => other?,
    };
    let mut hidden = json!({});
    if let Some(mut settings) = found
        .network
        .as_ref()
        .and_then(|it| NetworkSettings::from_spec(&it.spec, &mut Vec::new()).ok())
    {
        hidden = found::add_secret_values(client, &mut settings).await.unwrap_or(hidden);
    }
    draft.hide_secrets(&hidden, json!(earlier.and_then(|it| it.values_secret_ref.as_ref())));
    draft.tell_of_owner(owner.as_ref(), &installation, chart);
    Ok(Adoption::Kept { spec: draft.whole(), notes: draft.notes, replaces: live.replaces() })
}

/// What the draft starts from, unless this Cilium is not ours to describe.
fn obstacle<'a>(
    installation: &'a Installation,
    owner: Option<&Owner>,
    release: &Release,
) -> Result<(&'a LiveConfig, Version, &'a Value), String> {
    let live = installation.config.as_ref().ok_or("its ConfigMap has just gone")?;
    let by = owner.map_or("something other than Helm".into(), Owner::name);
    if let Some(Owner::Tool(tool)) = owner {
        return Err(format!(
            "{tool} manages it, and would undo our writes. To hand it over, stop that without uninstalling, and {BY_HAND}"
        ));
    }
    if live.release_namespace().is_some_and(|it| it != release.namespace)
        || installation.agents.is_null()
    {
        return Err(format!(
            "it can be managed only as the DaemonSet cilium in its release's own namespace, and this one in {} is not",
            release.namespace
        ));
    }
    let Some(revision) = &installation.revision else {
        return Err(format!(
            "{by} installed it, and there is no record of its values. To hand it over, stop that without uninstalling, and {BY_HAND}"
        ));
    };
    if let Some(chart) = &revision.other_chart {
        return Err(format!(
            "its release is of the chart {chart}, which wraps or forks Cilium's own. To hand it over, {BY_HAND}"
        ));
    }
    match Version::parse(&revision.version).filter(|it| !it.is_too_old() && !it.is_too_new()) {
        Some(version) => Ok((live, version, &revision.values)),
        None => Err(format!(
            "its chart has the version {}, and only {} can be managed",
            revision.version,
            Version::known()
        )),
    }
}

/// A spec, with Cilium's values kept apart until they are final.
struct Draft {
    spec: Value,
    values: Value,
    notes: Vec<String>,
}

impl Draft {
    /// Moves what the spec has fields for out of the recorded values, wherever that changes nothing.
    fn new(base: &Value, recorded: &Value, live: &LiveConfig, installation: &Installation) -> Self {
        let values = if recorded.is_object() { recorded.clone() } else { json!({}) };
        let mut draft = Self { spec: base.clone(), values, notes: Vec::new() };
        let stamps: Vec<_> = leaves(&draft.values).into_keys().filter(|it| is_stamp(it)).collect();
        for path in stamps.iter().map(String::as_str).chain(OWNED.map(|(key, _)| key)) {
            remove(&mut draft.values, path);
        }
        draft.take_endpoint(live, installation);
        draft.take_pools(live);
        let (_, healthz, checks) = live.routing();
        draft.spec["cilium"] = json!({});
        if live.replaces() || !healthz.is_empty() {
            draft.spec["cilium"]["healthzBindAddress"] = healthz.into();
        }
        if !checks {
            draft.spec["cilium"]["nodePortHealthCheck"] = json!(false);
        }
        draft
    }

    fn take_endpoint(&mut self, live: &LiveConfig, installation: &Installation) {
        // The pods have the endpoint that a value such as `auto` stood for.
        let [host, port] =
            ["HOST", "PORT"].map(|it| installation.variable(&format!("KUBERNETES_SERVICE_{it}")));
        let is_plain = !text(&self.values["k8sServiceHost"]).is_empty()
            && text(&self.values["k8sServiceHostRef"]["name"]).is_empty();
        let port = port.and_then(|it| it.parse::<u16>().ok()).filter(|_| is_plain);
        if port.is_some()
            && try_set(&mut self.spec, "apiServer", json!({"host": host, "port": port}))
        {
            ENDPOINT.iter().for_each(|key| remove(&mut self.values, key));
        } else if host.is_some() || !live.get("k8s-api-server-urls").is_empty() {
            self.notes.push("Cilium's way to the API server stays in its values. A handover needs spec.apiServer in its place, which restarts each agent once.".into());
        } else {
            ENDPOINT.iter().for_each(|key| remove(&mut self.values, key));
            self.notes.push("Cilium reaches the API server through a Service. A handover needs spec.apiServer, which restarts each agent once.".into());
        }
    }

    /// The pods' ranges are Cilium's pools if it has any, and kubeadm's if those are of its families.
    fn take_pools(&mut self, live: &LiveConfig) {
        let pools = ranges(&FAMILIES.each_ref().map(|it| live.get(&it.pool_key())).join(" "));
        if !pools.is_null() && !try_set(&mut self.spec, "podCIDRs", pools) {
            remove(&mut self.spec, "podCIDRs");
        }
        let listed: Vec<String> =
            serde_json::from_value(self.spec["podCIDRs"].clone()).unwrap_or_default();
        let pods = Ranges::parse(&listed, &[]).unwrap_or_default();
        if FAMILIES.iter().any(|it| it.is_on(live) == it.ranges(&pods.pods).is_empty()) {
            return remove(&mut self.spec, "podCIDRs");
        }
        for family in &FAMILIES {
            if family.is_computed(&self.values, &pods) {
                remove(&mut self.values, family.pool);
            }
        }
    }

    /// The spec with the values in it. Nulls go into a list, since kubectl may drop them.
    fn whole(&self) -> Value {
        let (mut spec, mut values) = (self.spec.clone(), self.values.clone());
        let nulls: Vec<_> = leaves(&self.values)
            .into_iter()
            .filter(|(_, it)| it.is_null())
            .map(|(path, _)| path)
            .collect();
        nulls.iter().for_each(|path| remove(&mut values, path));
        set(&mut spec, "cilium.values", json!(Some(values).filter(|it| *it != json!({}))));
        set(&mut spec, "cilium.nullValues", json!(Some(nulls).filter(|it| !it.is_empty())));
        spec
    }

    /// Makes the comparison that the operator will make, and adds values until it finds nothing.
    /// Returns what it still finds.
    async fn settle(
        &mut self,
        client: &Client,
        helm: &dyn Helm,
        found: &Found,
        installation: &Installation,
    ) -> Result<Vec<String>> {
        for round in 0..=ROUNDS {
            let settings = match NetworkSettings::from_spec(
                &serde_json::from_value(self.whole())?,
                &mut Vec::new(),
            ) {
                Ok(settings) => settings,
                Err(problem) => return Ok(vec![problem.to_string()]),
            };
            let wanted =
                settings.cilium.ok_or_else(|| Error::msg("the draft has no spec.cilium"))?;
            let (cilium, default) = found.at_present(&wanted, installation);
            let review = Review {
                client,
                helm,
                cilium: &cilium,
                default,
                installation,
                past: found.past(client, &cilium).await?,
            };
            let verdict = review.verdict().await?;
            let (stamps, changes): (Vec<_>, Vec<_>) = review
                .changes(&verdict.values)
                .await?
                .into_iter()
                .partition(|it| it.path.words().last() == Some(&STAMP));
            if changes.is_empty() {
                self.notes.extend(stamps.first().map(|_| "Applying this restarts each agent once, so that all have the same settings.".into()));
                return Ok(verdict
                    .objections
                    .lines()
                    .into_iter()
                    .chain(installation.config.iter().filter_map(|it| cilium.impossibility(it)))
                    .collect());
            }
            let left: Vec<_> =
                changes.iter().filter(|it| round == ROUNDS || !self.keep(it)).collect();
            if left.len() == changes.len() {
                return Ok(left.iter().map(ToString::to_string).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Adds the value that renders what is live, if there is one.
    fn keep(&mut self, difference: &Difference) -> bool {
        // A key that the chart has too would be there twice, which Flux refuses.
        let is_twice = difference.setting().is_some()
            && difference.wanted.is_some()
            && !self.spec["cilium"]["configMap"].is_null();
        let (Some(path), Some(live)) =
            (difference.kept_by().filter(|_| !is_twice), &difference.live)
        else {
            return false;
        };
        if path.ends_with("-checksum") {
            // The operator restarts pods for new settings, at its own pace.
            remove(
                &mut self.values,
                &join(difference.component().unwrap_or_default(), "rollOutPods"),
            );
            self.notes.push(format!("values.{path} holds the last checksum, so that nothing restarts now. You can remove it with your next change."));
        } else {
            self.notes.push(format!(
                "{difference}. values.{path} keeps that, and overrides any other value for it."
            ));
        }
        paths::put(&mut self.values, &path, live.clone());
        true
    }

    /// Takes out what looks secret, and what the `ClusterNetwork` has in its Secret already.
    fn hide_secrets(&mut self, hidden: &Value, reference: Value) {
        let (shown, known) = (masked(self.values.clone()), leaves(hidden));
        let secrets = leaves(&self.values)
            .into_iter()
            .filter(|(path, it)| paths::at(&shown, path) != *it || known.contains_key(path));
        let mut secrets: Vec<_> = secrets.map(|(path, _)| path).collect();
        secrets.iter().for_each(|path| remove(&mut self.values, path));
        let is_by_flux = !self.spec["cilium"]["configMap"].is_null();
        if !secrets.is_empty() && !is_by_flux {
            let own = json!({"namespace": SYSTEM, "name": "cilium-secret-values"});
            self.spec["cilium"]["valuesSecretRef"] =
                if reference.is_null() { own } else { reference };
        }
        secrets.retain(|path| !known.contains_key(path));
        let place = if is_by_flux {
            "Keep them with the HelmRelease"
        } else {
            "Put them under the key values.yaml of the Secret in valuesSecretRef first"
        };
        self.notes.extend(secrets.first().map(|_| {
            format!("These values are secret, and left out. {place}: {}", secrets.join(", "))
        }));
    }

    fn tell_of_owner(
        &mut self,
        owner: Option<&Owner>,
        installation: &Installation,
        chart: Option<&str>,
    ) {
        let map = text(&self.spec["cilium"]["configMap"]["name"]);
        self.notes.push(match owner {
            Some(owner) => format!("{} manages Cilium, so the operator only writes values for it. Once the ConfigMap {map} exists, list it last in valuesFrom there, and take the same values out of spec.values.", owner.name()),
            None => "From now on the operator runs Helm for Cilium. Take Cilium out of any pipeline that installs or upgrades it.".into(),
        });
        self.notes.extend(flux::impatience(installation).map(|why| format!("First, {why}.")));
        self.notes.extend(chart.map(|chart| format!("The operator needs --allow-charts {chart}.")));
    }
}
