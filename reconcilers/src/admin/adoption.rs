//! The `spec.cilium` that leaves a running Cilium as it is, or why there is none.

use kube::Client;
use reconvoy::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::{
    draft::Draft,
    found::{self, Found},
};
use crate::{
    api::{LiveConfig, names::STAMP},
    cilium::{Helm, Installation, Owner, Release, Review, flux},
    spec::{NetworkSettings, Version},
    support::paths::{set, text},
};

/// Keeping an edit can change a checksum, which then has to be kept too.
const ROUNDS: usize = 3;
const BY_HAND: &str = "write spec.cilium yourself, with its version and all its values. `reconvoy plan` then lists what differs from what runs, and the annotation that hands it over";

/// The draft with Cilium in it, or the notes that say why not.
pub(super) async fn attempt(
    client: &Client,
    helm: &dyn Helm,
    found: &Found,
    (release, chart): (&Release, Option<&str>),
    mut draft: Draft,
) -> Result<Result<Draft, Vec<String>>> {
    let left_out = |why: String| Ok(Err(vec![format!("Cilium is left out: {why}.")]));
    let installation = Installation::read(client, helm, release, true).await?;
    let owner = installation.any_owner(client).await?;
    let (live, version, recorded) = match starting_point(&installation, owner.as_ref(), release) {
        Ok(parts) => parts,
        Err(why) => return left_out(why),
    };
    draft.take(recorded, live, &installation);
    let (spec, earlier) =
        (&mut draft.spec, found.network.as_ref().and_then(|it| it.spec.cilium.as_ref()));
    set(spec, "cilium.version", version.to_string().into());
    set(
        spec,
        "cilium.helm",
        json!({"release": installation.release.name, "namespace": release.namespace}),
    );
    set(spec, "cilium.helm.chart", json!(chart));
    if let Some(Owner::Flux(key)) = &owner {
        let own = json!({"namespace": key.namespace(), "name": "reconvoy-cilium-values"});
        let named = earlier.and_then(|it| it.config_map.as_ref());
        set(spec, "cilium.configMap", named.map_or(own, |it| json!(it)));
    }
    let rest = match settle(&mut draft, (client, helm), found, &installation).await {
        Err(error) if error.kind() == ErrorKind::Other => {
            let hint = "If the chart comes from a mirror or a file, name that with --chart";
            return left_out(format!("it could not be compared with its chart ({error}). {hint}"));
        }
        rest => rest?,
    };
    if !rest.is_empty() {
        let lead = "Cilium is left out, since no spec could be found that keeps the following. Undo it, or add spec.cilium yourself and see `reconvoy plan`:";
        return Ok(Err([lead.into()].into_iter().chain(rest).collect()));
    }
    let hidden = match found.network.as_ref().map(|it| NetworkSettings::from_spec(&it.spec)) {
        Some(Ok(mut it)) => found::add_secret_values(client, &mut it).await.unwrap_or_default(),
        _ => Value::Null,
    };
    draft.hide_secrets(&hidden, earlier.and_then(|it| Some(json!(it.values_secret_ref.as_ref()?))));
    let map = text(&draft.spec["cilium"]["configMap"]["name"]);
    draft.note(match owner {
        Some(owner) => format!("{owner} manages Cilium, so the operator only writes values for it. Once the ConfigMap {map} exists, list it last in valuesFrom there, and take the same values out of spec.values."),
        None => "From now on the operator runs Helm for Cilium. Take Cilium out of any pipeline that installs or upgrades it.".into(),
    });
    draft.notes.extend(flux::impatience(&installation).map(|why| format!("First, {why}.")));
    draft.notes.extend(chart.map(|chart| format!("The operator needs --allow-charts {chart}.")));
    Ok(Ok(Draft { spec: draft.whole(), ..draft }))
}

/// What the draft starts from, unless this Cilium is not ours to describe.
fn starting_point<'a>(
    installation: &'a Installation,
    owner: Option<&Owner>,
    Release { namespace, .. }: &Release,
) -> Result<(&'a LiveConfig, Version, &'a Value), String> {
    let live = installation.config.as_ref().ok_or("its ConfigMap has just gone")?;
    let is_at_home = live.release("namespace").is_none_or(|it| it == namespace);
    let stop = format!("To hand it over, stop that without uninstalling, and {BY_HAND}");
    let by = owner.map_or("something other than Helm".into(), Owner::to_string);
    Err(match (owner, &installation.revision) {
        (Some(Owner::Tool(_)), _) => format!("{by} manages it, and would undo our writes. {stop}"),
        _ if !is_at_home || installation.agents.is_null() => format!(
            "it can be managed only as the DaemonSet cilium in its release's own namespace, and this one in {namespace} is not"
        ),
        (_, None) => format!("{by} installed it, and there is no record of its values. {stop}"),
        (_, Some(revision)) => match (&revision.other_chart, Version::parse(&revision.version)) {
            (Some(chart), _) => format!(
                "its release is of the chart {chart}, which wraps or forks Cilium's own. To hand it over, {BY_HAND}"
            ),
            (_, Some(it)) if !it.is_too_old() && !it.is_too_new() => {
                return Ok((live, it, &revision.values));
            }
            _ => format!(
                "its chart has the version {}, and only {} can be managed",
                revision.version,
                Version::KNOWN
            ),
        },
    })
}

/// Makes the comparison that the operator will make, and adds values until it finds nothing.
/// Returns what it still finds.
async fn settle(
    draft: &mut Draft,
    (client, helm): (&Client, &dyn Helm),
    found: &Found,
    installation: &Installation,
) -> Result<Vec<String>> {
    for round in 0..=ROUNDS {
        let wanted = match NetworkSettings::from_spec(&serde_json::from_value(draft.whole())?) {
            Ok(it) => it.cilium.ok_or_else(|| Error::msg("the draft has no spec.cilium"))?,
            Err(problem) => return Ok(vec![problem.to_string()]),
        };
        let ((cilium, default), past) =
            (found.at_present(&wanted, installation), found.past(client, &wanted).await?);
        let review = Review { client, helm, cilium: &cilium, default, installation, past };
        let verdict = review.verdict().await?;
        let mut changes = review.changes(&verdict.values).await?;
        let stamps = changes.extract_if(.., |it| it.path.words().last() == Some(&STAMP)).count();
        if changes.is_empty() {
            if stamps > 0 {
                draft.note(
                    "Applying this restarts each agent once, so that all have the same settings.",
                );
            }
            let impossibility =
                installation.config.as_ref().and_then(|it| cilium.impossibility(it));
            return Ok(verdict.objections.lines().into_iter().chain(impossibility).collect());
        }
        if round == ROUNDS || changes.iter().filter(|it| draft.keep(it)).count() == 0 {
            return Ok(changes.iter().map(ToString::to_string).collect());
        }
    }
    Ok(Vec::new())
}
