//! What a `ClusterNetwork` would change in Cilium's objects, by the real chart.

use std::fmt;

use kube::{Client, ResourceExt};
use reconvoy::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::found::{self, Found, cilium_release};
use crate::{
    ClusterNetwork,
    api::names::{OVERWRITE, STAMP},
    cilium::{Difference, Helm, Installation, Review, Verdict, flux},
    model::Profile,
    spec::{
        NetworkSettings, Version,
        cilium::stamps::{Installed, OF_WORKLOADS, Restart, is_stamp},
    },
    support::{
        paths::{join, leaves, remove, set, text},
        secrecy::{MASK, masked, without_secrets},
    },
};

/// A longer value is shown by its start.
const SHOWN_CHARACTERS: usize = 80;

/// What [`preview`] finds. Its `Display` is a report for a person.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// How Cilium's objects will differ in the end. Secrets are masked.
    pub changes: Vec<Change>,
    /// Why the operator would not make the change; empty if it would.
    pub refusals: Vec<String>,
    /// A chart version and values that stand for the present Cilium in a simulation. They may hold secrets.
    #[serde(skip)]
    pub present: Option<Present>,
}

/// See [`Preview::present`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Present {
    /// The chart's version.
    pub version: String,
    /// Its values.
    pub values: Value,
}

impl fmt::Debug for Present {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Present").field("version", &self.version).finish_non_exhaustive()
    }
}

/// A key of an object, or a whole object, that is added, changed or removed.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// Its kind, namespace and name.
    pub object: String,
    /// Empty for the whole object.
    pub key: String,
    /// The value now; `None` if it is added.
    pub from: Option<String>,
    /// The value then; `None` if it is removed.
    pub to: Option<String>,
    /// Whether it is part of a pod template, so that those pods restart.
    pub restarts_pods: bool,
}

/// Compares the cluster's Cilium with what this `ClusterNetwork` asks for, as the operator will. It only reads.
///
/// # Errors
/// If the resource is invalid, or the cluster cannot be read.
pub async fn preview(
    client: &Client,
    helm: &dyn Helm,
    network: &ClusterNetwork,
) -> Result<Preview> {
    let settings = NetworkSettings::from_spec(&network.spec).map_err(Error::other)?;
    if settings.cilium.is_none() || settings.too_new.is_some() {
        let Some(release) = cilium_release(client).await? else { return Ok(Preview::default()) };
        let installation = Installation::read(client, helm, &release, true).await?;
        return Ok(Preview {
            present: installation.recorded().map(Present::of),
            ..Preview::default()
        });
    }
    match compare(client, helm, network, settings).await {
        Err(error) if error.kind() == ErrorKind::Other => {
            Ok(Preview { refusals: vec![error.to_string()], ..Preview::default() })
        }
        preview => preview,
    }
}

impl Present {
    fn of(Installed { version, values }: Installed) -> Self {
        Self { version: version.into(), values: values.clone() }
    }
}

async fn compare(
    client: &Client,
    helm: &dyn Helm,
    network: &ClusterNetwork,
    mut settings: NetworkSettings,
) -> Result<Preview> {
    let hidden = found::add_secret_values(client, &mut settings).await?;
    let (Some(mut wanted), found) = (settings.cilium, Found::read(client).await?) else {
        fail!("there is no spec.cilium")
    };
    let installation =
        &Installation::read(client, helm, &wanted.release, wanted.config_map.is_some()).await?;
    let ((cilium, default), past) =
        (found.at_present(&wanted, installation), found.past(client, &wanted).await?);
    let first = Review { client, helm, cilium: &cilium, default, installation, past };
    let Verdict { values, objections, .. } = &first.verdict().await?;
    let (mut changes, running) = (first.changes(values).await?, installation.version());
    let as_found = |it: &Version| Present {
        version: it.to_string(),
        values: as_found(&first, values, &changes),
    };
    let present = running.as_ref().map(|it| first.ours().map_or_else(|| as_found(it), Present::of));
    let end = settings
        .kube_proxy
        .enabled
        .or(found.goal())
        .map(|it| if it { Profile::Off } else { Profile::Full });
    if let Some(end) = end.filter(|end| *end != default) {
        if end == Profile::Off {
            wanted.hold_back_direct_return();
        }
        let (last, version) =
            (Review { cilium: &wanted, default: end, ..first }, &wanted.version.to_string());
        changes = last
            .changes(&last.values(Some(Installed { version, values }), Restart::IfChanged))
            .await?;
    }
    let impossibility = installation.config.as_ref().and_then(|live| cilium.impossibility(live));
    let skip = running.and_then(|it| cilium.version.skips(it.minor()));
    let mut refusals =
        Vec::from_iter([impossibility, skip, flux::impatience(installation)].into_iter().flatten());
    let mut networks = [network].into_iter().chain(&found.network);
    if objections.stand(networks.find_map(|it| it.annotations().get(OVERWRITE))) {
        let remedy = format!(
            "to give all that up, annotate the ClusterNetwork with {}",
            objections.consent()
        );
        refusals.extend(objections.lines().into_iter().chain([remedy]));
    }
    let secrets = [&cilium.values, installation.recorded().map_or(&Value::Null, |it| it.values)];
    let changes = changes.iter().map(|it| Change::of(it, secrets, &hidden)).collect();
    Ok(Preview { changes, refusals, present })
}

