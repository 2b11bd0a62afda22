//! The ConfigMap from which Flux takes our values.

use kube::Client;
use reconvoy::{Key, Outcome, Result};
use serde_json::Value;

use super::{comparison::fetch, installation::Installation, owner::Owner};
use crate::spec::CiliumSettings;

pub(crate) const VALUES: &str = "values.yaml";
/// Beside the values: the chart version that they are for.
pub(crate) const VERSION: &str = "version";

/// The version and values in it. Without a version, they are taken to be for the spec's.
pub(super) async fn handed(
    client: &Client,
    cilium: &CiliumSettings,
) -> Result<Option<(String, Value)>> {
    let Some(key) = &cilium.config_map else { return Ok(None) };
    let map = fetch(client, ["v1", "ConfigMap"], key).await?;
    let Some(text) = map["data"][VALUES].as_str() else { return Ok(None) };
    let Ok(values) = serde_saphyr::from_str(text) else {
        block!(
            "Refused",
            "the ConfigMap {key} has a {VALUES} that is not YAML; correct or remove it"
        )
    };
    let version = map["data"][VERSION].as_str().map_or(cilium.version.to_string(), String::from);
    Ok(Some((version, values)))
}

pub(crate) fn awaited(key: &Key, version: &str) -> Outcome {
    let hint = "inline values of the HelmRelease must not override it";
    waiting!("Handed", "waits for Flux to apply the ConfigMap {key} with chart {version}; {hint}")
}

/// Why Flux would fail the release, if it would. From 2.8 it waits until every pod of an `OnDelete`
/// DaemonSet is new, which a paced rollout does not manage in time, and may then roll back.
pub(crate) fn impatience(installation: &Installation) -> Option<String> {
    let Some(Owner::Flux(key)) = &installation.owner else { return None };
    let spec = &installation.helm_release["spec"];
    let is_patient =
        spec["upgrade"]["disableWait"] == true || spec["waitStrategy"]["name"] == "legacy";
    (spec.is_object() && !is_patient).then(|| {
        format!("the HelmRelease {key} waits for pods that spec.rollout restarts one by one, and would fail or roll back; set its spec.upgrade.disableWait to true")
    })
}
