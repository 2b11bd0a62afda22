//! What a `ClusterNetwork` would change in Cilium's objects, by the real chart.

use std::fmt;

use kube::{Client, ResourceExt};
use reconvoy::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    cilium_release,
    found::{self, Found},
};
use crate::{
    ClusterNetwork,
    cilium::{
        CiliumSettings, Difference, Helm, Installation, OVERWRITE_ANNOTATION, Profile, Review,
        STAMP, flux,
        paths::{self, join, leaves, set, text},
        stamps::{OF_WORKLOADS, is_stamp},
        version_change,
    },
    handover::NetworkSettings,
    secrecy::{MASK, masked, without_secrets},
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
    let mut settings =
        NetworkSettings::from_spec(&network.spec, &mut Vec::new()).map_err(Error::other)?;
    if settings.cilium.is_none() || settings.too_new.is_some() {
        let Some(release) = cilium_release(client).await? else { return Ok(Preview::default()) };
        let installation = Installation::read(client, helm, &release, true).await?;
        let present = installation
            .recorded()
            .map(|it| Present { version: it.version.into(), values: it.values.clone() });
        return Ok(Preview { present, ..Preview::default() });
    }
    let compared = async {
        let hidden = found::add_secret_values(client, &mut settings).await?;
        let cilium =
            settings.cilium.as_ref().ok_or_else(|| Error::msg("there is no spec.cilium"))?;
        compare(client, helm, (network, cilium), &hidden).await
    };
    match compared.await {
        Err(error) if error.kind() == ErrorKind::Other => {
            Ok(Preview { refusals: vec![error.to_string()], ..Preview::default() })
        }
        preview => preview,
    }
}

async fn compare(
    client: &Client,
    helm: &dyn Helm,
    (network, wanted): (&ClusterNetwork, &CiliumSettings),
    hidden: &Value,
) -> Result<Preview> {
    let found = Found::read(client).await?;
    let installation =
        &Installation::read(client, helm, &wanted.release, wanted.config_map.is_some()).await?;
    let (cilium, default) = found.at_present(wanted, installation);
    let first = Review {
        client,
        helm,
        cilium: &cilium,
        default,
        installation,
        past: found.past(client, wanted).await?,
    };
    let verdict = first.verdict().await?;
    let mut changes = first.changes(&verdict.values).await?;
    let present = installation.version().map(|version| match first.ours() {
        Some(ours) => Present { version: ours.version.into(), values: ours.values.clone() },
        None => Present {
            version: version.to_string(),
            values: as_found(&first, &verdict.values, &changes),
        },
    });

    let earlier = found.network.as_ref();
    let goal = [Some(network), earlier]
        .into_iter()
        .flatten()
        .find_map(|it| it.spec.kube_proxy.as_ref()?.enabled);
    if let Some(end) =
        goal.map(|it| if it { Profile::Off } else { Profile::Full }).filter(|end| *end != default)
    {
        let mut wanted = wanted.clone();
        if end == Profile::Off {
            wanted.hold_back_direct_return();
        }
        let wanted = &wanted;
        let last = Review {
            cilium: wanted,
            default: end,
            past: found.past(client, wanted).await?,
            ..first
        };
        changes = last.changes(&last.values_after(&verdict.values)).await?;
    }

    let impossibility = installation.config.as_ref().and_then(|live| cilium.impossibility(live));
    let mut refusals: Vec<_> = [
        impossibility,
        version_change::skipped(&cilium, installation),
        flux::impatience(installation),
    ]
    .into_iter()
    .flatten()
    .collect();
    let consent = [Some(network), earlier]
        .into_iter()
        .flatten()
        .find_map(|it| it.annotations().get(OVERWRITE_ANNOTATION));
    if verdict.objections.stand(consent) {
        refusals.extend(verdict.objections.lines());
        refusals.push(format!(
            "to give all that up, annotate the ClusterNetwork with {}",
            verdict.objections.consent()
        ));
    }
    let secrets = [&cilium.values, installation.recorded().map_or(&Value::Null, |it| it.values)];
    Ok(Preview {
        changes: changes.iter().map(|it| Change::of(it, secrets, hidden)).collect(),
        refusals,
        present,
    })
}

/// The first values that we would deliver, made into a revision of ours that comes just before them.
/// A model of the chart cannot judge someone else's release, and need not, since the real one has.
fn as_found(review: &Review, values: &Value, changes: &[Difference]) -> Value {
    let mut found = values.clone();
    leaves(values)
        .keys()
        .filter(|it| is_stamp(it))
        .for_each(|path| paths::remove(&mut found, path));
    for path in OF_WORKLOADS {
        set(&mut found, &join(path, STAMP), json!(format!("found-{}", review.default.label())));
    }
    let is_endpoint = |it: &&Difference| {
        it.path.words().iter().any(|word| word.starts_with("KUBERNETES_SERVICE_"))
    };
    if changes.iter().any(|it| is_endpoint(&it)) {
        let host = review.installation.variable("KUBERNETES_SERVICE_HOST");
        set(&mut found, "k8sServiceHost", json!(host.map(|_| "as-found")));
    }
    if changes
        .iter()
        .filter(|it| !is_endpoint(it))
        .any(|it| it.is_in_pod_template() && it.component() == Some(""))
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
        let from = difference
            .live
            .as_ref()
            .map(|it| if to.as_deref() == Some(MASK) { MASK.into() } else { show(it) });
        Self {
            object: difference.object.to_string(),
            key: difference.path.to_string(),
            from,
            to,
            restarts_pods: difference.is_in_pod_template(),
        }
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Changes to Cilium, by its chart:{}",
            if self.changes.is_empty() { " none" } else { "" }
        )?;
        for changes in self.changes.chunk_by(|a, b| a.object == b.object) {
            let restarts =
                if changes.iter().any(|it| it.restarts_pods) { ", whose pods restart" } else { "" };
            for (index, Change { object, key, from, to, .. }) in changes.iter().enumerate() {
                if index == 0 {
                    let sign = if !key.is_empty() {
                        '~'
                    } else if to.is_some() {
                        '+'
                    } else {
                        '-'
                    };
                    writeln!(f, "  {sign} {object}{restarts}")?;
                }
                match (from, to) {
                    _ if key.is_empty() => {}
                    (Some(from), Some(to)) => writeln!(f, "      ~ {key}: {from:?} -> {to:?}")?,
                    (None, Some(to)) => writeln!(f, "      + {key}: {to:?}")?,
                    (from, None) => {
                        writeln!(f, "      - {key}: {:?}", from.as_deref().unwrap_or_default())?
                    }
                }
            }
        }
        if !self.refusals.is_empty() {
            writeln!(f, "\nThe operator would refuse this:")?;
        }
        self.refusals
            .iter()
            .try_for_each(|why| writeln!(f, "  {}", why.replace(char::is_control, " ")))
    }
}