/// The first values that we would deliver, made into a revision of ours that comes just before them.
/// A model of the chart cannot judge someone else's release, and need not, since the real one has.
fn as_found(review: &Review, values: &Value, changes: &[Difference]) -> Value {
    let mut found = values.clone();
    leaves(values).keys().filter(|it| is_stamp(it)).for_each(|path| remove(&mut found, path));
    for path in OF_WORKLOADS {
        set(&mut found, &join(path, STAMP), json!(format!("found-{}", review.default.label())));
    }
    let is_endpoint =
        |it: &Difference| it.path.words().iter().any(|it| it.starts_with("KUBERNETES_SERVICE_"));
    if changes.iter().any(is_endpoint) {
        let host = review.installation.endpoint("HOST");
        set(&mut found, "k8sServiceHost", json!(host.map(|_| "as-found")));
    }
    if changes
        .iter()
        .any(|it| !is_endpoint(it) && it.is_in_pod_template() && it.component() == Some(""))
    {
        set(&mut found, "podAnnotations.as-found", json!("true"));
    }
    found
}

fn texts_within(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts_within).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_within).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
        other => vec![text(other)],
    }
}

impl Change {
    /// `hidden` is the content of `valuesSecretRef`, all of which counts as secret.
    fn of(difference: &Difference, values: [&Value; 2], hidden: &Value) -> Self {
        let words = difference.path.words();
        let name = words.iter().rev().find(|it| **it != "value").copied().unwrap_or_default();
        let hidden = texts_within(hidden);
        let show = |value: &Value| {
            let whole = text(&masked(json!({name: value}))[name]);
            let whole = values.iter().fold(whole, |whole, values| without_secrets(&whole, values));
            let is_hidden =
                |secret: &String| *secret == whole || (secret.len() > 5 && whole.contains(secret));
            if difference.object.kind == "Secret" || hidden.iter().any(is_hidden) {
                return MASK.into();
            }
            let start: String = whole.chars().take(SHOWN_CHARACTERS).collect();
            if start.len() < whole.len() { start + "…" } else { start }
        };
        let to = difference.wanted.as_ref().map(show);
        // What a secret replaces was one too.
        let was_secret = to.as_deref() == Some(MASK);
        let from =
            difference.live.as_ref().map(|it| if was_secret { MASK.into() } else { show(it) });
        let (object, key) = (difference.object.to_string(), difference.path.to_string());
        Self { object, key, from, to, restarts_pods: difference.is_in_pod_template() }
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let none = if self.changes.is_empty() { " none" } else { "" };
        writeln!(f, "Changes to Cilium, by its chart:{none}")?;
        for changes in self.changes.chunk_by(|a, b| a.object == b.object) {
            let (Change { object, key, to, .. }, restarts) =
                (&changes[0], changes.iter().any(|it| it.restarts_pods));
            let whole = if to.is_some() { '+' } else { '-' };
            let sign = if key.is_empty() { whole } else { '~' };
            writeln!(f, "  {sign} {object}{}", if restarts { ", whose pods restart" } else { "" })?;
            for Change { key, from, to, .. } in changes.iter().filter(|it| !it.key.is_empty()) {
                match (from.as_deref(), to) {
                    (Some(from), Some(to)) => writeln!(f, "      ~ {key}: {from:?} -> {to:?}")?,
                    (None, Some(to)) => writeln!(f, "      + {key}: {to:?}")?,
                    (from, None) => writeln!(f, "      - {key}: {:?}", from.unwrap_or_default())?,
                }
            }
        }
        if !self.refusals.is_empty() {
            writeln!(f, "\nThe operator would refuse this:")?;
        }
        let mut lines = self.refusals.iter().map(|why| why.replace(char::is_control, " "));
        lines.try_for_each(|why| writeln!(f, "  {why}"))
    }
}
